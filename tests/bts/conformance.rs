//! The rules that every backend keeps.

use std::cell::Cell;

use kpmu::backend::bts::{Bts, PageTables, Tracers};
use kpmu::hal::x86::{Bus, DebugStore};
use kpmu::model::ManualHost;
use kpmu::model::conformance::{self, Fixture};
use kpmu::model::x86::{Leaves, Model};
use kpmu::record::TraceRing;
use kpmu::{Attr, Mode, Pmu};

use crate::rig::*;

struct Traced {
    cpu: Model,
    tracers: &'static Tracers,
    ring: &'static TraceRing,
    program: Program,
    read: Cell<u64>,
}

impl Fixture for Traced {
    fn backend(&self) -> impl Pmu {
        let store = leak(DebugStore::new());
        self.cpu.map_debug_store(store).unwrap();
        self.cpu.map_trace_ring(Some(self.ring));
        let mut bts = Bts::probe(&self.cpu, self.tracers, store, PageTables::Shared).unwrap();
        bts.attach(self.ring).unwrap();
        bts
    }

    fn attr(&self) -> Attr<'static> {
        TRACE
    }

    fn occur(&self, times: u64, _: &ManualHost) {
        (0..times).for_each(|_| self.program.branch(&self.cpu, Mode::Kernel));
    }

    fn longest_burst(&self) -> u64 {
        10_000
    }

    fn take_interrupt(&self) -> bool {
        self.cpu.take_pmi()
    }

    fn traced(&self) -> u64 {
        (self.read).set(self.read.get() + read_branches(self.ring).len() as u64);
        self.read.get()
    }

    fn lose_power(&self) {
        self.cpu.write_msr(DEBUGCTL, 0).unwrap();
        self.cpu.write_msr(DS_AREA, 0).unwrap();
    }

    fn is_at_rest(&self) -> bool {
        [DEBUGCTL, DS_AREA].map(|msr| self.cpu.read_msr(msr)) == [Ok(0); 2]
            && (self.cpu.faults(), self.cpu.stray_stores()) == (0, 0)
            && self.tracers.reserve_lbr().is_ok()
    }
}

#[test]
fn bts_conforms() {
    let fixture = || Traced {
        cpu: Model::new(&Leaves::haswell_ult()),
        tracers: leak(Tracers::new()),
        // The suite serves no interrupt within a burst, so one window must hold them all.
        ring: leak(TraceRing::streaming(chunks(&[8 << 20])).with_watermark(8 << 20)),
        program: Program::default(),
        read: Cell::new(0),
    };
    conformance::check(fixture).unwrap();
}
