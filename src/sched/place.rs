//! Putting groups on their PMUs and taking them off, and who gets a counter when they are short.

use super::PmuSet;
use super::slots::{Slots, bit, each};
use crate::Error;
use crate::pmu::{Context, Event, Flags, Index, Pause, Table};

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
pub(super) struct Core<'a, P> {
    pub(super) pmus: &'a mut P,
    pub(super) sides: Sides<'a>,
    pub(super) cx: Context<'a>,
}

/// Whether a group that was refused for this reason may have better luck later.
pub(super) fn is_worth_waiting(refusal: Error) -> bool {
    matches!(refusal, Error::NoCounter | Error::Busy(_) | Error::NotMine)
}

impl<P: PmuSet> Core<'_, P> {
    /// Makes changes to the PMUs that act as one.
    #[inline(always)]
    pub(super) fn paused<R>(&mut self, change: impl FnOnce(&mut Self) -> R) -> R {
        self.cx.shared.expire_direct_readers();
        self.pmus.pause(Pause::Schedule);
        let result = change(self);
        self.pmus.resume(Pause::Schedule);
        result
    }

    /// Gives a group counters and starts it, whole or not at all. The books are the caller's.
    #[inline(always)]
    fn put_on(&mut self, side: Side, slot: u8) -> Result<(), Error> {
        if self.sides.cpu.book.exclusive | self.sides.task.book.exclusive != 0 {
            self.check_exclusion(side, slot)?;
        }
        let Some(leader) = self.sides.of(side).event(slot) else {
            return Ok(());
        };
        if leader.members != 1 {
            return self.put_group_on(side, slot);
        }
        let pmu = leader.pmu;
        match self.pmus.add_and_start(leader, &mut self.cx) {
            Ok(()) => {
                open_window(leader, &mut self.cx);
                Ok(())
            }
            Err(refusal) if leader.counter().is_some() => {
                self.clear_away(side, slot);
                Err(refusal)
            }
            Err(Error::NoCounter) if self.make_room(pmu, side.index(slot)) => {
                self.put_group_on(side, slot)
            }
            refusal => refusal,
        }
    }

    #[inline(never)]
    fn put_group_on(&mut self, side: Side, slot: u8) -> Result<(), Error> {
        let result = self.add_all(side, slot).and_then(|()| {
            let mut group = self.sides.of(side).group(slot).iter_mut();
            group.try_for_each(|event| self.pmus.start(event, &mut self.cx))
        });
        match result {
            Ok(()) => (self.sides.of(side).group(slot).iter_mut())
                .for_each(|event| open_window(event, &mut self.cx)),
            Err(_) => self.clear_away(side, slot),
        }
        result
    }

    #[inline(always)]
    fn add_all(&mut self, side: Side, slot: u8) -> Result<(), Error> {
        let mut room_made_for = Index::NONE;
        let mut added = 0;
        while let Some(event) = self.sides.of(side).group(slot).get_mut(added) {
            let (pmu, index) = (event.pmu, event.index);
            match self.pmus.add(event, &mut self.cx) {
                Ok(()) => added += 1,
                Err(Error::NoCounter) if room_made_for != index && self.make_room(pmu, index) => {
                    room_made_for = index;
                }
                refusal => return refusal,
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn make_room(&mut self, pmu: u8, newcomer: Index) -> bool {
        let mut table = self.sides.table();
        (self.pmus).make_room(pmu, newcomer, &mut table, &mut self.cx)
    }

    /// Frees the counters of a group that got only part of the way.
    #[cold]
    #[inline(never)]
    fn clear_away(&mut self, side: Side, slot: u8) {
        for event in self.sides.of(side).group(slot) {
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
        for event in self.sides.of(side).group(slot) {
            self.pmus.del(event, &mut self.cx);
            if event.frequency != 0 {
                event.window_time = event.window_time.wrapping_sub(self.cx.now());
            }
        }
    }

    /// Tries to run a waiting group. One that can never run is disabled.
    #[inline(never)]
    pub(super) fn run(&mut self, side: Side, slot: u8) -> Result<(), Error> {
        if let Err(refusal) = self.put_on(side, slot) {
            if !is_worth_waiting(refusal) {
                self.fail(side, slot);
            }
            return Err(refusal);
        }
        let (slots, now) = (self.sides.of(side), self.cx.now());
        slots.set_running(slot, true, now);
        Ok(())
    }

    /// Makes a group wait, if it is running.
    #[inline(never)]
    pub(super) fn rest(&mut self, side: Side, slot: u8) {
        let book = &self.sides.of(side).book;
        if book.is_live && book.running & bit(slot) != 0 {
            self.take_off(side, slot);
        }
        self.sides.of(side).set_running(slot, false, self.cx.now());
    }

    /// Disables a group that has no counters, and notes that it was not the caller's wish.
    #[cold]
    #[inline(never)]
    pub(super) fn fail(&mut self, side: Side, slot: u8) {
        let (slots, now) = (self.sides.of(side), self.cx.now());
        slots.set_running(slot, false, now);
        slots.set_enabled(slot, false, now);
        if let Some(leader) = slots.event(slot) {
            leader.flags |= Flags::FAILED;
        }
    }

    /// Runs a waiting group, and with `is_turn` counts that as its turn in the rotation. A pinned
    /// one pushes others off, and fails if that is not enough.
    #[inline]
    pub(super) fn seat(&mut self, side: Side, slot: u8, is_turn: bool) -> Result<(), Error> {
        let result = self.run(side, slot);
        let book = &mut self.sides.of(side).book;
        match result {
            Ok(()) if is_turn => book.had_turn |= bit(slot),
            Err(Error::NoCounter | Error::Busy(_)) if book.pinned & bit(slot) != 0 => {
                let result = self.push_in(side, slot, &Side::BOTH);
                return result.inspect_err(|_| self.fail(side, slot));
            }
            _ => {}
        }
        result
    }

    /// Runs a group after resting the unpinned groups of `rivals` that use any of its PMUs.
    #[cold]
    #[inline(never)]
    fn push_in(&mut self, side: Side, slot: u8, rivals: &[Side]) -> Result<(), Error> {
        let needed = pmus_of(self.sides.of(side).group(slot));
        for &rival in rivals {
            let book = &self.sides.of(rival).book;
            for other in each(book.running & !book.pinned) {
                if pmus_of(self.sides.of(rival).group(other)) & needed != 0 {
                    self.rest(rival, other);
                }
            }
        }
        self.run(side, slot)
    }

    /// Gives free counters to the groups that wait, pinned ones first.
    #[inline(always)]
    pub(super) fn fill(&mut self) {
        if self.sides.is_anyone_waiting() {
            self.fill_from_queue();
        }
    }

    #[inline(never)]
    fn fill_from_queue(&mut self) {
        for unpinned in [0, u64::MAX] {
            for side in Side::BOTH {
                let book = &self.sides.of(side).book;
                let queue = book.waiting() & (book.pinned ^ unpinned);
                for slot in each(if book.is_live { queue } else { 0 }) {
                    // What the CPU's groups get between tasks is not their turn. A refusal is in
                    // the books: the group waits on, or has failed.
                    _ = self.seat(side, slot, side == Side::Task);
                }
            }
        }
    }

    /// Takes a side's groups off their PMUs and stops its clock. They keep their turn.
    #[inline(always)]
    pub(super) fn freeze(&mut self, side: Side) {
        let book = &self.sides.of(side).book;
        if book.is_live {
            for slot in each(book.running) {
                self.take_off(side, slot);
            }
            self.sides.of(side).book.go_dormant(self.cx.now());
            self.disable_failed();
        }
    }

    /// Undoes [`freeze`](Self::freeze), perhaps on another CPU.
    #[inline(always)]
    pub(super) fn thaw(&mut self, side: Side) {
        let book = &mut self.sides.of(side).book;
        book.go_live(self.cx.now());
        let mut refused = 0;
        for slot in each(book.running) {
            if self.put_on(side, slot).is_err() {
                refused |= bit(slot);
            }
        }
        if refused != 0 {
            self.reclaim(side, refused);
        }
        self.fill();
    }

    /// Gets counters for groups whose turn it is, and which found them taken on their return.
    #[cold]
    #[inline(never)]
    fn reclaim(&mut self, side: Side, groups: u64) {
        for slot in each(groups) {
            self.sides.of(side).set_running(slot, false, self.cx.now());
            // The CPU's events have had the counters while the task was away.
            if let (Side::Task, Err(Error::NoCounter)) = (side, self.run(side, slot)) {
                _ = self.push_in(side, slot, &[Side::Cpu]);
            }
        }
    }

    /// Disables the groups that a backend has given up on.
    #[inline(always)]
    pub(super) fn disable_failed(&mut self) {
        if self.cx.local.has_failure {
            self.find_failed();
        }
    }

    #[cold]
    #[inline(never)]
    fn find_failed(&mut self) {
        for side in Side::BOTH {
            for slot in each(self.sides.of(side).book.enabled) {
                if self.sides.of(side).has_failed(slot) {
                    self.rest(side, slot);
                    self.fail(side, slot);
                }
            }
        }
        self.cx.local.has_failure = false;
    }
}

/// Lets the time of an event in frequency mode run on from where it stopped.
#[inline(always)]
fn open_window(event: &mut Event, cx: &mut Context<'_>) {
    if event.frequency != 0 {
        event.window_time = event.window_time.wrapping_add(cx.now());
    }
}

/// The PMUs that a group uses, a bit each.
pub(super) fn pmus_of(group: &[Event]) -> u64 {
    group.iter().fold(0, |set, event| set | bit(event.pmu))
}
