//! The HPET: a clock of known rate, and a one-shot NMI timer for each CPU.
//!
//! The local APIC's timer cannot raise an NMI. An HPET comparator can, by writing a message
//! straight to one CPU's APIC.

use crate::clock::Scale;
use crate::{firmware, local, memory};
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

const CAPABILITIES: usize = 0x00;
const PERIOD_FEMTOSECONDS: usize = 0x04;
const CONFIGURATION: usize = 0x10;
const COUNTER: usize = 0xf0;
const ENABLE: u32 = 1 << 0;
const LONGEST_PERIOD: u32 = 100_000_000;

const SIZE: usize = 0x400;
const TIMERS: usize = 0x100;
const TIMER_SIZE: usize = 0x20;
const TIMER_CONFIGURATION: usize = 0x00;
const TIMER_COMPARATOR: usize = 0x08;
const TIMER_MESSAGE_DATA: usize = 0x10;
const TIMER_MESSAGE_ADDRESS: usize = 0x14;
const INTERRUPT_ENABLE: u32 = 1 << 2;
const MODE_32_BIT: u32 = 1 << 8;
const MESSAGE_ENABLE: u32 = 1 << 14;
const MESSAGE_CAPABLE: u32 = 1 << 15;

const MESSAGE_TO_APIC: u32 = 0xfee0_0000;
const MESSAGE_NMI: u32 = 4 << 8;

/// A comparator takes effect late and matches only on equality, so a closer one may be missed.
const MARGIN: u32 = 128;

static BASE: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());
static SCALE: Scale = Scale::new();

/// The registers of the HPET, or those of one of its timers.
#[derive(Clone, Copy)]
struct Block(*mut u8);

impl Block {
    #[inline(always)]
    fn get(self, offset: usize) -> u32 {
        // SAFETY: `init` mapped the block, and offsets are this file's constants.
        unsafe { self.0.add(offset).cast::<u32>().read_volatile() }
    }

    #[inline(always)]
    fn set(self, offset: usize, value: u32) {
        // SAFETY: as in `get`.
        unsafe { self.0.add(offset).cast::<u32>().write_volatile(value) }
    }

    fn timers(self) -> impl Iterator<Item = Self> {
        let count = (self.get(CAPABILITIES) >> 8 & 0x1f) as usize + 1;
        let offsets = (TIMERS..SIZE).step_by(TIMER_SIZE).take(count);
        offsets.map(move |offset| Self(self.0.wrapping_add(offset)))
    }
}

fn hpet() -> Option<Block> {
    Some(Block(BASE.load(Relaxed))).filter(|block| !block.0.is_null())
}

/// Starts the counter, with every timer silent.
pub fn init(address: Option<usize>) {
    let Some(address) = address else { return };
    let hpet = Block(memory::map_device(address, SIZE));
    if (1..=LONGEST_PERIOD).contains(&hpet.get(PERIOD_FEMTOSECONDS)) {
        hpet.timers()
            .for_each(|timer| timer.set(TIMER_CONFIGURATION, 0));
        hpet.set(CONFIGURATION, ENABLE);
        BASE.store(hpet.0, Relaxed);
    }
}

pub fn hz() -> Option<u64> {
    Some(1_000_000_000_000_000 / u64::from(hpet()?.get(PERIOD_FEMTOSECONDS)))
}

pub fn count() -> u32 {
    hpet().map_or(0, |hpet| hpet.get(COUNTER))
}

fn message_timers() -> impl Iterator<Item = Block> {
    let timers = hpet().into_iter().flat_map(Block::timers);
    timers.filter(|timer| timer.get(TIMER_CONFIGURATION) & MESSAGE_CAPABLE != 0)
}

/// How many CPUs can have an NMI timer.
pub fn nmi_timers() -> usize {
    message_timers().count()
}

/// Points a timer at this CPU, if one is left for it.
pub fn claim_timer() {
    let id = local::portable().id();
    // A message has eight bits for its destination, and all ones is a broadcast.
    let apic_id = firmware::machine().apic_ids()[id];
    let (Some(timer), Some(hz), ..0xff) = (message_timers().nth(id), hz(), apic_id) else {
        return;
    };
    SCALE.set(hz);
    timer.set(TIMER_MESSAGE_ADDRESS, MESSAGE_TO_APIC | apic_id << 12);
    timer.set(TIMER_MESSAGE_DATA, MESSAGE_NMI);
    timer.set(TIMER_CONFIGURATION, MODE_32_BIT | MESSAGE_ENABLE);
    timer.set(TIMER_COMPARATOR, count().wrapping_add(i32::MAX as u32));
    timer.set(
        TIMER_CONFIGURATION,
        MODE_32_BIT | MESSAGE_ENABLE | INTERRUPT_ENABLE,
    );
    local::this().timer.0.store(timer.0, Relaxed);
}

/// Silences a CPU's timer.
pub fn release_timer(id: usize) {
    if let Some(timer) = message_timers().nth(id) {
        timer.set(TIMER_CONFIGURATION, 0);
    }
}

/// One CPU's timer.
pub struct Timer(AtomicPtr<u8>);

impl Timer {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Asks for an NMI so many TSC ticks from now. Returns false if this CPU has no timer.
    ///
    /// Nothing is cancelled: an NMI that finds no sample due is harmless, and one comes anyway
    /// whenever the 32-bit counter wraps.
    #[inline(always)]
    pub fn arm(&self, delay: Option<u64>) -> bool {
        let (hpet, timer) = (Block(BASE.load(Relaxed)), Block(self.0.load(Relaxed)));
        if timer.0.is_null() {
            return false;
        }
        let Some(delay) = delay else {
            return true;
        };
        let mut wait = SCALE.convert(delay).max(2 * MARGIN) + 1;
        loop {
            let target = hpet.get(COUNTER).wrapping_add(wait);
            timer.set(TIMER_COMPARATOR, target);
            if target.wrapping_sub(hpet.get(COUNTER)) as i32 >= MARGIN as i32 {
                return true;
            }
            // Something held this CPU up, and the deadline is all but past.
            wait = wait.min(MARGIN << 8) * 2;
        }
    }
}
