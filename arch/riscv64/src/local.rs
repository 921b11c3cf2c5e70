//! Per-hart data. The kernel keeps its address in `tp`, and in `sscratch` while user mode runs.

use core::arch::asm;
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};
use kpmu_kernel::cpu::{self, Cpu};

#[repr(C, align(64))]
pub struct Local {
    /// Where the frame of a trap from user mode ends.
    pub kernel_stack: AtomicUsize,
    /// The interrupted stack pointer, until the trap has a frame.
    pub scratch: AtomicUsize,
    portable: AtomicPtr<Cpu>,
}

static LOCALS: [Local; cpu::MAX] = [const {
    Local {
        kernel_stack: AtomicUsize::new(0),
        scratch: AtomicUsize::new(0),
        portable: AtomicPtr::new(core::ptr::null_mut()),
    }
}; cpu::MAX];

pub fn install(id: usize) {
    let local = &LOCALS[id];
    (local.portable).store(core::ptr::from_ref(cpu::get(id)).cast_mut(), Relaxed);
    // SAFETY: compiled code leaves `tp` alone, as the kernel has no thread-local storage.
    unsafe { asm!("mv tp, {}", in(reg) local, options(nostack)) };
}

#[inline(always)]
pub fn this() -> &'static Local {
    let local: *const Local;
    // SAFETY: each hart calls `install` first.
    unsafe {
        asm!("mv {}, tp", out(reg) local, options(nostack, pure, readonly));
        &*local
    }
}

#[inline(always)]
pub fn portable() -> &'static Cpu {
    // SAFETY: `install` stored a static reference.
    unsafe { &*this().portable.load(Relaxed) }
}
