//! Preemptive tasks.

mod scheduler;
mod stack;

pub(crate) use scheduler::{Local, hand_over, preempt_if_due, reschedule, run_others, tick};

use crate::measure::recording;
use crate::perf::{self, TaskEvents, profiler};
use crate::sync::{self, Lock};
use crate::{PLATFORM, Result, cpu, time};
use alloc::boxed::Box;
use alloc::sync::Arc;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use scheduler::Why;
use stack::Stack;

/// Stands for "no CPU" where a task names one.
const NO_CPU: usize = usize::MAX;

/// What a task runs.
enum Body {
    Closure(Box<dyn FnOnce() + Send>),
    /// A plain call keeps closures' long names out of the base of every flame graph.
    Call(fn(u64) -> Result, u64),
}

/// A thread of the kernel.
pub struct Task {
    id: u32,
    name: &'static str,
    /// kpmu's part of it.
    pub events: TaskEvents,
    /// Whether it runs the user program.
    is_user: AtomicBool,
    stack: Stack,
    body: Lock<Option<Body>>,
    outcome: Lock<Result>,
    /// The only CPU that may run it, for as long as that CPU is online.
    home: AtomicUsize,
    last_cpu: AtomicUsize,
    /// True until a CPU that switches away has finished with the stack.
    on_cpu: AtomicBool,
    /// An [`unpark`](Task::unpark) that no [`park`] has used yet.
    token: AtomicBool,
    is_exiting: AtomicBool,
    exited: AtomicBool,
    joiner: Lock<Option<Arc<Task>>>,
}

impl Task {
    fn new(id: u32, name: &'static str) -> Self {
        Self {
            id,
            name,
            events: perf::new_task_events(id),
            is_user: AtomicBool::new(false),
            stack: Stack::new(begin),
            body: Lock::new(None),
            outcome: Lock::new(Ok(())),
            home: AtomicUsize::new(NO_CPU),
            last_cpu: AtomicUsize::new(NO_CPU),
            on_cpu: AtomicBool::new(false),
            token: AtomicBool::new(false),
            is_exiting: AtomicBool::new(false),
            exited: AtomicBool::new(false),
            joiner: Lock::new(None),
        }
    }

    /// Its number. Every idle task is 0.
    #[inline(always)]
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Whether it is running the user program, in either mode.
    #[inline(always)]
    pub fn is_user(&self) -> bool {
        self.is_user.load(Relaxed)
    }

    pub(crate) fn set_user(&self, is_user: bool) {
        self.is_user.store(is_user, Relaxed);
    }

    /// The addresses of its kernel stack.
    #[inline(always)]
    pub fn stack(&self) -> Range<usize> {
        self.stack.bounds()
    }

    /// Ends its current [`park`], or its next one.
    pub fn unpark(&self) {
        scheduler::unpark(self);
    }

    /// Whether it has ended, and left its CPU.
    pub fn has_exited(&self) -> bool {
        self.exited.load(Acquire)
    }

    /// What its function returned, if it has ended.
    pub fn outcome(&self) -> Result {
        self.outcome.lock().clone()
    }

    /// Declares its end, from the next task on its CPU.
    #[cold]
    fn bury(&self) {
        self.exited.store(true, Release);
        if let Some(joiner) = self.joiner.lock().take() {
            joiner.unpark();
        }
    }

    /// As [`park_until`], and no longer than it runs. One task at a time may wait for it.
    pub fn wait_until(&self, deadline: u64) {
        *self.joiner.lock() = Some(current());
        if !self.has_exited() {
            park_until(deadline);
        }
    }

    /// Waits until it has ended, and takes over the counts of the events that it inherited.
    pub fn join(&self) {
        while !self.has_exited() {
            self.wait_until(u64::MAX);
        }
        let _masked = sync::mask();
        with_current(|heir| profiler().reap(self, heir)).expect("an ended task runs nowhere");
    }
}

/// The options of a new task.
pub struct Builder {
    name: &'static str,
    home: usize,
    inherits: bool,
    is_user: bool,
}

