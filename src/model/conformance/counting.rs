//! Rules about what is counted between the verbs.

use super::bench::Bench;
use super::report::{Verdict, compare, ensure};
use crate::pmu::{Capabilities, Pause, Transition};

const BURSTS: u64 = 20;

pub(super) fn add_does_not_start(bench: &mut Bench<'_>) -> Verdict {
    bench.init(0, bench.attr)?;
    bench.add(0)?;
    let is_ready = bench.event(0).to_start().is_some();
    ensure(is_ready, "the event is not added and stopped")?;
    bench.occur(7)?;
    bench.start(0)?;
    bench.occur(30)?;
    bench.stop_and_expect(0, 30, "the count, after 7 more before the start,")
}

pub(super) fn read_brings_the_count_up_to_date(bench: &mut Bench<'_>) -> Verdict {
    if bench.can(Capabilities::TRACE) {
        return Ok(());
    }
    bench.launch(bench.attr)?;
    bench.occur_unserved(30);
    bench.read(0);
    bench.expect(0, 30, "the count")?;
    bench.read(0);
    bench.expect(0, 30, "the count after a second read")?;
    bench.occur(5)?;
    bench.stop_and_expect(0, 35, "the count at a stop after a read")
}

pub(super) fn stopped_event_does_not_grow(bench: &mut Bench<'_>) -> Verdict {
    bench.launch(bench.attr)?;
    bench.occur(30)?;
    bench.stop_and_expect(0, 30, "the count at the stop")?;
    bench.occur(7)?;
    bench.read(0);
    bench.expect(0, 30, "the count after a read")?;
    bench.del(0);
    bench.expect(0, 30, "the count after del")
}

pub(super) fn restart_leaves_out_the_gap(bench: &mut Bench<'_>) -> Verdict {
    bench.launch(bench.attr)?;
    bench.occur(30)?;
    bench.stop(0);
    bench.occur(7)?;
    bench.start(0)?;
    bench.occur(100)?;
    bench.stop_and_expect(0, 130, "the count")
}

pub(super) fn del_takes_a_last_reading(bench: &mut Bench<'_>) -> Verdict {
    bench.launch(bench.attr)?;
    bench.occur_unserved(30);
    bench.del(0);
    bench.expect(0, 30, "the count")?;
    bench.occur(7)?;
    bench.add_and_start(0)?;
    bench.occur(100)?;
    bench.stop_and_expect(0, 130, "the count after a second turn")
}

pub(super) fn repeated_verb_does_nothing(bench: &mut Bench<'_>) -> Verdict {
    bench.launch(bench.attr)?;
    let counter = bench.event(0).counter();
    bench.occur_unserved(30);
    bench.add_and_start(0)?;
    let is_in_place = bench.event(0).counter() == counter;
    ensure(is_in_place, "a second add took another counter")?;
    bench.occur(5)?;
    bench.stop_and_expect(0, 35, "the count after a second start")?;
    bench.occur(7)?;
    bench.stop_and_expect(0, 35, "the count after a second stop")
}

/// It has no counter, so whatever it touched would be another event's.
pub(super) fn idle_event_ignores_verbs(bench: &mut Bench<'_>) -> Verdict {
    bench.init(1, bench.attr)?;
    bench.launch(bench.attr)?;
    bench.occur_unserved(30);
    // Refusing is as good as doing nothing.
    let _ = bench.start(1);
    let is_running = bench.event(1).is_running();
    ensure(!is_running, "an event started without a counter")?;
    bench.read(1);
    bench.stop(1);
    bench.del(1);
    compare("the idle event's count", bench.event(1).count(), 0)?;
    bench.occur(5)?;
    bench.stop_and_expect(0, 35, "the running event's count")
}

pub(super) fn verbs_work_during_a_pause(bench: &mut Bench<'_>) -> Verdict {
    bench.init(0, bench.attr)?;
    paused(bench, |bench| bench.add_and_start(0))?;
    bench.occur(30)?;
    paused(bench, |_| Ok(()))?;
    bench.occur(100)?;
    paused(bench, |bench| bench.stop_and_expect(0, 130, "the count"))?;
    bench.occur(7)?;
    bench.del(0);
    bench.expect(0, 130, "the count of an event stopped in a pause")
}

fn paused(bench: &mut Bench<'_>, script: impl FnOnce(&mut Bench<'_>) -> Verdict) -> Verdict {
    bench.pmu.pause(Pause::Schedule);
    let verdict = script(bench);
    bench.pmu.resume(Pause::Schedule);
    verdict
}

/// By its interrupt, by its tick, or by asking to be polled.
pub(super) fn count_survives_the_counters_wrap(bench: &mut Bench<'_>) -> Verdict {
    bench.launch(bench.attr)?;
    for _ in 0..BURSTS {
        bench.occur(bench.longest_burst)?;
        if bench.pmu.poll_interval().is_some() {
            bench.read(0);
        }
    }
    bench.stop_and_expect(0, bench.longest_burst.wrapping_mul(BURSTS), "the count")
}

pub(super) fn count_goes_on_after_suspend_and_hotplug(bench: &mut Bench<'_>) -> Verdict {
    bench.launch(bench.attr)?;
    bench.occur(30)?;
    bench.del(0);
    bench.power_cycle(Transition::Suspend, Transition::Wake);
    bench.add_and_start(0)?;
    bench.occur(100)?;
    bench.stop_and_expect(0, 130, "the count after a suspend")?;
    bench.del(0);
    bench.power_cycle(Transition::Offline, Transition::Online);
    bench.add_and_start(0)?;
    bench.occur(5)?;
    bench.stop_and_expect(0, 135, "the count after going offline")
}

pub(super) fn direct_read_agrees_with_read(bench: &mut Bench<'_>) -> Verdict {
    bench.launch(bench.attr)?;
    let Some(direct) = bench.verb(0, |pmu, event, _| pmu.direct(event)) else {
        return Ok(());
    };
    bench.occur_unserved(30);
    let raw = direct.bus.read(direct.selector);
    let gained = direct.width.delta(bench.event(0).baseline(), raw);
    bench.read(0);
    compare(
        "the direct count",
        gained.unwrap_or(0),
        bench.event(0).count(),
    )
}
