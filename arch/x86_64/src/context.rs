//! Switching stacks, entering user mode, and the counted loop.

use crate::local::{USER_CODE, USER_DATA};
use core::arch::{asm, naked_asm};
use x86_64::registers::rflags::RFlags;

/// `rbp`, `rbx` and `r12` to `r15`.
const CALLEE_SAVED: usize = 6;

/// Writes what [`switch`] pops: zeroed registers, `entry`, and a null return address for it.
pub unsafe fn prepare(top: usize, entry: extern "C" fn() -> !) -> usize {
    let mut frame = [0; CALLEE_SAVED + 2];
    frame[CALLEE_SAVED] = entry as usize;
    let pointer = top - size_of_val(&frame);
    // SAFETY: the caller gives the top of an unused stack.
    unsafe { (pointer as *mut [usize; CALLEE_SAVED + 2]).write(frame) };
    pointer
}

#[unsafe(naked)]
#[unsafe(export_name = "switch_stack")]
pub unsafe extern "C" fn switch(save: *mut usize, resume: usize) {
    naked_asm!(
        ".irp register, rbp, rbx, r12, r13, r14, r15",
        "push \\register",
        ".endr",
        "mov [rdi], rsp",
        "mov rsp, rsi",
        ".irp register, r15, r14, r13, r12, rbx, rbp",
        "pop \\register",
        ".endr",
        "ret",
    )
}

pub unsafe fn enter_user(entry: usize, stack_top: usize, argument: u64, stepped: bool) -> ! {
    let mut flags = RFlags::INTERRUPT_FLAG;
    flags.set(RFlags::TRAP_FLAG, stepped);
    // SAFETY: the caller has mapped the code and the stack. The stack is entered as if by a call.
    unsafe {
        asm!(
            "push {data}",
            "push {stack}",
            "push {flags}",
            "push {code}",
            "push {entry}",
            "xor ebp, ebp",
            "iretq",
            data = const USER_DATA,
            stack = in(reg) stack_top - 8,
            flags = in(reg) flags.bits(),
            code = const USER_CODE,
            entry = in(reg) entry,
            in("rdi") argument,
            options(noreturn),
        )
    }
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
pub extern "C" fn count_down(turns: u64) {
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        "2: dec rdi",
        "jnz 2b",
        "pop rbp",
        "ret"
    )
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
pub extern "C" fn count_down_astray(turns: u64, fp: usize) {
    naked_asm!(
        "push rbp",
        "mov rbp, rsi",
        "2: dec rdi",
        "jnz 2b",
        "pop rbp",
        "ret"
    )
}
