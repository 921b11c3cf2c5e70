use kpmu::backend::i915::{Family, Platform};
use kpmu::model::i915::Chip;
use kpmu::pmu::{Field, Request, Scope, Unit};
use kpmu::{Attr, Error, Exclude, Kind, Pmu, Privilege};

use crate::bench::*;

fn errno(result: Result<usize, Error>) -> i32 {
    result.map_or_else(Error::errno, |_| 0)
}

#[test]
fn device_events_are_listed_first_and_then_each_engines() {
    let bench = Bench::new(Chip::SandyBridge);
    bench.driver.interrupts.set(Some(0));
    let expected = "actual-frequency requested-frequency interrupts rc6-residency \
                    rcs0-busy rcs0-sema rcs0-wait bcs0-busy bcs0-sema bcs0-wait \
                    vcs0-busy vcs0-sema vcs0-wait";
    assert_eq!(bench.names().join(" "), expected);
}

#[test]
fn events_have_the_configs_and_units_that_linux_gives_them() {
    let bench = Bench::new(Chip::Skylake);
    bench.driver.interrupts.set(Some(0));
    for (name, config, unit) in [
        ("rcs0-busy", 0x0, Unit::Nanoseconds),
        ("bcs0-wait", 0x1001, Unit::Nanoseconds),
        ("vcs1-sema", 0x2012, Unit::Nanoseconds),
        ("vecs0-busy", 0x3000, Unit::Nanoseconds),
        ("actual-frequency", 0x10_0000, Unit::Megacycles),
        ("requested-frequency", 0x10_0001, Unit::Megacycles),
        ("interrupts", 0x10_0002, Unit::Count),
        ("rc6-residency", 0x10_0003, Unit::Nanoseconds),
    ] {
        let event = bench.pmu.find_event(name).unwrap();
        assert_eq!((event.kind, event.config, event.unit), (KIND, config, unit));
    }
    let description = bench.pmu.describe();
    assert_eq!(
        description.format,
        [Field::config("i915_eventid", 0x1f_ffff)]
    );
    assert_eq!(
        (description.scope, description.is_model()),
        (Scope::System, true)
    );
}

#[test]
fn every_listed_event_opens_and_names_its_engine() {
    let mut bench = Bench::new(Chip::IceLake);
    assert_eq!(bench.names().len(), 3 + 8 * 3);
    for name in bench.names() {
        let config = bench.pmu.find_event(&name).unwrap().config;
        assert!(bench.init(config).is_ok(), "{name}");
        if config < 0x10_0000 {
            let class = ["rcs", "bcs", "vcs", "vecs"][config as usize >> 12];
            let state = ["busy", "wait", "sema"][config as usize & 0xf];
            assert_eq!(name, format!("{class}{}-{state}", config >> 4 & 0xff));
        }
    }
}

#[test]
fn gpus_before_gen6_have_only_busy_wait_and_interrupts() {
    let mut bench = Bench::new(Chip::Gen3);
    bench.driver.interrupts.set(Some(0));
    assert_eq!(bench.names(), ["interrupts", "rcs0-busy", "rcs0-wait"]);
    let lacking = [0x2, 0x10_0000, 0x10_0001, 0x10_0003];
    assert_eq!(lacking.map(|config| errno(bench.init(config))), [19; 4]);
}

#[test]
fn sideband_gpus_need_their_clocks_and_a_driver() {
    for (chip, family) in [
        (Chip::Valleyview, Family::Valleyview),
        (Chip::Cherryview, Family::Cherryview),
    ] {
        let answers = |bench: &mut Bench| [0, 1, 3].map(|n| errno(bench.init(0x10_0000 + n)));
        let mut bare = Bench::on(chip, Platform::new(family));
        bare.driver.requested_code.set(Some(200));
        assert_eq!(answers(&mut bare), [19, 19, 19]);
        let mut bench = Bench::new(chip);
        assert_eq!(answers(&mut bench), [19, 19, 0]);
        bench.driver.requested_code.set(Some(200));
        assert_eq!(answers(&mut bench), [19, 0, 0]);
    }
}

#[test]
fn interrupts_need_a_driver_and_rc6_must_be_usable() {
    let mut bench = Bench::on(Chip::Haswell, Platform::new(Family::Haswell).without_rc6());
    assert_eq!(
        [0x10_0002, 0x10_0003].map(|n| errno(bench.init(n))),
        [19; 2]
    );
    assert_eq!(bench.pmu.find_event("rc6-residency"), None);
}

#[test]
fn refusals_come_in_order() {
    let mut bench = Bench::haswell();
    let mut open = |attr: Attr| bench.request(Request::for_cpu(&attr, Privilege::Kernel));
    let no_engine = Attr::new(KIND, 0x4003);
    assert_eq!(open(Attr::new(Kind::RAW, 0).period(1)), Err(Error::NotMine));
    assert_eq!(errno(open(no_engine.period(1))), 22);
    assert_eq!(errno(open(no_engine.excluding(Exclude::USER))), 22);
    assert_eq!(errno(open(no_engine)), 19);
    for config in [0x3, 0x100f, 0x10_0004, 0x20_0000, 1 << 32, u64::MAX] {
        assert_eq!(open(Attr::new(KIND, config)), Err(Error::NoSuchEvent));
    }
    let per_task = Request::for_task(&no_engine, Privilege::Kernel);
    assert_eq!(errno(bench.request(per_task)), 22);
}

#[test]
fn events_that_need_the_time_wait_for_the_clocks_rate() {
    let mut bench = Bench::haswell();
    bench.driver.interrupts.set(Some(0));
    bench.alone.set_clock_rate(0);
    assert_eq!(bench.init(0x0), Err(Error::NoClockRate));
    assert_eq!(bench.init(0x10_0003), Err(Error::NoClockRate));
    assert!(bench.init(0x10_0002).is_ok());
}

#[test]
fn busy_time_is_tracked_from_init_to_destroy_until_the_driver_refuses() {
    let mut bench = Bench::haswell();
    bench.driver.busy_time.set(Some(0));
    bench.driver.busy_users.set(254);
    let (busy, wait) = (bench.init(0x0).unwrap(), bench.init(0x1).unwrap());
    assert_eq!(errno(bench.init(0x0)), 16);
    for event in [busy, busy, wait] {
        bench.destroy(event);
        assert_eq!(bench.driver.busy_users.get(), 254);
    }
}

#[test]
fn interrupts_count_from_the_start_and_never_go_back() {
    let mut bench = Bench::haswell();
    bench.driver.interrupts.set(Some(1000));
    let event = bench.running("interrupts");
    for (total, expected) in [(1030, 30), (5, 30), (1031, 31)] {
        bench.driver.interrupts.set(Some(total));
        assert_eq!(bench.read(event), expected);
    }
}
