//! The interrupt controllers: each CPU's local APIC, in whichever mode the firmware chose.
//! The kernel takes no device interrupts, so the I/O APICs and the 8259s are only silenced.

use crate::clock::{self, Scale};
use crate::firmware::{self, Machine};
use crate::{local, memory};
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use x86_64::instructions::port::Port;
use x86_64::registers::model_specific::Msr;

pub const TIMER_VECTOR: u8 = 0xf0;
pub const IPI_VECTOR: u8 = 0xf1;
pub const SPURIOUS_VECTOR: u8 = 0xff;

const APIC_BASE: u32 = 0x1b;
const X2APIC_MODE: u64 = 1 << 10;
const GLOBAL_ENABLE: u64 = 1 << 11;
const ADDRESS_BITS: u64 = 0x000f_ffff_ffff_f000;

const TASK_PRIORITY: usize = 0x80;
const END_OF_INTERRUPT: usize = 0xb0;
const SPURIOUS: usize = 0xf0;
const COMMAND: usize = 0x300;
const DESTINATION: usize = 0x310;
const LVT_TIMER: usize = 0x320;
const LVT_PERFORMANCE: usize = 0x340;
const LVT_LINT0: usize = 0x350;
const TIMER_INITIAL: usize = 0x380;
const TIMER_CURRENT: usize = 0x390;
const TIMER_DIVIDE: usize = 0x3e0;

const SOFTWARE_ENABLE: u32 = 1 << 8;
const SEND_PENDING: u32 = 1 << 12;
const ASSERT: u32 = 1 << 14;
const MASKED: u32 = 1 << 16;
const DIVIDE_BY_1: u32 = 0b1011;
const NMI: u32 = 4 << 8;

/// What one CPU can send another.
#[derive(Clone, Copy)]
pub enum Message {
    Interrupt,
    Nmi,
    Init,
    /// Starts a CPU in real mode, at this page-aligned address.
    Start(usize),
}

/// Null in x2APIC mode, where the registers are MSRs.
static REGISTERS: AtomicPtr<u32> = AtomicPtr::new(ptr::null_mut());
static SCALE: Scale = Scale::new();

#[inline(always)]
fn msr(register: usize) -> Msr {
    Msr::new(0x800 + (register >> 4) as u32)
}

fn get(register: usize) -> u32 {
    // SAFETY: the register exists in either mode, and `init` mapped the page.
    unsafe {
        match REGISTERS.load(Relaxed) {
            page if page.is_null() => msr(register).read() as u32,
            page => page.byte_add(register).read_volatile(),
        }
    }
}

#[inline(always)]
fn set(register: usize, value: u32) {
    // SAFETY: as in `get`.
    unsafe {
        match REGISTERS.load(Relaxed) {
            page if page.is_null() => msr(register).write(value.into()),
            page => page.byte_add(register).write_volatile(value),
        }
    }
}

/// Finds the local APICs, measures their timer, and silences the other controllers.
pub fn init(machine: &Machine) {
    // SAFETY: every x86_64 processor has this register.
    let base = unsafe { Msr::new(APIC_BASE).read() };
    if base & X2APIC_MODE == 0 {
        let page = memory::map_device((base & ADDRESS_BITS) as usize, 4096);
        REGISTERS.store(page.cast(), Relaxed);
    }
    for mask_port in [0x21, 0xa1] {
        // SAFETY: this only masks an 8259's lines.
        unsafe { Port::new(mask_port).write(0xffu8) };
    }
    machine
        .io_apics
        .into_iter()
        .flatten()
        .for_each(silence_io_apic);

    enable();
    set(LVT_TIMER, MASKED);
    set(TIMER_INITIAL, u32::MAX);
    SCALE.measure(|| !get(TIMER_CURRENT));
    set(TIMER_INITIAL, 0);
}

fn silence_io_apic(address: usize) {
    const VERSION: u32 = 1;
    const REDIRECTIONS: u32 = 0x10;
    let select = memory::map_device(address, 0x20).cast::<u32>();
    // SAFETY: these are the index and data registers of an I/O APIC that ACPI lists.
    unsafe {
        let data = select.byte_add(0x10);
        select.write_volatile(VERSION);
        for line in 0..=(data.read_volatile() >> 16 & 0xff) {
            select.write_volatile(REDIRECTIONS + 2 * line);
            data.write_volatile(data.read_volatile() | MASKED);
        }
    }
}

/// Turns on this CPU's local APIC, in the boot CPU's mode.
pub fn enable() {
    let mut base = Msr::new(APIC_BASE);
    // SAFETY: the modes are entered in the order that the architecture allows.
    unsafe {
        base.write(base.read() | GLOBAL_ENABLE);
        if REGISTERS.load(Relaxed).is_null() {
            base.write(base.read() | X2APIC_MODE);
        }
    }
    set(SPURIOUS, SOFTWARE_ENABLE | u32::from(SPURIOUS_VECTOR));
    set(TASK_PRIORITY, 0);
    set(LVT_LINT0, MASKED);
    set(TIMER_DIVIDE, DIVIDE_BY_1);
    set(LVT_TIMER, TIMER_VECTOR.into());
    unmask_pmu_nmi();
}

/// Routes the PMU's interrupt to an NMI. Intel's APIC masks the route at each delivery.
pub fn unmask_pmu_nmi() {
    set(LVT_PERFORMANCE, NMI);
}

#[inline(always)]
pub fn end_of_interrupt() {
    set(END_OF_INTERRUPT, 0);
}

#[inline(always)]
pub fn set_timer(deadline: u64) {
    set(
        TIMER_INITIAL,
        SCALE.convert(deadline.saturating_sub(clock::now())) + 1,
    );
}

pub fn stop_timer() {
    set(TIMER_INITIAL, 0);
}

/// Sends a message to the CPU with this number.
pub fn send(id: usize, message: Message) {
    let apic_id = firmware::machine().apic_ids()[id];
    let command = ASSERT
        | match message {
            Message::Interrupt => IPI_VECTOR.into(),
            Message::Nmi => NMI,
            Message::Init => 5 << 8,
            Message::Start(address) => 6 << 8 | (address >> 12) as u32,
        };
    let _masked = kpmu_kernel::sync::mask();
    if REGISTERS.load(Relaxed).is_null() {
        // SAFETY: the APIC is in x2APIC mode, whose writes do not wait for earlier stores.
        unsafe {
            core::arch::asm!("mfence", "lfence", options(nostack, preserves_flags));
            msr(COMMAND).write(u64::from(apic_id) << 32 | u64::from(command));
        }
    } else {
        // A single-step trap may have come between the two writes of another call.
        let outer = get(DESTINATION);
        set(DESTINATION, apic_id << 24);
        set(COMMAND, command);
        while get(COMMAND) & SEND_PENDING != 0 {}
        set(DESTINATION, outer);
    }
}

pub fn send_nmi_to_self() {
    send(local::portable().id(), Message::Nmi);
}
