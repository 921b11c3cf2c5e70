//! What every trap has in common.

use crate::perf::profiler;
use crate::task;

/// The registers of the code that a trap interrupted.
#[derive(Clone, Copy, Debug)]
pub struct Trap {
    /// The program counter.
    pub pc: usize,
    /// The frame pointer.
    pub fp: usize,
    /// The stack pointer.
    pub sp: usize,
    /// The link register, or 0 where the architecture has none.
    pub lr: usize,
    /// Whether the code ran in user mode.
    pub user: bool,
}

/// Ends a trap. This may run other tasks first, and may return on another CPU.
#[inline]
pub fn leave(trap: &Trap) {
    // Samples wait for a user stack on the CPU that took them, so serve them before a switch too.
    let complete_samples = || trap.user.then(|| profiler().return_to_user(trap));
    complete_samples();
    if task::preempt_if_due() {
        complete_samples();
    }
}
