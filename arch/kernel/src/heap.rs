//! The heap.

use crate::sync::Lock;
use core::alloc::{GlobalAlloc, Layout};
use core::ops::Range;
use core::ptr::{self, NonNull};

struct Heap(Lock<linked_list_allocator::Heap>);

#[global_allocator]
static HEAP: Heap = Heap(Lock::new(linked_list_allocator::Heap::empty()));

/// Gives the heap its memory.
///
/// # Safety
///
/// Call this once, with mapped memory that nothing else uses.
pub unsafe fn init(memory: Range<usize>) {
    let start = ptr::with_exposed_provenance_mut(memory.start);
    // SAFETY: the caller gives the memory away.
    unsafe { HEAP.0.lock().init(start, memory.len()) };
}

/// The number of bytes that are not allocated.
pub fn free_bytes() -> usize {
    HEAP.0.lock().free()
}

// SAFETY: the allocator hands out each block once, and the lock serialises it.
unsafe impl GlobalAlloc for Heap {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = self.0.lock().allocate_first_fit(layout);
        block.map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller passes a block that `alloc` gave, which is not null.
        unsafe {
            self.0
                .lock()
                .deallocate(NonNull::new_unchecked(block), layout)
        };
    }
}
