//! A RISC-V hart in S-mode: calls to its firmware, and the CSRs that belong to its counters.

#[cfg(target_arch = "riscv64")]
mod native;

#[cfg(target_arch = "riscv64")]
pub use native::NativeSbi;

use crate::pmu::ReadCounter;

/// One hart's firmware and CSRs.
///
/// No CSR access reports a fault. The backend checks that a CSR exists before it reads it.
pub trait SbiBus {
    /// `ecall`
    ///
    /// # Errors
    /// The firmware's error code, which is negative.
    fn call(&mut self, extension: u32, function: u32, arguments: [u64; 5]) -> Result<u64, i64>;

    /// Reads the CSR `0xC00 + counter`: 0 is `cycle`, 2 `instret`, and 3 to 31 an `hpmcounter`.
    fn read_counter(&mut self, counter: u8) -> u64;

    /// Reads `scountovf`, which exists only with Sscofpmf.
    fn read_overflows(&mut self) -> u32;

    /// Writes the overflow interrupt's bit in `sie`, and reads it back.
    ///
    /// The bit stays clear without Sscofpmf, and the backend takes that as its test.
    fn enable_interrupt(&mut self, enable: bool) -> bool;

    /// Clears the overflow interrupt's bit in `sip`, and says whether it was set.
    fn take_interrupt(&mut self) -> bool;

    /// Something that does [`read_counter`](Self::read_counter) from any context, if the bus has
    /// such a thing. It is called with `counter` as its selector.
    fn counter_reader(&self, counter: u8) -> Option<&'static dyn ReadCounter> {
        let _ = counter;
        None
    }

    /// Whether a model stands behind it.
    fn is_model(&self) -> bool;
}
