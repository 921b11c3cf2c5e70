//! The test kernel's user-mode program.
//!
//! Given N, it turns a two-instruction loop 4N times: 2N in `user_inner`, N in its caller
//! `user_outer`, and N in the kernel, through a system call from `user_call_kernel`.

#![no_std]
#![no_main]

mod machine;

use core::hint::black_box;
use machine::{count_down, system_call};

/// The kernel's system calls.
const EXIT: u64 = 0;
const COUNT_DOWN: u64 = 1;

/// The work is dealt in rounds, so that a system call is over well within a tick.
const TURNS_PER_ROUND: u64 = 40_000;

#[unsafe(no_mangle)]
extern "C" fn _start(turns: u64) -> ! {
    user_main(turns);
    exit(0)
}

#[unsafe(no_mangle)]
#[inline(never)]
fn user_main(turns: u64) {
    for done in (0..turns).step_by(TURNS_PER_ROUND as usize) {
        let share = TURNS_PER_ROUND.min(turns - done);
        user_outer(share);
        user_call_kernel(share);
    }
    // Without this the last call could become a jump, which leaves no frame.
    black_box(());
}

#[unsafe(no_mangle)]
#[inline(never)]
fn user_outer(turns: u64) {
    user_inner(2 * turns);
    count_down(turns);
}

#[unsafe(no_mangle)]
#[inline(never)]
fn user_inner(turns: u64) {
    count_down(turns);
}

#[unsafe(no_mangle)]
#[inline(never)]
fn user_call_kernel(turns: u64) {
    system_call(COUNT_DOWN, turns);
}

fn exit(status: u64) -> ! {
    loop {
        system_call(EXIT, status);
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    exit(1)
}
