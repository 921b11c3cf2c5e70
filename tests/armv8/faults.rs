//! An interrupt or a fault at each access, stuck registers, and missing barriers.

use kpmu::Claim;
use kpmu::hal::sysreg::{SysReg, SysRegBus};
use kpmu::model::Stuck;
use kpmu::model::armv8::{Config, Model};

use crate::rig::Arm;
use crate::single_pmu::{CYCLES, leak};

#[test]
fn interrupt_at_any_access_is_served_and_leaves_nothing_behind() {
    for access in 0.. {
        let arm = leak(Arm::new(Config::V3_0));
        (arm.tape).call_at(
            access,
            leak(|| assert_eq!(arm.interrupt(), Claim::Deferred)),
        );
        arm.exercise(|| arm.run(1500));
        assert_eq!(
            (arm.model.running_counters(), arm.model.is_interrupting()),
            (0, false)
        );
        assert_eq!(arm.model.first_fault(), None);
        if arm.tape.is_armed() {
            return assert!(access > 50);
        }
    }
}

#[test]
fn fault_at_any_access_leaks_no_counter() {
    for access in 0.. {
        // A lost write may well make a later access unpredictable.
        let arm = leak(Arm::new(Config::V3_0));
        arm.tape.fault_at(access);
        arm.exercise(|| arm.run(1500));
        if arm.tape.is_armed() {
            return assert!(access > 50);
        }
        arm.interrupt();
        assert!(!arm.model.is_interrupting());
        let events = [(); 7].map(|()| arm.open(CYCLES));
        arm.run(10);
        assert_eq!(
            events.map(|event| arm.count(event)),
            [10; 7],
            "access {access}"
        );
    }
}

#[test]
fn stuck_registers_give_bounded_work() {
    let flags = SysReg::OverflowClear as u64;
    for stuck in [
        Stuck::ALL_ONES,
        Stuck::ALL_ZEROS,
        Stuck::ALL_ONES.only(flags),
    ] {
        for config in [Config::V3_0, Config::V3_5] {
            let arm = Arm::new(config);
            arm.tape.falsify(stuck);
            arm.exercise(|| arm.run(1500));
            assert!(arm.tape.len() < 200);
        }
    }
}

#[test]
fn model_notices_a_missing_barrier() {
    let mut bus = leak(Model::new(Config::V3_5));
    bus.write(SysReg::Select, 1);
    bus.read(SysReg::SelectedCount);
    assert_eq!(bus.first_fault(), Some("no isb follows the selection"));

    let mut bus = leak(Model::new(Config::V3_5));
    bus.write(SysReg::CycleCount, 1);
    bus.write(SysReg::Control, 1);
    assert_eq!(
        bus.first_fault(),
        Some("a counter starts before an isb has settled it")
    );
}
