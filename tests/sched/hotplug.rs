//! CPUs and PMUs that come and go.

use kpmu::pmu::{Catalog, Transition};
use kpmu::{Error, Options, Privilege, Status};

use crate::rig::{MS, Rig, spare, task, toy};
use crate::toy::{PICKY, SPARE};

#[test]
fn offline_cpu_keeps_its_totals_and_any_cpu_can_read_them() {
    let rig = Rig::new(1);
    let event = rig.open(toy(0));
    rig.turn();
    assert_eq!(rig.cpu.offline().unwrap().count(), 0);
    rig.turn();
    rig.host.caller.set(Some(1));
    assert_eq!(
        (rig.read(event).count, rig.cpu.next_deadline()),
        (1000, None)
    );
    assert_eq!(
        rig.cpu.events().open(&toy(0), Privilege::Kernel),
        Err(Error::Offline)
    );
    assert_eq!(rig.cpu.online(), Err(Error::Elsewhere { cpu: 0 }));
    rig.host.caller.set(Some(0));
    assert_eq!(
        (rig.cpu.suspend(), rig.cpu.resume()),
        (Err(Error::Offline), Err(Error::Offline))
    );
    rig.cpu.online().unwrap();
    rig.turn();
    assert_eq!(
        (rig.read(event).count, rig.read(event).time_enabled),
        (2000, 8 * MS)
    );
}

#[test]
fn suspend_keeps_totals_though_the_clock_starts_again() {
    let (rig, task) = (Rig::new(2), task(1));
    let (of_cpu, of_task) = (rig.open(toy(0).period(1000)), rig.open_for(&task, toy(0)));
    rig.run(&task, || {
        rig.turn();
        rig.cpu.suspend().unwrap();
        rig.hardware.registers().counters[0].value = 12345;
        rig.host.clock.set(0);
        rig.cpu.resume().unwrap();
        rig.turn();
    });
    for read in [rig.read(of_cpu), rig.read_for(&task, of_task)] {
        assert_eq!((read.count, read.time_running), (2000, 8 * MS));
    }
    assert_eq!(
        rig.samples().iter().map(|s| s.time).collect::<Vec<_>>(),
        [0, 4 * MS]
    );
    assert_eq!(
        rig.cpu.next_deadline(),
        Some(8 * MS),
        "in the kernel's own time"
    );
    let transitions = [Transition::Online, Transition::Suspend, Transition::Wake];
    assert_eq!(rig.hardware.registers().transitions, transitions);
}

#[test]
fn shared_counter_moves_to_the_heir_with_its_total_and_its_handle() {
    let gone = Rig::new(1);
    let [heir, bystander] = [1, 2].map(|id| gone.sibling(id, 1));
    let [old, new, _] = [&gone, &heir, &bystander].map(|rig| rig.plug_spare(2));
    heir.open(toy(0));
    let (local, shared) = (gone.open(toy(0)), gone.open_group(&[spare(0), spare(1)]));
    let disabled = gone.open(spare(0).with(Options::DISABLED));
    old.count(1, 30);
    gone.pass(MS);
    assert!(matches!(heir.cpu.adopt(&gone.cpu), Err(Error::Busy(_))));
    old.registers().reader = Some(1);
    assert_eq!(gone.cpu.offline().unwrap().collect::<Vec<_>>(), [1]);
    gone.pass(MS);
    bystander.cpu.adopt(&gone.cpu).unwrap();
    heir.cpu.adopt(&gone.cpu).unwrap();
    new.count(1, 12);
    gone.pass(MS);

    let read = heir.read(shared.member(1).unwrap());
    assert_eq!(
        (read.count, read.time_enabled, read.time_running),
        (42, 2 * MS, 2 * MS)
    );
    assert_eq!(heir.read(disabled).status, Status::Disabled);
    assert!(gone.cpu.events().count(shared).is_err());
    assert_eq!(gone.read(local).status, Status::Waiting);
}

