//! Intel's codes for the generic events.

use super::super::cache::{Caches, LastLevel};
use super::Intel;
use super::cores::{Core, is_alder_or_raptor_lake, is_meteor_lake};
use crate::Hardware;

/// An architectural event: its bit in CPUID.0xA:EBX, and its code.
type Architectural = (u8, u16);

const CYCLES: Architectural = (0, 0x003c);
const INSTRUCTIONS: Architectural = (1, 0x00c0);
const REFERENCE: Architectural = (2, 0x013c);
const LLC_REFERENCES: Architectural = (3, 0x4f2e);
const LLC_MISSES: Architectural = (4, 0x412e);
const BRANCHES: Architectural = (5, 0x00c4);
const BRANCH_MISSES: Architectural = (6, 0x00c5);
const SLOTS: Architectural = (7, 0x01a4);

const FIXED_REFERENCE: u16 = 0x0300;
const FIXED_SLOTS: u16 = 0x0400;
/// Branches that were executed and mispredicted, whether or not they retired.
const NEHALEM_BRANCH_MISSES: u16 = 0x7f89;

const HASWELL: Caches = Caches {
    l1d_read: [0x81d0, 0x0151],
    l1d_write: [0x82d0, 0],
    l1i_read: [0, 0x0280],
    dtlb_read: [0x81d0, 0x0108],
    dtlb_write: [0x82d0, 0x0149],
    itlb_read: [0x6085, 0x0185],
    branch_read: [0x00c4, 0x00c5],
    ..Caches::NONE
};
const SKYLAKE: Caches = Caches {
    l1i_read: [0, 0x0283],
    dtlb_read: [0x81d0, 0x0e08],
    dtlb_write: [0x82d0, 0x0e49],
    itlb_read: [0x2085, 0x0e85],
    ..HASWELL
};
const ICE_LAKE: Caches = Caches {
    itlb_read: [0, 0x0e85],
    ..SKYLAKE
};
const GOLDEN_COVE: Caches = Caches {
    l1d_read: [0x81d0, 0xe124],
    l1i_read: [0, 0xe424],
    dtlb_read: [0x81d0, 0x0e12],
    dtlb_write: [0x82d0, 0x0e13],
    itlb_read: [0, 0x0e11],
    branch_read: [0x04c4, 0x04c5],
    ..HASWELL
};
const GOLDMONT_PLUS: Caches = Caches {
    l1d_read: [0x81d0, 0],
    l1i_read: [0x0380, 0x0280],
    itlb_read: [0x00c0, 0x0481],
    ..SKYLAKE
};
const TREMONT: Caches = Caches {
    itlb_read: [0, 0x0481],
    ..GOLDMONT_PLUS
};

impl Intel {
    fn architectural(&self, (bit, code): Architectural) -> Option<u16> {
        (self.available >> bit & 1 != 0).then_some(code)
    }

    pub(in super::super) fn generic(&self, event: Hardware) -> Option<u32> {
        use Core::{IvyBridge, Nehalem, SandyBridge, Westmere};
        let code = match (event, self.core) {
            (Hardware::Cycles, _) => self.architectural(CYCLES),
            (Hardware::Instructions, _) => self.architectural(INSTRUCTIONS),
            (Hardware::CacheReferences, _) => self.architectural(LLC_REFERENCES),
            (Hardware::CacheMisses, _) => self.architectural(LLC_MISSES),
            (Hardware::Branches, _) => self.architectural(BRANCHES),
            (Hardware::BranchMisses, Nehalem) => {
                (self.architectural(BRANCH_MISSES)).or(Some(NEHALEM_BRANCH_MISSES))
            }
            (Hardware::BranchMisses, _) => self.architectural(BRANCH_MISSES),
            (Hardware::BusCycles, _) => self.architectural(REFERENCE),
            (Hardware::RefCycles, core) => (self.architectural(REFERENCE))
                .filter(|_| core.has_general_reference_cycles())
                .or(Some(FIXED_REFERENCE)),
            // Cycles in which no micro-operation was issued, or executed.
            (Hardware::StalledCyclesFrontend, Nehalem | Westmere | SandyBridge | IvyBridge) => {
                return Some(0x0180_010e);
            }
            (Hardware::StalledCyclesBackend, Nehalem | Westmere) => return Some(0x0180_3fb1),
            (Hardware::StalledCyclesBackend, SandyBridge) => return Some(0x0180_01b1),
            _ => None,
        };
        code.map(u32::from)
    }

    /// The codes for pipeline slots, the better one first.
    pub(in super::super) fn slots(&self) -> impl Iterator<Item = u16> {
        [Some(FIXED_SLOTS), self.architectural(SLOTS)]
            .into_iter()
            .flatten()
    }

    pub(in super::super) fn caches(&self) -> Caches {
        match self.core {
            Core::Haswell | Core::Broadwell => HASWELL,
            Core::Skylake => SKYLAKE,
            Core::IceLake => ICE_LAKE,
            Core::GoldenCove | Core::LionCove => GOLDEN_COVE,
            Core::GoldmontPlus => GOLDMONT_PLUS,
            Core::Tremont | Core::Gracemont => TREMONT,
            _ => Caches::NONE,
        }
    }

    /// The response bits depend on the uncore, so they differ between models with the same core.
    pub(in super::super) fn last_level(&self) -> Option<LastLevel> {
        const READ: [u64; 2] = [0x1_0001, 0x3f_bfc0_0001];
        const WRITE: [u64; 2] = [0x1_0002, 0x3f_bfc0_0002];
        let (read, write) = match (self.core, self.model) {
            (Core::IceLake, 0x6a | 0x6c) | (Core::GoldenCove, 0x8f | 0xcf | 0xad | 0xae) => {
                (READ, [0x3f_3ffc_0002, 0x3f_3fc0_0002])
            }
            (Core::Skylake | Core::IceLake, _) => (
                [0x3f_c001_0001, 0x3f_fc02_0001],
                [0x3f_c001_0002, 0x3f_fc02_0002],
            ),
            (Core::GoldenCove, _) => (READ, WRITE),
            (Core::Gracemont, model) if is_meteor_lake(model) => (READ, WRITE),
            (Core::Gracemont, model) if model == 0xbe || is_alder_or_raptor_lake(model) => {
                ([0x1_0001, 0x3f_8440_0001], [0x1_0002, 0x3f_8440_0002])
            }
            _ => return None,
        };
        let [code, _] = self.offcore_codes().filter(|_| self.has_offcore)?;
        Some(LastLevel { code, read, write })
    }

    /// The events that go with the two offcore-response registers. Before Sandy Bridge the
    /// threads of a core share the registers, so those cores are left out.
    pub(in super::super) fn offcore_codes(&self) -> Option<[u16; 2]> {
        match self.core {
            Core::SandyBridge
            | Core::IvyBridge
            | Core::Haswell
            | Core::Broadwell
            | Core::Skylake
            | Core::IceLake => Some([0x01b7, 0x01bb]),
            Core::GoldenCove | Core::LionCove => Some([0x012a, 0x012b]),
            Core::Silvermont | Core::GoldmontPlus | Core::Tremont | Core::Gracemont => {
                Some([0x01b7, 0x02b7])
            }
            _ => None,
        }
    }
}
