//! Round robin from one queue that all CPUs share, so tasks migrate freely.

use super::{NO_CPU, Task};
use crate::PLATFORM;
use crate::cpu::{self, Cpu};
use crate::perf::{self, events, profiler};
use crate::sync::Lock;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};
use spin::Once;

/// One CPU's part of the scheduler.
pub(crate) struct Local {
    /// From `Arc::into_raw`. It is a plain pointer so that an NMI can read it.
    current: AtomicPtr<Task>,
    /// The task that a switch has just left, likewise.
    previous: AtomicPtr<Task>,
    idle: Once<Arc<Task>>,
    switch_is_due: AtomicBool,
}

impl Local {
    pub(crate) const fn new() -> Self {
        Self {
            current: AtomicPtr::new(ptr::null_mut()),
            previous: AtomicPtr::new(ptr::null_mut()),
            idle: Once::new(),
            switch_is_due: AtomicBool::new(false),
        }
    }

    pub(crate) fn idle(&self) -> &Arc<Task> {
        self.idle.call_once(|| Arc::new(Task::new(0, "idle")))
    }

    /// Declares that the CPU, which has just started, is running its idle task.
    pub(crate) fn adopt_idle(&self) {
        let idle = Arc::into_raw(self.idle().clone());
        self.current.store(idle.cast_mut(), Relaxed);
    }

    #[inline(always)]
    pub(super) fn with_current<R>(&self, look: impl FnOnce(&Task) -> R) -> R {
        // SAFETY: a CPU sets `current` before it runs a task or arms a timer. A task that looks
        // at itself is alive, wherever it runs by then.
        look(unsafe { &*self.current.load(Relaxed) })
    }

    pub(super) fn current(&self) -> Arc<Task> {
        let task = self.current.load(Relaxed);
        // SAFETY: `current` holds one count of an `Arc`, and this adds another.
        unsafe {
            Arc::increment_strong_count(task);
            Arc::from_raw(task)
        }
    }
}

/// Why a task leaves its CPU.
#[derive(Clone, Copy)]
pub(super) enum Why {
    Yield,
    Park { deadline: u64 },
    Exit,
}

struct Queues {
    ready: VecDeque<Arc<Task>>,
    parked: Vec<(u64, Arc<Task>)>,
    /// A bit for each CPU that is idle and has not been woken.
    idle_cpus: u32,
}

static QUEUES: Lock<Queues> = Lock::new(Queues {
    ready: VecDeque::new(),
    parked: Vec::new(),
    idle_cpus: 0,
});

fn may_run(task: &Task, cpu: &Cpu) -> bool {
    let home = task.home.load(Relaxed);
    cpu.is_online() && (home == cpu.id() || home >= cpu::MAX || !cpu::get(home).is_online())
}

impl Queues {
    /// Wakes an idle CPU that may run the task: the one that ran it last, if it can.
    fn find_cpu_for(&mut self, task: &Task) {
        let last = task.last_cpu.load(Relaxed);
        let willing = cpu::all_online()
            .filter(|cpu| self.idle_cpus & (1 << cpu.id()) != 0 && may_run(task, cpu))
            .min_by_key(|cpu| cpu.id() != last);
        if let Some(cpu) = willing {
            self.idle_cpus &= !(1 << cpu.id());
            reschedule(cpu);
        }
    }

    fn enqueue(&mut self, task: Arc<Task>) {
        self.find_cpu_for(&task);
        self.ready.push_back(task);
    }

    /// Puts the running task away and picks its successor, unless it is to carry on.
    fn pick(&mut self, cpu: &Cpu, why: Why) -> Option<Arc<Task>> {
        let current = cpu.tasks.current();
        let is_idle = current.id == 0;
        if matches!(why, Why::Park { .. }) && current.token.swap(false, Relaxed) {
            return None;
        }
        let place = self.ready.iter().position(|task| may_run(task, cpu));
        let next = place.and_then(|place| self.ready.remove(place));
        let carries_on = is_idle || matches!(why, Why::Yield) && may_run(&current, cpu);
        self.idle_cpus &= !(1 << cpu.id());
        if next.is_none() && (is_idle || !carries_on) {
            self.idle_cpus |= 1 << cpu.id();
        }
        match why {
            _ if next.is_none() && carries_on => return None,
            Why::Yield if !is_idle => self.enqueue(current),
            Why::Park { deadline } => self.parked.push((deadline, current)),
            Why::Yield | Why::Exit => {}
        }
        next.or_else(|| Some(cpu.tasks.idle().clone()))
    }
}

pub(super) fn admit(task: Arc<Task>) {
    QUEUES.lock().enqueue(task);
}

