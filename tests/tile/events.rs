use kpmu::backend::tile::{Level, Variant};
use kpmu::{Attr, Error, Exclude, Hardware, Kind, Pmu};

use crate::bench::*;

/// Every generic and cache event of both variants, in the order of their configs.
const TABLE: &str = include_str!("events.tsv");
const VARIANTS: [(&str, Variant); 2] = [("tilepro", Variant::Pro), ("tilegx", Variant::Gx)];

/// A variant's rows, as (name, event, code).
fn rows(variant: &str) -> Vec<(&'static str, Attr<'static>, Option<u16>)> {
    let generic = (0..10).map(|config| Attr::new(Kind::HARDWARE, config));
    let cache = (0..42).map(|n| Attr::new(Kind::CACHE, (n / 6) | (n / 2 % 3) << 8 | (n % 2) << 16));
    let lines = TABLE.lines().filter_map(|line| line.strip_prefix(variant));
    let rows = lines.zip(generic.chain(cache)).map(|(line, attr)| {
        let (name, code) = line.trim().split_once('\t').unwrap();
        let code = code.strip_prefix("0x");
        (
            name,
            attr,
            code.map(|n| u16::from_str_radix(n, 16).unwrap()),
        )
    });
    rows.collect()
}

#[test]
fn each_named_event_counts_its_code_or_is_refused() {
    for (name, variant) in VARIANTS {
        assert_eq!(rows(name).len(), 52);
        for (name, attr, code) in rows(name) {
            let mut tile = Bench::new(variant, Level::Pl1);
            let Some(code) = code else {
                assert_eq!(tile.init(attr), Err(Error::InvalidConfig), "{name}");
                continue;
            };
            let event = tile.running(attr);
            (0..0x200).for_each(|other| tile.chip.occur(other, 0, other.into()));
            assert_eq!(tile.read(event), code.into(), "{variant:?} {name}");
        }
    }
}

#[test]
fn exactly_the_supported_events_are_listed_and_found_by_name() {
    for (name, variant) in VARIANTS {
        let tile = Bench::new(variant, Level::Pl1);
        let mut listed = Vec::new();
        (tile.pmu).events(&mut |_, event| listed.push((event.kind, event.config)));
        for (name, attr, code) in rows(name) {
            assert_eq!(listed.contains(&(attr.kind, attr.config)), code.is_some());
            let found = tile.pmu.find_event(name).map(|e| (e.kind, e.config));
            let expected = code.map(|code| match attr.kind {
                Kind::CACHE => (Kind::CACHE, attr.config),
                _ => (Kind::RAW, code.into()),
            });
            assert_eq!(found, expected, "{name}");
        }
    }
}

#[test]
fn unsupported_generic_event_is_invalid_and_not_forbidden() {
    let error = Bench::gx().init(Attr::hardware(Hardware::BusCycles));
    assert_eq!(error.map_err(Error::errno), Err(22));
}

#[test]
fn node_events_are_refused_but_raw_code_zero_is_not() {
    let mut tile = Bench::gx();
    let node_loads = Attr::new(Kind::CACHE, 6);
    assert_eq!(tile.init(node_loads), Err(Error::InvalidConfig));
    assert!(tile.init(Attr::new(Kind::RAW, 0)).is_ok());
}

#[test]
fn cache_config_out_of_range_is_refused_and_higher_bits_are_ignored() {
    let mut tile = Bench::gx();
    for config in [0x1_0007, 0x1_0300, 0x2_0000] {
        let attr = Attr::new(Kind::CACHE, config);
        assert_eq!(tile.init(attr), Err(Error::InvalidConfig));
    }
    let event = tile.running(Attr::new(Kind::CACHE, 0xab_0001_0000));
    tile.chip.occur(0x44, 0, 3);
    assert_eq!(tile.read(event), 3);
}

#[test]
fn raw_config_is_cut_to_the_owned_bits_and_exclusions_add_to_it() {
    let mut tile = Bench::gx();
    tile.running(Attr::new(Kind::RAW, u64::MAX));
    tile.running(Attr::new(Kind::RAW, 0x0441).excluding(Exclude::KERNEL));
    assert_eq!(tile.peek(CONTROL[0]), 0x0c41_3dff);

    let mut tile = Bench::new(Variant::Pro, Level::Pl1);
    tile.running(Attr::new(Kind::RAW, 0xf81e));
    assert_eq!(tile.peek(0x4207) & 0xffff, 0x001e);
}

#[test]
fn exclusions_follow_the_level_at_which_the_kernel_runs() {
    let cases = [
        (Level::Pl1, Exclude::USER, 0x0400, 0),
        (Level::Pl1, Exclude::KERNEL, 0x0800, 1),
        (Level::Pl1, Exclude::HYPERVISOR, 0x1000, 2),
        (Level::Pl2, Exclude::USER, 0x0400, 0),
        (Level::Pl2, Exclude::KERNEL, 0x1000, 2),
        (Level::Pl2, Exclude::HYPERVISOR, 0x2000, 3),
    ];
    for (level, exclude, bit, silent) in cases {
        let mut tile = Bench::new(Variant::Gx, level);
        let event = tile.running(CYCLES.excluding(exclude));
        assert_eq!(tile.peek(CONTROL[0]) & 0x3c00, bit);
        (0..4).for_each(|level| tile.chip.retire(level, 1 << level));
        assert_eq!(tile.read(event), 15 - (1 << silent));
    }
}

#[test]
fn exclusion_that_the_counters_lack_is_refused() {
    let mut tile = Bench::gx();
    let refusal = tile.init(CYCLES.excluding(Exclude::IDLE));
    assert!(matches!(refusal, Err(Error::Invalid(_))));
    assert!(!tile.reservation.has_events());
}

#[test]
fn mispredicted_branches_are_among_the_branches_only_on_tilepro() {
    for (variant, expected) in [(Variant::Gx, [90, 10]), (Variant::Pro, [100, 10])] {
        let mut tile = Bench::new(variant, Level::Pl1);
        let events = [Hardware::Branches, Hardware::BranchMisses];
        let events = events.map(|event| tile.running(Attr::hardware(event)));
        (0..100).for_each(|n| tile.chip.branch(0, n >= 10));
        assert_eq!(events.map(|event| tile.read(event)), expected);
    }
}

#[test]
fn tlb_loads_and_stores_each_count_every_access() {
    let mut tile = Bench::gx();
    let events = [0x003, 0x103].map(|config| tile.running(Attr::new(Kind::CACHE, config)));
    tile.chip.occur(0x40, 0, 50);
    assert_eq!(events.map(|event| tile.read(event)), [50, 50]);
}

#[test]
fn description_is_that_of_a_modelled_core_pmu() {
    let description = Bench::gx().pmu.describe();
    assert_eq!((description.name, description.kind), ("cpu", Kind::RAW));
    assert_eq!(description.counters, Some(4));
    assert!(description.is_model());
}
