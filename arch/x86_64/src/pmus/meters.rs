//! The free-running MSRs: C-state residency, energy, and the TSC's relatives.

use super::Pmus;
use super::x86::{self, Bus};
use alloc::vec::Vec;
use kpmu::backend::cstate::CState;
use kpmu::backend::msr::Msr;
use kpmu::backend::rapl::Rapl;
use kpmu::backend::readers::{Readers, Topology};
use kpmu::hal::x86::Bus as _;
use kpmu::{Attr, Error, Kind};
use kpmu_kernel::measure::Session;
use kpmu_kernel::perf::Core;
use kpmu_kernel::workload::Job;
use kpmu_kernel::{Check, Extension, PLATFORM, Result, cpu, ensure};

pub type Residency = CState<Bus>;
pub type Energy = Rapl<Bus>;
pub type Clocks = Msr<Bus>;

pub const EXTENSION: Extension = Extension {
    checks: &[
        Check {
            pmu: "cstate_core",
            claim: "is in C6 only while it is halted",
            run: || residency("cstate_core", 2),
        },
        Check {
            pmu: "cstate_module",
            claim: "is in C6 only while it is halted",
            run: || residency("cstate_module", 0),
        },
        Check {
            pmu: "cstate_pkg",
            claim: "is in C6 only while it is halted",
            run: || residency("cstate_pkg", 2),
        },
        Check {
            pmu: "cstate_die",
            claim: "is in C6 only while it is halted",
            run: || residency("cstate_die", 2),
        },
        Check {
            pmu: "power",
            claim: "shows a likely power for a busy package",
            run: || power("power", 2),
        },
        Check {
            pmu: "power_core",
            claim: "shows a likely power for a busy core",
            run: || power("power_core", 1),
        },
        Check {
            pmu: "msr",
            claim: "counts the TSC at the clock's rate",
            run: tsc,
        },
    ],
    tour: &["stat -a -e cstate_core/c6-residency/,power/energy-pkg/,msr/tsc/ sleep 200"],
    ..Extension::NONE
};

static READERS: Readers<{ cpu::MAX }> = Readers::new();

/// Plugs in what the calling CPU has on this bus.
pub fn plug(core: &Core<Pmus>, bus: Bus) -> core::result::Result<(), Error> {
    // A model knows of no other CPU, so it is a package of its own.
    let topology = match bus.is_model() {
        true => Topology::new(core.id(), 0),
        false => Topology::detect(&bus),
    };
    let seat = READERS.seat(core.id(), topology)?;
    core.plug(|pmus| &mut pmus.4, CState::core(bus, seat))?;
    core.plug(|pmus| &mut pmus.5, CState::module(bus, seat))?;
    core.plug(|pmus| &mut pmus.6, CState::package(bus, seat))?;
    core.plug(|pmus| &mut pmus.7, Rapl::package(bus, seat))?;
    core.plug(|pmus| &mut pmus.8, Rapl::core(bus, seat))?;
    core.plug(|pmus| &mut pmus.9, Msr::probe(bus))
}

/// What an event counts per second on each CPU that reads it, during 100 ms of a workload.
fn rates(pmu: &str, config: u64, workload: &str) -> Result<Vec<u64>> {
    let mut session = Session::new(Job::parse(&[workload, "100"])?);
    let group = session.add(&[Attr::new(Kind::named(pmu), config)], true)?;
    session.run()?;
    let rate = |it: kpmu::Reading| {
        u128::from(it.count) * 1_000_000_000 / u128::from(it.time_running.max(1))
    };
    let readings = session.readings(group, 0)?.into_iter();
    Ok(readings.map(|reading| rate(reading) as u64).collect())
}

/// The same, in percent of the TSC.
fn shares(pmu: &str, config: u64, workload: &str) -> Result<Vec<u64>> {
    let rates = rates(pmu, config, workload)?.into_iter();
    Ok(rates
        .map(|rate| rate / (PLATFORM.clock_hz() / 100))
        .collect())
}

fn residency(pmu: &str, c6: u64) -> Result {
    let busy = shares(pmu, c6, "split")?;
    let awake: u64 = busy.iter().map(|share| 100 - share.min(&100)).sum();
    ensure!(awake >= 50, "{busy:?} % with one CPU busy");
    // `hlt` takes real hardware no deeper than C1, unless its firmware says otherwise.
    let least = if x86::model(0).is_some() { 50 } else { 0 };
    let idle = shares(pmu, c6, "sleep")?;
    let is_likely = idle.iter().all(|share| (least..=110).contains(share));
    ensure!(is_likely, "{idle:?} % with every CPU idle");
    Ok(())
}

fn power(pmu: &str, config: u64) -> Result {
    let most = rates(pmu, config, "split")?.into_iter().max().unwrap_or(0);
    let milliwatts = (u128::from(most) * 1000) >> 32;
    ensure!((10..2_000_000).contains(&milliwatts), "{milliwatts} mW");
    Ok(())
}

fn tsc() -> Result {
    let shares = shares("msr", 0, "sleep")?;
    let agree = shares.iter().all(|share| (90..=110).contains(share));
    ensure!(agree, "{shares:?} % of it");
    Ok(())
}
