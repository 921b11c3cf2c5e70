//! The cells that probes bump, outside the gate.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::Mode;

/// Counts the hits of one soft event on one CPU.
///
/// The kernel lends each CPU an array of them, as long as the registry of soft events. A hit is
/// one atomic add, so counts are exact from any context, NMIs included.
#[derive(Debug, Default)]
#[repr(align(64))]
pub struct Tally {
    pub(crate) kernel: Lane,
    pub(crate) user: Lane,
    /// Hits while nothing on this CPU was counting them.
    pub(crate) ignored: AtomicU64,
    /// The backend's note of who is counting, and of who among them samples.
    pub(crate) counting: AtomicU32,
    pub(crate) sampling: AtomicU32,
}

/// The hits from one mode.
#[derive(Debug, Default)]
pub(crate) struct Lane {
    /// Free-running.
    pub(crate) hits: AtomicU64,
    /// The value of `hits` from which the backend wants a call, or 0 if nothing is counting.
    pub(crate) alarm: AtomicU64,
}

/// What became of a hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hit {
    Ignored,
    Counted,
    Alarm,
}

impl Lane {
    const fn new() -> Self {
        Self {
            hits: AtomicU64::new(0),
            alarm: AtomicU64::new(0),
        }
    }
}

impl Tally {
    /// `N` tallies for one CPU.
    #[must_use]
    pub const fn array<const N: usize>() -> [Self; N] {
        [const {
            Self {
                kernel: Lane::new(),
                user: Lane::new(),
                ignored: AtomicU64::new(0),
                counting: AtomicU32::new(0),
                sampling: AtomicU32::new(0),
            }
        }; N]
    }

    #[inline]
    pub(crate) fn hit(&self, mode: Mode) -> Hit {
        let lane = match mode {
            Mode::Kernel => &self.kernel,
            Mode::User => &self.user,
        };
        let alarm = lane.alarm.load(Relaxed);
        if alarm == 0 {
            self.ignored.fetch_add(1, Relaxed);
            Hit::Ignored
        } else if lane.hits.fetch_add(1, Relaxed).wrapping_add(1) < alarm {
            Hit::Counted
        } else {
            Hit::Alarm
        }
    }
}
