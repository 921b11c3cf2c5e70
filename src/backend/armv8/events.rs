//! Event numbers: the architecture's common events, and perf's generic ones in terms of them.

use super::registers::Features;
use crate::pmu::Encoding;
use crate::{Error, Hardware, Kind};

pub(super) const CPU_CYCLES: u16 = 0x11;
/// It counts the overflows of the counter below, so it means nothing on a counter chosen freely.
const CHAIN: u16 = 0x1e;

/// The common events from 0, in order.
#[rustfmt::skip]
const COMMON: [&str; 0x40] = [
    "sw_incr", "l1i_cache_refill", "l1i_tlb_refill", "l1d_cache_refill",
    "l1d_cache", "l1d_tlb_refill", "ld_retired", "st_retired",
    "inst_retired", "exc_taken", "exc_return", "cid_write_retired",
    "pc_write_retired", "br_immed_retired", "br_return_retired", "unaligned_ldst_retired",
    "br_mis_pred", "cpu_cycles", "br_pred", "mem_access",
    "l1i_cache", "l1d_cache_wb", "l2d_cache", "l2d_cache_refill",
    "l2d_cache_wb", "bus_access", "memory_error", "inst_spec",
    "ttbr_write_retired", "bus_cycles", "chain", "l1d_cache_allocate",
    "l2d_cache_allocate", "br_retired", "br_mis_pred_retired", "stall_frontend",
    "stall_backend", "l1d_tlb", "l1i_tlb", "l2i_cache",
    "l2i_cache_refill", "l3d_cache_allocate", "l3d_cache_refill", "l3d_cache",
    "l3d_cache_wb", "l2d_tlb_refill", "l2i_tlb_refill", "l2d_tlb",
    "l2i_tlb", "remote_access", "ll_cache", "ll_cache_miss",
    "dtlb_walk", "itlb_walk", "ll_cache_rd", "ll_cache_miss_rd",
    "remote_access_rd", "l1d_cache_lmiss_rd", "op_retired", "op_spec",
    "stall", "stall_slot_backend", "stall_slot_frontend", "stall_slot",
];

/// The common events from 0x4000 that describe the core itself.
const EXTENDED: [(u16, &str); 8] = [
    (0x4004, "cnt_cycles"),
    (0x4005, "stall_backend_mem"),
    (0x4006, "l1i_cache_lmiss"),
    (0x4009, "l2d_cache_lmiss_rd"),
    (0x400b, "l3d_cache_lmiss_rd"),
    (0x4020, "ldst_align_lat"),
    (0x4021, "ld_align_lat"),
    (0x4022, "st_align_lat"),
];

/// Each generic event, and the numbers that can stand for it, best first.
const GENERIC: [(Hardware, &[u16]); 9] = [
    (Hardware::Cycles, &[CPU_CYCLES]),
    (Hardware::Instructions, &[0x08]),
    (Hardware::CacheReferences, &[0x04]),
    (Hardware::CacheMisses, &[0x03]),
    (Hardware::Branches, &[0x21, 0x0c]),
    (Hardware::BranchMisses, &[0x10]),
    (Hardware::BusCycles, &[0x1d]),
    (Hardware::StalledCyclesFrontend, &[0x23]),
    (Hardware::StalledCyclesBackend, &[0x24]),
];

const MISS: u64 = 1 << 16;

/// The name, config and number of each cache event. Writes and prefetches have no common event.
const CACHE: [(&str, u64, u16); 12] = [
    ("L1-dcache-loads", 0, 0x04),
    ("L1-dcache-load-misses", MISS, 0x03),
    ("L1-icache-loads", 1, 0x14),
    ("L1-icache-load-misses", 1 | MISS, 0x01),
    ("LLC-loads", 2, 0x36),
    ("LLC-load-misses", 2 | MISS, 0x37),
    ("dTLB-loads", 3, 0x25),
    ("dTLB-load-misses", 3 | MISS, 0x05),
    ("iTLB-loads", 4, 0x26),
    ("iTLB-load-misses", 4 | MISS, 0x02),
    ("branch-loads", 5, 0x12),
    ("branch-load-misses", 5 | MISS, 0x10),
];

/// The number under which this CPU counts an event.
pub(super) fn resolve(features: &Features, kind: Kind, config: u64) -> Result<u16, Error> {
    let exists = |&number: &u16| number == CPU_CYCLES || features.has_event(number);
    let number = match kind {
        Kind::HARDWARE => GENERIC
            .iter()
            .find(|(event, _)| *event as u64 == config)
            .and_then(|(_, numbers)| numbers.iter().copied().find(exists)),
        Kind::CACHE => CACHE
            .iter()
            .find_map(|&(_, known, number)| (known == config).then_some(number))
            .filter(exists),
        Kind::RAW => match u16::try_from(config) {
            Ok(CHAIN) => return Err(Error::Unsupported("counters cannot be chained")),
            Ok(number) if number <= features.last_event => Some(number).filter(exists),
            _ => return Err(Error::InvalidConfig),
        },
        _ => return Err(Error::NotMine),
    };
    number.ok_or(Error::NoSuchEvent)
}

/// Calls `visit` with each named event that this CPU has.
pub(super) fn list(features: &Features, visit: &mut dyn FnMut(&str, Encoding)) {
    let mut offer = |name, kind, config| {
        if resolve(features, kind, config).is_ok() {
            visit(name, Encoding::new(kind, config));
        }
    };
    for (event, _) in GENERIC {
        offer(event.name(), Kind::HARDWARE, event as u64);
    }
    for (name, config, _) in CACHE {
        offer(name, Kind::CACHE, config);
    }
    for (number, name) in (0..).zip(COMMON).chain(EXTENDED) {
        offer(name, Kind::RAW, number.into());
    }
}
