//! A CPU's sample ring, and how records lie in it.
//!
//! There is one writer, the holder of the CPU's gate, and one reader at a time, on any CPU.
//! Positions count words and only grow. A record is never split by the end of the ring, so a
//! callchain can be walked straight into it.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// One word of a sample ring. A sample takes five, and one more for each caller.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct Word(AtomicU64);

impl Word {
    /// `N` words for a ring.
    #[must_use]
    pub const fn array<const N: usize>() -> [Self; N] {
        [const { Self(AtomicU64::new(0)) }; N]
    }

    #[inline(always)]
    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// Reads a header, and with it sees all that was written before [`publish`](Self::publish).
    pub(super) fn header(&self) -> Header {
        Header(self.0.load(Acquire))
    }

    /// Changes the header of a record that the reader may already be looking at.
    pub(super) fn publish(&self, header: Header) {
        self.0.store(header.0, Release);
    }
}

/// The first word of a record: its type and flags, its length in words, and an id.
#[derive(Clone, Copy, Debug)]
pub(super) struct Header(pub(super) u64);

impl Header {
    /// Then the task with the numbers of walked and deferred callers, the time, the period, the
    /// address, and the callers.
    pub(super) const SAMPLE: u8 = 0;
    /// A sample that waits for its user stack. Its last word links it to the next such.
    pub(super) const WAITING: u8 = 1;
    /// Words that hold nothing.
    pub(super) const GAP: u8 = 2;
    /// The rest of the lap holds nothing.
    pub(super) const WRAP: u8 = 3;
    /// Then the time.
    pub(super) const THROTTLE: u8 = 4;
    pub(super) const UNTHROTTLE: u8 = 5;
    /// Then the type with the exclusions, the config, the period or frequency, and the name.
    pub(super) const EVENT: u8 = 6;
    /// Then the address space, and the name.
    pub(super) const TASK: u8 = 7;

    pub(super) const USER: u8 = crate::Mode::User.bit();
    pub(super) const MODEL: u8 = 1 << 1;
    pub(super) const FREQUENCY: u8 = 1 << 2;
    pub(super) const TRACE: u8 = 1 << 3;
    /// The same bit as in an event's flags, which spares each sample a shift.
    pub(super) const IN_TICKS: u8 = crate::pmu::Flags::IN_TICKS.bits() as u8;

    #[inline(always)]
    pub(super) fn new(kind: u8, flags: u8, len: usize, id: u32) -> Self {
        Self(u64::from(id) << 32 | (len as u64) << 16 | u64::from(kind) << 8 | u64::from(flags))
    }

    pub(super) fn kind(self) -> u8 {
        (self.0 >> 8) as u8
    }

    pub(super) fn has(self, flag: u8) -> bool {
        self.0 as u8 & flag != 0
    }

    pub(super) fn len(self) -> usize {
        usize::from((self.0 >> 16) as u16)
    }

    pub(super) fn id(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub(super) fn with_kind(self, kind: u8) -> Self {
        Self::new(kind, self.0 as u8, self.len(), self.id())
    }
}

/// The words of a sample before its callers.
pub(super) const SAMPLE_WORDS: usize = 5;

/// The most bytes of a name that a record keeps.
pub(super) const NAME_BYTES: usize = 64;

/// A CPU's samples, on their way to a [`Log`](crate::Log) or to the kernel's own reader.
///
/// A full ring loses the new sample and counts the loss. It never loses an event's count.
#[derive(Debug)]
pub struct Ring {
    pub(super) cpu: u32,
    pub(super) words: &'static [Word],
    pub(super) head: AtomicU64,
    /// Samples stored or lost.
    pub(super) taken: AtomicU64,
    pub(super) lost: AtomicU64,
    pub(super) lost_at: AtomicU64,
    /// The lost samples that were dropped while they waited for a user stack.
    pub(super) abandoned: AtomicU64,
    pub(super) has_waiting: AtomicBool,
    /// The most words in use at once.
    pub(super) limit: AtomicUsize,
    rate: AtomicU64,
    /// When an event was last described.
    pub(super) described_at: AtomicU64,
    pub(super) reader: ReaderState,
}

/// What the reader writes, on a cache line of its own.
#[derive(Debug)]
#[repr(align(64))]
pub(super) struct ReaderState {
    pub(super) is_reading: AtomicBool,
    pub(super) tail: AtomicU64,
    pub(super) reported_lost: AtomicU64,
}

/// What has become of a CPU's samples so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RingStats {
    /// Samples that were due. Each is read, or lost, or still in the ring.
    pub taken: u64,
    /// Samples lost, for any reason.
    pub lost: u64,
    /// The lost samples whose user stack never came: FreeBSD's "overwrites".
    pub abandoned: u64,
}

impl Ring {
    pub(crate) const fn new(cpu: u32, rate: u64, words: &'static [Word]) -> Self {
        Self {
            cpu,
            words,
            head: AtomicU64::new(0),
            taken: AtomicU64::new(0),
            lost: AtomicU64::new(0),
            lost_at: AtomicU64::new(0),
            abandoned: AtomicU64::new(0),
            has_waiting: AtomicBool::new(false),
            limit: AtomicUsize::new(words.len()),
            rate: AtomicU64::new(rate),
            described_at: AtomicU64::new(0),
            reader: ReaderState {
                is_reading: AtomicBool::new(false),
                tail: AtomicU64::new(0),
                reported_lost: AtomicU64::new(0),
            },
        }
    }

    /// Whether it is time to drain: the ring is half full, or has a loss to report.
    #[must_use]
    pub fn is_drain_due(&self) -> bool {
        let used = (self.head.load(Relaxed)).saturating_sub(self.reader.tail.load(Relaxed));
        used > self.limit.load(Relaxed) as u64 / 2
            || self.lost.load(Relaxed) != self.reader.reported_lost.load(Relaxed)
    }

    /// What has become of the samples so far.
    #[must_use]
    pub fn stats(&self) -> RingStats {
        RingStats {
            taken: self.taken.load(Relaxed),
            lost: self.lost.load(Relaxed),
            abandoned: self.abandoned.load(Relaxed),
        }
    }

    pub(crate) fn set_clock_rate(&self, rate: u64) {
        self.rate.store(rate, Relaxed);
    }

    pub(crate) fn clock_rate(&self) -> u64 {
        self.rate.load(Relaxed)
    }

    pub(super) fn described_at(&self) -> u64 {
        self.described_at.load(Relaxed)
    }

    /// Whether a sample is waiting for a user stack.
    #[inline]
    pub(crate) fn has_waiting(&self) -> bool {
        self.has_waiting.load(Relaxed)
    }
}

/// Adds to a counter that only the writer changes, which needs no atomic instruction.
#[inline(always)]
pub(super) fn bump(counter: &AtomicU64, by: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(by), Relaxed);
}
