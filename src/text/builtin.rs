//! The names that perf knows without asking a PMU.

use core::fmt;

use crate::pmu::Encoding;
use crate::{Hardware, Kind, Software};

/// How two names are compared.
pub(super) type Same = fn(&str, &str) -> bool;

/// Letter for letter.
pub(super) const EXACTLY: Same = |a, b| a == b;
/// In any letter case.
pub(super) const ANY_CASE: Same = str::eq_ignore_ascii_case;

/// A hardware or software event.
#[derive(Clone, Copy)]
pub(super) struct Generic {
    pub(super) encoding: Encoding,
    /// In the order of `perf list`.
    pub(super) names: &'static [&'static str],
}

const fn hardware(event: Hardware, names: &'static [&'static str]) -> Generic {
    let encoding = Encoding::new(Kind::HARDWARE, event as u64);
    Generic { encoding, names }
}

const fn software(event: Software, names: &'static [&'static str]) -> Generic {
    let encoding = Encoding::new(Kind::SOFTWARE, event as u64);
    Generic { encoding, names }
}

#[rustfmt::skip]
pub(super) const GENERIC: &[Generic] = &[
    hardware(Hardware::Branches, &["branch-instructions", "branches"]),
    hardware(Hardware::BranchMisses, &["branch-misses"]),
    hardware(Hardware::BusCycles, &["bus-cycles"]),
    hardware(Hardware::CacheMisses, &["cache-misses"]),
    hardware(Hardware::CacheReferences, &["cache-references"]),
    hardware(Hardware::Cycles, &["cpu-cycles", "cycles"]),
    hardware(Hardware::Instructions, &["instructions"]),
    hardware(Hardware::RefCycles, &["ref-cycles"]),
    hardware(Hardware::StalledCyclesBackend, &["stalled-cycles-backend", "idle-cycles-backend"]),
    hardware(Hardware::StalledCyclesFrontend, &["stalled-cycles-frontend", "idle-cycles-frontend"]),
    software(Software::AlignmentFaults, &["alignment-faults"]),
    software(Software::ContextSwitches, &["context-switches", "cs"]),
    software(Software::CpuClock, &["cpu-clock"]),
    software(Software::CpuMigrations, &["cpu-migrations", "migrations"]),
    software(Software::EmulationFaults, &["emulation-faults"]),
    software(Software::MajorFaults, &["major-faults"]),
    software(Software::MinorFaults, &["minor-faults"]),
    software(Software::PageFaults, &["page-faults", "faults"]),
    software(Software::TaskClock, &["task-clock"]),
];

/// The spellings of each value of one part of a cache event. The first is the usual one.
type Spellings = &'static [&'static [&'static str]];

const CACHES: Spellings = &[
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "bpu", "btb", "bpc"],
    &["node"],
];

#[rustfmt::skip]
const OPERATIONS: Spellings = &[
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];

const RESULTS: Spellings = &[&["refs", "Reference", "ops", "access"], &["misses", "miss"]];

/// A cache event. Each part is an index into its table.
#[derive(Clone, Copy)]
pub(super) struct Cache {
    cache: u8,
    operation: u8,
    result: u8,
}

impl Cache {
    /// Every one that makes sense.
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let nth = |n: u8| Self {
            cache: n / 6,
            operation: n / 2 % 3,
            result: n % 2,
        };
        (0..42).map(nth).filter(|event| event.is_possible())
    }

    /// Reads `CACHE[-OPERATION][-RESULT]`, with the last two in either order.
    pub(super) fn parse(name: &str, same: Same) -> Option<Self> {
        let mut rest = name;
        let cache = take(&mut rest, "", CACHES, same)?;
        let early = take(&mut rest, "-", RESULTS, same);
        let operation = take(&mut rest, "-", OPERATIONS, same).unwrap_or(0);
        let result = early.or_else(|| take(&mut rest, "-", RESULTS, same));
        rest.is_empty().then_some(Self {
            cache,
            operation,
            result: result.unwrap_or(0),
        })
    }

    /// Nothing stores to the instruction cache, and the iTLB and the branch unit only load.
    pub(super) fn is_possible(self) -> bool {
        !matches!((self.cache, self.operation), (1, 1) | (4 | 5, 1 | 2))
    }

    pub(super) fn encoding(self) -> Encoding {
        let config = u32::from_le_bytes([self.cache, self.operation, self.result, 0]);
        Encoding::new(Kind::CACHE, config.into())
    }
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |table: Spellings, value: u8, spelling: usize| {
            let spellings = table.get(usize::from(value));
            spellings.and_then(|all| all.get(spelling)).unwrap_or(&"")
        };
        let cache = spell(CACHES, self.cache, 0);
        match self.result {
            0 => write!(f, "{cache}-{}", spell(OPERATIONS, self.operation, 1)),
            _ => write!(f, "{cache}-{}-misses", spell(OPERATIONS, self.operation, 0)),
        }
    }
}

/// Takes `lead` and a whole word of `table` from the front of `rest`, and gives its value.
fn take(rest: &mut &str, lead: &str, table: Spellings, same: Same) -> Option<u8> {
    let text = rest.strip_prefix(lead)?;
    let (value, tail) = table.iter().zip(0..).find_map(|(spellings, value)| {
        spellings.iter().find_map(|spelling| {
            let (word, tail) = text.split_at_checked(spelling.len())?;
            let is_whole = tail.is_empty() || tail.starts_with('-');
            (is_whole && same(word, spelling)).then_some((value, tail))
        })
    })?;
    *rest = tail;
    Some(value)
}

/// The hardware, software or cache event with this name.
pub(super) fn find(name: &str, same: Same) -> Option<Encoding> {
    let is_named = |event: &&Generic| event.names.iter().any(|known| same(known, name));
    let cache = || Cache::parse(name, same).filter(|event| event.is_possible());
    let generic = GENERIC.iter().find(is_named).map(|event| event.encoding);
    generic.or_else(|| cache().map(Cache::encoding))
}

/// Whether the event has one of these names, whatever its PMU calls it.
pub(super) fn covers(event: Encoding) -> bool {
    match event.kind {
        Kind::HARDWARE | Kind::CACHE => true,
        Kind::SOFTWARE => Software::from_config(event.config).is_some(),
        _ => false,
    }
}

/// Calls `visit` with the usual spellings of every name.
pub(super) fn for_each_name(mut visit: impl FnMut(fmt::Arguments<'_>)) {
    for name in GENERIC.iter().flat_map(|event| event.names) {
        visit(format_args!("{name}"));
    }
    Cache::all().for_each(|event| visit(format_args!("{event}")));
}

/// The digits of a raw event such as `r1a8`.
pub(super) fn raw_digits(name: &str) -> Option<&str> {
    let digits = name.strip_prefix(['r', 'R'])?;
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digits)
}
