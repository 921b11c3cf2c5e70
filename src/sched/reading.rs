//! Handles, and what reading an event gives.

use crate::time::scale;

/// Names an open event. It is never valid again once the event is closed.
///
/// Opening a group gives the handle of its leader. Enabling, disabling or closing any member
/// does so to the whole group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    /// The leader's id.
    pub(super) id: u64,
    /// A [`Place`], as one word, so that a handle travels in two registers.
    place: u64,
}

/// Where a handle's event is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The leader's slot, unless the group has been inherited or adopted.
    pub(super) slot: u8,
    pub(super) member: u8,
    pub(super) members: u8,
    /// The CPU that opened it, if it is not a task's.
    pub(super) cpu: Option<u32>,
}

impl Handle {
    #[inline(always)]
    pub(super) fn new(id: u64, place: Place) -> Self {
        let [a, b, c, d] = place.cpu.unwrap_or(0).to_le_bytes();
        let has_cpu = place.cpu.is_some().into();
        let place =
            u64::from_le_bytes([place.slot, place.member, place.members, has_cpu, a, b, c, d]);
        Self { id, place }
    }

    #[inline(always)]
    pub(super) fn place(self) -> Place {
        let [slot, member, members, has_cpu, ..] = self.place.to_le_bytes();
        let cpu = (has_cpu != 0).then_some((self.place >> 32) as u32);
        Place {
            slot,
            member,
            members,
            cpu,
        }
    }

    /// The slot of its event, given that of the leader.
    #[inline(always)]
    pub(super) fn slot_after(self, leader: u8) -> u8 {
        leader.wrapping_add(self.place().member)
    }

    /// The member of its group at `position`. The leader is at 0.
    #[must_use]
    pub fn member(self, position: usize) -> Option<Self> {
        let place = self.place();
        let member = u8::try_from(position)
            .ok()
            .filter(|&at| at < place.members)?;
        Some(Self::new(self.id, Place { member, ..place }))
    }
}

/// What a group is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// It has been disabled, or not yet enabled.
    Disabled,
    /// It is enabled, and waits for counters or for its task or CPU.
    Waiting,
    /// It is counting.
    Running,
    /// It could not go on and has been disabled: it is pinned and found no counter, its PMU has
    /// been withdrawn, or its trace ring is full. Enabling it tries again, and gives the cause.
    Failed,
}

/// An event's count, and the times of its group.
///
/// Times are in nanoseconds, or in the kernel's ticks until their rate is declared. They run
/// only while the task runs, or the CPU is online.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Reading {
    /// What it has counted, with what exited children have added.
    pub count: u64,
    /// How long it has been enabled.
    pub time_enabled: u64,
    /// How much of that time it has had counters.
    pub time_running: u64,
    /// What it is doing.
    pub status: Status,
    /// The events, or a clock's time, until its next sample, if it takes samples and is not
    /// throttled.
    pub until_sample: Option<u64>,
}

impl Reading {
    /// What the count would be had it always had counters, or `None` if it has never had any.
    #[must_use]
    pub fn scaled(&self) -> Option<u64> {
        self.scale(self.count)
    }

    /// As [`scaled`](Self::scaled), for the `count` of another member of its group.
    #[must_use]
    pub fn scale(&self, count: u64) -> Option<u64> {
        match self.time_running {
            running if running == self.time_enabled && (running != 0 || count != 0) => Some(count),
            0 => None,
            running => Some(scale(count, self.time_enabled, running)),
        }
    }
}
