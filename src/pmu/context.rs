//! What every call brings to a backend: the time, the CPU, and somewhere to put samples.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::counter::Jitter;
use super::{Event, Flags, Tally};
use crate::record::{Ring, SampleHead, Word, Writer};
use crate::time::{NANOS_PER_SECOND, Timeline, scale};
use crate::{Frame, Host, Mode};

/// The part of a CPU's state that any context may touch.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Shared {
    pub(crate) cpu: u32,
    /// Below, the running task, or 0 between tasks. Above, the mark of the direct readers that
    /// are still good, or 0. They share a word so that a switch expires those at no cost.
    pub(crate) occupant: AtomicU64,
    pub(crate) tallies: &'static [Tally],
    pub(crate) ring: Ring,
}

impl Shared {
    pub(crate) const fn new(cpu: u32, words: &'static [Word]) -> Self {
        Self {
            cpu,
            occupant: AtomicU64::new(0),
            tallies: &[],
            ring: Ring::new(cpu, 0, words),
        }
    }

    #[inline(always)]
    pub(crate) fn task(&self) -> u32 {
        self.occupant.load(Relaxed) as u32
    }

    #[inline(always)]
    pub(crate) fn set_task(&self, id: u32) {
        self.occupant.store(id.into(), Relaxed);
    }

    #[inline(always)]
    pub(crate) fn expire_direct_readers(&self) {
        self.set_task(self.task());
    }
}

/// The part that only one call at a time may touch.
#[derive(Debug)]
pub(crate) struct Local {
    pub(crate) time: Timeline,
    pub(crate) writer: Writer,
    pub(crate) jitter: Jitter,
    /// Ticks so far.
    pub(crate) ticks: u32,
    /// The samples that an event may take between two ticks, or 0 for any number.
    pub(crate) sample_limit: u16,
    /// When an event was last throttled.
    pub(crate) throttled_at: u64,
    /// The last mark given to direct readers.
    pub(crate) reader_mark: u32,
    /// Whether a backend has given up on an event since the core last looked.
    pub(crate) has_failure: bool,
}

impl Local {
    pub(crate) const fn new(cpu: u32, sample_limit: u16) -> Self {
        Self {
            sample_limit,
            time: Timeline::new(),
            writer: Writer::new(),
            jitter: Jitter::new(cpu),
            ticks: 0,
            throttled_at: 0,
            reader_mark: 0,
            has_failure: false,
        }
    }
}

/// The one method of [`Host`] that a backend can reach, so that the others stay out of a vtable.
trait ReadClock {
    fn ticks(&self) -> u64;
}

impl<H: Host> ReadClock for H {
    #[inline]
    fn ticks(&self) -> u64 {
        self.now()
    }
}

/// The surroundings of a call to a backend.
pub struct Context<'a> {
    pub(crate) local: &'a mut Local,
    pub(crate) shared: &'a Shared,
    /// The clock, unless the call began by reading it.
    clock: Option<&'a dyn ReadClock>,
    pub(crate) frame: Option<&'a Frame<'a>>,
    /// For an interrupt that had to wait: the task that it hit.
    pub(crate) deferred: Option<u32>,
}

impl<'a> Context<'a> {
    /// A context that reads the clock if it is asked for the time.
    #[inline(always)]
    pub(crate) fn new(local: &'a mut Local, shared: &'a Shared, host: &'a impl Host) -> Self {
        local.time.is_fresh = false;
        Self {
            local,
            shared,
            clock: Some(host),
            frame: None,
            deferred: None,
        }
    }

    /// A context for a call that needs the time in any case.
    #[inline(always)]
    pub(crate) fn at(local: &'a mut Local, shared: &'a Shared, ticks: u64) -> Self {
        local.time.advance(ticks);
        Self {
            local,
            shared,
            clock: None,
            frame: None,
            deferred: None,
        }
    }

