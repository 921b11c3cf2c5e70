//! Rows, counts and statistics.

use kpmu::backend::soft::SoftEvent;
use kpmu::{Attr, Error, Exclude, Frame, Options, Privilege, Slots, Software, Status, probe};

use crate::{Cpu, Machine, Task};

fn row(cpu: &Cpu, row: usize) -> Result<(&'static str, bool, bool), Error> {
    let row = cpu.with_pmus(|pmus, _, _| pmus.0.row(row)).unwrap()?;
    Ok((row.name, row.is_enabled, row.event.is_some()))
}

#[test]
fn unarmed_probe_evaluates_nothing_and_changes_no_statistic() {
    let machine = Machine::new();
    let no_cpu = || -> &Cpu { panic!("the accessor was called") };
    assert!(!probe!(machine.event, no_cpu()));
    let counter = machine.open(machine.attr());
    machine.cpus[0].events().disable(counter).unwrap();
    assert!(!probe!(
        machine.event,
        no_cpu(),
        Frame::kernel(no_cpu().id() as usize)
    ));
    assert_eq!(machine.stats(), (0, 0));
}

#[test]
fn hit_that_three_rows_match_is_processed_once() {
    let machine = Machine::new();
    let counters = [(); 3].map(|()| machine.open(machine.attr()));
    assert!(probe!(machine.event, machine.cpus[0]));
    assert_eq!(
        (counters.map(|it| machine.count(it)), machine.stats()),
        ([1; 3], (1, 0))
    );
    machine.cpus[0].events().close(counters[0]).unwrap();
    machine.hit([0]);
    assert_eq!(machine.count(counters[1]), 2);
}

#[test]
fn hit_on_a_cpu_without_rows_is_ignored() {
    let machine = Machine::new();
    let counter = machine.open(machine.attr());
    let other = &machine.cpus[1];
    assert!(!probe!(machine.event, other));
    other.online().unwrap();
    other
        .events()
        .open(&machine.attr(), Privilege::Kernel)
        .unwrap();
    assert!(other.offline().is_ok());
    assert!(!probe!(machine.event, other));
    assert_eq!((machine.count(counter), machine.stats()), (0, (0, 2)));
}

#[test]
fn privilege_filters_are_honoured() {
    let machine = Machine::new();
    let excludes = [Exclude::KERNEL, Exclude::USER, Exclude::empty()];
    let counters = excludes.map(|exclude| machine.open(machine.attr().excluding(exclude)));
    machine.hit(0..2);
    (0..3).for_each(|pc| _ = probe!(machine.event, machine.cpus[0], Frame::user(pc)));
    assert_eq!(counters.map(|counter| machine.count(counter)), [3, 2, 5]);
}

#[test]
fn next_user_of_a_row_starts_from_its_own_value_and_wraps_silently() {
    let machine = Machine::new();
    let (events, first) = (machine.cpus[0].events(), machine.open(machine.attr()));
    machine.hit(0..50);
    assert!(matches!(events.write(first, 1), Err(Error::Busy(_))));
    events.close(first).unwrap();
    let second = machine.open(machine.attr().with(Options::DISABLED));
    events
        .write(second, u64::MAX - 1)
        .and(events.enable(second))
        .unwrap();
    machine.hit(0..5);
    assert_eq!(machine.count(second), 3);
}

#[test]
fn seventeenth_counter_waits_for_a_row() {
    let machine = Machine::new();
    let counters = [(); 17].map(|()| machine.open(machine.attr()));
    machine.hit([0]);
    assert_eq!(
        counters
            .map(|counter| machine.count(counter))
            .iter()
            .sum::<u64>(),
        16
    );
    assert_eq!(
        machine.cpus[0].events().read(counters[16]).unwrap().status,
        Status::Waiting
    );
}

#[test]
fn only_an_empty_row_can_be_disabled_and_it_is_then_passed_over() {
    let machine = Machine::new();
    let cpu = &machine.cpus[0];
    let set = |row, on| {
        cpu.with_pmus(|pmus, _, _| pmus.0.set_row_enabled(row, on))
            .unwrap()
    };
    set(0, false).unwrap();
    machine.open(machine.attr());
    assert_eq!(
        [row(cpu, 0), row(cpu, 1)],
        [Ok(("SOFT0", false, false)), Ok(("SOFT1", true, true))]
    );
    assert_eq!(
        [set(1, false), set(16, false)].map(|refusal| refusal.unwrap_err().errno()),
        [16, 22]
    );
    let too_many = cpu
        .events()
        .open_group(&[machine.attr(); 16], Privilege::Kernel);
    assert_eq!(too_many, Err(Error::GroupCannotFit));
    set(0, true).unwrap();
    assert_eq!(row(cpu, 0), Ok(("SOFT0", true, false)));
}

#[test]
fn offline_cpu_has_no_rows_and_comes_back_with_sixteen_empty_ones() {
    let machine = Machine::new();
    let cpu = &machine.cpus[0];
    cpu.with_pmus(|pmus, _, _| pmus.0.set_row_enabled(15, false))
        .unwrap()
        .unwrap();
    assert!(cpu.offline().is_ok());
    assert!(row(cpu, 0).is_err() && row(cpu, 15).is_err());
    cpu.online().unwrap();
    assert!((0..16).all(|n| matches!(row(cpu, n), Ok((_, true, false)))));
    assert_eq!(row(cpu, 15).unwrap().0, "SOFT15");
}

#[test]
fn software_event_of_a_task_counts_only_while_the_task_runs() {
    let machine = Machine::with_event(SoftEvent::software(Software::PageFaults));
    let (cpu, task) = (
        &machine.cpus[0],
        Task::with_slots(1, Box::new(Slots::new::<1>())),
    );
    let faults = Attr::software(Software::PageFaults);
    let counter = cpu
        .events_of(&task)
        .open(&faults, Privilege::Kernel)
        .unwrap();
    for _ in 0..2 {
        machine.hit(0..10);
        cpu.switch_in(&task).unwrap();
        machine.hit(0..3);
        cpu.switch_out(&task).unwrap();
    }
    assert_eq!(
        (cpu.events_of(&task).count(counter), machine.stats()),
        (Ok(6), (6, 20))
    );
}

#[test]
fn count_is_exact_when_hits_race_with_reads() {
    let machine = Machine::new();
    let counter = machine.open(machine.attr().period(1000));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| machine.hit(0..50_000));
        }
        (0..10_000).for_each(|_| _ = machine.cpus[0].events().count(counter));
    });
    machine.cpus[0].events().disable(counter).unwrap();
    let (samples, lost) = machine.drain();
    assert_eq!(
        (machine.count(counter), samples.len() as u64 + lost),
        (150_000, 150)
    );
}