#[test]
fn events_stay_put_when_the_heir_has_no_room() {
    let gone = Rig::new(1);
    let heir = gone.sibling(1, 1);
    let event = gone.open(toy(0));
    gone.feed(0, 9);
    (0..16).for_each(|_| _ = heir.open(toy(0)));
    gone.hardware.registers().reader = Some(1);
    assert_eq!(gone.cpu.offline().unwrap().count(), 1);
    assert_eq!(heir.cpu.adopt(&gone.cpu), Err(Error::StorageFull));
    assert_eq!(gone.read(event).count, 9);
}

#[test]
fn absent_pmu_says_why() {
    let rig = Rig::new(1);
    let why = Error::NoDevice("no such chip");
    rig.cpu.plug(|pmus| &mut pmus.2, Err(why)).unwrap();
    assert_eq!(
        rig.cpu.events().open(&spare(0), Privilege::Kernel),
        Err(why)
    );
    let mut listed = Vec::new();
    let mut list = |pmu: &dyn kpmu::Pmu| listed.push((pmu.describe().name, pmu.describe().absent));
    rig.cpu.for_each_pmu(&mut list).unwrap();
    assert_eq!(
        listed,
        [("clock", None), ("toy", None), ("spare", Some(why))]
    );
}

#[test]
fn withdrawn_pmu_leaves_totals_and_its_events_never_reach_a_successor() {
    let (rig, task) = (Rig::new(1), task(1));
    let old = rig.plug_spare(2);
    let (event, parked) = (rig.open(spare(0)), rig.open_for(&task, spare(0)));
    let bystander = rig.open(toy(0));
    old.count(0, 8);
    rig.cpu
        .plug(|pmus| &mut pmus.2, Err(Error::NoDevice("unplugged")))
        .unwrap();
    assert_eq!(
        (rig.read(event).count, rig.read(event).status),
        (8, Status::Failed)
    );
    assert_eq!(rig.read(bystander).status, Status::Running);
    rig.cpu.events().close(event).unwrap();
    assert_eq!(old.registers().claims, 1);
    assert_eq!(
        old.registers().transitions,
        [Transition::Online, Transition::Offline]
    );

    let new = rig.plug_spare(2);
    rig.run(&task, || new.count(0, 5));
    assert_eq!(rig.read_for(&task, parked).status, Status::Failed);
    rig.cpu.exit(&task, None).unwrap();
    assert_eq!(new.registers().claims, 0);
    assert_eq!(rig.read(rig.open(spare(0))).status, Status::Running);
}

#[test]
fn event_waits_while_its_task_is_on_a_cpu_without_the_pmu() {
    let (with, task) = (Rig::new(1), task(1));
    let without = with.sibling(1, 1);
    with.plug_spare(1);
    let event = with.open_for(&task, spare(0).with(Options::PINNED));
    for rig in [&with, &without, &with] {
        rig.run(&task, || rig.turn());
    }
    let read = with.read_for(&task, event);
    assert_eq!((read.time_running, read.time_enabled), (8 * MS, 12 * MS));
}

#[test]
fn pinned_event_enabled_during_a_suspend_leaves_the_times_of_the_task_alone() {
    let (rig, task) = (Rig::new(2), task(1));
    let of_task = rig.open_for(&task, toy(0));
    rig.open(toy(0));
    let pinned = rig.open_group(&[toy(0).with(Options::PINNED | Options::DISABLED); 2]);
    rig.run(&task, || {
        rig.turn();
        rig.cpu.suspend().unwrap();
        rig.cpu.events().enable(pinned).unwrap();
        rig.cpu.resume().unwrap();
        rig.turn();
    });
    let read = rig.read_for(&task, of_task);
    assert_eq!((read.time_running, read.time_enabled), (4 * MS, 8 * MS));
    assert_eq!(rig.read(pinned).count, 1000);
}

