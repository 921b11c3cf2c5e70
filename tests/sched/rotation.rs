//! More events than counters, and deadlines.

use std::time::Duration;

use kpmu::{Error, Handle, Host, Options, Privilege, Status};

use crate::rig::{MS, Rig, spare, task, toy};
use crate::toy::PICKY;

/// The turns that each has had.
fn turns(rig: &Rig, events: &[Handle]) -> Vec<u64> {
    (events
        .iter()
        .map(|&event| rig.read(event).time_running / (4 * MS)))
    .collect()
}

#[test]
fn four_events_share_two_counters_and_scale_to_the_truth() {
    let rig = Rig::new(2);
    (rig.cpu.set_rotation_interval(Duration::from_millis(1))).unwrap();
    let events = [(); 4].map(|()| rig.open(toy(0)));
    for _ in 0..8 {
        rig.feed(0, 1000);
        rig.pass(MS);
        rig.cpu.tick();
    }
    for read in events.map(|event| rig.read(event)) {
        assert_eq!((read.count, read.scaled()), (4000, Some(8000)));
        assert_eq!((read.time_running, read.time_enabled), (4 * MS, 8 * MS));
    }
}

#[test]
fn turns_are_equal_for_any_number_of_events_and_counters() {
    for counters in 1..=4 {
        for len in counters..=9 {
            let rig = Rig::new(counters);
            let events: Vec<_> = (0..len).map(|_| rig.open(toy(0))).collect();
            (0..3 * len).for_each(|_| rig.turn());
            assert_eq!(
                turns(&rig, &events),
                vec![3 * u64::from(counters); len.into()]
            );
        }
    }
}

#[test]
fn ticks_within_a_turn_do_not_rotate() {
    let rig = Rig::new(1);
    let [first, _] = [(); 2].map(|()| rig.open(toy(0)));
    for status in [
        Status::Running,
        Status::Running,
        Status::Waiting,
        Status::Waiting,
    ] {
        rig.pass(MS);
        rig.cpu.tick();
        assert_eq!(rig.read(first).status, status);
    }
}

#[test]
fn each_pmu_rotates_by_itself() {
    let rig = Rig::new(1);
    rig.plug_spare(1);
    let events = [toy(0), spare(0), toy(0), spare(0), spare(0)].map(|attr| rig.open(attr));
    (0..12).for_each(|_| rig.turn());
    assert_eq!(turns(&rig, &events), [6, 4, 6, 4, 4]);
}

#[test]
fn rivals_for_one_counter_leave_the_others_running() {
    let rig = Rig::new(3);
    let events = [PICKY, PICKY, 0, 0].map(|signal| rig.open(toy(signal)));
    (0..8).for_each(|_| rig.turn());
    assert_eq!(turns(&rig, &events), [4, 4, 8, 8]);
}

#[test]
fn group_that_never_fits_beside_a_pinned_event_starves_nobody() {
    let rig = Rig::new(2);
    let pinned = rig.open(toy(0).with(Options::PINNED));
    let pair = rig.open_group(&[toy(0); 2]);
    let events = [pinned, pair, rig.open(toy(0)), rig.open(toy(0))];
    (0..8).for_each(|_| rig.turn());
    assert_eq!(turns(&rig, &events), [8, 0, 4, 4]);
}

#[test]
fn pinned_event_pushes_others_off_but_not_another_pinned_one() {
    let rig = Rig::new(1);
    let flexible = rig.open(toy(0));
    let pinned = rig.open(toy(0).with(Options::PINNED));
    let second = (rig.cpu.events()).open(&toy(0).with(Options::PINNED), Privilege::Kernel);
    assert_eq!(second, Err(Error::NoCounter));
    (0..3).for_each(|_| rig.turn());
    rig.cpu.events().disable(pinned).unwrap();
    rig.turn();
    assert_eq!(turns(&rig, &[flexible, pinned]), [1, 3]);
}

#[test]
fn pinned_event_of_a_task_fails_where_it_finds_no_counter() {
    let (rig, task) = (Rig::new(1), task(1));
    let event = rig.open_for(&task, toy(0).with(Options::PINNED));
    let flexible = rig.open(toy(0));
    rig.run(&task, || rig.feed(0, 5));
    rig.feed(0, 2);
    assert_eq!(rig.read(flexible).count, 2);

    rig.open(toy(0).with(Options::PINNED));
    rig.run(&task, || rig.feed(0, 100));
    let read = rig.read_for(&task, event);
    assert_eq!((read.count, read.status), (5, Status::Failed));
}

#[test]
fn exclusive_event_runs_alone_in_its_turn() {
    let rig = Rig::new(4);
    rig.plug_spare(1);
    let attrs = [toy(0), toy(0).with(Options::EXCLUSIVE), toy(0), spare(0)];
    let events = attrs.map(|attr| rig.open(attr));
    for running in [2, 1].repeat(4) {
        assert_eq!(rig.hardware.running(), running);
        rig.turn();
    }
    assert_eq!(turns(&rig, &events), [4, 4, 4, 8]);
}

#[test]
fn tasks_that_alternate_with_the_tick_starve_no_event() {
    let (rig, tasks) = (Rig::new(2), [task(1), task(2)]);
    let events = tasks
        .each_ref()
        .map(|task| [(); 4].map(|()| rig.open_for(task, toy(0))));
    for task in tasks.iter().cycle().take(16) {
        rig.run(task, || rig.turn());
    }
    for (task, events) in tasks.iter().zip(events) {
        assert_eq!(
            events.map(|event| rig.read_for(task, event).count),
            [4000; 4]
        );
    }
}

