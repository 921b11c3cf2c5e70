//! Feeds device models with what really runs.
//!
//! While a [`Feed`] wants steps, tasks run with the trap flag set; handlers, the scheduler and the
//! idle loop do not. A model's interrupt is a real NMI, charged to the stepped code.

mod step;

pub use step::Step;

use crate::trap::Frame;
use crate::{apic, clock, local};
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use kpmu_kernel::task;
use kpmu_kernel::trap::Trap;
use spin::Once;
use x86_64::registers::rflags::{self, RFlags};

const MOST_FEEDS: usize = 8;
/// A level that holds through this many NMIs is looked at again after the next step.
const NMIS_PER_STEP: usize = 4;

/// The link from the running kernel to a model.
///
/// Each method concerns the calling CPU, and runs with interrupts masked and the trap flag clear.
pub trait Feed: Sync {
    /// Whether a modelled counter or trace is on.
    fn wants_steps(&self) -> bool {
        false
    }

    /// One instruction has run.
    fn step(&self, _step: &Step) {}

    /// The CPU has spent this many TSC ticks in `hlt`.
    fn slept(&self, _ticks: u64) {}

    /// Whether the model asserts its interrupt, and that is not masked.
    fn interrupts(&self) -> bool {
        false
    }
}

static FEEDS: [Once<&'static dyn Feed>; MOST_FEEDS] = [const { Once::new() }; MOST_FEEDS];
static FEED_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Starts feeding a model, on every CPU.
pub fn attach(feed: &'static dyn Feed) {
    FEEDS[FEED_COUNT.fetch_add(1, Relaxed)].call_once(|| feed);
}

fn feeds() -> impl Iterator<Item = &'static dyn Feed> {
    FEEDS.iter().map_while(|slot| slot.get().copied())
}

#[inline(always)]
fn has_feeds() -> bool {
    FEED_COUNT.load(Relaxed) != 0
}

/// One CPU's state.
pub struct Stepper {
    /// The instruction that the next trap follows, or 0 if that is not known.
    last_pc: AtomicUsize,
    /// The stepped frame, while a model's NMI is on its way.
    raised: AtomicPtr<Trap>,
    /// When the CPU went into `hlt`, or 0 while it is awake.
    asleep_since: AtomicU64,
}

impl Stepper {
    pub const fn new() -> Self {
        Self {
            last_pc: AtomicUsize::new(0),
            raised: AtomicPtr::new(ptr::null_mut()),
            asleep_since: AtomicU64::new(0),
        }
    }
}

fn stepper() -> &'static Stepper {
    &local::this().stepper
}

fn set_trap_flag(on: bool) {
    let mut flags = rflags::read();
    if on {
        stepper().last_pc.store(0, Relaxed);
    }
    flags.set(RFlags::TRAP_FLAG, on);
    // SAFETY: only the trap flag changes, and its handler leaves the stepped code as it was.
    unsafe { rflags::write_raw(flags.bits()) };
}

fn wants_steps() -> bool {
    feeds().any(Feed::wants_steps)
}

/// Starts or stops stepping the calling task.
#[inline(always)]
pub fn follow_task(follow: bool) {
    #[cold]
    fn change(follow: bool) {
        set_trap_flag(false);
        if follow && wants_steps() {
            set_trap_flag(true);
        }
    }
    if has_feeds() {
        change(follow);
    }
}

/// Says whether to step the task that is about to resume at this address.
#[cold]
pub fn resume_at(pc: usize) -> bool {
    stepper().last_pc.store(pc, Relaxed);
    task::with_current(|task| task.id() != 0) && wants_steps()
}

/// Decides afresh, at the end of a trap, whether the interrupted code is stepped.
#[inline(always)]
pub fn leave_trap(frame: &mut Frame) {
    if has_feeds() {
        let mut flags = RFlags::from_bits_retain(frame.rflags);
        flags.set(RFlags::TRAP_FLAG, resume_at(frame.rip));
        frame.rflags = flags.bits();
    }
}

/// The #DB handler.
pub extern "C" fn debug_trap(frame: &mut Frame) {
    let trap = frame.trap();
    let from = stepper().last_pc.swap(trap.pc, Relaxed);
    // SAFETY: an address that is not 0 is that of the instruction which this trap follows.
    if let Some(Some(step)) = (from != 0).then(|| unsafe { Step::decode(from, trap.pc, trap.user) })
    {
        feeds().for_each(|feed| feed.step(&step));
    }
    for _ in 0..NMIS_PER_STEP {
        if !feeds().any(Feed::interrupts) {
            break;
        }
        raise_nmi(&trap);
    }
    // With interrupts masked, kpmu may have paused the counters, and will soon resume them.
    if frame.rflags & RFlags::INTERRUPT_FLAG.bits() != 0 && !wants_steps() {
        frame.rflags &= !RFlags::TRAP_FLAG.bits();
    }
}

/// Sends this CPU an NMI and waits until it has been served.
fn raise_nmi(stepped: &Trap) {
    let raised = &stepper().raised;
    raised.store(ptr::from_ref(stepped).cast_mut(), Release);
    apic::send_nmi_to_self();
    while !raised.load(Acquire).is_null() {}
}

/// For the NMI handler: the stepped frame, if a model has raised its interrupt.
///
/// Only then need the handler ask a model. Any other NMI may have struck while one is being fed.
#[inline(always)]
pub fn interrupted_by_model() -> Option<&'static Trap> {
    let raised = &stepper().raised;
    // SAFETY: `raise_nmi`, which lends the frame, cannot go on until this NMI returns.
    let stepped = unsafe { raised.load(Acquire).as_ref() }?;
    raised.store(ptr::null_mut(), Release);
    Some(stepped)
}

#[inline(always)]
pub fn before_sleep() {
    if has_feeds() {
        stepper().asleep_since.store(clock::now(), Relaxed);
    }
}

/// Ends a sleep. Interrupt handlers call this first, as they run before `hlt` returns.
#[inline(always)]
pub fn after_sleep() {
    #[cold]
    fn wake() {
        if let since @ 1.. = stepper().asleep_since.swap(0, Relaxed) {
            let ticks = clock::now().saturating_sub(since);
            feeds().for_each(|feed| feed.slept(ticks));
        }
    }
    if has_feeds() {
        wake();
    }
}