#[test]
fn switch_on_an_offline_cpu_touches_no_pmu() {
    let (rig, task) = (Rig::new(1), task(1));
    rig.open_for(&task, toy(0));
    rig.cpu.switch_in(&task).unwrap();
    assert_eq!(rig.cpu.offline().unwrap().count(), 0);
    rig.hardware.registers().pauses = 0;
    rig.cpu.switch_out(&task).unwrap();
    rig.run(&task, || ());
    assert_eq!(rig.hardware.registers().pauses, 0);
}

#[test]
fn copy_made_on_a_cpu_without_the_pmu_gives_back_no_claim_of_its_parent() {
    let (with, parent, child) = (Rig::new(1), task(1), task(2));
    let (without, hardware) = (with.sibling(1, 1), with.plug_spare(1));
    let event = with.open_for(&parent, spare(0).with(Options::INHERIT));
    without.cpu.fork(&parent, &child).unwrap();
    with.run(&child, || hardware.count(0, 5));
    with.cpu.exit(&child, Some(&parent)).unwrap();
    assert_eq!(with.read_for(&parent, event).count, 5);
    assert_eq!(hardware.registers().claims, 1);
}

#[test]
fn socket_passes_on_inheritance_direct_reads_and_its_reader() {
    let (rig, parent, child) = (Rig::new(1), task(1), task(2));
    let hardware = rig.plug_spare(2);
    rig.open_for(&parent, spare(0).with(Options::INHERIT));
    rig.cpu.fork(&parent, &child).unwrap();
    assert_eq!(hardware.registers().claims, 2);

    let reader = rig.cpu.events().reader(rig.open(spare(0))).unwrap();
    hardware.count(0, 6);
    assert_eq!(reader.count(), Ok(6));
    hardware.registers().reader = Some(5);
    assert_eq!(rig.cpu.offline().unwrap().collect::<Vec<_>>(), [5]);
}

#[test]
fn adopted_sampler_goes_on_with_its_period_in_another_slot() {
    let gone = Rig::new(1);
    let heir = gone.sibling(1, 2);
    let resident = heir.open(toy(1));
    let event = gone.open(toy(0).period(100));
    gone.feed(0, 60);
    gone.hardware.registers().reader = Some(1);
    assert_eq!(gone.cpu.offline().unwrap().count(), 1);
    heir.cpu.adopt(&gone.cpu).unwrap();
    heir.feed(0, 150);
    assert_eq!(heir.samples().len(), 2);
    assert_eq!(
        (heir.read(event).count, heir.read(resident).count),
        (210, 0)
    );
}

#[test]
fn socket_refuses_a_group_that_its_backend_cannot_fit() {
    let rig = Rig::new(4);
    rig.plug_spare(2);
    let opened = (rig.cpu.events()).open_group(&[spare(0); 3], Privilege::Kernel);
    assert_eq!(opened, Err(Error::GroupCannotFit));
}

#[test]
fn first_event_of_a_successor_gives_its_claim_back() {
    let rig = Rig::new(1);
    rig.plug_spare(1);
    let successor = rig.plug_spare(1);
    let event = rig.open(spare(0));
    assert_eq!(successor.registers().claims, 1);
    rig.cpu.events().close(event).unwrap();
    assert_eq!(successor.registers().claims, 0);
}

#[test]
fn socket_names_the_events_of_its_backend_once_it_has_one() {
    let rig = Rig::new(1);
    let catalog = || {
        let (mut names, mut config) = (Vec::new(), None);
        let mut visit = |pmu: &dyn kpmu::Pmu| {
            if pmu.describe().kind == SPARE {
                pmu.events(&mut |name, _| names.push(name.to_owned()));
                config = Some(pmu.find_event("Picky").map(|it| it.config));
            }
        };
        rig.cpu.for_each_pmu(&mut visit).unwrap();
        (names, config.expect("the socket has its kind"))
    };
    assert_eq!(catalog(), (vec![], None));
    rig.plug_spare(1);
    assert_eq!(catalog(), (vec!["picky".to_owned()], Some(PICKY)));
}
