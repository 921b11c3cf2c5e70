//! The per-CPU core, and the way into it.

use core::ops::DerefMut;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::gate::{Gate, Held};
use super::interrupt::Marks;
use super::place::{Core, Sides};
use super::tick::{DEFAULT_SAMPLE_LIMIT, Pace};
use super::{PmuSet, Slots};
use crate::pmu::{Catalog, Context, Event, Local, Pmu, Shared, Table, Tally};
use crate::record::{Ring, Word};
use crate::{Error, Host};

/// kpmu on one CPU. The kernel places one for each, and calls it on that CPU.
///
/// `P` is a tuple of backends, `N` the number of CPU-wide events that it can hold, up to 64, and
/// `S` the pointer through which its [`Task`](crate::Task)s hold their [`Slots`].
///
/// # Errors
///
/// Besides its own errors, any call can give [`Error::Elsewhere`] on the wrong CPU, if
/// [`Host::cpu`] tells, and [`Error::Reentered`] from an NMI or a callback that has interrupted
/// another call. It has then changed nothing.
// CPUs must not share a cache line, or a pair that is fetched together. The slots come last, so
// that all else is within reach of a short offset.
#[repr(C, align(128))]
pub struct Cpu<H, P, const N: usize = 16, S = &'static mut Slots> {
    pub(super) shared: Shared,
    /// While this is false no call touches the hardware, so any CPU may make one.
    pub(super) is_online: AtomicBool,
    pub(super) host: H,
    pub(super) gate: Gate<State<P, N, S>>,
    pub(super) marks: Marks,
}

/// Where a CPU is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Life {
    Online,
    Offline,
    Suspended,
}

/// What lies behind the gate.
#[repr(C)]
pub(super) struct State<P, const N: usize, S> {
    pub(super) local: Local,
    /// The slots of the running task, on loan, and its id.
    pub(super) guest: Option<S>,
    pub(super) guest_id: u32,
    pub(super) life: Life,
    pub(super) pmus: P,
    pub(super) pace: Pace,
    /// Stands in for the slots of a task that has none.
    pub(super) nobody: Slots<[Event; 0]>,
    pub(super) own: Slots<[Event; N]>,
}

impl<P, const N: usize, S: DerefMut<Target = Slots>> State<P, N, S> {
    #[inline(always)]
    pub(super) fn is_online(&self) -> bool {
        self.life == Life::Online
    }

    /// The core, with the running task on its task side.
    #[inline(always)]
    pub(super) fn core<'a>(
        &'a mut self,
        context: impl FnOnce(&'a mut Local) -> Context<'a>,
    ) -> Core<'a, P> {
        self.core_and_pace(context).0
    }

    #[inline(always)]
    pub(super) fn core_and_pace<'a>(
        &'a mut self,
        context: impl FnOnce(&'a mut Local) -> Context<'a>,
    ) -> (Core<'a, P>, &'a mut Pace) {
        let sides = Sides {
            cpu: &mut self.own,
            task: self.guest.as_deref_mut().unwrap_or(&mut self.nobody),
        };
        let (pmus, cx) = (&mut self.pmus, context(&mut self.local));
        (Core { pmus, sides, cx }, &mut self.pace)
    }
}

impl<H, P, const N: usize, S> Cpu<H, P, N, S> {
    /// The core of the CPU numbered `id`, offline. Its samples go into `ring`, which must be its
    /// alone, and should hold its longest sample at least twice. It may be empty if nothing is
    /// to sample.
    #[must_use]
    pub const fn new(id: u32, host: H, pmus: P, ring: &'static [Word]) -> Self {
        Self {
            gate: Gate::new(State {
                pmus,
                local: Local::new(id, DEFAULT_SAMPLE_LIMIT),
                pace: Pace::DEFAULT,
                life: Life::Offline,
                own: Slots::new(),
                guest: None,
                guest_id: 0,
                nobody: Slots::new(),
            }),
            shared: Shared::new(id, ring),
            marks: Marks::new(),
            is_online: AtomicBool::new(false),
            host,
        }
    }

