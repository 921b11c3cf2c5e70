//! The bus of the x86 backends, which `model x86` switches from the hardware to a model.

use crate::apic;
use kpmu::Error;
use kpmu::hal::x86::{self, Apic, Cpuid, Leaf, Native};
use kpmu::model::x86::Model;
use kpmu::pmu::ReadCounter;

#[derive(Clone, Copy, Debug)]
pub enum Bus {
    Native(Native),
    Model(&'static Model),
}

impl Bus {
    pub const NATIVE: Self = Self::Native(
        // SAFETY: this is ring 0, and `trap::FIXUPS` has the hook. Only kpmu's backends get it,
        // and `bad-msr`, whose write cannot take effect.
        unsafe { Native::new(Apic::Kernel(apic::unmask_pmu_nmi)).with_fault_hook() },
    );
}

macro_rules! forward {
    ($(fn $name:ident($($arg:ident: $type:ty),*) $(-> $out:ty)?;)*) => {$(
        #[inline]
        fn $name(&self, $($arg: $type),*) $(-> $out)? {
            match self {
                Self::Native(bus) => bus.$name($($arg),*),
                Self::Model(bus) => bus.$name($($arg),*),
            }
        }
    )*};
}

impl Cpuid for Bus {
    forward! {
        fn cpuid(leaf: u32, subleaf: u32) -> Leaf;
    }
}

impl x86::Bus for Bus {
    forward! {
        fn read_msr(msr: u32) -> Result<u64, Error>;
        fn write_msr(msr: u32, value: u64) -> Result<(), Error>;
        fn catches_faults() -> bool;
        fn probe_msr(msr: u32) -> Result<u64, Error>;
        fn read_counter(selector: u32) -> Result<u64, Error>;
        fn read_tsc() -> u64;
        fn unmask_pmi();
        fn counter_reader() -> Option<&'static dyn ReadCounter>;
        fn is_model() -> bool;
    }
}
