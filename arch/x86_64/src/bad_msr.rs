//! A workload for the #GP hook, which emulators otherwise leave idle: their unknown MSRs read 0.

use crate::apic;
use kpmu::Error;
use kpmu::hal::x86::{Apic, Bus, Native};
use kpmu_kernel::workload::{Argument, Workload};
use kpmu_kernel::{Extension, Result, ensure};

/// A processor either lacks this register or reserves its upper half.
const IA32_PKRS: u32 = 0x6e1;

pub const EXTENSION: Extension = Extension {
    workloads: &[Workload {
        name: "bad-msr",
        argument: Argument::Required("N"),
        help: "makes N MSR writes that fault, and recovers from each",
        run: write_bad_msr,
    }],
    ..Extension::NONE
};

#[unsafe(no_mangle)]
fn write_bad_msr(writes: u64) -> Result {
    // SAFETY: this is ring 0, `trap::FIXUPS` has the hook, and the one write cannot take effect.
    let bus = unsafe { Native::new(Apic::Kernel(apic::unmask_pmu_nmi)).with_fault_hook() };
    for _ in 0..writes {
        let result = bus.write_msr(IA32_PKRS, 1 << 32);
        ensure!(
            result == Err(Error::Fault),
            "this emulator let a reserved MSR bit be written"
        );
    }
    Ok(())
}
