//! An ArceOS application that counts and samples its tasks with the Arm PMU.
//!
//! `cargo xtask example arceos` boots it. Three tasks take turns on one CPU and do one, two and
//! three shares of the same work, so their counts must stand as 1 : 2 : 3.

#![no_std]
#![no_main]

extern crate alloc;

mod glue;
mod work;

use alloc::{boxed::Box, string::String, vec::Vec};

use axstd::os::arceos::modules::{axconfig, axtask};
use axstd::{print, println};
use axtask::{AxTaskRef, TaskInner};
use kpmu::{Attr, Error, Handle, Hardware, Log, Privilege, Slots, Task};

use glue::CPU;

const EVENTS: [Attr; 2] = [
    Attr::hardware(Hardware::Cycles).period(250_007).callchain(),
    Attr::hardware(Hardware::Instructions),
];

/// A task of ArceOS's, and its events.
struct Worker {
    thread: AxTaskRef,
    task: &'static Task,
    group: Handle,
}

fn spawn(name: &str, shares: u32) -> Result<Worker, Error> {
    let work = move || (0..shares).for_each(|_| work::one_share());
    let mut thread = TaskInner::new(work, name.into(), axconfig::TASK_STACK_SIZE);
    let slots: &mut Slots = Box::leak(Box::new(Slots::new::<{ EVENTS.len() }>()));
    let id = thread.id().as_u64() as u32;
    let task = &*Box::leak(Box::new(Task::with_slots(id, slots)));
    glue::attach(&mut thread, task);

    CPU.name_task(id, 0, name)?;
    let group = CPU.events_of(task).open_group(&EVENTS, Privilege::Kernel)?;
    let thread = axtask::spawn_task(thread);
    Ok(Worker {
        thread,
        task,
        group,
    })
}

fn profile() -> Result<(), Error> {
    glue::init()?;
    let workers = [("small", 1), ("medium", 2), ("large", 3)];
    let workers = workers
        .into_iter()
        .map(|(name, shares)| spawn(name, shares));
    let workers = workers.collect::<Result<Vec<_>, _>>()?;

    println!("{:8}{:>14}{:>14}", "task", EVENTS[0].name, EVENTS[1].name);
    for Worker {
        thread,
        task,
        group,
    } in workers
    {
        thread.join();
        let mut counts = [0; EVENTS.len()];
        CPU.events_of(task).read_group(group, &mut counts)?;
        CPU.exit(task, None)?;
        println!("{:8}{:14}{:14}", thread.name(), counts[0], counts[1]);
    }

    let (mut log, mut text) = (Log::new(), String::new());
    log.identify(glue::identity());
    log.drain(CPU.ring(), &mut text)?;
    log.finish(&mut text)?;
    print!("{text}");
    Ok(())
}

#[unsafe(no_mangle)]
fn main() {
    if let Err(error) = profile() {
        println!("error: {error}");
    }
}
