//! What was counted of one event.

use super::decimal::Decimal;
use crate::pmu::Unit;
use crate::time::scale;
use crate::{Attr, Exclude, Kind, Software};

/// One event's line in a [`Stat`](super::Stat) table.
///
/// It reads `<not supported>` until a reading is [added](Self::add), and then `<not counted>` if
/// the event never ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row<'a> {
    /// What the table calls the event.
    pub name: &'a str,
    /// What its count means.
    pub unit: Unit,
    /// Whether the count comes from a model and not from hardware.
    pub is_model: bool,
    pub(super) kind: Kind,
    pub(super) config: u64,
    pub(super) exclude: Exclude,
    pub(super) is_supported: bool,
    count: u64,
    pub(super) enabled: u64,
    pub(super) running: u64,
}

impl<'a> Row<'a> {
    /// A row with no readings. [`Group::rows`](super::Group::rows) also fills in the unit.
    #[must_use]
    pub const fn new(attr: &Attr<'a>) -> Self {
        Self {
            name: attr.name,
            unit: Unit::Count,
            is_model: false,
            kind: attr.kind,
            config: attr.config,
            exclude: attr.exclude,
            is_supported: false,
            count: 0,
            enabled: 0,
            running: 0,
        }
    }

    /// Adds the reading of one CPU or task: the count as read, and the nanoseconds for which the
    /// event was enabled and running.
    pub fn add(&mut self, count: u64, time_enabled: u64, time_running: u64) {
        self.is_supported = true;
        self.count = self.count.saturating_add(count);
        self.enabled = self.enabled.saturating_add(time_enabled);
        self.running = self.running.saturating_add(time_running);
    }

    /// The count, scaled up for the time that the event waited for a counter. There is none if
    /// it never ran.
    #[must_use]
    pub fn scaled(&self) -> Option<u64> {
        let enabled = self.enabled.max(self.running);
        (self.running > 0).then(|| scale(self.count, enabled, self.running))
    }

    pub(super) fn is_clock(&self) -> bool {
        let event = Software::from_config(self.config);
        self.kind == Kind::SOFTWARE
            && matches!(event, Some(Software::CpuClock | Software::TaskClock))
    }

    /// The name of the unit, and how many counts make one.
    fn shown_in(&self) -> (&'static str, u64) {
        match self.unit {
            _ if self.is_clock() => ("msec", 1_000_000),
            Unit::Count | Unit::Residency => ("", 1),
            Unit::Nanoseconds => ("ns", 1),
            Unit::Megacycles => ("M", 1),
            Unit::Energy => ("Joules", 1 << 32),
        }
    }

    pub(super) fn unit_name(&self) -> &'static str {
        self.shown_in().0
    }

    /// The scaled count in the row's unit, or what stands in its place.
    pub(super) fn value(&self) -> Result<Decimal, &'static str> {
        let value = self.scaled().and_then(|count| match self.shown_in() {
            (_, 1) => Some(Decimal::whole(count)),
            (_, one) => Decimal::ratio(count, one, 2),
        });
        value.ok_or(match self.is_supported {
            true => "<not counted>",
            false => "<not supported>",
        })
    }

    pub(super) fn is_multiplexed(&self) -> bool {
        self.running < self.enabled
    }
}
