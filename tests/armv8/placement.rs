//! Which counter an event gets.

use kpmu::model::armv8::Config;
use kpmu::{Error, Options};

use crate::rig::{Arm, CYCLE_COUNTER, edited};
use crate::single_pmu::{CYCLES, INSTRUCTIONS};

#[test]
fn every_counter_is_used_and_none_beyond_the_last() {
    for counters in [1, 6, 31] {
        let arm = Arm::new(edited(Config::V3_5, |c| c.counters = counters));
        let events: Vec<_> = (0..=counters).map(|_| arm.open(INSTRUCTIONS)).collect();
        arm.run(500);
        let counting = events.iter().filter(|&&event| arm.count(event) == 500);
        assert_eq!(counting.count(), counters.into());
    }
}

#[test]
fn group_has_room_for_cycles_beside_six_events() {
    let arm = Arm::new(Config::V3_5);
    let mut group = [INSTRUCTIONS; 7];
    assert_eq!(arm.open_group(&group), Err(Error::GroupCannotFit));
    group[3] = CYCLES;
    arm.open_group(&group).unwrap();
    assert_eq!(arm.model.running_counters(), CYCLE_COUNTER | 0x3f);
}

#[test]
fn cycles_move_to_their_own_counter_to_make_room() {
    let arm = Arm::new(edited(Config::V3_5, |c| c.counters = 1));
    let [first, second] = [(); 2].map(|()| arm.open(CYCLES.with(Options::PINNED)));
    arm.run(100);
    arm.close(first);
    let instructions = arm.open(INSTRUCTIONS.with(Options::PINNED));
    arm.run(20);
    assert_eq!((arm.count(second), arm.count(instructions)), (120, 20));
}
