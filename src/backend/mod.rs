//! The PMUs. A kernel pays only for those that it puts into its [`Cpu`](crate::Cpu).

pub mod armv8;
pub mod bts;
pub mod clock;
pub mod cstate;
mod free_running;
pub mod i915;
pub mod msr;
pub mod rapl;
pub mod readers;
pub mod sbi;
pub mod soft;
pub mod tile;
pub mod x86;
