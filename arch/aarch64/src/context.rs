//! Switching stacks, entering user mode, and the counted loop.

use core::arch::{asm, naked_asm};

/// `x19` to `x30`.
type Saved = [usize; 12];

/// Writes what [`switch`] pops: `entry` in `x19`, and a return into [`begin`].
pub unsafe fn prepare(top: usize, entry: extern "C" fn() -> !) -> usize {
    let mut saved = Saved::default();
    (saved[0], saved[11]) = (entry as usize, begin as *const () as usize);
    let pointer = top - size_of::<Saved>();
    // SAFETY: the caller gives the top of an unused stack.
    unsafe { (pointer as *mut Saved).write(saved) };
    pointer
}

/// Enters a task with a null return address, at which callchains end.
#[unsafe(naked)]
unsafe extern "C" fn begin() -> ! {
    naked_asm!("mov x30, 0", "br x19")
}

#[unsafe(naked)]
#[unsafe(export_name = "switch_stack")]
pub unsafe extern "C" fn switch(save: *mut usize, resume: usize) {
    naked_asm!(
        "stp x19, x20, [sp, -96]!",
        "stp x21, x22, [sp, 16]",
        "stp x23, x24, [sp, 32]",
        "stp x25, x26, [sp, 48]",
        "stp x27, x28, [sp, 64]",
        "stp x29, x30, [sp, 80]",
        "mov x2, sp",
        "str x2, [x0]",
        "mov sp, x1",
        "ldp x29, x30, [sp, 80]",
        "ldp x27, x28, [sp, 64]",
        "ldp x25, x26, [sp, 48]",
        "ldp x23, x24, [sp, 32]",
        "ldp x21, x22, [sp, 16]",
        "ldp x19, x20, [sp], 96",
        "ret",
    )
}

/// Traps from user mode arrive where the kernel's stack pointer is now.
pub unsafe fn enter_user(entry: usize, stack_top: usize, argument: u64) -> ! {
    // SAFETY: the caller has mapped the code and the stack. A saved state of 0 is EL0 with
    // interrupts open.
    unsafe {
        asm!(
            "msr elr_el1, {entry}",
            "msr sp_el0, {stack_top}",
            "msr spsr_el1, xzr",
            "mov x29, 0",
            "mov x30, 0",
            "eret",
            entry = in(reg) entry,
            stack_top = in(reg) stack_top,
            in("x0") argument,
            options(noreturn),
        )
    }
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
pub extern "C" fn count_down(turns: u64) {
    naked_asm!(
        "stp x29, x30, [sp, -16]!",
        "mov x29, sp",
        "2: subs x0, x0, 1",
        "b.ne 2b",
        "ldp x29, x30, [sp], 16",
        "ret",
    )
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
pub extern "C" fn count_down_astray(turns: u64, fp: usize) {
    naked_asm!(
        "mov x2, x29",
        "mov x29, x1",
        "2: subs x0, x0, 1",
        "b.ne 2b",
        "mov x29, x2",
        "ret"
    )
}
