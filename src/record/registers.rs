//! Reading the caller's own program counter and frame pointer.

#![allow(unsafe_code, reason = "only assembly can read these registers")]

/// The address of this call and the frame pointer there, or zeros on an unknown architecture.
#[inline(always)]
pub(super) fn pc_and_fp() -> (usize, usize) {
    #[allow(unused_mut, unused_assignments, reason = "it depends on the target")]
    let (mut pc, mut fp) = (0, 0);

    #[allow(unused_macros, reason = "it depends on the target")]
    macro_rules! read {
        ($($line:literal),*) => {
            // SAFETY: the instructions only copy into the two outputs.
            unsafe {
                core::arch::asm!($($line),*, out(reg) pc, out(reg) fp,
                    options(nomem, nostack, preserves_flags));
            }
        };
    }

    #[cfg(all(target_arch = "x86_64", target_pointer_width = "64", not(miri)))]
    read!("lea {0}, [rip]", "mov {1}, rbp");
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    read!("adr {0}, .", "mov {1}, x29");
    #[cfg(all(any(target_arch = "riscv32", target_arch = "riscv64"), not(miri)))]
    read!("auipc {0}, 0", "mv {1}, s0");

    (pc, fp)
}