    /// The same context, for a callee that is not inlined. Handing that a copy lets the original
    /// stay in registers, and only the paths that make such a call pay for it.
    #[inline(always)]
    pub(crate) fn lend(&mut self) -> Context<'_> {
        Context {
            local: self.local,
            ..*self
        }
    }

    /// The same, for a callee that has no use for the frame.
    #[inline(always)]
    pub(crate) fn lend_frameless(&mut self) -> Context<'_> {
        Context {
            frame: None,
            ..self.lend()
        }
    }

    /// Reads the clock now, and drops all that only an interrupt has. A function that is not
    /// inlined then knows as much about its context as its caller did.
    #[inline(always)]
    pub(crate) fn settle(&mut self) {
        self.now();
        (self.clock, self.frame, self.deferred) = (None, None, None);
    }

    /// The time of this call in the kernel's ticks. It never runs backwards.
    #[inline(always)]
    pub fn now(&mut self) -> u64 {
        let time = &mut self.local.time;
        match self.clock {
            Some(clock) if !time.is_fresh => {
                time.is_fresh = true;
                time.advance(clock.ticks())
            }
            _ => time.now,
        }
    }

    /// Ticks per second, if the kernel has declared it.
    #[inline]
    #[must_use]
    pub fn clock_rate(&self) -> Option<u64> {
        Some(self.local.time.rate).filter(|&rate| rate != 0)
    }

    /// `ticks` in nanoseconds, rounded down. It is 0 until the rate is declared.
    #[inline]
    #[must_use]
    pub fn to_nanos(&self, ticks: u64) -> u64 {
        scale(ticks, NANOS_PER_SECOND, self.local.time.rate)
    }

    /// `nanos` in ticks, rounded down. It is 0 until the rate is declared.
    #[inline]
    #[must_use]
    pub fn to_ticks(&self, nanos: u64) -> u64 {
        scale(nanos, self.local.time.rate, NANOS_PER_SECOND)
    }

    /// The ticks after which a timer should fire, to wait for `nanos`. It is never 0, which would
    /// leave the kernel no time: until the rate is declared, a tick is taken for a nanosecond.
    pub(crate) fn wait_for(&self, nanos: u64) -> u64 {
        (self.clock_rate().map_or(nanos, |_| self.to_ticks(nanos))).max(1)
    }

    /// `ticks` as callers see times: in nanoseconds, or as they are until the rate is declared.
    #[inline]
    pub(crate) fn for_caller(&self, ticks: u64) -> u64 {
        match self.local.time.rate {
            0 | NANOS_PER_SECOND => ticks,
            _ => self.to_nanos(ticks),
        }
    }

    /// The number of this CPU.
    #[must_use]
    pub fn cpu(&self) -> u32 {
        self.shared.cpu
    }

    /// The id of the task that is running, or 0.
    #[inline]
    #[must_use]
    pub fn task(&self) -> u32 {
        self.deferred.unwrap_or_else(|| self.shared.task())
    }

    /// Takes a sample if the event's period has ended, and begins the next.
    ///
    /// Call it between [`Event::update`] and [`Event::reload`]. It sees to frequency, jitter,
    /// throttling and a full ring.
    #[inline(always)]
    pub fn sample(&mut self, event: &mut Event) {
        if event.is_due() {
            self.take_sample(event);
            self.spend_budget(event);
        }
    }

    /// As [`sample`](Self::sample), but takes none if the interrupt came from a mode that the
    /// event excludes. This is for a source that cannot leave that mode out of its count.
    #[inline(always)]
    pub fn sample_unless_excluded(&mut self, event: &mut Event) {
        if event.is_due() {
            match self.frame {
                Some(frame) if excludes(event, frame.mode) => {
                    self.lend_frameless().skip_sample(event)
                }
                _ => self.take_sample(event),
            }
            // The interrupt has cost the kernel time either way.
            self.spend_budget(event);
        }
    }

    /// Ends a period without a sample.
    #[inline(never)]
    fn skip_sample(&mut self, event: &mut Event) {
        self.next_period(event);
    }

    #[inline(always)]
    fn spend_budget(&mut self, event: &mut Event) {
        match event.budget {
            0 | 1 => self.lend_frameless().throttle(event),
            _ => event.budget -= 1,
        }
    }

    /// Has the core disable an event that the backend has had to stop, and its group.
    #[inline]
    pub fn give_up(&mut self, event: &mut Event) {
        event.flags |= Flags::FAILED;
        self.local.has_failure = true;
        self.shared.expire_direct_readers();
    }

    /// Takes the sample of a period that ended before its interrupt could come.
    #[cold]
    #[inline(never)]
    pub(crate) fn sample_late(&mut self, event: &mut Event) {
        let weight = self.next_period(event);
        self.record_frameless(event, weight);
    }

    /// Takes a sample that is due, with no thought of throttling.
    #[inline(always)]
    fn take_sample(&mut self, event: &mut Event) {
        let weight = self.next_period(event);
        self.record_here(event, weight);
    }

    /// Records the sample of a period that has been [ended](Self::next_period).
    #[inline(always)]
    pub(crate) fn record_here(&mut self, event: &Event, weight: u64) {
        match self.frame {
            Some(frame) if !excludes(event, frame.mode) => self.record(event, weight, frame),
            _ => self.lend_frameless().record_frameless(event, weight),
        }
    }

    /// Records a sample whose true place is unknown, or is not for this event to see.
    #[cold]
    #[inline(never)]
    fn record_frameless(&mut self, event: &Event, weight: u64) {
        let frame = if excludes(event, Mode::Kernel) {
            Frame::user(0)
        } else {
            Frame::kernel(Self::record_frameless as *const () as usize)
        };
        let (head, ring) = (self.head(event, weight), &self.shared.ring);
        self.local.writer.bare_sample(ring, &head, &frame);
    }

    #[inline(always)]
    fn record(&mut self, event: &Event, weight: u64, frame: &Frame<'_>) {
        let (head, ring) = (self.head(event, weight), &self.shared.ring);
        let local = &mut *self.local;
        if event.callers == 0 {
            if !local.writer.try_bare_sample(ring, &head, frame) {
                // It lends a copy, so that `head` can stay in registers where there is room.
                local.writer.bare_sample(ring, &{ head }, frame);
            }
        } else {
            let may_defer = !excludes(event, Mode::User);
            let defer_at = may_defer.then_some(local.ticks);
            // A copy, so that only this path puts the head into memory.
            (local.writer).chained_sample(ring, &{ head }, frame, event.callers.into(), defer_at);
        }
    }

    #[inline(always)]
    fn head(&mut self, event: &Event, period: u64) -> SampleHead {
        SampleHead {
            event: event.id(),
            task: self.task(),
            time: self.now(),
            period,
            flags: event.flags,
        }
    }

    /// Begins the next period, and returns the weight of the one that has ended.
    #[inline(always)]
    pub(crate) fn next_period(&mut self, event: &mut Event) -> u64 {
        let weight = event.period.current;
        let mut next = event.period.nominal;
        if event.flags.contains(Flags::JITTERED) {
            if event.frequency != 0 {
                self.lend_frameless().steer(event);
            }
            next = self.local.jitter.vary(event.period.nominal);
        }
        match event.period.advance(event.count, next) {
            None => weight,
            Some(missed) => self.lend_frameless().account_for(missed, event, weight),
        }
    }

    /// Deals with whole periods that passed without a sample, and returns the sample's weight.
    #[cold]
    #[inline(never)]
    fn account_for(&mut self, missed: u64, event: &Event, weight: u64) -> u64 {
        // A timer that is slower than the period: its sample stands for all the time.
        if event.flags.contains(Flags::IN_TICKS) {
            return weight.saturating_add(missed);
        }
        if self.deferred.is_some() {
            self.lose(missed.checked_div(event.period.current).unwrap_or(0));
        }
        weight
    }

    /// Reports samples that were due and could not be taken.
    pub(crate) fn lose(&mut self, samples: u64) {
        let now = self.now();
        self.local.writer.lose(&self.shared.ring, samples, now);
    }

    /// Fits the period of an event in frequency mode to its rate since the last call.
    #[inline(never)]
    pub(crate) fn steer(&mut self, event: &mut Event) {
        let (now, interval) = (event.time_running(self.now()), self.sample_interval(event));
        let seen = event.count.wrapping_sub(event.window_count);
        let elapsed = now.wrapping_sub(event.window_time);
        let least = event.least_period();
        event.period.steer(seen, elapsed, interval, least);
        (event.window_time, event.window_count) = (now, event.count);
    }

    /// The ticks between the samples of an event in frequency mode.
    pub(crate) fn sample_interval(&self, event: &Event) -> u64 {
        let rate = self.local.time.rate;
        rate.checked_div(event.frequency.into()).unwrap_or(0)
    }

    /// Stops the event's samples until a later tick. It goes on counting.
    #[cold]
    #[inline(never)]
    fn throttle(&mut self, event: &mut Event) {
        // A kernel that never ticks would never lift the throttle, and paces its own timer.
        let is_paced = self.local.ticks == 0 && event.flags.contains(Flags::IN_TICKS);
        if is_paced || self.local.sample_limit == 0 {
            event.budget = u16::MAX;
            return;
        }
        let (now, ring) = (self.now(), &self.shared.ring);
        let is_logged = self.local.writer.throttle(ring, event.id(), now, true);
        event.flags.set(Flags::THROTTLE_LOGGED, is_logged);
        event.flags -= Flags::ARMED;
        self.local.throttled_at = now;
    }
}

#[inline]
fn excludes(event: &Event, mode: Mode) -> bool {
    event.exclude().bits() & mode.bit() != 0
}

impl core::fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Context")
            .field("cpu", &self.cpu())
            .field("task", &self.task())
            .field("frame", &self.frame)
            .finish_non_exhaustive()
    }
}
