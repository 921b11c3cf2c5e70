//! The GICv3. Every interrupt that the kernel uses is private to a CPU.

use crate::registers::isb;
use core::arch::asm;
use kpmu_kernel::cpu;

pub const IPI: u64 = 0;
pub const PMU: u64 = 23;
pub const SAMPLE_TIMER: u64 = 27;
pub const TIMER: u64 = 30;

const DISTRIBUTOR: usize = 0x0800_0000;
const AFFINITY_ROUTING: u32 = 1 << 4;
const ENABLE_GROUP_1: u32 = 1 << 1;

const REDISTRIBUTORS: usize = 0x080a_0000;
const REDISTRIBUTOR_SIZE: usize = 0x2_0000;
const WAKER: usize = 0x14;
const CHILDREN_ASLEEP: u32 = 1 << 2;
const GROUP: usize = 0x1_0080;
const SET_ENABLE: usize = 0x1_0100;
const PRIORITY: usize = 0x1_0400;

const USE_SYSTEM_REGISTERS: u64 = 1;
const ANY_PRIORITY: u64 = 0xff;

pub fn init() {
    // SAFETY: the register is the distributor's control, and mapped.
    unsafe { (DISTRIBUTOR as *mut u32).write_volatile(AFFINITY_ROUTING | ENABLE_GROUP_1) };
}

/// Lets this CPU's interrupts through.
pub fn enable() {
    let base = REDISTRIBUTORS + cpu::this().id() * REDISTRIBUTOR_SIZE;
    let register = |offset| (base + offset) as *mut u32;
    // SAFETY: the registers are this CPU's, and mapped. Interrupts are still masked.
    unsafe {
        register(WAKER).write_volatile(0);
        while register(WAKER).read_volatile() & CHILDREN_ASLEEP != 0 {}
        register(GROUP).write_volatile(u32::MAX);
        // Samples go first, so that they see the interrupted task before a tick replaces it.
        for (id, priority) in [
            (PMU, 0x40),
            (SAMPLE_TIMER, 0x40),
            (TIMER, 0x80),
            (IPI, 0x80),
        ] {
            (register(PRIORITY).cast::<u8>().add(id as usize)).write_volatile(priority);
            register(SET_ENABLE).write_volatile(1 << id);
        }
        msr!("icc_sre_el1", USE_SYSTEM_REGISTERS);
        isb();
        msr!("icc_pmr_el1", ANY_PRIORITY);
        msr!("icc_igrpen1_el1", 1u64);
    }
    isb();
}

#[inline(always)]
pub fn end_of_interrupt(id: u64) {
    // SAFETY: it only lets the next interrupt come.
    unsafe { msr!("icc_eoir1_el1", id) };
}

pub fn send_ipi(cpu: usize) {
    // SAFETY: the interrupt has a handler. The barrier puts the news before the interrupt.
    unsafe {
        asm!("dsb ishst", options(nostack, preserves_flags));
        msr!("icc_sgi1r_el1", (IPI << 24) | (1 << cpu));
    }
    isb();
}
