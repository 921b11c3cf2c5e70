//! Events that follow tasks.

use kpmu::{Error, Options, Privilege, Slots, Status};

use crate::rig::{MS, Rig, Seen, Task, task, toy};

#[test]
fn event_follows_its_task_across_switches_and_cpus() {
    let (first, mine, other) = (Rig::new(1), task(1), task(2));
    let second = first.sibling(1, 1);
    let event = first.open_for(&mine, toy(0));
    for rig in [&first, &second, &first] {
        rig.run(&mine, || rig.turn());
        rig.run(&other, || rig.turn());
    }
    let read = second.read_for(&mine, event);
    assert_eq!((read.count, read.status), (3000, Status::Waiting));
    assert_eq!((read.time_enabled, read.time_running), (12 * MS, 12 * MS));
}

#[test]
fn running_task_can_open_and_close_its_own_events() {
    let (rig, task) = (Rig::new(1), task(1));
    rig.run(&task, || {
        let event = rig.open_for(&task, toy(0));
        rig.feed(0, 5);
        assert_eq!(rig.cpu.events_of(&task).count(event), Ok(5));
        rig.cpu.events_of(&task).close(event).unwrap();
    });
    assert!(!task.is_monitored());
}

#[test]
fn task_that_runs_elsewhere_is_named_with_its_cpu() {
    let (rig, task) = (Rig::new(1), task(1));
    let other = rig.sibling(3, 1);
    let (events, elsewhere) = (rig.cpu.events_of(&task), Error::Elsewhere { cpu: 3 });
    other.run(&task, || {
        assert_eq!(events.open(&toy(0), Privilege::Kernel), Err(elsewhere))
    });
    let event = rig.open_for(&task, toy(0));
    other.run(&task, || assert_eq!(events.count(event), Err(elsewhere)));
}

#[test]
fn parked_event_can_be_disabled_and_enabled() {
    let (rig, task) = (Rig::new(1), task(1));
    let (events, event) = (rig.cpu.events_of(&task), rig.open_for(&task, toy(0)));
    rig.run(&task, || rig.turn());
    events.disable(event).unwrap();
    rig.run(&task, || rig.turn());
    events.enable(event).unwrap();
    rig.run(&task, || rig.turn());
    let read = rig.read_for(&task, event);
    assert_eq!(
        (read.count, read.time_enabled, read.time_running),
        (2000, 8 * MS, 8 * MS)
    );
}

#[test]
fn missed_switch_out_is_reported_and_mixes_nothing_up() {
    let (rig, first, second) = (Rig::new(2), task(1), task(2));
    let events = [&first, &second].map(|task| rig.open_for(task, toy(0)));
    rig.cpu.switch_in(&first).unwrap();
    assert!(matches!(rig.cpu.switch_in(&second), Err(Error::Busy(_))));
    rig.feed(0, 5);
    rig.cpu.switch_out(&second).unwrap();
    rig.cpu.switch_out(&first).unwrap();
    assert_eq!(rig.read_for(&first, events[0]).count, 5);
    assert_eq!(rig.read_for(&second, events[1]).count, 0);
}

#[test]
fn slots_can_be_lent_late_and_taken_back_once_they_are_empty() {
    let (rig, task) = (Rig::new(1), Task::new(1));
    let events = rig.cpu.events_of(&task);
    assert_eq!(
        events.open(&toy(0), Privilege::Kernel),
        Err(Error::StorageFull)
    );
    let mut spare: Option<Box<Slots>> = Some(Box::new(Slots::new::<1>()));
    task.swap_slots(&mut spare).unwrap();
    let event = rig.open_for(&task, toy(0));
    assert!(matches!(task.swap_slots(&mut spare), Err(Error::Busy(_))));
    events.close(event).unwrap();
    task.swap_slots(&mut spare).unwrap();
    assert!(spare.is_some());
}

