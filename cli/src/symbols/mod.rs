//! From run-time addresses to images, functions and source lines.

mod elf;
mod identify;
mod layout;
mod names;

pub use elf::Elf;
pub use layout::{Function, Layout};
pub use names::Frame;
