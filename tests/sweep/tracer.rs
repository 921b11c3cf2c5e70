//! A CPU's Branch Trace Store: making branches, reading them back, and spoiling its index.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use kpmu::Mode;
use kpmu::hal::x86::DebugStore;
use kpmu::model::x86::{Branch, Model};
use kpmu::record::TraceRing;

use crate::boards::leak;

/// Offsets in the debug store, and the size of a record, from Intel's manual.
const BASE: u64 = 0x00;
const INDEX: u64 = 0x08;
const MAXIMUM: u64 = 0x10;
const RECORD: u64 = 24;

/// Where an index can point that is no record of its buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BadIndex {
    Zero,
    AllOnes,
    BelowBase,
    BeyondMaximum,
    WithinRecord,
}

impl BadIndex {
    pub const ALL: [Self; 5] = [
        Self::Zero,
        Self::AllOnes,
        Self::BelowBase,
        Self::BeyondMaximum,
        Self::WithinRecord,
    ];
}

pub struct Tracer {
    pub chip: &'static Model,
    pub store: &'static DebugStore,
    pub ring: &'static TraceRing,
    /// Branches are numbered by their source address.
    last_taken: Cell<u64>,
    last_read: Cell<u64>,
    is_snapshot: Cell<bool>,
}

impl Tracer {
    pub fn new(chip: &'static Model, ring: TraceRing) -> Self {
        let (store, ring) = (leak(DebugStore::new()), leak(ring));
        chip.map_debug_store(store).unwrap();
        chip.map_trace_ring(Some(ring));
        Self {
            chip,
            store,
            ring,
            last_taken: Cell::new(0),
            last_read: Cell::new(0),
            is_snapshot: Cell::new(false),
        }
    }

    pub fn branch(&self) {
        let from = self.last_taken.get() + 1;
        self.last_taken.set(from);
        self.chip.branch(Branch::new(from, !from, Mode::Kernel));
    }

    /// Takes the new branches out of the ring, and says whether a gap was reported.
    pub fn drain(&self) -> (u64, bool) {
        let (mut branches, mut has_gap) = (0, false);
        let drained = self.ring.read(|run, rest| {
            has_gap |= run.is_truncated;
            self.is_snapshot.set(run.is_snapshot);
            for branch in rest {
                assert!(
                    branch.to == !branch.from,
                    "a branch is garbled: {branch:x?}"
                );
                // Two snapshots may overlap.
                if !run.is_snapshot || branch.from > self.last_read.get() {
                    self.last_read.set(branch.from);
                    branches += 1;
                }
            }
            ControlFlow::Continue(())
        });
        drained.unwrap();
        (branches, has_gap)
    }

    /// The branches so far are no longer new, though a later snapshot may show them.
    pub fn forget(&self) {
        self.last_read.set(self.last_taken.get());
    }

    pub fn spoil(&self, index: BadIndex) {
        let store = self.store.as_ptr().addr() as u64;
        let field = |offset| self.chip.mapped_word(store + offset).unwrap();
        let value = match index {
            BadIndex::Zero => 0,
            BadIndex::AllOnes => u64::MAX,
            BadIndex::BelowBase => field(BASE).load(Relaxed).wrapping_sub(RECORD),
            BadIndex::BeyondMaximum => field(MAXIMUM).load(Relaxed) + RECORD,
            BadIndex::WithinRecord => field(INDEX).load(Relaxed) + 1,
        };
        field(INDEX).store(value, Relaxed);
    }

    /// A circular buffer takes an index beyond its maximum back to its base, which leaves no sign.
    pub fn hides(&self, index: BadIndex) -> bool {
        self.is_snapshot.get() && matches!(index, BadIndex::AllOnes | BadIndex::BeyondMaximum)
    }

    /// Whether a record was bound for memory outside the ring.
    pub fn has_strayed(&self) -> bool {
        self.chip.stray_stores() != 0
    }
}
