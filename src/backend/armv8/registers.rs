//! The fields of the PMU's registers, and what they say about it.

use crate::hal::sysreg::{SysReg, SysRegBus};
use crate::pmu::Width;
use crate::{Error, Exclude};

/// The cycle counter's place in every mask.
pub(super) const CYCLE_COUNTER: u8 = 31;
pub(super) const CYCLE_COUNTER_BIT: u32 = 1 << CYCLE_COUNTER;

bitflags::bitflags! {
    /// `PMCR_EL0`
    #[derive(Clone, Copy, Debug)]
    pub(super) struct Control: u64 {
        const ENABLE = 1 << 0;
        const ZERO_EVENT_COUNTERS = 1 << 1;
        const ZERO_CYCLE_COUNTER = 1 << 2;
        /// The cycle counter overflows at 64 bits.
        const LONG_CYCLES = 1 << 6;
        /// So do the event counters.
        const LONG_EVENTS = 1 << 7;
    }
}

bitflags::bitflags! {
    /// The top of `PMEVTYPER<n>_EL0`, and all of `PMCCFILTR_EL0`.
    #[derive(Clone, Copy, Debug)]
    pub(super) struct Filter: u64 {
        const COUNT_EL2 = 1 << 27;
        const SKIP_EL0 = 1 << 30;
        const SKIP_EL1 = 1 << 31;
    }
}

impl From<Exclude> for Filter {
    fn from(exclude: Exclude) -> Self {
        let mut filter = Self::empty();
        filter.set(Self::SKIP_EL0, exclude.contains(Exclude::USER));
        filter.set(Self::SKIP_EL1, exclude.contains(Exclude::KERNEL));
        filter.set(Self::COUNT_EL2, !exclude.contains(Exclude::HYPERVISOR));
        filter
    }
}

/// Values of `ID_AA64DFR0_EL1.PMUVer`.
mod version {
    pub(super) const NONE: u64 = 0;
    pub(super) const V3_1: u64 = 4;
    pub(super) const V3_5: u64 = 6;
    pub(super) const VENDOR: u64 = 0xf;
}

/// What this CPU's PMU has.
#[derive(Debug)]
pub(super) struct Features {
    /// The counters that exist, as a mask.
    pub(super) counters: u32,
    /// The width of an event counter.
    pub(super) width: Width,
    /// `PMCR_EL0` while the counters stand still.
    pub(super) control: Control,
    /// The highest event number.
    pub(super) last_event: u16,
    /// Which of the 64 events from 0 exist.
    common: u64,
    /// Which of the 64 events from 0x4000 exist.
    extended: u64,
}

impl Features {
    pub(super) fn read(bus: &mut impl SysRegBus) -> Result<Self, Error> {
        // Only the version can be trusted: `PMCR_EL0` may show counters that are not there, and
        // keep bits that do nothing.
        let version = match (bus.read(SysReg::DebugFeatures) >> 8) & 0xf {
            version::NONE => return Err(Error::NoDevice("the CPU has no PMU")),
            version::VENDOR => return Err(Error::NoDevice("the CPU's PMU is not a PMUv3")),
            version => version,
        };
        let event_counters = (bus.read(SysReg::Control) >> 11) & 0x1f;
        let low = bus.read(SysReg::CommonEvents0);
        let high = bus.read(SysReg::CommonEvents1);
        let (width, control) = match version {
            version::V3_5.. => (Width::W64, Control::LONG_CYCLES | Control::LONG_EVENTS),
            _ => (Width::W32, Control::LONG_CYCLES),
        };
        Ok(Self {
            counters: ((1 << event_counters) - 1) | CYCLE_COUNTER_BIT,
            width,
            control,
            last_event: if version >= version::V3_1 {
                0xffff
            } else {
                0x3ff
            },
            common: (low & 0xffff_ffff) | (high << 32),
            extended: (low >> 32) | (high & !0xffff_ffff),
        })
    }

    /// The event counters, as a mask.
    pub(super) fn event_counters(&self) -> u32 {
        self.counters & !CYCLE_COUNTER_BIT
    }

    /// Whether an event counter may count this event. One that the CPU lacks would silently
    /// read 0, but only the common events are listed, so the rest are taken on trust.
    pub(super) fn has_event(&self, number: u16) -> bool {
        let is_listed = match number {
            0..0x40 => (self.common >> number) & 1 != 0,
            0x4000..0x4040 => (self.extended >> (number - 0x4000)) & 1 != 0,
            _ => true,
        };
        is_listed && number <= self.last_event && self.event_counters() != 0
    }
}
