//! Tasks and address spaces as perf's threads and processes.

use std::collections::BTreeMap;

use crate::log::Recording;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
}

pub struct Threads {
    by_task: BTreeMap<u32, Thread>,
    /// The pid of each address space: the tid of its first task, and 0 for the kernel's.
    pids: BTreeMap<u32, u32>,
}

impl Threads {
    /// A task's id is its tid where it can be. Some readers drop tid 0, and tids are signed.
    pub fn new(recording: &Recording) -> Self {
        let tasks = &recording.tasks;
        let mut unused = (1..).filter(|tid| !tasks.contains_key(tid));
        let mut pids = BTreeMap::from([(0, 0)]);
        let mut by_task = BTreeMap::new();
        for (&id, task) in tasks {
            let tid = match i32::try_from(id) {
                Ok(1..) => id,
                _ => unused.next().unwrap_or(id),
            };
            let pid = *pids.entry(task.space).or_insert(tid);
            by_task.insert(id, Thread { pid, tid });
        }
        Self { by_task, pids }
    }

    pub fn of(&self, task: u32) -> Thread {
        self.by_task[&task]
    }

    /// Each address space, with its main thread.
    pub fn processes(&self) -> impl Iterator<Item = (u32, Thread)> {
        self.pids
            .iter()
            .map(|(&space, &pid)| (space, Thread { pid, tid: pid }))
    }
}
