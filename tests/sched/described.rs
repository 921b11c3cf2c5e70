//! A log describes events and tasks again for a reader that has missed the first time.

use kpmu::Log;
use kpmu::wire::{Decoder, Line, MAX_PAYLOAD, Record};

use crate::rig::{Rig, task, toy};

fn descriptions(log: &mut Log, rig: &Rig) -> Vec<String> {
    let mut text = String::new();
    log.drain(rig.cpu.ring(), &mut text).unwrap();
    log.finish(&mut text).unwrap();
    let mut found = Vec::new();
    for line in text.lines() {
        let mut payload = [0; MAX_PAYLOAD];
        let line = Line::parse(line.as_bytes(), &mut payload).unwrap();
        Decoder::new().decode(line.records, |record| match record {
            Record::Event(event) => found.push(format!("event {}", event.name)),
            Record::Task(it) => found.push(format!("task {} in {}: {}", it.id, it.space, it.name)),
            _ => {}
        });
    }
    found
}

#[test]
fn next_recording_names_just_the_tasks_that_it_samples_by_their_latest_names() {
    let (rig, mut log, worker) = (Rig::new(2), Log::new(), task(7));
    rig.open(toy(1).named("beats").period(10));
    rig.cpu.name_task(7, 1, "a longer, earlier name").unwrap();
    rig.cpu.name_task(8, 0, &"€".repeat(30)).unwrap();
    rig.cpu.name_task(7, 2, "worker").unwrap();
    let cut = format!("task 8 in 0: {}", "€".repeat(21));
    let first = [
        "event beats",
        "task 7 in 1: a longer, earlier name",
        &cut,
        "task 7 in 2: worker",
    ];
    assert_eq!(descriptions(&mut log, &rig), first);

    rig.run(&worker, || rig.feed(1, 30));
    assert_eq!(
        descriptions(&mut log, &rig),
        ["event beats", "task 7 in 2: worker"]
    );
}
