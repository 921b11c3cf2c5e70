//! What every trap has in common.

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
    /// The link register, where the architecture has one.
    pub lr: Option<usize>,
    /// Whether the code ran in user mode.
    pub user: bool,
}

/// Ends a trap. This may run other tasks first, and may return on another CPU.
#[inline]
pub fn leave(_trap: &Trap) {
    task::preempt_if_due();
}
