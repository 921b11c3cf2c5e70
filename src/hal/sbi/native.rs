//! The hart that this code runs on.

#![expect(unsafe_code, reason = "firmware calls and CSRs take assembly")]

use core::arch::asm;

use super::SbiBus;
use crate::pmu::ReadCounter;

/// The overflow interrupt's bit in `sie` and `sip`.
const OVERFLOW: u64 = 1 << 13;

const BASE: u32 = 0x10;
const PMU: u32 = 0x50_4d55;
const NOT_SUPPORTED: i64 = -2;

/// The firmware and CSRs of the calling hart.
///
/// It makes only the calls that the backend needs. Others could write to memory.
#[derive(Debug)]
pub struct NativeSbi(());

impl NativeSbi {
    /// Takes charge of the calling hart's counters.
    ///
    /// # Safety
    /// The value must be used in S-mode only, under SBI 0.2 or later, and nothing else may drive
    /// the counters meanwhile. The kernel must handle interrupt 13, which the backend enables.
    #[must_use]
    pub const unsafe fn new() -> Self {
        Self(())
    }
}

// Nothing here is `nomem`, so that the compiler keeps measured work between two accesses.

/// The CSR's number is part of the instruction. With a type for each, a direct reader makes the
/// choice once, and not at every read.
struct Counter<const N: u16>;

impl<const N: u16> ReadCounter for Counter<N> {
    #[inline(always)]
    fn read(&self, _: u32) -> u64 {
        let value;
        // SAFETY: the read has no effect.
        unsafe { asm!("csrr {}, 0xc00 + {}", out(reg) value, const N, options(nostack)) };
        value
    }
}

/// Evaluates `$found` with `$reader` bound to the numbered counter's reader.
macro_rules! with_counter {
    ($counter:expr, |$reader:ident| $found:expr, $missing:expr) => {
        with_counter!($counter, $reader, $found, $missing,
            0 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31)
    };
    ($counter:expr, $reader:ident, $found:expr, $missing:expr, $($n:literal)*) => {
        match $counter {
            $($n => {
                let $reader = &Counter::<$n>;
                $found
            })*
            _ => $missing,
        }
    };
}

impl SbiBus for NativeSbi {
    #[inline(always)]
    fn call(&mut self, extension: u32, function: u32, arguments: [u64; 5]) -> Result<u64, i64> {
        if !matches!((extension, function), (BASE, 0..=3) | (PMU, 0..=5)) {
            return Err(NOT_SUPPORTED);
        }
        let [first, second, third, fourth, fifth] = arguments;
        let (error, value): (i64, u64);
        // SAFETY: these calls touch no memory, and the firmware keeps all other registers.
        unsafe {
            asm!(
                "ecall",
                inlateout("a0") first => error,
                inlateout("a1") second => value,
                in("a2") third,
                in("a3") fourth,
                in("a4") fifth,
                in("a5") 0u64,
                in("a6") u64::from(function),
                in("a7") u64::from(extension),
                options(nostack),
            );
        }
        if error == 0 { Ok(value) } else { Err(error) }
    }

    fn read_counter(&mut self, counter: u8) -> u64 {
        with_counter!(counter, |reader| reader.read(0), 0)
    }

    #[inline]
    fn read_overflows(&mut self) -> u32 {
        let overflows: u64;
        // SAFETY: the read has no effect. Older assemblers lack the CSR's name.
        unsafe { asm!("csrr {}, 0xda0", out(reg) overflows, options(nostack)) };
        overflows as u32
    }

    fn enable_interrupt(&mut self, enable: bool) -> bool {
        let enabled: u64;
        // SAFETY: the maker of the bus has promised a handler.
        unsafe {
            if enable {
                asm!("csrs sie, {}", in(reg) OVERFLOW, options(nostack));
            } else {
                asm!("csrc sie, {}", in(reg) OVERFLOW, options(nostack));
            }
            asm!("csrr {}, sie", out(reg) enabled, options(nostack));
        }
        enabled & OVERFLOW != 0
    }

    #[inline]
    fn take_interrupt(&mut self) -> bool {
        let pending: u64;
        // SAFETY: the bit is the counters', of which the bus has charge.
        unsafe { asm!("csrrc {}, sip, {}", out(reg) pending, in(reg) OVERFLOW, options(nostack)) };
        pending & OVERFLOW != 0
    }

    fn counter_reader(&self, counter: u8) -> Option<&'static dyn ReadCounter> {
        with_counter!(counter, |reader| Some(reader), None)
    }

    fn is_model(&self) -> bool {
        false
    }
}
