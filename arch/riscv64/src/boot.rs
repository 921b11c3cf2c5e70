//! The first instructions of each hart. It arrives with paging off and interrupts masked.

use core::arch::naked_asm;
use core::sync::atomic::AtomicUsize;

/// The top of the stack for the hart that is being started, or 0 for the boot hart.
pub static NEXT_STACK: AtomicUsize = AtomicUsize::new(0);

/// The entry of every hart. OpenSBI 1.1 can release a hart before it has noted another address
/// or argument for it, so all of them get the boot hart's. QEMU's loader has zeroed `.bss`.
#[unsafe(naked)]
#[unsafe(no_mangle)]
#[unsafe(link_section = ".text.boot")]
pub unsafe extern "C" fn _start(hart: usize, device_tree: *const u8) -> ! {
    naked_asm!(
        "li fp, 0",
        "ld sp, {next_stack}",
        "bnez sp, 2f",
        "la sp, __boot_stack_top",
        "call {main}",
        "2: call {secondary_main}",
        next_stack = sym NEXT_STACK,
        main = sym crate::main,
        secondary_main = sym crate::secondary_main,
    )
}
