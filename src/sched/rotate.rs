//! Sharing counters among more groups than fit.
//!
//! Each PMU has rounds, in which every group gets one turn. Who has had one is in the books of
//! the group's owner, so the order survives switches and migrations, and tasks cannot fall into
//! step with the tick and starve an event.

use super::place::{Core, Side};
use super::{PmuSet, Slots};

impl<P: PmuSet> Core<'_, P> {
    /// Gives the next groups their turn, on each PMU for which some are waiting.
    #[inline(never)]
    pub(super) fn rotate(&mut self) {
        self.paused(|core| {
            for pmu in 0..P::LEN {
                let waiting = |slots: &Slots| slots.book.waiting() & slots.book.at_home(pmu);
                if waiting(core.sides.cpu) | waiting(core.sides.task) != 0 {
                    core.rotate_on(pmu);
                }
            }
        });
    }

    #[inline(never)]
    fn rotate_on(&mut self, pmu: u8) {
        let rivals = Side::BOTH.map(|side| {
            let slots = self.sides.of(side);
            let rivals = slots.book.at_home(pmu) & slots.book.enabled & !slots.book.pinned;
            let owed = rivals & !slots.book.had_turn;
            if rivals != 0 {
                self.rest_each(side, rivals);
            }
            (side, owed, rivals & !owed)
        });

        let (mut has_run_any, mut has_run_all) = (false, true);
        for (side, owed, _) in rivals.into_iter().filter(|&(_, owed, _)| owed != 0) {
            let ran = self.run_each(side, owed);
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
    }
}
