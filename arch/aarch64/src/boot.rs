//! The first instructions of each CPU. It arrives at EL1, with the MMU off and interrupts masked.

use core::arch::naked_asm;

/// The boot CPU's entry. QEMU's loader has zeroed `.bss`.
#[unsafe(naked)]
#[unsafe(no_mangle)]
#[unsafe(link_section = ".text.boot")]
unsafe extern "C" fn _start() -> ! {
    naked_asm!(
        "adrp x0, __boot_stack_top",
        "add sp, x0, :lo12:__boot_stack_top",
        "mov x29, 0",
        "bl {main}",
        main = sym crate::main,
    )
}

/// Any other CPU's entry.
#[unsafe(naked)]
pub unsafe extern "C" fn secondary_start(stack_top: usize) -> ! {
    naked_asm!(
        "mov sp, x0",
        "mov x29, 0",
        "bl {main}",
        main = sym crate::secondary_main,
    )
}
