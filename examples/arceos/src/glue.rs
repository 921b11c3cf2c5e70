//! All that joins kpmu to ArceOS, on one CPU.

use aarch64_cpu::registers::{ELR_EL1, Readable, VBAR_EL1};
use axstd::os::arceos::modules::{axhal, axtask};
use kpmu::backend::armv8::{self, Armv8};
use kpmu::hal::{NativeHost, sysreg::NativeSysRegs};
use kpmu::{Cpu, Error, Frame, Socket, Stack, Task, Word, wire::Identity};

const PMU_IRQ: usize = 23;

static RING: [Word; 1 << 16] = Word::array();

pub static CPU: Cpu<NativeHost, (Socket<Armv8<NativeSysRegs>>,)> = {
    // SAFETY: ArceOS runs at EL1, and only kpmu has the host.
    let host = unsafe { NativeHost::new() };
    Cpu::new(0, host, (Socket::new(armv8::NAME),), &RING)
};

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
    let stack = unsafe { Stack::up_to(top) };
    CPU.interrupt(&Frame::interrupted(pc, vectors..vectors + 0x800, stack));
}

/// What names this build: a hash of its code, as ArceOS discards the build id.
pub fn identity() -> Identity<'static> {
    unsafe extern "C" {
        static _stext: u8;
        static _etext: u8;
    }
    let (start, end) = (&raw const _stext, &raw const _etext);
    // SAFETY: the linker script puts these around the code, which nothing writes to.
    Identity::of(unsafe { core::slice::from_raw_parts(start, end.addr() - start.addr()) })
}
