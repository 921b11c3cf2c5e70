//! The events of one CPU or one task, and the books on them.
//!
//! A group lies in adjacent slots, leader first, and is known by its leader's slot.

use crate::Options;
use crate::bits::{bit, each};
use crate::pmu::{Event, Flags};

/// Storage for the events of one task: up to 64, each member of a group in a slot of its own.
///
/// A [`Task`](crate::Task) holds it through any pointer that converts to `Slots`:
///
/// ```
/// use kpmu::{Slots, Task};
///
/// let with_a_heap: Task<Box<Slots>> = Task::with_slots(1, Box::new(Slots::new::<4>()));
/// let for_ever: Task = Task::with_slots(2, Box::leak(Box::new(Slots::new::<4>())));
/// # assert!(!with_a_heap.is_monitored() && !for_ever.is_monitored());
/// ```
#[derive(Debug)]
#[repr(align(64))]
pub struct Slots<T: ?Sized = [Event]> {
    pub(super) book: Book,
    pub(super) events: T,
}

/// Sets of slots, a bit each. All but `used` and `sampling` have only the bits of leaders.
#[derive(Debug)]
pub(super) struct Book {
    pub(super) used: u64,
    pub(super) sampling: u64,
    pub(super) enabled: u64,
    /// The groups that have counters, or will get them back when the owner is live again.
    pub(super) running: u64,
    pub(super) pinned: u64,
    pub(super) exclusive: u64,
    /// The groups that have run in this round of the rotation.
    pub(super) had_turn: u64,
    /// How long the owner has been live. While it is, this is relative to the CPU's clock, and
    /// times enabled are relative to this. So a switch need not visit groups that wait.
    clock: u64,
    /// In a task's book: how long it had been live at the last rotation that it was in.
    pub(super) rotated_at: u64,
    /// The tick at which sampling events last got a new budget.
    pub(super) refreshed: u32,
    /// Whether the owner is an online CPU, or a task on one.
    pub(super) is_live: bool,
    /// For each PMU, the groups that compete for its counters.
    homes: [u64; 16],
    /// In a task's book: for each PMU, the rotations since all its groups last had a turn.
    pub(super) passed_over: [u8; 16],
}

/// The bits of a group of `len` from `slot` on.
fn run(slot: u8, len: usize) -> u64 {
    let ones = (1 << (len % 64)) - 1;
    ones << (slot % 64)
}

impl Book {
    /// The enabled groups that have no counters.
    #[inline(always)]
    pub(super) fn waiting(&self) -> u64 {
        self.enabled & !self.running
    }

    /// Those of them that could run now.
    #[inline(always)]
    pub(super) fn ready(&self) -> u64 {
        if self.is_live { self.waiting() } else { 0 }
    }

    /// The groups that compete for the counters of `pmu`.
    #[inline(always)]
    pub(super) fn at_home(&self, pmu: u8) -> u64 {
        self.homes.get(usize::from(pmu)).copied().unwrap_or(0)
    }

    /// Those of them that take turns.
    #[inline(always)]
    pub(super) fn rivals(&self, pmu: u8) -> u64 {
        self.at_home(pmu) & self.enabled & !self.pinned
    }

    /// How long the owner has been live.
    #[inline(always)]
    pub(super) fn time(&self, now: u64) -> u64 {
        (self.clock).wrapping_add(if self.is_live { now } else { 0 })
    }

    #[inline(always)]
    pub(super) fn go_live(&mut self, now: u64) {
        (self.clock, self.is_live) = (self.clock.wrapping_sub(now), true);
    }

    #[inline(always)]
    pub(super) fn go_dormant(&mut self, now: u64) {
        (self.clock, self.is_live) = (self.time(now), false);
    }
}

impl Slots {
    /// Room for `N` events.
    #[must_use]
    pub const fn new<const N: usize>() -> Slots<[Event; N]> {
        const { assert!(N <= 64, "a CPU or task has at most 64 slots") };
        Slots {
            book: Book {
                used: 0,
                sampling: 0,
                enabled: 0,
                running: 0,
                pinned: 0,
                exclusive: 0,
                had_turn: 0,
                clock: 0,
                rotated_at: 0,
                refreshed: 0,
                is_live: false,
                homes: [0; 16],
                passed_over: [0; 16],
            },
            events: [const { Event::VACANT }; N],
        }
    }

    #[inline(always)]
    pub(super) fn event(&mut self, slot: u8) -> Option<&mut Event> {
        self.events.get_mut(usize::from(slot))
    }