#[test]
fn counts_of_children_and_grandchildren_reach_the_parent() {
    let (rig, [parent, child, grandchild]) = (Rig::new(3), [1, 2, 3].map(task));
    let own = rig.open_for(&parent, toy(0));
    let attrs = [toy(1), toy(0).with(Options::INHERIT)];
    let events = rig.cpu.events_of(&parent);
    let group = events.open_group(&attrs, Privilege::Kernel).unwrap();
    rig.run(&parent, || {
        rig.turn();
        rig.cpu.fork(&parent, &child).unwrap();
    });
    rig.cpu.fork(&child, &grandchild).unwrap();
    rig.run(&child, || {
        rig.turn();
        assert_eq!(
            rig.cpu.events_of(&child).count(group.member(1).unwrap()),
            Ok(1000)
        );
        rig.cpu.exit(&child, Some(&parent)).unwrap();
        rig.turn();
    });
    rig.run(&grandchild, || rig.turn());
    rig.run(&parent, || {
        rig.cpu.exit(&grandchild, Some(&parent)).unwrap()
    });

    let mut counts = [0; 2];
    let read = events.read_group(group, &mut counts).unwrap();
    assert_eq!(
        (counts, read.time_enabled, read.time_running),
        ([0, 3000], 12 * MS, 12 * MS)
    );
    assert_eq!(
        (events.count(own), rig.hardware.registers().claims),
        (Ok(1000), 3)
    );
    assert!(!child.is_monitored() && !grandchild.is_monitored());
}

#[test]
fn count_of_a_child_does_not_move_the_next_sample_of_its_parent() {
    let (rig, parent, child) = (Rig::new(1), task(1), task(2));
    let event = rig.open_for(&parent, toy(0).period(100).with(Options::INHERIT));
    rig.run(&parent, || rig.feed(0, 30));
    rig.cpu.fork(&parent, &child).unwrap();
    rig.run(&child, || rig.feed(0, 250));
    rig.cpu.exit(&child, Some(&parent)).unwrap();
    assert_eq!(rig.read_for(&parent, event).until_sample, Some(70));
    assert_eq!(
        rig.samples().iter().map(|s| s.task).collect::<Vec<_>>(),
        [2, 2]
    );
}

#[test]
fn copy_is_disabled_or_pinned_if_the_original_is() {
    let (rig, parent, child) = (Rig::new(1), task(1), task(2));
    let [disabled, pinned] = [Options::DISABLED, Options::PINNED]
        .map(|option| rig.open_for(&parent, toy(0).with(Options::INHERIT | option)));
    rig.cpu.fork(&parent, &child).unwrap();
    rig.open(toy(0));
    rig.run(&child, || (0..3).for_each(|_| rig.turn()));
    assert_eq!(
        [disabled, pinned].map(|event| rig.read_for(&child, event).count),
        [0, 3000]
    );
}

#[test]
fn fork_that_fails_leaves_the_child_unchanged() {
    let (rig, parent) = (Rig::new(2), task(1));
    let (events, attr) = (rig.cpu.events_of(&parent), toy(0).with(Options::INHERIT));
    events.open(&attr, Privilege::Kernel).unwrap();
    events.open_group(&[attr; 2], Privilege::Kernel).unwrap();
    rig.hardware.registers().refuses_to_inherit_above = Some(5);
    for (child, refusal) in [
        (Task::new(2), Error::StorageFull),
        (
            Task::with_slots(2, Box::new(Slots::new::<2>())),
            Error::StorageFull,
        ),
        (task(2), Error::Busy("too many")),
    ] {
        assert_eq!(rig.cpu.fork(&parent, &child), Err(refusal));
        assert_eq!(
            (child.is_monitored(), rig.hardware.registers().claims),
            (false, 3)
        );
    }
    assert!(matches!(
        rig.cpu.fork(&parent, &parent),
        Err(Error::Invalid(_))
    ));
}

#[test]
fn exit_waits_with_its_counts_while_the_parent_runs_elsewhere() {
    let (rig, parent, child) = (Rig::new(1), task(1), task(2));
    let other = rig.sibling(1, 1);
    let event = rig.open_for(&parent, toy(0).with(Options::INHERIT));
    rig.cpu.fork(&parent, &child).unwrap();
    other.run(&parent, || {
        rig.run(&child, || {
            rig.feed(0, 5);
            assert_eq!(
                rig.cpu.exit(&child, Some(&parent)),
                Err(Error::Elsewhere { cpu: 1 })
            );
            rig.feed(0, 2);
        });
        other.cpu.exit(&child, Some(&parent)).unwrap();
    });
    assert_eq!(rig.read_for(&parent, event).count, 7);
}

