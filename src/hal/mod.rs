//! The buses through which backends reach registers, and their native forms.

pub mod gpu;
pub mod mmio;
pub mod sbi;
pub mod spr;
pub mod sysreg;
pub mod x86;
