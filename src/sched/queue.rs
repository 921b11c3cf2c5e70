//! Which groups have counters, and which wait for them.

use super::PmuSet;
use super::place::{Brief, Core, Refusal, Side, pmus_of};
use crate::Error;
use crate::bits::{bit, each};
use crate::pmu::Flags;

impl<P: PmuSet> Core<'_, P> {
    /// Tries to run a waiting group. One that can never run is disabled.
    #[inline(always)]
    pub(super) fn run<E: Refusal>(&mut self, side: Side, slot: u8) -> Result<(), E> {
        if let Err(refusal) = self.put_on::<E>(side, slot) {
            if !refusal.is_worth_waiting() {
                self.lend().fail(side, slot);
            }
            return Err(refusal);
        }
        self.sides.of(side).book.running |= bit(slot);
        Ok(())
    }

    /// Tries to run each of the waiting `groups`, and returns those that now run.
    #[inline(never)]
    pub(super) fn run_each(&mut self, side: Side, groups: u64) -> u64 {
        let mut core = self.settled();
        // A refusal is in the books: the group waits on, or has failed.
        for slot in each(groups) {
            _ = core.run::<Brief>(side, slot);
        }
        groups & self.sides.of(side).book.running
    }

    /// Makes a running group of a live owner wait.
    #[inline(always)]
    pub(super) fn rest(&mut self, side: Side, slot: u8) {
        self.take_off(side, slot);
        self.sides.of(side).book.running &= !bit(slot);
    }

    /// Makes those of `groups` wait that are running.
    #[inline(never)]
    pub(super) fn rest_each(&mut self, side: Side, groups: u64) {
        let mut core = self.settled();
        let book = &mut core.sides.of(side).book;
        let running = groups & book.running;
        book.running &= !groups;
        for slot in each(running) {
            core.take_off(side, slot);
        }
    }

    /// Disables a group that has no counters, and notes that it was not the caller's wish.
    #[cold]
    #[inline(never)]
    fn fail(&mut self, side: Side, slot: u8) {
        let (slots, now) = (self.sides.of(side), self.cx.now());
        slots.book.running &= !bit(slot);
        slots.set_enabled(slot, false, now);
        if let Some(leader) = slots.event(slot) {
            leader.flags |= Flags::FAILED;
        }
    }

    /// Runs a waiting group that is pinned, pushing others off if need be. If that is not
    /// enough, it fails.
    #[cold]
    #[inline(never)]
    pub(super) fn run_pinned(&mut self, side: Side, slot: u8) -> Result<(), Error> {
        let mut rivals: &[Side] = &[];
        loop {
            match self.push_in(side, slot, rivals) {
                Err(Error::NoCounter | Error::Busy(_)) if rivals.is_empty() => rivals = &Side::BOTH,
                Err(refusal @ (Error::NoCounter | Error::Busy(_))) => {
                    self.fail(side, slot);
                    return Err(refusal);
                }
                result => return result,
            }
        }
    }

    /// Runs a group after resting the unpinned groups of `rivals` that use any of its PMUs.
    #[inline(never)]
    pub(super) fn push_in(&mut self, side: Side, slot: u8, rivals: &[Side]) -> Result<(), Error> {
        let needed = pmus_of(self.sides.of(side).group(slot));
        for &rival in rivals {
            let book = &self.sides.of(rival).book;
            // The groups of an owner that is dormant have no counters to give up.
            let running = if book.is_live { book.running } else { 0 };
            for other in each(running & !book.pinned) {
                if pmus_of(self.sides.of(rival).group(other)) & needed != 0 {
                    self.rest_each(rival, bit(other));
                }
            }
        }
        self.run(side, slot)
    }

    /// Gives free counters to the groups that wait, pinned ones first.
    #[inline(always)]
    pub(super) fn fill(&mut self) {
        if self.sides.is_anyone_waiting() {
            self.lend().fill_from_queue();
        }
    }

    #[inline(never)]
    fn fill_from_queue(&mut self) {
        for side in Side::BOTH {
            let book = &self.sides.of(side).book;
            for slot in each(book.ready() & book.pinned) {
                // A refusal is in the books.
                _ = self.run_pinned(side, slot);
            }
        }
        let book = &self.sides.cpu.book;
        // What the CPU's groups get between tasks is not their turn.
        self.run_each(Side::Cpu, book.ready() & !book.pinned);
        let book = &self.sides.task.book;
        let ran = self.run_each(Side::Task, book.ready() & !book.pinned);
        self.sides.task.book.had_turn |= ran;
    }

    /// Takes a live side's groups off their PMUs and stops its clock. They keep their turn.
    #[inline(always)]
    pub(super) fn freeze(&mut self, side: Side) {
        for slot in each(self.sides.of(side).book.running) {
            self.take_off(side, slot);
        }
        self.sides.of(side).book.go_dormant(self.cx.now());
        self.disable_failed();
    }

    /// Undoes [`freeze`](Self::freeze), perhaps on another CPU. Says whether counters were short.
    #[inline(always)]
    pub(super) fn thaw(&mut self, side: Side) -> bool {
        let book = &mut self.sides.of(side).book;
        book.go_live(self.cx.now());
        let mut refused = 0;
        for slot in each(book.running) {
            if self.put_on::<Brief>(side, slot).is_err() {
                refused |= bit(slot);
            }
        }
        // The other side has been offered all that is free, unless it is pushed off below.
        let is_short = refused | self.sides.of(side).book.waiting() != 0;
        if is_short {
            self.lend().reclaim(side, refused);
        }
        is_short
    }

    /// Gets counters for groups whose turn it is, and which found them taken on their return.
    /// Then it serves those that wait.
    #[inline(never)]
    fn reclaim(&mut self, side: Side, groups: u64) {
        self.sides.of(side).book.running &= !groups;
        for slot in each(groups) {
            // The CPU's events have had the counters while the task was away.
            if let (Side::Task, Err(Error::NoCounter)) = (side, self.push_in(side, slot, &[])) {
                _ = self.push_in(side, slot, &[Side::Cpu]);
            }
        }
        self.fill_from_queue();
    }

    /// Disables the groups that a backend has given up on.
    #[inline(always)]
    pub(super) fn disable_failed(&mut self) {
        if self.cx.local.has_failure {
            self.lend().find_failed();
        }
    }

    #[cold]
    #[inline(never)]
    fn find_failed(&mut self) {
        for side in Side::BOTH {
            for slot in each(self.sides.of(side).book.enabled) {
                if self.sides.of(side).has_failed(slot) {
                    if self.sides.of(side).book.is_live {
                        self.rest_each(side, bit(slot));
                    }
                    self.fail(side, slot);
                }
            }
        }
        self.cx.local.has_failure = false;
    }
}
