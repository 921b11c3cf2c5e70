//! The PMUs. A kernel pays only for those that it puts into its [`Cpu`](crate::Cpu).

pub mod armv8;
pub mod clock;
pub mod sbi;
pub mod soft;
