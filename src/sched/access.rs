//! Reaching the events of a CPU, of its running task, or of a task that is not running.

use core::ops::DerefMut;

use super::cpu::State;
use super::place::{Core, Side};
use super::{Events, Handle, PmuSet, Slots, Task};
use crate::{Error, Host};

/// When a call reads the clock.
#[derive(Clone, Copy)]
pub(super) enum Time {
    AtOnce,
    IfAsked,
}

impl<H: Host, P: PmuSet, const N: usize, S: DerefMut<Target = Slots>> Events<'_, H, P, N, S> {
    /// Runs `body` on the group that `handle` names.
    #[inline(always)]
    pub(super) fn with_group<R>(
        &self,
        handle: Handle,
        body: impl FnOnce(&mut Core<'_, P>, Side, u8) -> Result<R, Error>,
    ) -> Result<R, Error> {
        self.with_event(
            Time::AtOnce,
            handle,
            #[inline(always)]
            |core, side, leader, _| body(core, side, leader),
        )
    }

    /// The same, and gives `body` the slot of the very event too.
    #[inline(always)]
    pub(super) fn with_event<R>(
        &self,
        time: Time,
        handle: Handle,
        body: impl FnOnce(&mut Core<'_, P>, Side, u8, u8) -> Result<R, Error>,
    ) -> Result<R, Error> {
        self.cpu.call(
            #[inline(always)]
            |state| {
                self.within(
                    state,
                    time,
                    #[inline(always)]
                    move |core, side| {
                        let slots = core.sides.of(side);
                        let slot = match slots.event(handle.place().slot) {
                            Some(leader) if leader.id == handle.id => handle.place().slot,
                            _ => find_moved(slots, handle, core.cx.cpu())?,
                        };
                        body(core, side, slot, handle.slot_after(slot))
                    },
                )
            },
        )
    }

    #[inline(always)]
    pub(super) fn with<R>(
        &self,
        body: impl FnOnce(&mut Core<'_, P>, Side) -> Result<R, Error>,
    ) -> Result<R, Error> {
        self.cpu.call(
            #[inline(always)]
            |state| self.within(state, Time::AtOnce, body),
        )
    }

    /// Runs `body` with these events on the side that it is given.
    #[inline(always)]
    pub(super) fn within<R>(
        &self,
        state: &mut State<P, N, S>,
        time: Time,
        body: impl FnOnce(&mut Core<'_, P>, Side) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let side = match self.task {
            None => Side::Cpu,
            Some(task) if state.is_hosting(task) => Side::Task,
            Some(task) => {
                // Handing its result on as it is would send the others' through memory too.
                let value = self.cpu.within_task(state, task, body)?;
                return Ok(value);
            }
        };
        match time {
            Time::AtOnce => body(&mut state.core(self.cpu.context_now()), side),
            Time::IfAsked => body(&mut state.core(self.cpu.context()), side),
        }
    }
}

impl<H: Host, P: PmuSet, const N: usize, S: DerefMut<Target = Slots>> super::Cpu<H, P, N, S> {
    /// Runs `body` with the events of a task whose slots this CPU has not borrowed.
    #[inline(never)]
    fn within_task<R>(
        &self,
        state: &mut State<P, N, S>,
        task: &Task<S>,
        body: impl FnOnce(&mut Core<'_, P>, Side) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let mut parked = None;
        if task.cpu() == Some(self.id()) {
            self.borrow_slots_of_running(state, task)?;
        } else {
            parked = Some(task.lock_from(self.id())?);
            task.hold_up_switch(self.id())?;
        }
        let mut nobody = Slots::new::<0>();
        let mut core = state.core(self.context_now());
        if let Some(slots) = &mut parked {
            core.sides.task = slots.as_deref_mut().unwrap_or(&mut nobody);
        }
        let result = body(&mut core, Side::Task);
        if let Some(slots) = &parked {
            task.set_monitored(slots.as_ref().is_some_and(|slots| slots.book.used != 0));
        }
        result
    }

    #[inline(never)]
    pub(super) fn borrow_slots_of_running(
        &self,
        state: &mut State<P, N, S>,
        task: &Task<S>,
    ) -> Result<(), Error> {
        self.borrow_slots(state, task)
    }
}

/// Finds a group that is not in the slot in which it was opened.
#[inline(always)]
fn find_moved(slots: &Slots, handle: Handle, here: u32) -> Result<u8, Error> {
    slots
        .find(handle.id)
        .ok_or_else(|| match handle.place().cpu {
            Some(cpu) if cpu != here => Error::Elsewhere { cpu },
            _ => Error::Closed,
        })
}
