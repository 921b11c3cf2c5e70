//! What `stat` derives from the counts, for the comment after the `#`.

use super::Row;
use super::decimal::Decimal;
use crate::pmu::Unit;
use crate::time::{NANOS_PER_SECOND, scale};
use crate::{Hardware, Kind};

/// The type and config of `msr/tsc/`.
const TSC: (Kind, u64) = (Kind::named("msr"), 0);

/// The bit of a cache event's config that makes it count misses.
const MISSES: u64 = 1 << 16;

/// What the load misses of each cache are a share of, by its number.
const LOADS: [&str; 5] = [
    "of all L1-dcache accesses",
    "of all L1-icache accesses",
    "of all LL-cache accesses",
    "of all dTLB cache accesses",
    "of all iTLB cache accesses",
];

/// A derived figure, in perf's words and with its count of decimals.
pub(super) struct Metric {
    pub(super) value: Decimal,
    /// What follows the value in the human layout.
    pub(super) sign: &'static str,
    pub(super) label: &'static str,
}

impl Metric {
    fn new(value: Option<Decimal>, sign: &'static str, label: &'static str) -> Option<Self> {
        value.map(|value| Self { value, sign, label })
    }

    fn ratio(value: u64, over: u64, label: &'static str) -> Option<Self> {
        Self::new(Decimal::ratio(value, over, 3), "", label)
    }

    fn share(part: u64, all: u64, label: &'static str) -> Option<Self> {
        Self::new(Decimal::percent(part, all, 2), "%", label)
    }

    /// The metric of `row` in a table of `rows` that took `elapsed` nanoseconds.
    pub(super) fn of(row: &Row<'_>, rows: &[Row<'_>], elapsed: u64) -> Option<Self> {
        let count = row.scaled()?;
        match row.unit {
            _ if row.is_clock() => Self::ratio(count, elapsed, "CPUs utilized"),
            Unit::Count => Self::against_peer(row, rows).or_else(|| Self::rate(row, rows)),
            Unit::Residency => Self::residency(row, rows),
            Unit::Nanoseconds => Self::share(count, row.enabled, "of the time"),
            Unit::Megacycles => {
                Self::ratio(count.saturating_mul(NANOS_PER_SECOND), row.enabled, "MHz")
            }
            Unit::Energy => Self::ratio(scale(count, NANOS_PER_SECOND, 1 << 32), elapsed, "Watts"),
        }
    }

    /// Compares an event with another that was counted in the same modes.
    fn against_peer(row: &Row<'_>, rows: &[Row<'_>]) -> Option<Self> {
        let count = row.scaled()?;
        let peer = |config| {
            let wanted = (row.kind, config, row.exclude);
            let mut peers = rows
                .iter()
                .filter(|it| (it.kind, it.config, it.exclude) == wanted);
            peers.find_map(Row::scaled)
        };
        let share_of = |event: Hardware, label| Self::share(count, peer(event as u64)?, label);
        if row.kind == Kind::CACHE {
            let loads = row.config.checked_sub(MISSES)?;
            return Self::share(
                count,
                peer(loads)?,
                LOADS.get(usize::try_from(loads).ok()?)?,
            );
        }
        match hardware(row)? {
            Hardware::Instructions => {
                let value = Decimal::ratio(count, peer(Hardware::Cycles as u64)?, 2);
                Self::new(value, " ", "insn per cycle")
            }
            Hardware::CacheMisses => {
                let value = Decimal::percent(count, peer(Hardware::CacheReferences as u64)?, 3);
                Self::new(value, " %", "of all cache refs")
            }
            Hardware::BranchMisses => share_of(Hardware::Branches, "of all branches"),
            Hardware::StalledCyclesFrontend => share_of(Hardware::Cycles, "frontend cycles idle"),
            Hardware::StalledCyclesBackend => share_of(Hardware::Cycles, "backend cycles idle"),
            _ => None,
        }
    }

    /// Events for each second of CPU time, if a clock was counted.
    fn rate(row: &Row<'_>, rows: &[Row<'_>]) -> Option<Self> {
        let nanos = rows
            .iter()
            .filter(|it| it.is_clock())
            .find_map(Row::scaled)?;
        let count = row.scaled()?;
        if hardware(row) == Some(Hardware::Cycles) {
            return Self::ratio(count, nanos, "GHz");
        }
        let (prefix, label) = match scale(count, NANOS_PER_SECOND, nanos) {
            ..=1000 => (1, "/sec"),
            1001..=1_000_000 => (1000, "K/sec"),
            1_000_001..=1_000_000_000 => (1_000_000, "M/sec"),
            _ => (1_000_000_000, "G/sec"),
        };
        let ten_thousandths = scale(count, NANOS_PER_SECOND * 10_000 / prefix, nanos);
        Self::ratio(ten_thousandths, 10_000, label).filter(|_| nanos > 0)
    }

    /// The TSC is summed over CPUs, and a residency over cores or packages. Their times enabled
    /// are summed likewise, which brings the two to the same footing.
    fn residency(row: &Row<'_>, rows: &[Row<'_>]) -> Option<Self> {
        let tsc = rows.iter().find(|it| (it.kind, it.config) == TSC)?;
        let ticks = scale(tsc.scaled()?, row.enabled, tsc.enabled);
        Self::share(row.scaled()?, ticks, "residency")
    }
}

fn hardware(row: &Row<'_>) -> Option<Hardware> {
    Hardware::from_config(row.config).filter(|_| row.kind == Kind::HARDWARE)
}
