//! Kernel stacks.

use crate::PLATFORM;
use alloc::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;

const SIZE: usize = 64 * 1024;
const LAYOUT: Layout = Layout::new::<[u128; SIZE / 16]>();
/// The lowest word of a stack that has never overflowed.
const CANARY: u64 = 0x5afe_57ac_c0de_cafe;

pub(super) struct Stack {
    bottom: usize,
    /// The stack pointer, while the task is not running.
    pub(super) saved: AtomicUsize,
}

impl Stack {
    pub(super) fn new(entry: extern "C" fn() -> !) -> Self {
        // SAFETY: the layout is not empty.
        let memory = unsafe { alloc(LAYOUT) };
        if memory.is_null() {
            handle_alloc_error(LAYOUT);
        }
        let bottom = memory.expose_provenance();
        // SAFETY: the memory is new, and aligned at both ends.
        let saved = unsafe {
            memory.cast::<u64>().write(CANARY);
            PLATFORM.prepare_stack(bottom + SIZE, entry)
        };
        Self {
            bottom,
            saved: AtomicUsize::new(saved),
        }
    }

    #[inline(always)]
    pub(super) fn bounds(&self) -> Range<usize> {
        self.bottom..self.bottom + SIZE
    }

    pub(super) fn has_overflowed(&self) -> bool {
        // SAFETY: `new` wrote this word, and the stack is still allocated.
        unsafe { (self.bottom as *const u64).read_volatile() != CANARY }
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it, and a CPU holds its task until it has left the stack.
        unsafe { dealloc(self.bottom as *mut u8, LAYOUT) };
    }
}
