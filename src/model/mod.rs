//! Models of the hardware, to test backends and a kernel's glue without it.
//!
//! A model is strict: what would fault on the hardware faults on it. It is still not hardware.
//! This module needs the feature `model`.
//!
//! A reference to a model is a bus for its backend. The test makes events `occur`, serves the
//! interrupt when the model raises it, and at the end asks whether any access has faulted.

pub mod armv8;
pub mod conformance;
mod host;
pub mod i915;
mod recorder;
pub mod sbi;
pub mod tile;
pub mod x86;

pub use host::ManualHost;
pub use recorder::{Access, Recorder, Stuck, Tape};
