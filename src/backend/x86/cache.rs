//! The generic cache events that some x86 CPU has.

use super::program::Raw;
use crate::Error;

const L1D: u64 = 0;
const L1I: u64 = 1;
const LAST_LEVEL: u64 = 2;
const DTLB: u64 = 3;
const ITLB: u64 = 4;
const BRANCH: u64 = 5;
const NODE: u64 = 6;
const WRITE: u64 = 1 << 8;
const PREFETCH: u64 = 2 << 8;
const MISS: u64 = 1 << 16;

/// Their names and configs.
pub(super) const NAMES: [(&str, u64); 18] = [
    ("L1-dcache-loads", L1D),
    ("L1-dcache-load-misses", L1D | MISS),
    ("L1-dcache-stores", L1D | WRITE),
    ("L1-dcache-prefetches", L1D | PREFETCH),
    ("L1-icache-loads", L1I),
    ("L1-icache-load-misses", L1I | MISS),
    ("LLC-loads", LAST_LEVEL),
    ("LLC-load-misses", LAST_LEVEL | MISS),
    ("LLC-stores", LAST_LEVEL | WRITE),
    ("LLC-store-misses", LAST_LEVEL | WRITE | MISS),
    ("dTLB-loads", DTLB),
    ("dTLB-load-misses", DTLB | MISS),
    ("dTLB-stores", DTLB | WRITE),
    ("dTLB-store-misses", DTLB | WRITE | MISS),
    ("iTLB-loads", ITLB),
    ("iTLB-load-misses", ITLB | MISS),
    ("branch-loads", BRANCH),
    ("branch-load-misses", BRANCH | MISS),
];

/// One core's codes for an access and for a miss, with 0 where it has none.
#[derive(Clone, Copy, Debug)]
pub(super) struct Caches {
    pub(super) l1d_read: [u16; 2],
    pub(super) l1d_write: [u16; 2],
    pub(super) l1d_prefetch: [u16; 2],
    pub(super) l1i_read: [u16; 2],
    pub(super) dtlb_read: [u16; 2],
    pub(super) dtlb_write: [u16; 2],
    pub(super) itlb_read: [u16; 2],
    pub(super) branch_read: [u16; 2],
}

/// Intel's last-level events: one code, told apart by the offcore-response value.
#[derive(Clone, Copy, Debug)]
pub(super) struct LastLevel {
    pub(super) code: u16,
    pub(super) read: [u64; 2],
    pub(super) write: [u64; 2],
}

impl Caches {
    pub(super) const NONE: Self = Self {
        l1d_read: [0; 2],
        l1d_write: [0; 2],
        l1d_prefetch: [0; 2],
        l1i_read: [0; 2],
        dtlb_read: [0; 2],
        dtlb_write: [0; 2],
        itlb_read: [0; 2],
        branch_read: [0; 2],
    };

    /// The event that a cache config stands for.
    pub(super) fn find(&self, last_level: Option<LastLevel>, config: u64) -> Result<Raw, Error> {
        const READ: u64 = 0;
        let (cache, operation, result) = (config & 0xff, config & 0xff00, config & !0xffff);
        if cache > NODE || operation > PREFETCH || result > MISS {
            return Err(Error::InvalidConfig);
        }
        let (codes, responses) = match (cache, operation, last_level) {
            (L1I, WRITE, _) | (ITLB | BRANCH, WRITE | PREFETCH, _) => {
                return Err(Error::InvalidConfig);
            }
            (LAST_LEVEL, READ, Some(it)) => ([it.code; 2], it.read),
            (LAST_LEVEL, WRITE, Some(it)) => ([it.code; 2], it.write),
            (L1D, READ, _) => (self.l1d_read, [0; 2]),
            (L1D, WRITE, _) => (self.l1d_write, [0; 2]),
            (L1D, PREFETCH, _) => (self.l1d_prefetch, [0; 2]),
            (L1I, READ, _) => (self.l1i_read, [0; 2]),
            (DTLB, READ, _) => (self.dtlb_read, [0; 2]),
            (DTLB, WRITE, _) => (self.dtlb_write, [0; 2]),
            (ITLB, READ, _) => (self.itlb_read, [0; 2]),
            (BRANCH, READ, _) => (self.branch_read, [0; 2]),
            _ => return Err(Error::NoSuchEvent),
        };
        let (code, offcore) = match result {
            MISS => (codes[1], responses[1]),
            _ => (codes[0], responses[0]),
        };
        let config = code.into();
        (code != 0)
            .then_some(Raw { config, offcore })
            .ok_or(Error::NoSuchEvent)
    }
}
