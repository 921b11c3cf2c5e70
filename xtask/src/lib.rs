//! What `cargo xtask` does, as a library that the QEMU tests use too.
//!
//! Each command has a module. They build on [`Kernel`], which compiles the test kernel, and
//! [`Machine`], which boots it.

pub mod bench;
pub mod example;
pub mod iso;
pub mod run;
pub mod size;
pub mod test;

mod arch;
pub mod cargo;
// The host program hides record lines in the same way.
#[path = "../../cli/src/console.rs"]
mod console;
mod kernel;
mod kvm;
mod machine;
mod output;
pub mod process;
mod serial;
pub mod setup;

pub use arch::Arch;
pub use kernel::Kernel;
pub use machine::Machine;
pub use output::Output;
pub use serial::{Exit, Outcome};

use std::path::Path;

/// The top of the repository.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask is in the repository")
}

/// Says what is happening, on standard error and in line with cargo's own messages.
pub fn status(verb: &str, object: impl std::fmt::Display) {
    eprintln!("{verb:>12} {object}");
}
