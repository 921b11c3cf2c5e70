//! Putting a group on its PMUs, whole or not at all, and taking it off.

use super::PmuSet;
use super::slots::{Slots, bit};
use crate::Error;
use crate::pmu::{Context, Event, Index, Pause, Table};

/// Whose events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Cpu,
    Task,
}

impl Side {
    pub(super) const BOTH: [Self; 2] = [Self::Cpu, Self::Task];

    pub(super) fn index(self, slot: u8) -> Index {
        match self {
            Self::Cpu => Index::new(slot),
            Self::Task => Index::of_task(slot),
        }
    }
}

/// The events of a CPU and of one task.
pub(super) struct Sides<'a> {
    pub(super) cpu: &'a mut Slots,
    pub(super) task: &'a mut Slots,
}

impl Sides<'_> {
    #[inline(always)]
    pub(super) fn of(&mut self, side: Side) -> &mut Slots {
        match side {
            Side::Cpu => self.cpu,
            Side::Task => self.task,
        }
    }

    #[inline(always)]
    pub(super) fn table(&mut self) -> Table<'_> {
        Table {
            cpu: &mut self.cpu.events,
            task: &mut self.task.events,
        }
    }

    #[inline(always)]
    pub(super) fn is_anyone_waiting(&self) -> bool {
        self.cpu.book.waiting() | self.task.book.waiting() != 0
    }
}

/// All that a call works on while it holds the gate.
///
/// The common paths are inlined into the call, so that this lives in registers. They reach the
/// rare ones through [`lend`](Self::lend).
pub(super) struct Core<'a, P> {
    pub(super) pmus: &'a mut P,
    pub(super) sides: Sides<'a>,
    pub(super) cx: Context<'a>,
}

impl<P: PmuSet> Core<'_, P> {
    /// The same core, for a callee that is not inlined. See [`Context::lend`].
    #[inline(always)]
    pub(super) fn lend(&mut self) -> Core<'_, P> {
        Core {
            pmus: self.pmus,
            sides: Sides {
                cpu: self.sides.cpu,
                task: self.sides.task,
            },
            cx: self.cx.lend(),
        }
    }

    /// Makes changes to the PMUs that act as one.
    #[inline(always)]
    pub(super) fn paused<R>(&mut self, change: impl FnOnce(&mut Self) -> R) -> R {
        self.cx.shared.expire_direct_readers();
        self.pmus.pause(Pause::Schedule);
        let result = change(self);
        self.pmus.resume(Pause::Schedule);
        result
    }

    /// Gives a group counters and starts it. The books are the caller's.
    #[inline(always)]
    pub(super) fn put_on(&mut self, side: Side, slot: u8) -> Result<(), Error> {
        if self.sides.cpu.book.exclusive | self.sides.task.book.exclusive != 0 {
            self.lend().check_exclusion(side, slot)?;
        }
        let Some(event @ Event { members: 1, .. }) = self.sides.of(side).event(slot) else {
            return self.lend().put_group_on(side, slot);
        };
        if let Err(refusal) = self.pmus.add_and_start(event, &mut self.cx) {
            let (pmu, index) = (event.pmu, event.index);
            if event.counter().is_some() {
                self.lend().clear_away(side, slot);
            } else if matches!(refusal, Error::NoCounter) && self.make_room(pmu, index) {
                return self.lend().put_group_on(side, slot);
            }
            return Err(refusal);
        }
        open_window(event, &mut self.cx);
        Ok(())
    }

    /// No member starts until all have counters.
    #[inline(never)]
    fn put_group_on(&mut self, side: Side, slot: u8) -> Result<(), Error> {
        let (mut added, mut room_made_for) = (0, Index::NONE);
        let refusal = 'adding: loop {
            let group = self.sides.of(side).group(slot);
            for event in group.iter_mut().skip(added) {
                let (pmu, index) = (event.pmu, event.index);
                match self.pmus.add(event, &mut self.cx) {
                    Ok(()) => added += 1,
                    Err(Error::NoCounter) if room_made_for != index => {
                        if !self.make_room(pmu, index) {
                            break 'adding Error::NoCounter;
                        }
                        room_made_for = index;
                        continue 'adding;
                    }
                    Err(refusal) => break 'adding refusal,
                }
            }
            for event in &mut *group {
                if let Err(refusal) = self.pmus.start(event, &mut self.cx) {
                    break 'adding refusal;
                }
                open_window(event, &mut self.cx);
            }
            return Ok(());
        };
        self.lend().clear_away(side, slot);
        Err(refusal)
    }

    #[inline(always)]
    fn make_room(&mut self, pmu: u8, newcomer: Index) -> bool {
        (self.pmus).make_room(pmu, newcomer, &mut self.sides.table(), &mut self.cx)
    }

    /// Frees the counters of a group that got only part of the way.
    #[cold]
    #[inline(never)]
    fn clear_away(&mut self, side: Side, slot: u8) {
        for event in self.sides.of(side).group(slot) {
            if event.is_running() {
                close_window(event, &mut self.cx);
            }
            if event.counter().is_some() {
                self.pmus.del(event, &mut self.cx);
            }
        }
    }

    /// Refuses a group that may not share its PMU with one that is running, or the reverse.
    #[cold]
    #[inline(never)]
    fn check_exclusion(&mut self, side: Side, slot: u8) -> Result<(), Error> {
        let slots = self.sides.of(side);
        let is_exclusive = slots.book.exclusive & bit(slot) != 0;
        let Some(&mut Event { home, .. }) = slots.event(slot) else {
            return Ok(());
        };
        for slots in [&self.sides.cpu, &self.sides.task] {
            let book = &slots.book;
            let rivals = book.running & if is_exclusive { !0 } else { book.exclusive };
            if slots.select(rivals, |rival| {
                rival.home == home && rival.counter().is_some()
            }) != 0
            {
                return Err(Error::NoCounter);
            }
        }
        Ok(())
    }

    /// Stops a group and frees its counters. The books are the caller's.
    #[inline(always)]
    pub(super) fn take_off(&mut self, side: Side, slot: u8) {
        let events = &mut self.sides.of(side).events;
        let mut at = usize::from(slot);
        let end = at
            + events
                .get(at)
                .map_or(0, |leader| usize::from(leader.members));
        while let Some(event) = events.get_mut(at) {
            self.pmus.del(event, &mut self.cx);
            close_window(event, &mut self.cx);
            at += 1;
            if at >= end {
                break;
            }
        }
    }
}

/// Lets the time of an event in frequency mode run on from where it stopped.
#[inline(always)]
fn open_window(event: &mut Event, cx: &mut Context<'_>) {
    if event.frequency != 0 {
        event.window_time = event.window_time.wrapping_add(cx.now());
    }
}

#[inline(always)]
fn close_window(event: &mut Event, cx: &mut Context<'_>) {
    if event.frequency != 0 {
        event.window_time = event.window_time.wrapping_sub(cx.now());
    }
}

/// The PMUs that a group uses, a bit each.
pub(super) fn pmus_of(group: &[Event]) -> u64 {
    group.iter().fold(0, |set, event| set | bit(event.pmu))
}
