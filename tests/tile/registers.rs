use kpmu::backend::tile::{Level, Variant};
use kpmu::model::Access;
use kpmu::pmu::{Pause, Transition};
use kpmu::{Exclude, Pmu};

use crate::bench::*;

#[test]
fn coming_online_or_waking_freezes_and_silences_all_counters() {
    for variant in [Variant::Pro, Variant::Gx] {
        let mut tile = Bench::offline(variant, Level::Pl1);
        for transition in [Transition::Online, Transition::Wake] {
            assert!(tile.chip.is_counting() && tile.is_interrupting());
            tile.transition(transition);
            assert!(!tile.chip.is_counting());
            assert!(!tile.chip.is_interrupting(2), "a flag is still set");
            tile.chip.lose_power();
        }
    }
}

#[test]
fn backend_that_was_never_told_of_its_cpu_resets_at_the_first_add() {
    let mut tile = Bench::offline(Variant::Gx, Level::Pl1);
    tile.added(CYCLES);
    assert!(!tile.chip.is_counting() && !tile.is_interrupting());
}

#[test]
fn tilegx_odd_counter_runs_and_freezes_in_the_upper_half() {
    let mut tile = Bench::offline(Variant::Gx, Level::Pl1);
    tile.poke(CONTROL[0], 0x3c00_3c00);
    tile.added(BUNDLES);
    let event = tile.running(CYCLES.excluding(Exclude::USER));
    assert_eq!(tile.peek(CONTROL[0]), 0x0581_3c00);
    tile.stop(event);
    assert_eq!(tile.peek(CONTROL[0]), 0x3d81_3c00);
}

#[test]
fn tilepro_third_counter_runs_and_freezes_in_the_auxiliary_register() {
    let mut tile = Bench::offline(Variant::Pro, Level::Pl1);
    tile.poke(0x6007, 0x0780_0780);
    tile.added(CYCLES);
    tile.added(CYCLES);
    let event = tile.running(BUNDLES.excluding(Exclude::KERNEL | Exclude::HYPERVISOR));
    assert_eq!(tile.peek(0x6007), 0x0780_0306);
    tile.stop(event);
    assert_eq!(tile.peek(0x6007), 0x0780_0786);
}

#[test]
fn bits_that_the_driver_does_not_own_keep_their_value() {
    const OTHERS: u64 = 0xabcd_0000_c200_c200;
    let mut tile = Bench::offline(Variant::Gx, Level::Pl1);
    tile.poke(CONTROL[0], OTHERS);
    let event = tile.running(CYCLES);
    assert_eq!(tile.peek(CONTROL[0]), OTHERS | 0x3c00_0181);
    tile.del(event);
    assert_eq!(tile.peek(CONTROL[0]), OTHERS | 0x3c00_3d81);
}

#[test]
fn stop_sets_all_mask_bits_of_its_own_half_and_restart_clears_them() {
    let mut tile = Bench::gx();
    let first = tile.running(CYCLES.excluding(Exclude::USER));
    tile.running(BUNDLES);
    tile.stop(first);
    assert_eq!(tile.peek(CONTROL[0]), 0x00db_3d81);
    tile.start(first);
    assert_eq!(tile.peek(CONTROL[0]), 0x00db_0581);
}

#[test]
fn both_interrupts_are_unmasked_before_the_run_and_masked_after_the_last_del() {
    let cases = [
        (Variant::Pro, Level::Pl1, 0x480c, 0x480e, 0x1_0002),
        (Variant::Pro, Level::Pl2, 0x460b, 0x460d, 0x1_0002),
        (Variant::Gx, Level::Pl1, 0x2407, 0x2408, 0x3_0000_0000),
        (Variant::Gx, Level::Pl2, 0x2307, 0x2308, 0x3_0000_0000),
    ];
    for (variant, level, unmask, mask, both) in cases {
        let mut tile = Bench::new(variant, level);
        let (first, second) = (tile.running(CYCLES), tile.added(CYCLES));
        let writes: Vec<_> = tile.tape.writes().collect();
        assert_eq!((writes.len(), writes[1]), (3, (unmask, both)));
        tile.del(first);
        assert!(tile.tape.writes().all(|(register, _)| register != mask));
        tile.del(second);
        assert_eq!(tile.tape.writes().last(), Some((mask, both)));
    }
}

#[test]
fn init_and_add_touch_no_register_and_a_read_touches_one() {
    let mut tile = Bench::gx();
    let event = tile.added(CYCLES);
    assert!(tile.tape.is_empty());
    tile.start(event);
    tile.tape.clear();
    tile.read(event);
    let registers: Vec<_> = tile.tape.accesses().map(Access::register).collect();
    assert_eq!(registers, [0x2005]);
}

#[test]
fn counters_started_in_a_pause_begin_together_with_one_write() {
    let mut tile = Bench::gx();
    let earlier = tile.running(CYCLES);
    tile.pmu.pause(Pause::Schedule);
    let later = tile.running(CYCLES);
    tile.work(100);
    tile.tape.clear();
    tile.pmu.resume(Pause::Schedule);
    assert_eq!(tile.tape.len(), 1);
    tile.work(7);
    assert_eq!([tile.read(earlier), tile.read(later)], [7, 7]);
}

#[test]
fn model_faults_on_the_other_variants_registers_and_on_reading_a_write_only_one() {
    use kpmu::hal::spr::SprBus;
    let mut chip = model_of(Variant::Gx);
    chip.write(0x4205, 0);
    chip.read(0x2008);
    chip.read(0x2408);
    assert_eq!(chip.faults(), 3);
}
