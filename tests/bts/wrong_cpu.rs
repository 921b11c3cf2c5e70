//! A backend that safe code calls from another CPU must not steer either CPU's writes.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use kpmu::backend::bts::{Bts, PageTables, Tracers};
use kpmu::hal::x86::{Bus, Cpuid, DebugStore, Leaf};
use kpmu::model::ManualHost;
use kpmu::model::x86::{Leaves, Model};
use kpmu::pmu::{Event, Index, Pause, Request, Standalone, Table, Transition};
use kpmu::record::TraceRing;
use kpmu::{Error, Pmu, Privilege};

use crate::rig::*;

/// Like the native bus, it reaches whichever of two CPUs is calling.
struct Machine {
    cpus: [Model; 2],
    caller: Cell<usize>,
}

impl Machine {
    fn cpu(&self) -> &Model {
        &self.cpus[self.caller.get()]
    }
}

impl Cpuid for Machine {
    fn cpuid(&self, leaf: u32, subleaf: u32) -> Leaf {
        let (mut answer, apic_id) = (self.cpu().cpuid(leaf, subleaf), self.caller.get() as u32);
        match leaf {
            0x1 => answer.ebx ^= apic_id << 24,
            0xb => answer.edx ^= apic_id,
            _ => {}
        }
        answer
    }
}

impl Bus for Machine {
    fn read_msr(&self, msr: u32) -> Result<u64, Error> {
        self.cpu().read_msr(msr)
    }

    fn write_msr(&self, msr: u32, value: u64) -> Result<(), Error> {
        self.cpu().write_msr(msr, value)
    }

    fn catches_faults(&self) -> bool {
        self.cpu().catches_faults()
    }

    fn read_counter(&self, selector: u32) -> Result<u64, Error> {
        self.cpu().read_counter(selector)
    }

    fn read_tsc(&self) -> u64 {
        self.cpu().read_tsc()
    }

    fn unmask_pmi(&self) {
        self.cpu().unmask_pmi();
    }

    fn is_model(&self) -> bool {
        true
    }
}

const STEPS: usize = 9;
const FOREIGN_STORE: u64 = 0x7000;

/// Takes a trace through its life, with step `n` on the second CPU if bit `n` of `astray` is set.
fn check_life(astray: usize) {
    let machine = Machine {
        cpus: [(); 2].map(|()| Model::new(&Leaves::haswell_ult())),
        caller: Cell::new(0),
    };
    let [home, other] = &machine.cpus;
    let (tracers, store) = (leak(Tracers::new()), leak(DebugStore::new()));
    home.map_debug_store(store).unwrap();
    other.write_msr(DS_AREA, FOREIGN_STORE).unwrap();
    let mut bts = Bts::probe(&machine, tracers, store, PageTables::Shared).unwrap();
    bts.attach(leak(TraceRing::streaming(chunks(&[16384]))))
        .unwrap();

    let mut alone = Standalone::new(0, ManualHost::new(), &[]);
    let request = Request::for_cpu(&TRACE, Privilege::Kernel);
    let mut events = [Event::new(&request, Index::new(0)).unwrap()];
    bts.event_init(&request, &mut events[0], &mut alone.context())
        .unwrap();
    let field = |at| home.mapped_word(store.as_ptr() as u64 + at).unwrap();
    let fields = || [0, 8, 16, 24].map(|at| field(at).load(Relaxed));

    for step in 0..STEPS {
        let (before, cx) = (fields(), &mut alone.context());
        machine.caller.set(astray >> step & 1);
        match step {
            0 => _ = bts.add(&mut events[0], cx),
            1 | 6 => _ = bts.start(&mut events[0], cx),
            2 => bts.pause(Pause::Interrupt),
            3 => _ = bts.interrupt(&mut Table::new(&mut events), cx),
            4 => bts.resume(Pause::Interrupt),
            5 => bts.stop(&mut events[0], cx),
            7 => bts.del(&mut events[0], cx),
            _ => bts.transition(Transition::Wake, cx),
        }
        let place = format!("step {step} of {astray:#b}");
        let theirs = [DEBUGCTL, DS_AREA].map(|msr| other.read_msr(msr));
        assert_eq!(theirs, [Ok(0), Ok(FOREIGN_STORE)], "{place}");
        let is_tracing = home.read_msr(DEBUGCTL) != Ok(0);
        if is_tracing && machine.caller.get() == 1 {
            assert_eq!(fields(), before, "{place}");
        }
        if astray & 0b11 == 0 && step == 1 {
            assert!(is_tracing, "{place}");
        }
    }
}

#[test]
fn call_from_another_cpu_changes_neither_its_registers_nor_a_live_debug_store() {
    (0..1 << STEPS).for_each(check_life);
}
