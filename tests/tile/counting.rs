use kpmu::Error;
use kpmu::backend::tile::{Level, Variant};

use crate::bench::*;

#[test]
fn count_is_the_difference_modulo_32_bits_with_or_without_sign_extension() {
    for variant in [Variant::Pro, Variant::Gx] {
        let mut tile = Bench::new(variant, Level::Pl1);
        let event = tile.running(CYCLES.period(1000));
        tile.work(500);
        assert_eq!(tile.read(event), 500);
        tile.work(507);
        assert_eq!(tile.read(event), 1007);
    }
}

#[test]
fn event_without_a_period_has_an_exact_total_and_no_sample() {
    let mut tile = Bench::gx();
    let event = tile.running(CYCLES);
    assert_eq!(tile.counter(0), 0x8000_0001);
    assert_eq!(tile.work_with_interrupts((1 << 31) - 1), 1);
    assert_eq!(tile.read(event), (1 << 31) - 1);
    assert_eq!(tile.work_with_interrupts(10_000_000_001 - (1 << 31)), 3);
    assert_eq!(tile.read(event), 10_000_000_000);
    assert_eq!(tile.samples(), []);
}

#[test]
fn added_event_ignores_what_its_counter_held() {
    let mut tile = Bench::gx();
    tile.poke(COUNT[0], 12345);
    let event = tile.added(CYCLES);
    assert_eq!(tile.read(event), 0);
    tile.start(event);
    tile.work(5);
    assert_eq!(tile.read(event), 5);
}

#[test]
fn deleted_event_neither_sees_nor_disturbs_its_counters_next_user() {
    let mut tile = Bench::gx();
    let old = tile.running(CYCLES);
    tile.work(5);
    tile.del(old);
    let new = tile.running(CYCLES);
    tile.work(70);
    tile.tape.clear();
    tile.start(old);
    tile.stop(old);
    tile.del(old);
    assert_eq!(tile.read(old), 5);
    assert!(tile.tape.is_empty());
    assert_eq!(tile.read(new), 70);
}

#[test]
fn stopped_event_keeps_its_total_and_the_rest_of_its_period() {
    let mut tile = Bench::gx();
    let event = tile.running(CYCLES.period(1000));
    tile.work(400);
    tile.stop(event);
    tile.work(5000);
    assert_eq!(tile.read(event), 400);
    tile.start(event);
    assert_eq!(tile.counter(0), (1 << 32) - 600);
}

#[test]
fn second_start_or_add_loses_nothing() {
    let mut tile = Bench::gx();
    let event = tile.running(CYCLES);
    tile.work(30);
    tile.add(event).unwrap();
    tile.start(event);
    assert_eq!(tile.events[event].counter(), Some(0));
    assert_eq!(tile.read(event), 30);
}

#[test]
fn fifth_event_finds_no_counter_even_beside_stopped_ones() {
    let mut tile = Bench::gx();
    let four = [(); 4].map(|()| tile.added(CYCLES));
    let fifth = tile.init(CYCLES).unwrap();
    assert_eq!(tile.add(fifth), Err(Error::NoCounter));
    assert_eq!(tile.events[fifth].counter(), None);
    assert!(tile.tape.is_empty());

    tile.del(four[2]);
    tile.del(four[1]);
    tile.add(fifth).unwrap();
    assert_eq!(tile.events[fifth].counter(), Some(1));
    assert_eq!(tile.events[four[3]].counter(), Some(3));
}

#[test]
fn four_counters_count_apart_on_both_variants() {
    for variant in [Variant::Pro, Variant::Gx] {
        let mut tile = Bench::new(variant, Level::Pl2);
        let codes = [0x11, 0x12, 0x13, 0x14];
        let events = codes.map(|code| tile.running(kpmu::Attr::new(kpmu::Kind::RAW, code)));
        (codes.iter()).for_each(|&code| tile.chip.occur(code as u16, 0, code));
        assert_eq!(events.map(|event| tile.read(event)), codes);
    }
}
