//! The two things that the program needs in assembly.

use core::arch::asm;

/// Turns a two-instruction loop in the caller's own body.
#[inline(always)]
pub fn count_down(turns: u64) {
    if turns == 0 {
        return;
    }
    // SAFETY: the loop changes only the register that it is given, and the flags.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("2: dec {0}", "jnz 2b", inout(reg) turns => _, options(nomem, nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) turns => _, options(nomem, nostack));
        #[cfg(target_arch = "riscv64")]
        asm!("2: addi {0}, {0}, -1", "bnez {0}, 2b", inout(reg) turns => _, options(nomem, nostack));
    }
}

/// Calls the kernel, with the number and the argument where a C function has its first two.
#[inline(always)]
pub fn system_call(number: u64, argument: u64) {
    // SAFETY: the kernel keeps every register and writes none of the program's memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("int 0x80", in("rdi") number, in("rsi") argument);
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x0") number, in("x1") argument);
        #[cfg(target_arch = "riscv64")]
        asm!("ecall", in("a0") number, in("a1") argument);
    }
}
