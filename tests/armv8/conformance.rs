//! The conformance suite, on each kind of counter.

use kpmu::backend::armv8::Armv8;
use kpmu::model::ManualHost;
use kpmu::model::armv8::{Config, Model};
use kpmu::model::conformance::{self, Fixture};
use kpmu::{Attr, Pmu};

use crate::rig::{CPU_CYCLES, INST_RETIRED};
use crate::single_pmu::{CYCLES, INSTRUCTIONS, leak};

/// A PMU, an event, and its number.
struct Conforming(&'static Model, Attr<'static>, u16);

impl Fixture for Conforming {
    fn backend(&self) -> impl Pmu {
        Armv8::probe(self.0).unwrap()
    }

    fn attr(&self) -> Attr<'static> {
        self.1
    }

    fn occur(&self, times: u64, _: &ManualHost) {
        self.0.occur(self.2, 1, times);
    }

    fn take_interrupt(&self) -> bool {
        self.0.is_interrupting()
    }

    fn lose_power(&self) {
        self.0.lose_power();
    }

    fn is_at_rest(&self) -> bool {
        self.0.running_counters() == 0 && self.0.first_fault().is_none()
    }
}

#[test]
fn conforms_on_every_kind_of_counter() {
    for config in [Config::V3_0, Config::V3_5] {
        for (attr, number) in [(CYCLES, CPU_CYCLES), (INSTRUCTIONS, INST_RETIRED)] {
            conformance::check(|| Conforming(leak(Model::new(config)), attr, number)).unwrap();
        }
    }
}
