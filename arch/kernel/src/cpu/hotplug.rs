//! Starting and stopping CPUs, and what a CPU does when it has no task.

use super::{CPUS, Cpu, State, count, get, interrupt, run_on, this};
use crate::perf::profiler;
use crate::{PLATFORM, Result, ensure, task, time};
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// How long a CPU may take to start or stop.
const PATIENCE_MS: u64 = 10_000;
/// How long a panic waits for the other CPUs, which may have interrupts masked.
const PANIC_PATIENCE_MS: u64 = 100;

/// Lets one CPU change state at a time.
struct Turn;

static TURN_IS_TAKEN: AtomicBool = AtomicBool::new(false);

impl Turn {
    fn take() -> Self {
        while TURN_IS_TAKEN.swap(true, SeqCst) {
            task::sleep_millis(1);
        }
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        TURN_IS_TAKEN.store(false, SeqCst);
    }
}

fn named(id: usize) -> Result<&'static Cpu> {
    ensure!(
        id < count(),
        "there is no CPU {id}: the last is {}",
        count() - 1
    );
    Ok(get(id))
}

fn reaches(cpu: &Cpu, state: State) -> bool {
    let deadline = time::after_millis(PATIENCE_MS);
    while !cpu.is(state) && time::now() < deadline {
        task::sleep_millis(1);
    }
    cpu.is(state)
}

/// Starts a CPU and waits until it runs tasks.
pub fn online(id: usize) -> Result {
    let (cpu, _turn) = (named(id)?, Turn::take());
    ensure!(cpu.is(State::Offline), "CPU {id} is already online");
    // SAFETY: the CPU is offline, so nothing runs on its idle stack.
    unsafe { PLATFORM.start_cpu(id, cpu.tasks.idle().stack().end) };
    ensure!(reaches(cpu, State::Online), "CPU {id} did not start");
    Ok(())
}

/// Moves a CPU's tasks elsewhere, stops it, and waits until it has stopped.
pub fn offline(id: usize) -> Result {
    let (cpu, _turn) = (named(id)?, Turn::take());
    ensure!(id != 0, "CPU 0 is the boot CPU and stays online");
    ensure!(cpu.is_online(), "CPU {id} is already offline");
    cpu.set_state(State::Stopping);
    task::reschedule(cpu);
    ensure!(reaches(cpu, State::Offline), "CPU {id} did not stop");
    let heirs = core::mem::take(&mut *cpu.heirs.lock());
    for heir in heirs {
        run_on(heir as usize, || profiler().adopt(id))??;
    }
    Ok(())
}

/// Leaves the boot stack for CPU 0's idle stack.
pub(crate) fn enter_first() -> ! {
    let top = this().tasks.idle().stack().end;
    // SAFETY: the idle stack is unused so far, and the boot stack is never resumed.
    unsafe { PLATFORM.switch_stack(&mut 0, PLATFORM.prepare_stack(top, enter), top) };
    unreachable!("the boot stack was resumed")
}

/// Runs tasks on a CPU that has just started. Interrupts must be masked.
pub extern "C" fn enter() -> ! {
    let cpu = this();
    cpu.tasks.adopt_idle();
    time::start_ticking();
    // Another CPU may be closing an event of this one's, as any may while it is offline.
    while let Err(error) = profiler().online() {
        assert!(
            error == kpmu::Error::Reentered,
            "kpmu cannot start: {error}"
        );
        PLATFORM.relax();
    }
    cpu.set_state(State::Online);
    idle(cpu);
    interrupt();
    *cpu.heirs.lock() = profiler().offline().expect("kpmu can stop").into();
    task::hand_over();
    halt()
}

#[inline(never)]
fn idle(cpu: &Cpu) {
    loop {
        task::run_others();
        if !cpu.is_online() {
            return;
        }
        PLATFORM.wait_for_interrupt();
    }
}

/// Stops this CPU where it is.
pub(crate) fn halt() -> ! {
    this().set_state(State::Offline);
    PLATFORM.stop_cpu()
}

/// Stops every other CPU for a panic.
pub(crate) fn halt_others() {
    let running = || {
        let others = CPUS.iter().filter(|cpu| cpu.id != this().id);
        others.filter(|cpu| !cpu.is(State::Offline))
    };
    running().for_each(|cpu| PLATFORM.interrupt_cpu(cpu.id));
    let deadline = time::after_millis(PANIC_PATIENCE_MS);
    while running().next().is_some() && time::now() < deadline {
        PLATFORM.relax();
    }
}
