//! The least that gives a flame graph: a sample each time the kernel says so.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::gate::Gate;
use crate::pmu::Jitter;
use crate::record::{Ring, SampleHead, Word, Writer};
use crate::{Attr, Frame, Software};

/// The core's ids start at 1, so one log can take rings of both kinds.
const EVENT_ID: u32 = 0;
const EVENT: Attr<'static> = Attr::software(Software::CpuClock).callchain();

/// A profiler for a kernel that has a timer and wants only a flame graph.
///
/// It has no events, tasks or backends, needs no [`Host`](crate::Host), and is a fraction of the
/// size of a [`Cpu`](crate::Cpu) with the clock PMU. Each CPU needs its own.
///
/// ```
/// use kpmu::{Frame, Log, Profiler, Word};
///
/// static RING: [Word; 4096] = Word::array();
/// static PROFILER: Profiler = Profiler::new(0, 1000, &RING);
///
/// // In the timer's interrupt, which here is also the clock.
/// for jiffies in 1..=3 {
///     PROFILER.sample(jiffies, &Frame::kernel(0x10_2030));
/// }
///
/// let (mut log, mut serial) = (Log::new(), String::new());
/// log.drain(PROFILER.ring(), &mut serial)?;
/// log.finish(&mut serial)?;
/// assert_eq!(PROFILER.ring().stats().taken, 3);
/// # Ok::<(), kpmu::Error>(())
/// ```
#[repr(align(128))]
pub struct Profiler {
    gate: Gate<State>,
    ring: Ring,
    /// Samples that came in the middle of another.
    missed: AtomicU32,
    task: AtomicU32,
    jitter: Gate<Jitter>,
}

struct State {
    writer: Writer,
    /// The time of the last sample.
    last: Option<u64>,
}

impl Profiler {
    /// The profiler of the CPU numbered `cpu`, whose clock has `rate` ticks a second. `ring`
    /// must be its alone, and should have at least 512 words.
    #[must_use]
    pub const fn new(cpu: u32, rate: u64, ring: &'static [Word]) -> Self {
        Self {
            gate: Gate::new(State {
                writer: Writer::new(),
                last: None,
            }),
            ring: Ring::new(cpu, rate, ring),
            missed: AtomicU32::new(0),
            task: AtomicU32::new(0),
            jitter: Gate::new(Jitter::new(cpu)),
        }
    }

    /// Takes a sample at the time `now`, from any context. It stands for the time since the last.
    pub fn sample(&self, now: u64, frame: &Frame<'_>) {
        let Some(mut held) = self.gate.enter() else {
            self.missed.fetch_add(1, Relaxed);
            return;
        };
        let (State { writer, last }, ring) = (held.state(), &self.ring);
        if last.is_none() {
            writer.clock_event(ring, EVENT_ID, &EVENT, now);
        }
        let since = last.unwrap_or(now);
        let head = SampleHead {
            event: EVENT_ID,
            task: self.task.load(Relaxed),
            time: now.max(since),
            period: now.saturating_sub(since).max(1),
            flags: crate::pmu::Flags::IN_TICKS,
        };
        *last = Some(head.time);
        writer.chained_sample(ring, &head, frame, (EVENT.depth - 1).into(), None);
        if let missed @ 1.. = self.missed.swap(0, Relaxed) {
            writer.lose(ring, missed.into(), head.time);
        }
        held.leave_unmarked();
    }

    /// A delay within half of `period`. A timer that is set to a new one each time cannot
    /// fall into step with a loop, which would show some of its code and hide the rest.
    pub fn jitter(&self, period: u64) -> u64 {
        self.jitter.enter().map_or(period, |mut held| {
            let delay = held.state().vary(period.min(crate::pmu::MAX_PERIOD));
            held.leave_unmarked();
            delay
        })
    }

    /// Declares the clock's ticks per second, if they were not known at first.
    pub fn set_clock_rate(&self, rate: u64) {
        self.ring.set_clock_rate(rate);
    }

    /// Has samples carry this task `id` from now on.
    pub fn set_task(&self, id: u32) {
        self.task.store(id, Relaxed);
    }

    /// Its samples. Any CPU may read them.
    pub const fn ring(&self) -> &Ring {
        &self.ring
    }
}

impl core::fmt::Debug for Profiler {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Profiler")
            .field("samples", &self.ring.stats())
            .finish_non_exhaustive()
    }
}