    /// Lends the cells that soft events count in, one for each slot of their registry. They too
    /// must be this CPU's alone.
    #[must_use]
    pub const fn with_tallies(mut self, tallies: &'static [Tally]) -> Self {
        self.shared.tallies = tallies;
        self
    }

    /// Its number.
    #[inline]
    pub const fn id(&self) -> u32 {
        self.shared.cpu
    }

    /// Its samples. Any CPU may read them.
    pub const fn ring(&self) -> &Ring {
        &self.shared.ring
    }
}

impl<H: Host, P: PmuSet, const N: usize, S: DerefMut<Target = Slots>> Cpu<H, P, N, S> {
    /// Uses at most `words` of the ring from now on, as perf's `--mmap-pages` does.
    ///
    /// # Errors
    /// Those of [any call](Self#errors).
    pub fn set_ring_limit(&self, words: usize) -> Result<(), Error> {
        self.call(|state| {
            state.local.writer.set_limit(self.ring(), words);
            Ok(())
        })
    }

    /// Gives `use_pmus` the backends, for methods of their own. Interrupts are off meanwhile.
    ///
    /// # Errors
    /// Those of [any call](Self#errors).
    pub fn with_pmus<R>(
        &self,
        use_pmus: impl FnOnce(&mut P, &mut Table<'_>, &mut Context<'_>) -> R,
    ) -> Result<R, Error> {
        self.call(|state| {
            let mut core = state.core(self.context());
            Ok(use_pmus(core.pmus, &mut core.sides.table(), &mut core.cx))
        })
    }

    /// Makes a context that reads the clock if it is asked for the time.
    #[inline(always)]
    pub(super) fn context<'a>(&'a self) -> impl FnOnce(&'a mut Local) -> Context<'a> {
        |local| Context::new(local, &self.shared, &self.host)
    }

    /// Makes a context for a call that needs the time in any case.
    #[inline(always)]
    pub(super) fn context_now<'a>(&'a self) -> impl FnOnce(&'a mut Local) -> Context<'a> {
        |local| Context::at(local, &self.shared, self.host.now())
    }

    /// Whether the caller is known to be on another CPU.
    #[inline(always)]
    pub(super) fn is_foreign(&self) -> bool {
        self.host.cpu().is_some_and(|cpu| cpu != self.id())
    }

    /// Runs `body` behind the gate, with interrupts off.
    #[inline(always)]
    pub(super) fn call<R>(
        &self,
        body: impl FnOnce(&mut State<P, N, S>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let interrupts = self.host.mask_interrupts();
        let result = match self.enter() {
            Ok(mut held) => {
                let result = body(held.state());
                if let Some(held) = held.leave_unless_marked() {
                    self.serve_marks(held);
                }
                result
            }
            Err(refusal) => Err(refusal),
        };
        self.host.restore_interrupts(interrupts);
        result
    }

    /// Takes the gate for a call. Interrupts must be off.
    #[inline(always)]
    pub(super) fn enter(&self) -> Result<Held<'_, State<P, N, S>>, Error> {
        if self.is_foreign() && self.is_online.load(Relaxed) {
            return Err(Error::Elsewhere { cpu: self.id() });
        }
        self.gate.enter().ok_or(Error::Reentered)
    }
}

impl<H: Host, P: PmuSet, const N: usize, S: DerefMut<Target = Slots>> Catalog for Cpu<H, P, N, S> {
    fn for_each_pmu(&self, visit: &mut dyn FnMut(&dyn Pmu)) -> Result<(), Error> {
        self.with_pmus(|pmus, _, _| pmus.visit(visit))
    }
}

impl<H, P, const N: usize, S> core::fmt::Debug for Cpu<H, P, N, S> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Cpu")
            .field("id", &self.id())
            .field("is_online", &self.is_online)
            .field("samples", &self.ring().stats())
            .finish_non_exhaustive()
    }
}
