//! What each family of registers implements.

use super::{Branch, Leaves, Model, Work};
use crate::{Error, Mode};

/// The outcome of an access, or `None` if the device has no such register on this CPU.
pub(super) type Access<T> = Option<Result<T, Error>>;

/// A family of registers. Its state is atomics, since an NMI may strike in any method.
#[expect(unused_variables, reason = "the defaults name their parameters")]
pub(super) trait Device {
    /// The device as it comes out of reset, with the registers that such a CPU should have.
    fn new(leaves: &Leaves) -> Self
    where
        Self: Sized;

    /// RDMSR.
    fn read(&self, cpu: &Model, msr: u32) -> Access<u64>;

    /// WRMSR. The default makes every register read-only.
    fn write(&self, cpu: &Model, msr: u32, value: u64) -> Access<()> {
        None
    }

    /// RDPMC.
    fn read_counter(&self, selector: u32) -> Option<u64> {
        None
    }

    /// The CPU has done some work.
    fn run(&self, cpu: &Model, work: &Work, mode: Mode) {}

    /// The event with this code has occurred, beyond what [`Work`] covers.
    fn occur(&self, cpu: &Model, code: u64, times: u64, mode: Mode) {}

    /// The CPU has taken a branch.
    fn branch(&self, cpu: &Model, branch: &Branch) {}

    /// The CPU has been halted for this many ticks of the TSC.
    fn idle(&self, cpu: &Model, ticks: u64) {}

    /// Whether it needs to hear of every instruction.
    fn is_watching(&self) -> bool {
        false
    }

    /// Whether it holds the PMI line up, and so interrupts again when LVTPC is unmasked.
    fn holds_pmi(&self) -> bool {
        false
    }
}

/// Declares the struct that holds one of each device.
macro_rules! devices {
    ($($field:ident: $device:ty,)*) => {
        #[derive(Debug)]
        struct Devices {
            $($field: $device,)*
        }

        impl Devices {
            fn new(leaves: &Leaves) -> Self {
                Self { $($field: Device::new(leaves),)* }
            }

            fn iter(&self) -> impl Iterator<Item = &dyn Device> {
                [$(&self.$field as &dyn Device),*].into_iter()
            }
        }
    };
}

pub(super) use devices;
