//! The free-running counters of a logical x86 CPU: the TSC and its relatives, and SMIs.
//!
//! ```
//! use kpmu::Pmu;
//! use kpmu::backend::msr::Msr;
//! # let bus = &kpmu::model::x86::Model::new(&kpmu::model::x86::Leaves::haswell_ult());
//!
//! assert!(Msr::probe(bus)?.find_event("aperf").is_some());
//! # Ok::<(), kpmu::Error>(())
//! ```

use core::time::Duration;

use super::free_running::{Counter, FreeRunning, TIME_STAMP_COUNTER, impl_pmu};
use crate::Error;
use crate::hal::x86::{Bus, Processor, Vendor};
use crate::pmu::{Description, Field, Unit};

/// The PMU's name in event strings.
pub const NAME: &str = "msr";

const SMI_COUNT: u32 = 0x34;
const MPERF: u32 = 0xe7;
const APERF: u32 = 0xe8;
const PPERF: u32 = 0x64e;
const AMD_IRPERF: u32 = 0xc000_00e9;
const AMD_PTSC: u32 = 0xc001_0280;
const AMD_HWCR: u32 = 0xc001_0015;
const IRPERF_ENABLED: u64 = 1 << 30;

/// Even one SMI a microsecond would take longer to wrap 32 bits.
const SMI_POLL: Duration = Duration::from_secs(3600);

const MSR: Description = {
    let mut description = Description::new(NAME);
    description.format = const { &[Field::config("event", u64::MAX)] };
    description
};

/// The PMU `msr`. It never writes a register, and its events can follow a task.
#[derive(Debug)]
pub struct Msr<B>(FreeRunning<B>);

impl_pmu!(Msr);

impl<B: Bus> Msr<B> {
    /// Finds the counters. `smi` and `pperf` need a bus that [catches faults](Bus::catches_faults).
    ///
    /// # Errors
    /// [`Error::NoDevice`] if the CPU has no TSC.
    pub fn probe(bus: B) -> Result<Self, Error> {
        if bus.leaf(1, 0).edx & 1 << 4 == 0 {
            return Err(Error::NoDevice("the CPU has no time-stamp counter"));
        }
        let cpu = Processor::identify(&bus);
        let is_amd = matches!(cpu.vendor, Vendor::Amd | Vendor::Hygon);
        let has_aperf = bus.leaf(6, 0).ecx & 1 != 0;
        let has_ptsc = is_amd && bus.leaf(0x8000_0001, 0).ecx & 1 << 27 != 0;
        let has_irperf = is_amd && has_irperf(&bus, cpu);
        // PPERF means nothing without APERF, and an emulator that lacks both reads it as 0.
        let has_pperf = has_aperf && may_have_pperf(cpu) && bus.probe_msr(PPERF).is_ok();
        let has_smi = may_count_smis(cpu) && bus.probe_msr(SMI_COUNT).is_ok();

        let promised = |is_there: bool, name, msr| {
            (is_there && bus.read_msr(msr).is_ok()).then_some(Counter::wide(name, msr))
        };
        let counters = [
            Some(Counter::wide("tsc", TIME_STAMP_COUNTER)),
            promised(has_aperf, "aperf", APERF),
            promised(has_aperf, "mperf", MPERF),
            has_pperf.then_some(Counter::wide("pperf", PPERF)),
            has_smi.then_some(Counter::narrow("smi", SMI_COUNT, 0)),
            promised(has_ptsc, "ptsc", AMD_PTSC),
            promised(has_irperf, "irperf", AMD_IRPERF),
        ];
        Ok(Self(FreeRunning {
            bus,
            description: MSR,
            unit: Unit::Count,
            counters,
            member: None,
            poll_interval: has_smi.then_some(SMI_POLL),
        }))
    }
}

/// It stands still until firmware or the kernel enables it, and miscounts on the first Zen.
fn has_irperf(bus: &impl Bus, cpu: Processor) -> bool {
    let is_accurate = cpu.family != 0x17 || cpu.model >= 0x30;
    is_accurate
        && bus.leaf(0x8000_0008, 0).ebx & 1 << 1 != 0
        && (bus.read_msr(AMD_HWCR)).is_ok_and(|hwcr| hwcr & IRPERF_ENABLED != 0)
}

/// Nehalem and Silvermont brought the counter.
fn may_count_smis(cpu: Processor) -> bool {
    is_intel_since(cpu, 0x1a, &[0x1c, 0x1d, 0x26, 0x27, 0x35, 0x36])
}

/// Skylake brought the counter.
fn may_have_pperf(cpu: Processor) -> bool {
    is_intel_since(cpu, 0x4e, &[0x4f, 0x56, 0x57, 0x5a, 0x5d, 0x75, 0x85])
}

/// Model numbers grow with time, but for the `older` designs among them.
fn is_intel_since(cpu: Processor, first: u8, older: &[u8]) -> bool {
    match cpu.intel_model() {
        Some(model) => model >= first && !older.contains(&model),
        None => cpu.vendor == Vendor::Intel && cpu.family > 0xf,
    }
}