pub(super) fn unpark(task: &Task) {
    let mut queues = QUEUES.lock();
    match queues
        .parked
        .iter()
        .rposition(|(_, parked)| parked.id == task.id)
    {
        Some(place) => {
            let (_, task) = queues.parked.swap_remove(place);
            queues.enqueue(task);
        }
        None => task.token.store(true, Relaxed),
    }
}

/// Wakes the sleepers that are due, ahead of the other tasks, and ends the time slice.
pub(crate) fn tick(now: u64) {
    let mut queues = QUEUES.lock();
    while let Some(place) = queues.parked.iter().position(|&(due, _)| due <= now) {
        let (_, task) = queues.parked.swap_remove(place);
        queues.find_cpu_for(&task);
        queues.ready.push_front(task);
    }
    reschedule(cpu::this());
}

/// Makes a CPU choose a task again, at the end of its next trap.
pub(crate) fn reschedule(cpu: &Cpu) {
    let _masked = crate::sync::mask();
    cpu.tasks.switch_is_due.store(true, Release);
    if cpu.id() != cpu::this().id() {
        PLATFORM.interrupt_cpu(cpu.id());
    }
}

/// Finds other CPUs for the tasks that were waiting for one that is going offline.
pub(crate) fn hand_over() {
    let mut queues = QUEUES.lock();
    for task in queues.ready.clone() {
        queues.find_cpu_for(&task);
    }
}

#[inline(always)]
pub(crate) fn preempt_if_due() -> bool {
    let local = &cpu::this().tasks;
    // The idle loop switches by itself, once the trap has ended its sleep.
    let is_due = local.switch_is_due.load(Acquire) && local.with_current(|task| task.id != 0);
    if is_due {
        switch(Why::Yield);
    }
    is_due
}

/// Leaves the idle task for as long as there is other work.
pub(crate) fn run_others() {
    switch(Why::Yield);
    while cpu::this().tasks.switch_is_due.load(Acquire) {
        switch(Why::Yield);
    }
}

/// Switches tasks, if there is reason to. Interrupts must be masked.
#[unsafe(export_name = "schedule")]
#[inline(never)]
pub(super) fn switch(why: Why) {
    let cpu = cpu::this();
    cpu.tasks.switch_is_due.swap(false, Acquire);
    let Some(next) = QUEUES.lock().pick(cpu, why) else {
        return;
    };
    let previous = cpu.tasks.current.load(Relaxed);
    let next = Arc::into_raw(next);
    // SAFETY: this CPU holds a count of each. That of `previous` lasts until `finish_switch`.
    let (from, to) = unsafe { (&*previous, &*next) };
    assert!(
        !from.stack.has_overflowed(),
        "{} overflowed its stack",
        from.name
    );

    // The task may have been queued by a CPU that has yet to leave its stack. That CPU picked
    // earlier than this one, so no two wait for each other.
    while to.on_cpu.load(Acquire) {
        PLATFORM.relax();
    }
    to.on_cpu.store(true, Relaxed);
    if !matches!(why, Why::Exit) {
        perf::fire(&events::CONTEXT_SWITCHES);
    }
    profiler()
        .switch(from, to)
        .expect("events follow their task");
    cpu.tasks.previous.store(previous, Relaxed);
    cpu.tasks.current.store(next.cast_mut(), Relaxed);
    let resume = to.stack.saved.load(Relaxed);
    // SAFETY: interrupts are masked, and no other CPU is on the stack or can pick its task.
    unsafe { PLATFORM.switch_stack(from.stack.saved.as_ptr(), resume, to.stack().end) };
    finish_switch();
}

/// The second half of a switch, on the new task's stack.
pub(super) fn finish_switch() {
    let cpu = cpu::this();
    // SAFETY: `switch` has just moved this count here from `current`.
    let previous = unsafe { Arc::from_raw(cpu.tasks.previous.load(Relaxed)) };
    let has_ended = previous.is_exiting.load(Relaxed);
    previous.on_cpu.store(false, Release);
    if has_ended {
        previous.bury();
    }
    cpu.tasks.with_current(|task| {
        let last = task.last_cpu.swap(cpu.id(), Relaxed);
        if last != cpu.id() {
            arrive(last != NO_CPU);
        }
    });
}

/// Welcomes a task that is new to this CPU.
#[cold]
fn arrive(has_migrated: bool) {
    // A task's paged memory is its own, so this takes the place of TLB shoot-downs.
    PLATFORM.flush_tlb(None);
    if has_migrated {
        perf::fire(&events::CPU_MIGRATIONS);
    }
}
