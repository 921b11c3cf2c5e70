//! Access to CSRs by name, and the bits that several modules need.

/// `sstatus.SIE`
pub const INTERRUPTS_OPEN: usize = 1 << 1;
/// `sstatus.SPP`
pub const WAS_IN_KERNEL: usize = 1 << 8;

/// Reads a CSR.
macro_rules! csrr {
    ($name:literal) => {{
        let value: usize;
        // SAFETY: the port reads only CSRs that S-mode has, and no read has an effect.
        unsafe { core::arch::asm!(concat!("csrr {}, ", $name), out(reg) value, options(nostack)) };
        value
    }};
}

/// Changes a CSR with `csrw`, `csrs` or `csrc`.
macro_rules! csr {
    ($instruction:literal, $value:expr) => {
        core::arch::asm!(concat!($instruction, ", {}"), in(reg) $value, options(nostack))
    };
}
