//! A kernel for tests.

use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::Host;

/// A [`Host`] whose clock moves only when the test says so. Lend it by reference.
#[derive(Debug, Default)]
pub struct ManualHost {
    now: AtomicU64,
    masks: AtomicUsize,
}

impl ManualHost {
    /// A host at time 0, with interrupts on.
    #[must_use]
    pub const fn new() -> Self {
        Self {
            now: AtomicU64::new(0),
            masks: AtomicUsize::new(0),
        }
    }

    /// Lets `ticks` pass.
    pub fn advance(&self, ticks: u64) {
        self.now.fetch_add(ticks, Relaxed);
    }

    /// Sets the clock, even to an earlier time.
    pub fn set(&self, ticks: u64) {
        self.now.store(ticks, Relaxed);
    }

    /// Whether somebody has masked interrupts and not yet restored them.
    #[must_use]
    pub fn is_masked(&self) -> bool {
        self.masks.load(Relaxed) != 0
    }
}

impl Host for ManualHost {
    fn mask_interrupts(&self) -> usize {
        self.masks.fetch_add(1, Relaxed)
    }

    fn restore_interrupts(&self, _: usize) {
        self.masks.fetch_sub(1, Relaxed);
    }

    fn now(&self) -> u64 {
        self.now.load(Relaxed)
    }
}
