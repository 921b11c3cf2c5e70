//! The buses through which backends reach registers, and their native forms.

pub mod gpu;
pub mod mmio;
pub mod sbi;
pub mod spr;
pub mod sysreg;
pub mod x86;

#[cfg(any(
    target_arch = "x86_64",
    target_arch = "aarch64",
    target_arch = "riscv64"
))]
mod host;
#[cfg(any(
    target_arch = "x86_64",
    target_arch = "aarch64",
    target_arch = "riscv64"
))]
pub use host::NativeHost;
