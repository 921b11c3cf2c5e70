use kpmu::Host;
use kpmu::model::i915::{Activity, Power};

use crate::bench::*;

#[test]
fn timer_runs_only_for_a_sampled_event_on_an_unparked_gpu() {
    for (name, has_busy_time, is_sampled) in [
        ("actual-frequency", false, true),
        ("requested-frequency", false, true),
        ("rcs0-wait", true, true),
        ("rcs0-sema", true, true),
        ("rcs0-busy", false, true),
        ("rcs0-busy", true, false),
        ("bcs0-busy", true, true),
        ("interrupts", false, false),
        ("rc6-residency", false, false),
    ] {
        let mut bench = Bench::haswell();
        bench.driver.interrupts.set(Some(0));
        bench.driver.busy_time.set(has_busy_time.then_some(0));
        let event = bench.added(name);
        assert_eq!(bench.deadline(), None);
        bench.start(event).unwrap();
        assert_eq!(bench.wait(SECOND), usize::from(is_sampled) * 200, "{name}");
        bench.park();
        assert_eq!(bench.deadline(), None);
        assert_eq!(bench.unpark(), is_sampled.then_some(0));
        assert_eq!(bench.unpark(), None);
        bench.stop(event);
        assert_eq!(bench.deadline(), None);
    }
}

#[test]
fn event_that_is_not_running_drops_no_reference() {
    let mut bench = Bench::haswell();
    bench.render(Activity::Running);
    let [stopped, survivor] = [(); 2].map(|()| bench.running("rcs0-busy"));
    let unstarted = bench.added("rcs0-busy");
    bench.stop(stopped);
    bench.del(stopped);
    bench.del(unstarted);
    assert_eq!(bench.wait(SECOND), 200);
    assert_eq!(bench.read(survivor), SECOND);
}

#[test]
fn second_start_takes_no_second_reference() {
    let mut bench = Bench::haswell();
    bench.running("rc6-residency");
    let event = bench.running("rcs0-busy");
    bench.start(event).unwrap();
    bench.stop(event);
    assert_eq!(bench.deadline(), None);
}

#[test]
fn stopped_event_does_not_grow() {
    let mut bench = Bench::haswell();
    bench.render(Activity::Running);
    let [event, _other] = [(); 2].map(|()| bench.running("rcs0-busy"));
    bench.wait(10 * MS);
    bench.stop(event);
    bench.wait(SECOND);
    assert_eq!(bench.read(event), 10 * MS);
    bench.start(event).unwrap();
    bench.wait(10 * MS);
    bench.stop(event);
    bench.wait(SECOND);
    bench.del(event);
    assert_eq!(bench.read(event), 20 * MS);
}

#[test]
fn event_started_on_a_parked_gpu_is_credited_only_from_the_unpark() {
    let mut bench = Bench::haswell();
    bench.render(Activity::EventWait);
    bench.park();
    let event = bench.running("rcs0-wait");
    assert_eq!(bench.wait(SECOND), 0);
    bench.tick();
    bench.unpark();
    assert_eq!(bench.wait(5 * MS), 1);
    assert_eq!(bench.read(event), 5 * MS);
}

#[test]
fn late_tick_credits_the_measured_time_and_skips_missed_deadlines() {
    for (late, next) in [(12 * MS, 3 * MS), (5 * SECOND, 5 * MS)] {
        let mut bench = Bench::haswell();
        bench.render(Activity::Running);
        let event = bench.running("rcs0-busy");
        bench.skip(late);
        bench.tick();
        assert_eq!(bench.read(event), late);
        let expected = bench.host.now() + next * TICKS_PER_NANO;
        assert_eq!(bench.deadline(), Some(expected));
    }
}

#[test]
fn faster_kernel_tick_still_samples_200_times_a_second() {
    let mut bench = Bench::haswell();
    bench.running("rcs0-wait");
    for _ in 0..250 {
        bench.skip(4 * MS);
        bench.tick();
    }
    assert_eq!(bench.tape.len(), 200);
}

#[test]
fn engines_are_not_sampled_without_power() {
    let mut bench = Bench::haswell();
    bench.render(Activity::Running);
    bench.set_power(Power::Suspended);
    assert_eq!(bench.measure(["rcs0-busy"], SECOND), [0]);
    assert!(bench.tape.is_empty());
}

#[test]
fn sampling_writes_no_register_and_lets_the_gpu_sleep() {
    let mut bench = Bench::haswell();
    bench.set_power(Power::Rc6);
    let events = ["rcs0-busy", "actual-frequency", "rc6-residency"];
    assert_eq!(bench.measure(events, SECOND), [0, 0, SECOND]);
    assert_eq!(bench.tape.writes().count(), 0);
}

#[test]
fn driver_that_offers_forcewake_is_asked_once_for_each_sample() {
    let mut bench = Bench::haswell();
    bench.driver.offers_forcewake.set(true);
    bench.measure(["rcs0-busy", "bcs0-busy", "actual-frequency"], SECOND);
    assert_eq!(bench.driver.forcewakes.get(), 200);
    bench.set_power(Power::Suspended);
    bench.measure(["rcs0-busy"], SECOND);
    assert_eq!(bench.driver.forcewakes.get(), 200);
}