#[test]
fn task_that_never_meets_a_tick_rotates_when_it_comes_back() {
    let (rig, task) = (Rig::new(2), task(1));
    let events = [(); 4].map(|()| rig.open_for(&task, toy(0)));
    // Two of its runs make more than a turn, so there are six turns.
    for _ in 0..12 {
        rig.run(&task, || {
            rig.feed(0, 3000);
            rig.pass(3 * MS);
        });
        rig.turn();
    }
    for event in events {
        let reading = rig.read_for(&task, event);
        assert_eq!((reading.count, reading.time_running), (18_000, 18 * MS));
        assert_eq!(reading.scaled(), Some(36_000));
    }
}

#[test]
fn cpu_and_task_share_a_counter_and_the_task_keeps_its_turn_over_a_switch() {
    let (rig, task) = (Rig::new(1), task(1));
    let (of_cpu, of_task) = (rig.open(toy(0)), rig.open_for(&task, toy(0)));
    for _ in 0..8 {
        rig.run(&task, || rig.turn());
        assert_eq!(rig.read(of_cpu).status, Status::Running);
    }
    assert_eq!(
        (rig.read(of_cpu).count, rig.read_for(&task, of_task).count),
        (4000, 4000)
    );
}

#[test]
fn deadline_is_asked_for_only_while_events_wait() {
    let rig = Rig::new(1);
    rig.open(toy(0));
    assert_eq!(rig.cpu.next_deadline(), None);
    let second = rig.open(toy(0));
    rig.turn();
    rig.pass(MS);
    assert_eq!(rig.cpu.next_deadline(), Some(8 * MS));
    rig.cpu.events().close(second).unwrap();
    assert_eq!(rig.cpu.next_deadline(), None);
}

#[test]
fn counter_of_32_bits_without_an_interrupt_reads_five_billion() {
    let rig = Rig::new(1);
    rig.hardware.registers().has_no_interrupt = true;
    let event = rig.open(toy(0));
    // One event a nanosecond, and no call but at the deadlines.
    let mut ticks = 0;
    while rig.host.now() < 5_000_000_000 {
        let until = rig.cpu.next_deadline().unwrap().min(5_000_000_000);
        rig.hardware.count(0, until - rig.host.now());
        rig.host.clock.set(until);
        rig.cpu.tick();
        ticks += 1;
        assert!(ticks < 100, "the deadline does not move");
    }
    assert_eq!((rig.read(event).count, ticks), (5_000_000_000, 3));
}

#[test]
fn task_that_meets_only_some_ticks_gets_its_turns_among_the_events_of_the_cpu() {
    for (of_cpu, away, phase) in (0..27).map(|n| (2 + n % 3, 1 + n / 3 % 3, n / 9)) {
        let (rig, task) = (Rig::new(1), task(1));
        let wide: Vec<_> = (0..of_cpu).map(|_| rig.open(toy(0))).collect();
        let own = [(); 2].map(|()| rig.open_for(&task, toy(0)));
        (0..phase).for_each(|_| rig.turn());
        for _ in 0..120 {
            rig.run(&task, || rig.turn());
            (0..away).for_each(|_| rig.turn());
        }
        let own = own.map(|event| rig.read_for(&task, event));
        for read in wide.iter().map(|&event| rig.read(event)).chain(own) {
            let share = read.time_enabled / (of_cpu + 2);
            assert!(
                read.time_running >= share / 2,
                "{of_cpu} {away} {phase}: {read:?}"
            );
        }
    }
}

#[test]
fn group_gets_its_turn_when_it_is_short_of_the_counters_of_a_second_pmu() {
    let sampler = kpmu::Attr::software(kpmu::Software::CpuClock).frequency(1);
    let mixed = [&[toy(0)][..], &[sampler; 8]].concat();
    for groups in [[&[sampler][..], &mixed], [&mixed, &[sampler]]] {
        let rig = Rig::new(1);
        let groups = groups.map(|attrs| rig.open_group(attrs));
        (0..8).for_each(|_| rig.turn());
        let running = groups.map(|group| rig.read(group).time_running);
        assert_eq!(running, [16 * MS; 2]);
    }
}

#[test]
fn deadline_is_the_earliest_of_those_that_are_asked_for() {
    let rig = Rig::new(1);
    rig.hardware.registers().has_no_interrupt = true;
    rig.open(toy(0));
    assert_eq!(rig.cpu.next_deadline(), Some(2000 * MS));
    rig.open(toy(0));
    assert_eq!(rig.cpu.next_deadline(), Some(4 * MS));
}

#[test]
fn pinned_event_leaves_the_groups_of_another_pmu_on_their_counters() {
    let rig = Rig::new(1);
    rig.plug_spare(1);
    let (first, second) = (rig.open(spare(0)), rig.open(spare(0)));
    rig.open(toy(0));
    rig.turn();
    rig.open(toy(0).with(Options::PINNED));
    assert_eq!(
        [first, second].map(|event| rig.read(event).status),
        [Status::Waiting, Status::Running]
    );
}

#[test]
fn count_that_took_no_time_is_its_own_estimate() {
    let rig = Rig::new(1);
    let event = rig.open(toy(0));
    assert_eq!(rig.read(event).scaled(), None);
    rig.feed(0, 7);
    assert_eq!(rig.read(event).scaled(), Some(7));
}

#[test]
fn times_are_ticks_until_the_clock_rate_is_known() {
    let rig = Rig::without_rate(1, 64);
    let event = rig.open(toy(0));
    rig.pass(300);
    assert_eq!(rig.read(event).time_enabled, 300);
    rig.cpu.set_clock_rate(100 * MS).unwrap();
    assert_eq!(rig.read(event).time_enabled, 3000);
}
