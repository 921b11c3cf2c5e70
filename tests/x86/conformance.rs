//! The rules that every backend keeps.

use kpmu::backend::x86::X86;
use kpmu::hal::x86::Cpuid;
use kpmu::model::ManualHost;
use kpmu::model::conformance::{self, Fixture};

use crate::rig::*;

struct Counting(&'static Model, Attr<'static>);

impl Fixture for Counting {
    fn backend(&self) -> impl Pmu {
        self.0.allow_direct_reads();
        X86::probe(self.0).unwrap()
    }

    fn attr(&self) -> Attr<'static> {
        self.1
    }

    fn occur(&self, times: u64, _: &ManualHost) {
        self.0
            .run(Work::instructions(times).with_branches(times), Mode::Kernel);
    }

    /// Twenty of these wrap every counter.
    fn longest_burst(&self) -> u64 {
        let width = match self.0.leaf(0xa, 0).eax >> 16 & 0xff {
            0 => 48,
            intel => intel,
        };
        1 << (width - 2)
    }

    fn take_interrupt(&self) -> bool {
        self.0.take_pmi()
    }

    fn lose_power(&self) {
        for msr in REGISTERS.into_iter().flatten() {
            if self.0.probe_msr(msr).is_ok() {
                self.0.write_msr(msr, 0).unwrap();
            }
        }
    }

    fn is_at_rest(&self) -> bool {
        !self.0.is_watching() && self.0.faults() == 0
    }
}

const REGISTERS: [std::ops::Range<u32>; 7] = [
    0xc1..0xc9,
    0x186..0x18e,
    0x309..0x30d,
    FIXED_CTRL..FIXED_CTRL + 1,
    CONTROL..CONTROL + 1,
    0xc001_0000..0xc001_0008,
    0xc001_0200..0xc001_020c,
];

#[test]
fn both_vendors_conform_on_general_and_fixed_counters() {
    for leaves in every_design() {
        for attr in [BRANCHES, INSTRUCTIONS] {
            conformance::check(|| Counting(leak(Model::new(&leaves)), attr)).unwrap();
        }
    }
}
