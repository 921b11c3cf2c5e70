//! One programmable counter, as both vendors build it.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Work;
use crate::{Error, Mode};

pub(super) const USER: u64 = 1 << 16;
pub(super) const KERNEL: u64 = 1 << 17;
pub(super) const INTERRUPT: u64 = 1 << 20;
pub(super) const ENABLE: u64 = 1 << 22;
const INVERT: u64 = 1 << 23;

#[derive(Debug, Default)]
pub(super) struct Counter {
    pub(super) select: AtomicU64,
    pub(super) value: AtomicU64,
}

impl Counter {
    /// Adds to the value, and says whether it wrapped.
    pub(super) fn add(&self, events: u64, mask: u64) -> bool {
        let sum = u128::from(self.value.load(Relaxed)) + u128::from(events);
        self.value.store(sum as u64 & mask, Relaxed);
        sum > mask.into()
    }
}

/// Whether a select value counts in this mode.
pub(super) fn counts_in(select: u64, mode: Mode) -> bool {
    let ring = match mode {
        Mode::Kernel => KERNEL,
        Mode::User => USER,
    };
    select & ENABLE != 0 && select & ring != 0
}

/// Applies the counter mask and its inversion, as if the events were packed into few cycles.
pub(super) fn thresholded(select: u64, events: u64, work: &Work) -> u64 {
    match events.checked_div(select >> 24 & 0xff) {
        None => events,
        Some(busy) if select & INVERT != 0 => work.cycles.saturating_sub(busy),
        Some(busy) => busy.min(work.cycles),
    }
}

/// Stores a value, or faults if it has a reserved bit.
pub(super) fn store(register: &AtomicU64, value: u64, valid: u64) -> Result<(), Error> {
    register.store(checked(value, valid)?, Relaxed);
    Ok(())
}

pub(super) fn checked(value: u64, valid: u64) -> Result<u64, Error> {
    (value & !valid == 0).then_some(value).ok_or(Error::Fault)
}

/// The lowest `count` bits.
pub(super) fn ones(count: u32) -> u64 {
    1_u64.checked_shl(count).map_or(u64::MAX, |next| next - 1)
}