#[test]
fn events_left_behind_by_a_failed_switch_out_come_back_when_it_is_repeated() {
    let (rig, task) = (Rig::new(1), task(1));
    let other = rig.sibling(1, 1);
    let event = rig.open_for(&task, toy(0));
    rig.cpu.switch_in(&task).unwrap();
    rig.feed(0, 5);
    let refusal = rig.cpu.with_pmus(|_, _, _| rig.cpu.switch_out(&task));
    assert_eq!(refusal, Ok(Err(Error::Reentered)));

    assert!(matches!(other.cpu.switch_in(&task), Err(Error::Busy(_))));
    other.cpu.switch_out(&task).unwrap();
    let count = other.cpu.events_of(&task).count(event);
    assert!(matches!(count, Err(Error::Busy(_))));
    assert!(matches!(other.cpu.exit(&task, None), Err(Error::Busy(_))));

    rig.cpu.switch_out(&task).unwrap();
    other.run(&task, || other.feed(0, 2));
    assert_eq!(rig.read_for(&task, event).count, 7);
    assert_eq!(rig.hardware.running(), 0);
}

#[test]
fn child_begins_a_whole_period_of_its_own() {
    let (rig, parent, child) = (Rig::new(1), task(1), task(2));
    let event = rig.open_for(&parent, toy(0).period(100).with(Options::INHERIT));
    rig.run(&parent, || rig.feed(0, 530));
    rig.cpu.fork(&parent, &child).unwrap();
    assert_eq!(rig.read_for(&child, event).until_sample, Some(100));
}

#[test]
fn exit_needs_no_heir_that_has_no_events_or_is_the_task_itself() {
    let (rig, [first, second, stranger]) = (Rig::new(1), [1, 2, 3].map(task));
    let other = rig.sibling(1, 1);
    rig.open_for(&first, toy(0));
    rig.open_for(&second, toy(0));
    other.run(&stranger, || rig.cpu.exit(&first, Some(&stranger)).unwrap());
    rig.cpu.exit(&second, Some(&second)).unwrap();
    assert_eq!(rig.hardware.registers().claims, 0);
}

#[test]
fn copy_of_a_throttled_event_samples_and_answers_no_throttle_of_its_parent() {
    let (rig, parent, child) = (Rig::new(1), task(1), task(2));
    rig.cpu.set_sample_limit(2).unwrap();
    rig.open_for(&parent, toy(0).period(10).with(Options::INHERIT));
    rig.run(&parent, || {
        rig.feed(0, 50);
        rig.cpu.fork(&parent, &child).unwrap();
    });
    assert_eq!(rig.drain().pop(), Some(Seen::Throttle));
    rig.run(&child, || rig.feed(0, 10));
    let owners: Vec<_> = rig.samples().iter().map(|sample| sample.task).collect();
    assert_eq!(owners, [2]);
}

#[test]
fn copy_of_a_failed_event_is_merely_disabled() {
    let (rig, parent, child) = (Rig::new(1), task(1), task(2));
    let event = rig.open_for(&parent, toy(0).period(10).with(Options::INHERIT));
    rig.hardware.registers().gives_up = true;
    rig.run(&parent, || rig.feed(0, 10));
    rig.cpu.fork(&parent, &child).unwrap();
    assert_eq!(
        [&parent, &child].map(|task| rig.read_for(task, event).status),
        [Status::Failed, Status::Disabled]
    );
}

#[test]
fn task_that_has_exited_leaves_the_cpu_to_the_next_without_a_switch_out() {
    let (rig, first, second) = (Rig::new(1), task(1), task(2));
    rig.open_for(&first, toy(0));
    let event = rig.open_for(&second, toy(0));
    rig.cpu.switch_in(&first).unwrap();
    rig.cpu.exit(&first, None).unwrap();
    rig.run(&second, || rig.feed(0, 5));
    assert_eq!(rig.read_for(&second, event).count, 5);
}
