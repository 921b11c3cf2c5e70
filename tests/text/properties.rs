//! What holds for any input. The seed is fixed, so that a failure repeats.

use kpmu::text::{Group, Stat};
use kpmu::{Kind, MAX_GROUP};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::machine::machine;

fn for_any<S: Strategy>(strategy: S, check: impl Fn(S::Value)) {
    let config = Config {
        cases: 2000,
        failure_persistence: None,
        ..Config::default()
    };
    let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let result = TestRunner::new_with_rng(config, rng).run(&strategy, |value| {
        check(value);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

#[rustfmt::skip]
const EVENTS: &[&str] = &[
    "cycles", "task-clock", "branch-misses:u", "branches:u", "L1-dcache-loads", "l1d-miss", "r1a8:kp",
    "cpu/instructions/", "cpu/event=0x120,edge,period=7/k", "cs/name='a'/", "page_fault.read",
    "cstate_pkg/c6-residency/", "msr/tsc/", "energy-pkg", "rcs0-busy", "actual-frequency",
    "cstate_module/x=1/", "intel_bts//u",
];

fn valid_string() -> impl Strategy<Value = String> {
    let members = prop::collection::vec(select(EVENTS), 1..4);
    let group = prop_oneof![
        select(EVENTS).prop_map(String::from),
        members.prop_map(|members| format!("{{{}}}:h", members.join(","))),
    ];
    prop::collection::vec(group, 1..4).prop_map(|groups| groups.join(","))
}

/// A valid string with a few characters cut out and a few put in.
fn damaged_string() -> impl Strategy<Value = String> {
    let junk = prop_oneof![
        select(&b",/:={}' \tr0x"[..]).prop_map(char::from),
        any::<char>()
    ];
    let damage = (any::<usize>(), 0..4usize, prop::collection::vec(junk, 0..3));
    (valid_string(), prop::collection::vec(damage, 1..3)).prop_map(|(string, damage)| {
        let mut letters: Vec<_> = string.chars().collect();
        for (at, cut, junk) in damage {
            let at = at % (letters.len() + 1);
            letters.splice(at..letters.len().min(at + cut), junk);
        }
        letters.into_iter().collect()
    })
}

#[test]
fn any_string_gives_groups_or_an_error_that_points_into_it() {
    let machine = machine();
    for_any(damaged_string(), |string| match machine.groups(&string) {
        Ok(groups) => {
            let fits = |group: &Group| (1..=MAX_GROUP).contains(&group.attrs().len());
            assert!(!groups.is_empty() && groups.iter().all(fits));
        }
        Err(error) => {
            assert!(string.get(error.span()).is_some());
            assert!(error.to_string().lines().count() <= 4);
        }
    });
}

#[test]
fn the_name_of_an_event_parses_to_the_same_event() {
    let machine = machine();
    for_any(valid_string(), |string| {
        for attr in machine
            .attrs(&string)
            .iter()
            .filter(|attr| attr.name != "a")
        {
            let again = machine.attrs(attr.name)[0];
            assert_eq!((again.kind, again.config), (attr.kind, attr.config));
        }
    });
}

#[test]
fn spaces_around_punctuation_change_nothing() {
    let machine = machine();
    let unnamed = |string: &str| -> Vec<_> {
        let attrs = machine.attrs(string);
        attrs
            .iter()
            .map(|attr| format!("{:?}", attr.named("")))
            .collect()
    };
    for_any(
        (valid_string(), select(&b",/:={}"[..])),
        |(string, mark)| {
            let mark = char::from(mark);
            assert_eq!(
                unnamed(&string.replace(mark, &format!(" {mark}\t"))),
                unnamed(&string)
            );
        },
    );
}

#[test]
fn a_value_fills_its_field_or_is_refused() {
    let machine = machine();
    for_any((0..0x2000u64, 0..0x200u64), |(event, umask)| {
        let string = format!("cpu/event={event},umask={umask:#x}/");
        let parsed = machine
            .groups(&string)
            .ok()
            .map(|groups| groups[0].attrs()[0]);
        let config = event & 0xff | umask << 8 | event >> 8 << 32;
        let expected = (event < 0x1000 && umask < 0x100).then_some((Kind::RAW, config));
        assert_eq!(parsed.map(|attr| (attr.kind, attr.config)), expected);
    });
}

#[test]
fn any_readings_make_a_table_with_a_line_for_each_event() {
    let machine = machine();
    let number = || prop_oneof![Just(0), Just(u64::MAX), 0..5000u64, any::<u64>()];
    let readings = prop::collection::vec([number(), number(), number()], 12);
    for_any(
        (valid_string(), readings, number()),
        |(string, readings, elapsed)| {
            let groups = machine.groups(&string).unwrap();
            let mut rows: Vec<_> = groups.iter().flat_map(Group::rows).collect();
            for (row, [count, enabled, running]) in rows.iter_mut().zip(readings) {
                row.add(count, enabled, running);
            }
            let table = Stat::new("x", &rows, elapsed);
            assert_eq!(table.to_string().lines().count(), rows.len() + 6);
            assert_eq!(table.csv(";").to_string().lines().count(), rows.len());
        },
    );
}