    /// The group whose leader is in `slot`.
    #[inline(always)]
    pub(super) fn group(&mut self, slot: u8) -> &mut [Event] {
        let rest = self.events.get_mut(slot.into()..).unwrap_or_default();
        let members = rest.first().map_or(0, |leader| leader.members);
        rest.get_mut(..members.into()).unwrap_or_default()
    }

    /// The slots of all leaders.
    pub(super) fn leaders(&self) -> u64 {
        self.select(self.book.used, |event| event.members != 0)
    }

    /// The slots among `set` whose event passes `test`.
    #[inline(always)]
    pub(super) fn select(&self, set: u64, test: impl Fn(&Event) -> bool) -> u64 {
        let passes = |&slot: &u8| self.events.get(usize::from(slot)).is_some_and(&test);
        each(set)
            .filter(passes)
            .fold(0, |set, slot| set | bit(slot))
    }

    /// The slot of the event with this id.
    #[cold]
    #[inline(never)]
    pub(super) fn find(&self, id: u64) -> Option<u8> {
        each(self.select(self.book.used, |event| event.id == id)).next()
    }

    /// The first of `len` free slots in a row.
    #[inline]
    pub(super) fn find_room(&self, len: usize) -> Option<u8> {
        let last = self.events.len().checked_sub(len)?;
        (0..=last as u8).find(|&slot| self.book.used & run(slot, len) == 0)
    }

    /// Enters the group that has been put into `slot` in the books, disabled.
    #[inline(always)]
    pub(super) fn admit(&mut self, slot: u8, options: Options) {
        let group = self.group(slot);
        let (members, home) = (
            run(slot, group.len()),
            group.first().map_or(0, |leader| leader.home),
        );
        if let Some(groups) = self.book.homes.get_mut(usize::from(home)) {
            *groups |= bit(slot);
        }
        self.book.used |= members;
        self.book.sampling |= self.select(members, Event::is_sampling);
        if options.contains(Options::PINNED) {
            self.book.pinned |= bit(slot);
        }
        if options.contains(Options::EXCLUSIVE) {
            self.book.exclusive |= bit(slot);
        }
    }

    /// What [`admit`](Self::admit) was told about a group, and whether it is disabled.
    pub(super) fn options(&self, slot: u8) -> Options {
        let mut options = Options::empty();
        options.set(Options::PINNED, self.book.pinned & bit(slot) != 0);
        options.set(Options::EXCLUSIVE, self.book.exclusive & bit(slot) != 0);
        options.set(Options::DISABLED, self.book.enabled & bit(slot) == 0);
        options
    }

    /// Frees the slots of a group that has no counters.
    #[inline(always)]
    pub(super) fn vacate(&mut self, slot: u8) {
        let group = self.group(slot);
        let (others, home) = (
            !run(slot, group.len()),
            group.first().map_or(0, |leader| leader.home),
        );
        for event in group {
            (event.id, event.members) = (0, 0);
        }
        let book = &mut self.book;
        if let Some(groups) = book.homes.get_mut(usize::from(home)) {
            *groups &= others;
        }
        book.used &= others;
        book.sampling &= others;
        book.enabled &= others;
        book.running &= others;
        book.pinned &= others;
        book.exclusive &= others;
        book.had_turn &= others;
    }

    /// Starts or stops a group's time enabled.
    #[inline(always)]
    pub(super) fn set_enabled(&mut self, slot: u8, is_on: bool, now: u64) {
        let (time, was_on) = (self.book.time(now), self.book.enabled & bit(slot) != 0);
        if let (true, Some(leader)) = (was_on != is_on, self.events.get_mut(usize::from(slot))) {
            self.book.enabled ^= bit(slot);
            let change = if is_on { time.wrapping_neg() } else { time };
            leader.time_enabled = leader.time_enabled.wrapping_add(change);
        }
    }

    /// A group's time enabled and time running, in ticks.
    #[inline(always)]
    pub(super) fn times(&self, slot: u8, now: u64) -> (u64, u64) {
        let is_enabled = self.book.enabled & bit(slot) != 0;
        let time = if is_enabled { self.book.time(now) } else { 0 };
        self.events.get(usize::from(slot)).map_or((0, 0), |leader| {
            (
                leader.time_enabled.wrapping_add(time),
                leader.time_running(now),
            )
        })
    }

    /// Whether a backend has given up on a member of the group.
    #[inline]
    pub(super) fn has_failed(&mut self, slot: u8) -> bool {
        (self.group(slot).iter()).any(|event| event.flags.contains(Flags::FAILED))
    }
}
