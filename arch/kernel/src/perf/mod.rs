//! kpmu in this kernel.
//!
//! Each port has its own set of backends, and so its own type of core. The portable code reaches
//! the port's [`Cores`] through [`Hooks`] and [`Control`], which the linker makes direct calls.

mod control;
pub mod events;
mod glue;

pub use control::{Action, Control, Owner};
pub(crate) use glue::new_task_events;
pub use glue::{Core, Kernel, RING_WORDS, TaskEvents};

use crate::bench::Bench;
use crate::task::Task;
use crate::trap::Trap;
use crate::{PLATFORM, cpu};
use alloc::boxed::Box;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use kpmu::backend::soft::SoftEvent;
use kpmu::{Claim, Error, PmuSet};

/// The soft PMU, which every port's set has.
pub type Soft = kpmu::backend::soft::Soft;
/// The clock PMU, likewise.
pub type Clock = kpmu::backend::clock::Clock<Kernel>;

/// A CPU's soft PMU.
pub const fn soft() -> Soft {
    Soft::new(&events::REGISTRY)
}

/// A CPU's clock PMU.
pub const fn clock() -> Clock {
    Clock::new(Kernel)
}

/// The calls that the kernel makes as it runs, each for the calling CPU.
pub trait Hooks: Sync {
    /// The CPU has started.
    fn online(&self) -> Result<(), Error>;
    /// The CPU is about to stop. Returns the CPUs that must adopt its events.
    fn offline(&self) -> Result<Box<[u32]>, Error>;
    /// The CPU takes over events from one that has stopped.
    fn adopt(&self, from: usize) -> Result<(), Error>;
    /// The sample timer has fired.
    fn sample(&self, trap: &Trap);
    /// A PMU may have interrupted.
    fn interrupt(&self, trap: &Trap) -> Claim;
    /// The scheduler ticks.
    fn tick(&self, trap: &Trap);
    /// One task gives way to another.
    fn switch(&self, from: &Task, to: &Task) -> Result<(), Error>;
    /// The running task has made a child.
    fn fork(&self, parent: &Task, child: &Task) -> Result<(), Error>;
    /// The running task has waited for a child's end.
    fn reap(&self, child: &Task, heir: &Task) -> Result<(), Error>;
    /// A recording needs a task's name.
    fn name_task(&self, task: &Task) -> Result<(), Error>;
    /// A trap from user mode is about to return.
    fn return_to_user(&self, trap: &Trap);
    /// A page fault has been served.
    fn page_fault(&self, trap: &Trap, write: bool);
    /// A soft event happens here.
    fn fire(&self, event: &SoftEvent);
}

/// What a port's [`Cores`] is to the portable code.
pub trait Profiler: Hooks + Control + Bench {}

impl<P: PmuSet + Send> Profiler for Cores<P> {}

/// The core of each CPU, for a port whose backends are the tuple `P`.
pub struct Cores<P> {
    new_pmus: fn() -> P,
    probe: fn(&Core<P>) -> Result<(), Error>,
}

impl<P: PmuSet + Send> Cores<P> {
    /// When a CPU first starts it gets `new_pmus()`, and `probe` then plugs in what it has.
    pub const fn new(new_pmus: fn() -> P, probe: fn(&Core<P>) -> Result<(), Error>) -> Self {
        Self { new_pmus, probe }
    }

    /// A CPU's core, if the CPU has ever started.
    pub fn get(&self, id: usize) -> Result<&Core<P>, Error> {
        let core = (id < cpu::MAX).then(|| cpu::get(id).core.load(Acquire));
        // SAFETY: a port has one `Cores`, so the core has this type. It is never freed.
        unsafe { core.ok_or(Error::Offline)?.cast::<Core<P>>().as_ref() }.ok_or(Error::Offline)
    }

    /// The calling CPU's core. Interrupts should be masked for as long as it is used.
    #[inline(always)]
    pub fn this(&self) -> &Core<P> {
        let core = cpu::this().core.load(Relaxed).cast::<Core<P>>();
        // SAFETY: as in `get`.
        unsafe { core.as_ref() }.expect("the CPU has started")
    }

    fn this_or_new(&self) -> Result<&Core<P>, Error> {
        let id = cpu::this().id();
        if self.get(id).is_err() {
            let core = Box::new(glue::new_core(id, (self.new_pmus)()));
            cpu::this().core.store(Box::into_raw(core).cast(), Release);
            (self.probe)(self.this())?;
        }
        Ok(self.this())
    }
}

/// The port's cores.
#[inline(always)]
pub fn profiler() -> &'static dyn Profiler {
    PLATFORM.profiler()
}

/// Handles a PMU's interrupt or NMI.
#[inline(always)]
pub fn interrupt(trap: &Trap) -> Claim {
    profiler().interrupt(trap)
}

/// Fires a soft event at the caller's place.
#[inline(always)]
pub fn fire(event: &SoftEvent) {
    profiler().fire(event);
}