impl Builder {
    /// A child of the calling task that may run on any CPU.
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            home: NO_CPU,
            inherits: true,
            is_user: false,
        }
    }

    /// The task does not inherit the caller's events.
    pub fn unrelated(mut self) -> Self {
        self.inherits = false;
        self
    }

    /// The task stays on one CPU while that CPU is online.
    pub fn on_cpu(mut self, id: usize) -> Self {
        self.home = id;
        self
    }

    /// The task will run the user program.
    pub(crate) fn user(mut self) -> Self {
        self.is_user = true;
        self
    }

    /// Makes the task and starts it.
    pub fn spawn(self, body: impl FnOnce() + Send + 'static) -> Arc<Task> {
        self.create(body).start()
    }

    /// Makes the task, so that events can be opened on it before it runs.
    pub fn create(self, body: impl FnOnce() + Send + 'static) -> Unstarted {
        self.build(Body::Closure(Box::new(body)))
    }

    /// The same for a call of a function, whose result becomes the task's [`Task::outcome`].
    pub fn call(self, function: fn(u64) -> Result, argument: u64) -> Unstarted {
        self.build(Body::Call(function, argument))
    }

    fn build(self, body: Body) -> Unstarted {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let task = Arc::new(Task::new(NEXT_ID.fetch_add(1, Relaxed), self.name));
        task.home.store(self.home, Relaxed);
        *task.body.lock() = Some(body);
        task.set_user(self.is_user);
        recording::introduce(&task);
        if self.inherits {
            let _masked = sync::mask();
            let forked = with_current(|parent| profiler().fork(parent, &task));
            forked.expect("a child has as many slots as its parent");
        }
        Unstarted(task)
    }
}

/// A task that has yet to run.
pub struct Unstarted(Arc<Task>);

impl Unstarted {
    /// The task.
    pub fn task(&self) -> &Arc<Task> {
        &self.0
    }

    /// Lets it run.
    pub fn start(self) -> Arc<Task> {
        scheduler::admit(self.0.clone());
        self.0
    }
}

/// Starts a child of the calling task.
pub fn spawn(name: &'static str, body: impl FnOnce() + Send + 'static) -> Arc<Task> {
    Builder::new(name).spawn(body)
}

/// The bottom frame of every task.
#[unsafe(export_name = "task_main")]
extern "C" fn begin() -> ! {
    scheduler::finish_switch();
    let body = current().body.lock().take();
    PLATFORM.follow_task(true);
    // SAFETY: the switch that started this task masked them.
    unsafe { PLATFORM.unmask_interrupts() };
    match body {
        Some(Body::Closure(closure)) => closure(),
        Some(Body::Call(function, argument)) => {
            if let Err(error) = function(argument) {
                *current().outcome.lock() = Err(error);
            }
        }
        None => unreachable!("a task began twice"),
    }
    exit()
}

/// Ends the calling task, without dropping what is on its stack.
pub fn exit() -> ! {
    let _masked = sync::mask();
    PLATFORM.follow_task(false);
    with_current(|task| task.is_exiting.store(true, Relaxed));
    scheduler::switch(Why::Exit);
    unreachable!("a task ran after its exit")
}

/// The calling task.
pub fn current() -> Arc<Task> {
    let _masked = sync::mask();
    cpu::this().tasks.current()
}

/// Looks at the task that a trap interrupted. Interrupts must be masked; an NMI may call this.
#[inline(always)]
pub fn with_current<R>(look: impl FnOnce(&Task) -> R) -> R {
    cpu::this().tasks.with_current(look)
}

fn give_way(why: Why) {
    let _masked = sync::mask();
    PLATFORM.follow_task(false);
    scheduler::switch(why);
    PLATFORM.follow_task(true);
}

/// Lets a waiting task run.
pub fn yield_now() {
    give_way(Why::Yield);
}

/// Waits for an [`unpark`](Task::unpark), which may be an old one: call this in a loop.
pub fn park() {
    park_until(u64::MAX);
}

/// As [`park`], but no longer than the first tick after a deadline.
pub fn park_until(deadline: u64) {
    give_way(Why::Park { deadline });
}

/// Sleeps until the first tick after so many milliseconds.
pub fn sleep_millis(millis: u64) {
    let deadline = time::after_millis(millis);
    while time::now() < deadline {
        park_until(deadline);
    }
}

/// Moves the calling task to a CPU and keeps it there, or with `None` frees it again.
pub fn move_to(id: Option<usize>) {
    current().home.store(id.unwrap_or(NO_CPU), Relaxed);
    if id.is_some_and(|id| id != cpu::this().id()) {
        yield_now();
    }
}
