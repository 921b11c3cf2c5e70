//! Intel's two offcore-response registers, which say which requests and answers an event counts.

use super::layout::keeps_writes;
use super::registers::{Set, select};
use crate::Error;
use crate::hal::x86::{Bus, Processor};

const MSRS: [u32; 2] = [0x1a6, 0x1a7];
/// Request types that every core has.
const TRIAL_BITS: u64 = 0x3;

#[derive(Clone, Copy, Debug, Default)]
struct Register {
    msr: u32,
    /// The event that counts by it.
    code: u16,
    /// The counters whose events hold it. They all want the same value.
    users: Set,
    wanted: u64,
    written: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Offcore([Register; 2]);

impl Offcore {
    /// CPUID does not enumerate them, and a hypervisor may fake them.
    pub(super) fn probe(bus: &impl Bus, codes: [u16; 2]) -> Option<Self> {
        let is_guest = Processor::identify(bus).is_guest;
        let mut offcore = Self::default();
        for (register, (msr, code)) in offcore.0.iter_mut().zip(MSRS.into_iter().zip(codes)) {
            bus.probe_msr(msr).ok()?;
            if is_guest && keeps_writes(bus, msr, TRIAL_BITS, u64::MAX) != Ok(true) {
                return None;
            }
            (register.msr, register.code) = (msr, code);
        }
        Some(offcore)
    }

    /// Whether all these values could be in the registers at once.
    pub(super) fn fits(values: impl Iterator<Item = u64>) -> bool {
        let mut scratch = Self::default();
        values
            .into_iter()
            .all(|value| scratch.claim(0, value).is_ok())
    }

    /// Takes a register for the event on `counter`, or a share of one with the same value.
    pub(super) fn claim(&mut self, counter: u8, value: u64) -> Result<(), Error> {
        let register = (self.0.iter_mut())
            .filter(|it| it.wanted == value || it.users.is_empty())
            .min_by_key(|it| (it.wanted != value, it.users.is_empty()))
            .ok_or(Error::NoCounter)?;
        register.users |= Set::of(counter);
        register.wanted = value;
        Ok(())
    }

    pub(super) fn release(&mut self, counter: u8) {
        (self.0.iter_mut()).for_each(|register| register.users -= Set::of(counter));
    }

    /// Writes the register that `counter` holds, and returns `value` with that register's code.
    pub(super) fn program(
        &mut self,
        bus: &impl Bus,
        counter: u8,
        value: u64,
    ) -> Result<u64, Error> {
        let register =
            (self.0.iter_mut().find(|it| it.users.has(counter))).ok_or(Error::NoCounter)?;
        if register.written != Some(register.wanted) {
            bus.write_msr(register.msr, register.wanted)?;
            register.written = Some(register.wanted);
        }
        Ok(value & !select::CODE | u64::from(register.code))
    }

    /// The registers may hold anything now.
    pub(super) fn forget(&mut self) {
        (self.0.iter_mut()).for_each(|register| register.written = None);
    }
}
