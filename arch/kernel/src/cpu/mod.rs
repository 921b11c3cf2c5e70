//! Per-CPU data, calls between CPUs, and hotplug.

mod call;
mod hotplug;

pub use call::{interrupt, run_on, run_on_each};
pub use hotplug::{enter, offline, online};
pub(crate) use hotplug::{enter_first, halt, halt_others};

use crate::sync::Lock;
use crate::{PLATFORM, task, time};
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicPtr, AtomicU8, Ordering::SeqCst};

/// The most CPUs that the kernel uses.
pub const MAX: usize = 16;

#[derive(Clone, Copy)]
enum State {
    Offline,
    Online,
    /// Asked to go offline: it takes no more tasks or calls.
    Stopping,
}

/// One CPU's data, on cache lines of its own.
#[repr(align(128))]
pub struct Cpu {
    id: usize,
    state: AtomicU8,
    calls: Lock<VecDeque<call::Call>>,
    /// The CPUs that must adopt its events, once it has stopped.
    heirs: Lock<Vec<u32>>,
    /// Its core of kpmu, whose type only the port knows.
    pub(crate) core: AtomicPtr<()>,
    pub(crate) deadlines: time::Deadlines,
    pub(crate) tasks: task::Local,
}

static CPUS: [Cpu; MAX] = {
    let mut cpus = [const { Cpu::new() }; MAX];
    let mut id = 0;
    while id < MAX {
        cpus[id].id = id;
        id += 1;
    }
    cpus
};

impl Cpu {
    const fn new() -> Self {
        Self {
            id: 0,
            state: AtomicU8::new(State::Offline as u8),
            calls: Lock::new(VecDeque::new()),
            heirs: Lock::new(Vec::new()),
            core: AtomicPtr::new(core::ptr::null_mut()),
            deadlines: time::Deadlines::new(),
            tasks: task::Local::new(),
        }
    }

    /// Its number. The boot CPU is 0.
    #[inline(always)]
    pub fn id(&self) -> usize {
        self.id
    }

    /// Whether it runs tasks and takes calls.
    pub fn is_online(&self) -> bool {
        self.is(State::Online)
    }

    fn is(&self, state: State) -> bool {
        self.state.load(SeqCst) == state as u8
    }

    fn set_state(&self, state: State) {
        self.state.store(state as u8, SeqCst);
    }
}

/// The CPU with this number, which must be below [`MAX`].
pub const fn get(id: usize) -> &'static Cpu {
    &CPUS[id]
}

/// The calling CPU. Unless interrupts are masked, the caller may have left it already.
#[inline(always)]
pub fn this() -> &'static Cpu {
    PLATFORM.this_cpu()
}

/// The number of CPUs, online or not.
pub fn count() -> usize {
    PLATFORM.cpu_count().min(MAX)
}

/// The CPUs that are online, in order.
pub fn all_online() -> impl Iterator<Item = &'static Cpu> {
    CPUS[..count()].iter().filter(|cpu| cpu.is_online())
}
