//! Sharing counters among more groups than fit.
//!
//! Each PMU has rounds, in which every group gets one turn. Who has had one is in the books of
//! the group's owner, so the order survives switches and migrations, and tasks cannot fall into
//! step with the tick and starve an event.

use super::place::{Core, Side};
use super::{PmuSet, Slots};
use crate::Error;
use crate::bits::{bit, each};

impl<P: PmuSet> Core<'_, P> {
    /// Gives the next groups their turn, on each PMU for which some are waiting.
    #[inline(never)]
    pub(super) fn rotate(&mut self) {
        let book = &mut self.sides.task.book;
        book.rotated_at = book.time(self.cx.now());
        self.paused(|core| {
            // One push at most, or the next PMU's would undo it.
            let mut may_push = true;
            for pmu in 0..P::LEN {
                let waiting = |slots: &Slots| slots.book.waiting() & slots.book.at_home(pmu);
                if waiting(core.sides.cpu) | waiting(core.sides.task) != 0 {
                    core.rotate_on(pmu, &mut may_push);
                }
            }
        });
    }

    #[inline(never)]
    fn rotate_on(&mut self, pmu: u8, may_push: &mut bool) {
        let order = match self.sides.task.book.rivals(pmu) {
            0 => Side::BOTH,
            of_task => self.order_of_sides(pmu, of_task),
        };
        let rivals = order.map(|side| {
            let slots = self.sides.of(side);
            let rivals = slots.book.rivals(pmu);
            let owed = rivals & !slots.book.had_turn;
            if rivals != 0 {
                self.rest_each(side, rivals);
            }
            (side, owed, rivals & !owed)
        });

        let (mut has_run_any, mut has_run_all) = (false, true);
        for (side, owed, _) in rivals.into_iter().filter(|&(_, owed, _)| owed != 0) {
            let mut ran = self.run_each(side, owed);
            if ran == 0 && !has_run_any && *may_push {
                ran = self.push_one_in(side, owed);
                *may_push = ran == 0;
            }
            // Those that cannot run even when they go first have had their chance.
            if side == Side::Task && (ran == owed || ran == 0 && order != Side::BOTH) {
                self.sides.task.book.had_turn |= owed;
                self.note_turns_of_task(pmu);
            }
            self.sides.of(side).book.had_turn |= ran;
            has_run_any |= ran != 0;
            has_run_all &= ran == owed;
        }

        // A group that cannot run even when it goes first must not hold the round up.
        let is_new_round = has_run_all || !has_run_any;
        for (side, owed, others) in rivals {
            let ran = if others == 0 {
                0
            } else {
                self.run_each(side, others)
            };
            if is_new_round {
                let book = &mut self.sides.of(side).book;
                book.had_turn = book.had_turn & !(owed | others) | ran;
            }
        }
        if is_new_round {
            self.note_turns_of_task(pmu);
        }
    }

    /// The CPU's groups go first. But their rounds can end while the task is away, so once the
    /// task has sat through a turn for each of them, its own do.
    #[inline(never)]
    fn order_of_sides(&mut self, pmu: u8, of_task: u64) -> [Side; 2] {
        let of_cpu = self.sides.cpu.book.rivals(pmu).count_ones();
        let book = &mut self.sides.task.book;
        match book.passed_over.get_mut(usize::from(pmu)) {
            Some(turns) if u32::from(*turns) < of_cpu => *turns = turns.saturating_add(1),
            _ => {
                if of_task & !book.had_turn == 0 {
                    book.had_turn &= !of_task;
                }
                return [Side::Task, Side::Cpu];
            }
        }
        Side::BOTH
    }

    #[inline(always)]
    fn note_turns_of_task(&mut self, pmu: u8) {
        if let Some(turns) = self.sides.task.book.passed_over.get_mut(usize::from(pmu)) {
            *turns = 0;
        }
    }

    /// Runs one of `owed`, which cannot even when it goes first, by resting the groups of other
    /// PMUs that hold what it needs, such as soft rows. Returns its bit, or 0.
    #[cold]
    #[inline(never)]
    fn push_one_in(&mut self, side: Side, owed: u64) -> u64 {
        let were_running = Side::BOTH.map(|side| (side, self.sides.of(side).book.running));
        let pushed = each(owed & self.sides.of(side).book.waiting()).find(|&slot| {
            match self.push_in(side, slot, &[]) {
                Err(Error::NoCounter) => self.push_in(side, slot, &Side::BOTH).is_ok(),
                outcome => outcome.is_ok(),
            }
        });
        for (side, groups) in were_running {
            let rested = groups & self.sides.of(side).book.waiting();
            self.run_each(side, rested);
        }
        pushed.map_or(0, bit)
    }
}
