//! All that ties kpmu to this kernel. To use kpmu in another, start from a copy of this file.
//!
//! Every hook but [`Hooks::fire`] is called with interrupts masked.

use super::{Cores, Hooks, events};
use crate::task::{self, Task};
use crate::trap::Trap;
use crate::{PLATFORM, cpu, time, user};
use alloc::boxed::Box;
use kpmu::backend::{clock::Timer, soft::SoftEvent};
use kpmu::hal::NativeHost;
use kpmu::{Claim, Frame, Host, Mode, PmuSet, Slots, Stack, Tally, Word, probe};

/// The words in each CPU's sample ring.
pub const RING_WORDS: usize = 256 * 1024;

/// The events that one CPU, or one task, can have.
const SLOTS: usize = 64;

/// kpmu on one CPU, with the backends `P`.
pub type Core<P> = kpmu::Cpu<Kernel, P, SLOTS, Box<Slots>>;

/// kpmu's part of a task.
pub type TaskEvents = kpmu::Task<Box<Slots>>;

pub(super) fn new_core<P>(id: usize, pmus: P) -> Core<P> {
    let ring: Box<[Word]> = (0..RING_WORDS).map(|_| Word::default()).collect();
    let tallies = Box::new(Tally::array::<16>());
    Core::new(id as u32, Kernel, pmus, Box::leak(ring)).with_tallies(Box::leak(tallies))
}

pub(crate) fn new_task_events(id: u32) -> TaskEvents {
    TaskEvents::with_slots(id, Box::new(Slots::new::<SLOTS>()))
}

/// What kpmu asks of the kernel.
pub struct Kernel;

// SAFETY: this is the kernel, and only kpmu's own calls reach it.
static NATIVE: NativeHost = unsafe { NativeHost::new() };

impl Host for Kernel {
    #[inline(always)]
    fn mask_interrupts(&self) -> usize {
        NATIVE.mask_interrupts()
    }

    #[inline(always)]
    fn restore_interrupts(&self, state: usize) {
        NATIVE.restore_interrupts(state);
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        NATIVE.now()
    }

    #[inline(always)]
    fn cpu(&self) -> Option<u32> {
        Some(cpu::this().id() as u32)
    }

    #[inline(always)]
    fn stack(&self) -> Option<Stack> {
        // SAFETY: a task's stack is mapped for as long as the task runs.
        Some(unsafe { Stack::new(task::with_current(Task::stack)) })
    }
}

impl Timer for Kernel {
    #[inline(always)]
    fn arm(&mut self, delay: u64) {
        time::set_sample_delay(Some(delay));
    }

    fn disarm(&mut self) {
        time::set_sample_delay(None);
    }
}

#[inline(always)]
fn mode(trap: &Trap) -> Mode {
    if trap.user { Mode::User } else { Mode::Kernel }
}

#[inline(always)]
fn frame(trap: &Trap) -> Frame<'static> {
    let (frame, stack) = task::with_current(|task| match (trap.user, task.is_user()) {
        (true, _) => (Frame::user(trap.pc), user::STACK),
        (false, true) => (Frame::kernel(trap.pc).defer_user_stack(), task.stack()),
        (false, false) => (Frame::kernel(trap.pc), task.stack()),
    });
    // SAFETY: this kernel never unmaps a running task's stacks, not even its user stack.
    let frame = frame.with_stack(trap.fp, unsafe { Stack::new(stack) });
    frame.with_link_register(trap.lr)
}

impl<P: PmuSet + Send> Hooks for Cores<P> {
    fn online(&self) -> Result<(), kpmu::Error> {
        let core = self.this_or_new()?;
        core.set_clock_rate(PLATFORM.clock_hz())?;
        core.online()
    }

    fn offline(&self) -> Result<Box<[u32]>, kpmu::Error> {
        Ok(self.this().offline()?.collect())
    }

    fn adopt(&self, from: usize) -> Result<(), kpmu::Error> {
        self.this().adopt(self.get(from)?)
    }

    #[inline(always)]
    fn sample(&self, trap: &Trap) {
        self.this().sample(&frame(trap));
    }

    #[inline(always)]
    fn interrupt(&self, trap: &Trap) -> Claim {
        self.this().interrupt(&frame(trap))
    }

    #[inline(always)]
    fn tick(&self, trap: &Trap) {
        probe!(events::CLOCK_HARD, self.this(), mode(trap), frame(trap));
        self.this().tick();
    }

    #[inline(always)]
    fn switch(&self, from: &Task, to: &Task) -> Result<(), kpmu::Error> {
        let core = self.this();
        core.switch_out(&from.events)?;
        core.switch_in(&to.events)
    }

    fn fork(&self, parent: &Task, child: &Task) -> Result<(), kpmu::Error> {
        self.this().fork(&parent.events, &child.events)
    }

    fn reap(&self, child: &Task, heir: &Task) -> Result<(), kpmu::Error> {
        self.this().exit(&child.events, Some(&heir.events))
    }

    fn name_task(&self, task: &Task) -> Result<(), kpmu::Error> {
        let space = if task.is_user() { user::SPACE } else { 0 };
        self.this().name_task(task.id(), space, task.name())
    }

    #[inline(always)]
    fn return_to_user(&self, trap: &Trap) {
        let stack = kpmu::user_stack(trap.pc, trap.fp, user::read_stack);
        self.this().return_to_user(stack);
    }

    #[inline(always)]
    fn page_fault(&self, trap: &Trap, write: bool) {
        match write {
            true => probe!(
                events::PAGE_FAULT_WRITE,
                self.this(),
                mode(trap),
                frame(trap)
            ),
            false => probe!(
                events::PAGE_FAULT_READ,
                self.this(),
                mode(trap),
                frame(trap)
            ),
        };
        probe!(events::PAGE_FAULTS, self.this(), mode(trap), frame(trap));
    }

    #[inline(always)]
    fn fire(&self, event: &SoftEvent) {
        probe!(*event, self.this());
    }
}
