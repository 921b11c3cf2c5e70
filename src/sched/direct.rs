//! Reading a counter without the gate, and counting one closure.

use core::ops::DerefMut;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, compiler_fence};

use super::{Events, Handle, PmuSet, Reading, Slots};
use crate::pmu::Direct;
use crate::{Attr, Error, Host, Options, Privilege};

/// Reads one running counter in a few instructions, from any context.
///
/// It is good until its CPU switches tasks, serves the PMU's interrupt, or moves, starts or stops
/// any event. From then on it fails, and does not spin: ask for a new one. So the difference of
/// two counts that it has given never spans a rotation or a migration.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    direct: Direct,
    occupant: &'a AtomicU64,
    expected: u64,
    baseline: u64,
    count: u64,
}

impl Reader<'_> {
    /// The event's count.
    ///
    /// # Errors
    /// [`Error::Stale`], also if the counter has stepped back.
    #[inline(always)]
    pub fn count(&self) -> Result<u64, Error> {
        let raw = self.direct.bus.read(self.direct.selector);
        // Marks are not reused, so if this one still stands, it has stood throughout.
        compiler_fence(SeqCst);
        match self.direct.width.delta(self.baseline, raw) {
            Some(delta) if self.occupant.load(Relaxed) == self.expected => {
                Ok(self.count.wrapping_add(delta))
            }
            _ => Err(Error::Stale),
        }
    }
}

impl<'a, H: Host, P: PmuSet, const N: usize, S: DerefMut<Target = Slots>> Events<'a, H, P, N, S> {
    /// A direct reader of an event that is running here. Use it on this CPU only: elsewhere it
    /// reads that CPU's counter, and faults if a CPU of another kind has no such counter.
    ///
    /// # Errors
    /// [`Error::Stale`] if it is not running just now. [`Error::Unsupported`] if it samples, or
    /// its PMU has no direct reads.
    pub fn reader(&self, handle: Handle) -> Result<Reader<'a>, Error> {
        let occupant = &self.cpu.shared.occupant;
        self.with_group(handle, |core, side, slot| {
            let event = core.sides.of(side).event(handle.slot_after(slot));
            let event = event
                .filter(|event| event.is_running())
                .ok_or(Error::Stale)?;
            let direct = core.pmus.direct(event).filter(|_| !event.is_sampling());
            let direct = direct.ok_or(Error::Unsupported("the event cannot be read directly"))?;
            core.pmus.read(event, &mut core.cx);
            // A read that faults stops the event.
            if !event.is_running() {
                return Err(Error::Stale);
            }
            let mut expected = occupant.load(Relaxed);
            if expected >> 32 == 0 {
                let mark = &mut core.cx.local.reader_mark;
                *mark = mark.wrapping_add(1).max(1);
                expected |= u64::from(*mark) << 32;
                occupant.store(expected, Relaxed);
            }
            Ok(Reader {
                direct,
                occupant,
                expected,
                baseline: event.baseline(),
                count: event.count,
            })
        })
    }
}

/// Counts `attrs`, as one group, while `work` runs, and returns its result and the readings.
///
/// `events` is called anew afterwards, as the task may be on another CPU by then. The counts
/// include about a hundred instructions of kpmu's own.
///
/// ```
/// # use kpmu::{Attr, Cpu, Software, backend::clock::Clock, model::ManualHost};
/// # let host = ManualHost::new();
/// # let cpu: Cpu<_, _> = Cpu::new(0, &host, (Clock::new(()),), &[]);
/// # cpu.online()?;
/// # let sort_everything = || host.advance(1500);
/// let time = Attr::software(Software::CpuClock);
/// let ((), [spent]) = kpmu::measure(|| cpu.events(), [time], sort_everything)?;
/// assert_eq!(spent.count, 1500);
/// # Ok::<(), kpmu::Error>(())
/// ```
///
/// # Errors
/// Those of [`Events::open_group`] and [`Events::enable`], before `work` has run, and those of
/// [any method](Events#errors).
pub fn measure<'a, H, P, const N: usize, S, R, const LEN: usize>(
    events: impl Fn() -> Events<'a, H, P, N, S>,
    attrs: [Attr<'_>; LEN],
    work: impl FnOnce() -> R,
) -> Result<(R, [Reading; LEN]), Error>
where
    H: Host + 'a,
    P: PmuSet + 'a,
    S: DerefMut<Target = Slots> + 'a,
{
    let attrs = attrs.map(|attr| attr.with(Options::DISABLED));
    let group = events().open_group(&attrs, Privilege::Kernel)?;
    let outcome = events().enable(group).and_then(|()| {
        let result = work();
        events().disable(group)?;
        let mut counts = [0; LEN];
        let leader = events().read_group(group, &mut counts)?;
        Ok((result, counts.map(|count| Reading { count, ..leader })))
    });
    events().close(group).and(outcome)
}
