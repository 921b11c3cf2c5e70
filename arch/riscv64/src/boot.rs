//! The first instructions of each hart. It arrives with paging off and interrupts masked.

use core::arch::naked_asm;

/// The boot hart's entry. QEMU's loader has zeroed `.bss`.
#[unsafe(naked)]
#[unsafe(no_mangle)]
#[unsafe(link_section = ".text.boot")]
unsafe extern "C" fn _start(hart: usize, device_tree: *const u8) -> ! {
    naked_asm!(
        "la sp, __boot_stack_top",
        "li fp, 0",
        "call {main}",
        main = sym crate::main,
    )
}

/// Any other hart's entry.
#[unsafe(naked)]
pub unsafe extern "C" fn secondary_start(hart: usize, stack_top: usize) -> ! {
    naked_asm!(
        "mv sp, a1",
        "li fp, 0",
        "call {main}",
        main = sym crate::secondary_main,
    )
}
