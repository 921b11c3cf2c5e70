//! The calls of a kernel that samples its tasks with the clock PMU, and has no other backend.

#![no_std]
#![no_main]

use kpmu::backend::clock::Clock;
use kpmu::{Attr, Error, Handle, Log, Privilege};
use kpmu_proof::Kernel;
use kpmu_proof::paths::{Cpu, close, sample, switch, tick};

type Pmus = (Clock<Kernel>,);

fn start(cpu: &Cpu<Pmus>, rate: u64, attr: &Attr) -> Result<Handle, Error> {
    cpu.set_clock_rate(rate)?;
    cpu.online()?;
    cpu.events().open(attr, Privilege::Kernel)
}

kpmu_proof::keep![
    start,
    sample::<Pmus>,
    tick::<Pmus>,
    switch::<Pmus>,
    close::<Pmus>,
    Log::drain,
];
