//! Filters, narrow counters, power loss and direct reads.

use std::time::Duration;

use kpmu::backend::armv8::Armv8;
use kpmu::hal::sysreg::SysReg;
use kpmu::model::Stuck;
use kpmu::model::armv8::{Config, Model};
use kpmu::{Error, Exclude, Pmu};

use crate::rig::{Arm, CPU_CYCLES, raw};
use crate::single_pmu::{CYCLES, INSTRUCTIONS, PC, leak};

#[test]
fn filters_choose_exception_levels_on_both_kinds_of_counter() {
    let filters = [
        (Exclude::empty(), 111),
        (Exclude::USER, 110),
        (Exclude::KERNEL, 101),
        (Exclude::HYPERVISOR, 11),
        (Exclude::KERNEL | Exclude::HYPERVISOR, 1),
    ];
    let arm = Arm::new(Config::V3_5);
    for (exclude, expected) in filters {
        let events = [(); 2].map(|()| arm.open(CYCLES.excluding(exclude)));
        for (level, times) in [(0, 1), (1, 10), (2, 100)] {
            arm.model.occur(CPU_CYCLES, level, times);
        }
        assert_eq!(events.map(|event| arm.count(event)), [expected; 2]);
        events.into_iter().for_each(|event| arm.close(event));
    }
    let refusal = arm.try_open(CYCLES.excluding(Exclude::IDLE));
    assert!(matches!(refusal, Err(Error::Invalid(_))));
}

#[test]
fn value_that_carries_past_32_bits_is_masked() {
    let arm = Arm::new(Config::V3_0);
    let event = arm.open(INSTRUCTIONS.period(1000));
    arm.run(1749);
    arm.tape
        .falsify(Stuck::bits(1 << 32, 0).only(SysReg::SelectedCount as u64));
    assert_eq!(arm.count(event), 1749);
}

#[test]
fn narrow_counters_stay_exact_by_ticks_alone() {
    let arm = Arm::new(Config::V3_0);
    let event = arm.open(INSTRUCTIONS);
    for _ in 0..200 {
        arm.run(50_000_000);
        arm.cpu.tick();
    }
    assert_eq!(arm.count(event), 10_000_000_000);
    let wide = Armv8::probe(leak(Model::new(Config::V3_5))).unwrap();
    assert_eq!(wide.poll_interval(), None::<Duration>);
}

#[test]
fn events_carry_on_after_the_cpu_has_lost_power() {
    let arm = Arm::new(Config::V3_5);
    let events = [arm.open(CYCLES.period(1000)), arm.open(INSTRUCTIONS)];
    arm.run(600);
    assert_eq!(arm.cpu.offline().unwrap().count(), 0);
    assert_eq!(
        (
            arm.model.running_counters(),
            arm.register(SysReg::InterruptSet)
        ),
        (0, 0)
    );
    arm.model.lose_power();
    arm.cpu.online().unwrap();
    arm.run_open(4, 100);
    assert_eq!(arm.samples(), [(PC, 1000)]);
    assert_eq!(events.map(|event| arm.count(event)), [1000; 2]);
}

#[test]
fn direct_read_leaves_the_selection_alone() {
    let arm = Arm::new(Config::V3_0);
    let events = [INSTRUCTIONS, raw(0x04), CYCLES].map(|attr| arm.open(attr));
    let readers = events.map(|event| arm.cpu.events().reader(event).unwrap());
    arm.tape.clear();
    arm.run(70);
    assert_eq!(
        readers.map(|reader| reader.count()),
        [Ok(70), Ok(0), Ok(70)]
    );
    assert!(arm.tape.is_empty());
}
