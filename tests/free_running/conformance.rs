//! The rules that every backend keeps.

use kpmu::backend::cstate::CState;
use kpmu::backend::msr::Msr;
use kpmu::backend::rapl::Rapl;
use kpmu::backend::readers::Seat;
use kpmu::hal::x86::Bus;
use kpmu::model::ManualHost;
use kpmu::model::conformance::{self, Fixture};
use kpmu::model::x86::{Leaves, Model};
use kpmu::{Attr, Error, Pmu};

use crate::machine::*;

type Probe<P> = fn(&'static Model, Seat) -> Result<P, Error>;

/// An event, the MSR behind it, and what one step of that adds to the count.
struct Metered<P> {
    cpu: &'static Model,
    probe: Probe<P>,
    attr: Attr<'static>,
    msr: u32,
    weight: u64,
}

impl<P: Pmu> Fixture for Metered<P> {
    fn backend(&self) -> impl Pmu {
        (self.probe)(self.cpu, lone_seat()).unwrap()
    }

    fn attr(&self) -> Attr<'static> {
        self.attr
    }

    fn occur(&self, times: u64, _: &ManualHost) {
        let value = self.cpu.read_msr(self.msr).unwrap() + times;
        self.cpu.set_meter(self.msr, value).unwrap();
    }

    fn weight(&self) -> u64 {
        self.weight
    }

    fn lose_power(&self) {
        self.cpu.set_meter(self.msr, 0).unwrap();
    }

    fn is_at_rest(&self) -> bool {
        self.cpu.faults() == 0
    }
}

#[track_caller]
fn check<P: Pmu>(leaves: &Leaves, probe: Probe<P>, attr: Attr<'static>, msr: u32, weight: u64) {
    let fixture = || Metered {
        cpu: leak(Model::new(leaves)),
        probe,
        attr,
        msr,
        weight,
    };
    conformance::check(fixture).unwrap();
}

#[test]
fn residency_conforms_at_each_level() {
    let nova_lake = intel(0x12, 1);
    check(&nova_lake, CState::core, CORE_C6, 0x3fd, 1);
    check(&nova_lake, CState::module, Attr::new(MODULE, 0), 0x664, 1);
    check(&nova_lake, CState::package, PACKAGE_C6, 0x3f9, 1);
}

#[test]
fn energy_conforms_on_both_vendors() {
    let (skylake, zen, package) = (intel(6, 0x5e), amd(0x19, 1), Attr::new(POWER, 2));
    check(&skylake, Rapl::package, package, 0x611, 1 << 18);
    check(&zen, Rapl::package, package, 0xc001_029b, 1 << 16);
    check(
        &zen,
        Rapl::core,
        Attr::new(POWER_CORE, 1),
        0xc001_029a,
        1 << 16,
    );
}

#[test]
fn msr_conforms_with_wide_and_narrow_counters() {
    for (config, msr) in [(1, 0xe8), (4, 0x34)] {
        let attr = Attr::new(MSR, config);
        check(&intel(6, 0x5e), |cpu, _| Msr::probe(cpu), attr, msr, 1);
    }
}
