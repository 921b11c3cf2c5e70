//! The C-state residency registers that each Intel processor has.

use super::Meter;
use crate::hal::x86::{Processor, Vendor};

const CC1: u32 = 0x660;
const CC3: u32 = 0x3fc;
const CC6: u32 = 0x3fd;
const CC7: u32 = 0x3fe;
const PHI_CC6: u32 = 0x3ff;
const MC6: u32 = 0x664;
const PC2: u32 = 0x60d;
const PC3: u32 = 0x3f8;
const PC6: u32 = 0x3f9;
const PC7: u32 = 0x3fa;
const PC8: u32 = 0x630;
const PC9: u32 = 0x631;
const PC10: u32 = 0x632;

/// The registers that count while the CPU is halted, and the others.
fn registers(cpu: Processor) -> (&'static [u32], &'static [u32]) {
    const C6: &[u32] = &[CC6, PC6];
    const WITH_MODULE: &[u32] = &[CC6, MC6, PC6];
    match u32::from(cpu.family) << 8 | u32::from(cpu.model) {
        _ if cpu.vendor != Vendor::Intel || cpu.is_guest => (&[], &[]),
        0x61a | 0x61e | 0x625 | 0x62c | 0x62e | 0x62f => (C6, &[CC3, PC3, PC7]),
        0x62a
        | 0x62d
        | 0x63a
        | 0x63c..=0x63f
        | 0x646
        | 0x647
        | 0x64e
        | 0x64f
        | 0x655
        | 0x656
        | 0x65e => (C6, &[CC3, CC7, PC2, PC3, PC7]),
        0x637 | 0x64c | 0x64d | 0x675 => (&[CC6, PC7], &[CC1]),
        0x645 | 0x68e | 0x69e | 0x6a5 | 0x6a6 => (C6, &[CC3, CC7, PC2, PC3, PC7, PC8, PC9, PC10]),
        0x657 | 0x685 => (&[PHI_CC6, PC6], &[CC6, PC2, PC3]),
        0x65c | 0x65f | 0x67a | 0x686 | 0x696 | 0x69c => (C6, &[CC1, CC3, PC2, PC3, PC10]),
        0x666 => (C6, &[CC1, CC3, CC7, PC2, PC3, PC7, PC8, PC9, PC10]),
        0x66a | 0x66c | 0x68f | 0x6ad | 0x6ae | 0x6cf => (C6, &[CC1, PC2]),
        0x67d | 0x67e | 0x68c | 0x68d | 0x6a7 => (C6, &[CC7, PC2, PC3, PC7, PC8, PC9, PC10]),
        0x697 | 0x69a | 0x6aa | 0x6ac | 0x6b5 | 0x6b7 | 0x6ba | 0x6be | 0x6bf | 0x6c5 | 0x6c6 => {
            (C6, &[CC1, CC7, PC2, PC3, PC8, PC10])
        }
        0x6af | 0x6dd | 0x1301 => (WITH_MODULE, &[CC1, PC2]),
        0x6b6 => (&[CC6, MC6], &[CC1]),
        0x6bd | 0x6cc | 0x6d5 => (C6, &[CC1, CC7, PC2, PC10]),
        0x1201 | 0x1203 => (WITH_MODULE, &[CC1, CC7, PC2, PC10]),
        _ => (&[], &[]),
    }
}

pub(super) fn meters(cpu: Processor) -> impl Iterator<Item = Meter> {
    let (entered, others) = registers(cpu);
    let entered = entered.iter().map(|&msr| Meter::new(msr, 0, 1));
    entered.chain(others.iter().map(|&msr| Meter::new(msr, 0, 0)))
}
