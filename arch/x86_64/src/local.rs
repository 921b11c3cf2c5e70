//! Per-CPU data, which the GS base points to, and the per-CPU descriptor tables.
//!
//! User mode keeps the kernel's GS base: it cannot read through it, and the one user program
//! never loads the register. So no entry path needs `swapgs`, not even the NMI's.

use crate::{feed, hpet};
use alloc::boxed::Box;
use core::arch::asm;
use core::cell::UnsafeCell;
use core::mem::offset_of;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use kpmu_kernel::cpu::{self, Cpu};
use x86_64::VirtAddr;
use x86_64::instructions::tables::load_tss;
use x86_64::registers::model_specific::GsBase;
use x86_64::structures::gdt::{Descriptor, GlobalDescriptorTable};
use x86_64::structures::tss::TaskStateSegment;

// The kernel's code and data selectors are the same as in the boot table: 0x08 and 0x10.
pub const USER_DATA: u16 = 0x18 | 3;
pub const USER_CODE: u16 = 0x20 | 3;

/// The traps that can strike anywhere, each of which has a stack of its own.
#[derive(Clone, Copy)]
pub enum OwnStack {
    Nmi,
    Debug,
    DoubleFault,
}

const OWN_STACK_SIZE: usize = 32 * 1024;

/// One CPU's data. Only that CPU touches it.
#[repr(C, align(128))]
pub struct Local {
    address: AtomicUsize,
    cpu: &'static Cpu,
    pub timer: hpet::Timer,
    pub stepper: feed::Stepper,
    tss: UnsafeCell<TaskStateSegment>,
    gdt: UnsafeCell<GlobalDescriptorTable>,
}

// SAFETY: the cells are used only by their own CPU, with interrupts masked, and never by an NMI.
unsafe impl Sync for Local {}

static LOCALS: [Local; cpu::MAX] = {
    let mut locals = [const { Local::new() }; cpu::MAX];
    let mut id = 0;
    while id < cpu::MAX {
        locals[id].cpu = cpu::get(id);
        id += 1;
    }
    locals
};

impl Local {
    const fn new() -> Self {
        Self {
            address: AtomicUsize::new(0),
            cpu: cpu::get(0),
            timer: hpet::Timer::new(),
            stepper: feed::Stepper::new(),
            tss: UnsafeCell::new(TaskStateSegment::new()),
            gdt: UnsafeCell::new(GlobalDescriptorTable::new()),
        }
    }
}

/// Tells the calling CPU which one it is.
pub fn install(id: usize) {
    let local = &raw const LOCALS[id];
    LOCALS[id].address.store(local.expose_provenance(), Relaxed);
    GsBase::write(VirtAddr::from_ptr(local));
}

#[inline(always)]
fn field<const OFFSET: usize, T>() -> &'static T {
    let pointer: *const T;
    // SAFETY: every CPU calls `install` first, and both callers name a pointer to a static.
    unsafe {
        asm!(
            "mov {}, gs:[{}]", out(reg) pointer, const OFFSET,
            options(pure, readonly, nostack, preserves_flags),
        );
        &*pointer
    }
}

#[inline(always)]
pub fn this() -> &'static Local {
    field::<{ offset_of!(Local, address) }, _>()
}

#[inline(always)]
pub fn portable() -> &'static Cpu {
    field::<{ offset_of!(Local, cpu) }, _>()
}

/// Loads this CPU's GDT and TSS. Interrupts must be masked.
pub fn load_tables() {
    let local = this();
    // SAFETY: this CPU has just started, so neither table is in use.
    let (tss, gdt) = unsafe { (&mut *local.tss.get(), &mut *local.gdt.get()) };
    for stack in [OwnStack::Nmi, OwnStack::Debug, OwnStack::DoubleFault] {
        if { tss.interrupt_stack_table }[stack as usize].is_null() {
            let memory = Box::leak(Box::<[u128]>::new_uninit_slice(OWN_STACK_SIZE / 16));
            tss.interrupt_stack_table[stack as usize] =
                VirtAddr::from_ptr(memory.as_ptr_range().end);
        }
    }
    // The table is built afresh at each start, as loading a TSS marks its descriptor busy.
    *gdt = GlobalDescriptorTable::new();
    gdt.append(Descriptor::kernel_code_segment());
    gdt.append(Descriptor::kernel_data_segment());
    gdt.append(Descriptor::user_data_segment());
    gdt.append(Descriptor::user_code_segment());
    // SAFETY: both tables are static, and the selectors in use mean what they did.
    unsafe {
        let selector = gdt.append(Descriptor::tss_segment_unchecked(local.tss.get()));
        gdt.load_unsafe();
        load_tss(selector);
    }
}

/// Sets the stack on which traps from user mode arrive.
///
/// # Safety
///
/// Interrupts must be masked, and the stack must be the next task's.
#[inline(always)]
pub unsafe fn set_kernel_stack(top: usize) {
    // SAFETY: the TSS is this CPU's, and a stack's address is canonical.
    unsafe { (*this().tss.get()).privilege_stack_table[0] = VirtAddr::new_unsafe(top as u64) };
}
