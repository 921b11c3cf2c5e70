use kpmu::backend::i915::{Gpu, I915};
use kpmu::model::ManualHost;
use kpmu::model::conformance::{self, Fixture};
use kpmu::model::i915::{Chip, Power};
use kpmu::{Attr, Pmu};

use crate::bench::*;
use crate::driver::Driver;

/// One event: its config, what an occurrence adds to it, and how to make some.
#[derive(Clone, Copy)]
struct Case(u64, u64, fn(&Rig, u64, &ManualHost));

struct Subject {
    case: Case,
    rig: Rig,
    gpu: Gpu<Bus, &'static Driver>,
}

impl Fixture for Subject {
    fn backend(&self) -> impl Pmu {
        I915::probe(&self.gpu).unwrap()
    }

    fn attr(&self) -> Attr<'static> {
        Attr::new(KIND, self.case.0)
    }

    fn weight(&self) -> u64 {
        self.case.1
    }

    fn occur(&self, times: u64, clock: &ManualHost) {
        self.case.2(&self.rig, times * self.weight(), clock);
    }

    fn is_at_rest(&self) -> bool {
        self.rig.assert_clean();
        self.rig.driver.busy_users.get() == 0
    }
}

fn check(case: Case) {
    let new = || {
        let rig = Rig::new(Chip::Haswell);
        rig.driver.busy_time.set(Some(0));
        rig.driver.interrupts.set(Some(0));
        rig.set_power(Power::Rc6);
        let gpu = rig.gpu(platform_of(Chip::Haswell));
        Subject { case, rig, gpu }
    };
    conformance::check(new).unwrap();
}

#[test]
fn busy_time_keeps_the_rules_of_the_trait() {
    check(Case(0x0, 1, |rig, nanos, _| {
        (rig.driver.busy_time).set(rig.driver.busy_time.get().map(|busy| busy + nanos));
    }));
}

#[test]
fn interrupts_keep_the_rules_of_the_trait() {
    check(Case(0x10_0002, 1, |rig, more, _| {
        (rig.driver.interrupts).set(rig.driver.interrupts.get().map(|total| total + more));
    }));
}

#[test]
fn rc6_keeps_the_rules_of_the_trait() {
    check(Case(0x10_0003, 1280, |rig, nanos, clock| {
        rig.chip.advance(nanos);
        clock.advance(nanos);
    }));
}
