//! All that joins kpmu to ArceOS, on one CPU.

use aarch64_cpu::registers::{DAIF, ELR_EL1, Readable, SP, VBAR_EL1, Writeable};
use axstd::os::arceos::modules::{axhal, axtask};
use kpmu::{Cpu, Error, Frame, Host, Socket, Stack, Task, Word};
use kpmu::{backend::armv8::Armv8, hal::sysreg::NativeSysRegs};

const PMU_IRQ: usize = 23;
static RING: [Word; 1 << 16] = Word::array();
pub static CPU: Cpu<ArceOs, (Socket<Armv8<NativeSysRegs>>,)> =
    Cpu::new(0, ArceOs, (Socket::new(kpmu::backend::armv8::NAME),), &RING);

pub struct ArceOs;

impl Host for ArceOs {
    fn mask_interrupts(&self) -> usize {
        let state = DAIF.get();
        axhal::asm::disable_irqs();
        state as usize
    }

    fn restore_interrupts(&self, state: usize) {
        DAIF.set(state as u64);
    }

    fn now(&self) -> u64 {
        axhal::time::current_ticks()
    }
}

struct Monitored(&'static Task);

// SAFETY: this is the program's only implementation.
#[extern_trait::extern_trait]
unsafe impl axtask::TaskExt for Monitored {
    fn on_enter(&self) {
        CPU.switch_in(self.0).expect("the last task has left");
    }

    fn on_leave(&self) {
        CPU.switch_out(self.0).expect("no other CPU has the task");
    }
}

/// Makes the events of `task` follow `thread` on and off the CPU.
pub fn attach(thread: &mut axtask::TaskInner, task: &'static Task) {
    // SAFETY: `Monitored` is the type that implements the trait.
    *thread.task_ext_mut() = Some(unsafe { axtask::AxTaskExt::from_impl(Monitored(task)) });
}

/// Finds the PMU, and hooks its interrupt and the timer's.
pub fn init() -> Result<(), Error> {
    axhal::irq::register(PMU_IRQ, on_overflow);
    axtask::register_timer_callback(|_| _ = CPU.tick());
    CPU.online()?;
    CPU.set_clock_rate(axhal::asm::timer_frequency().into())?;
    // SAFETY: ArceOS runs at EL1, and leaves the PMU alone.
    CPU.plug(|p| &mut p.0, Armv8::probe(unsafe { NativeSysRegs::new() }))
}

/// ArceOS gives a handler no registers, but the CPU still knows where it was interrupted.
fn on_overflow() {
    let (pc, vectors) = (ELR_EL1.get() as usize, VBAR_EL1.get() as usize);
    let top = axtask::current().kernel_stack_top().map_or(0, usize::from);
    // SAFETY: the handler runs on the task's stack, which is mapped from here to its top.
    let stack = unsafe { Stack::new(SP.get() as usize..top) };
    CPU.interrupt(&Frame::interrupted(pc, vectors..vectors + 0x800, stack));
}
