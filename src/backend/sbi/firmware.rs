//! The calls of the SBI's PMU extension.

use crate::hal::sbi::SbiBus;
use crate::{Error, Exclude};

const BASE: u32 = 0x10;
const SPEC_VERSION: u32 = 0;
const PROBE_EXTENSION: u32 = 3;

const PMU: u32 = 0x50_4d55;
const NUM_COUNTERS: u32 = 0;
const GET_INFO: u32 = 1;
const CONFIG_MATCHING: u32 = 2;
const START: u32 = 3;
const STOP: u32 = 4;
const FW_READ: u32 = 5;

const START_WITH_VALUE: u64 = 1 << 0;
const STOP_AND_FREE: u64 = 1 << 0;

const NOT_SUPPORTED: i64 = -2;
const ALREADY_STARTED: i64 = -7;
const ALREADY_STOPPED: i64 = -8;

bitflags::bitflags! {
    /// The modes that a counter is asked to skip.
    #[derive(Clone, Copy, Debug, Default)]
    pub(super) struct Inhibit: u64 {
        const USER = 1 << 5;
        const SUPERVISOR = 1 << 6;
        const MACHINE = 1 << 7;
    }
}

impl From<Exclude> for Inhibit {
    fn from(exclude: Exclude) -> Self {
        let mut inhibit = Self::empty();
        inhibit.set(Self::USER, exclude.contains(Exclude::USER));
        inhibit.set(Self::SUPERVISOR, exclude.contains(Exclude::KERNEL));
        inhibit.set(Self::MACHINE, exclude.contains(Exclude::HYPERVISOR));
        inhibit
    }
}

/// What a counter is to count.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Selection {
    pub(super) event: u32,
    /// The selector of a raw event.
    pub(super) data: u64,
    pub(super) inhibit: Inhibit,
}

/// What the firmware says of a counter.
pub(super) enum Info {
    Hardware { csr: u16, bits: u8 },
    Firmware,
}

/// The firmware behind a bus.
#[derive(Debug)]
pub(super) struct Firmware<B> {
    pub(super) bus: B,
}

impl<B: SbiBus> Firmware<B> {
    pub(super) fn has_pmu(&mut self) -> bool {
        let answer = (self.bus).call(BASE, PROBE_EXTENSION, [PMU.into(), 0, 0, 0, 0]);
        answer.is_ok_and(|is_there| is_there != 0)
    }

    pub(super) fn major_version(&mut self) -> u64 {
        let version = self.bus.call(BASE, SPEC_VERSION, [0; 5]);
        version.map_or(0, |version| (version >> 24) & 0x7f)
    }

    pub(super) fn counter_count(&mut self) -> u64 {
        self.bus.call(PMU, NUM_COUNTERS, [0; 5]).unwrap_or(0)
    }

    pub(super) fn info(&mut self, counter: u8) -> Option<Info> {
        let info = self.on(counter, GET_INFO).ok()?;
        Some(match info >> 63 {
            0 => Info::Hardware {
                csr: info as u16 & 0xfff,
                bits: ((info >> 12) as u8 & 0x3f) + 1,
            },
            _ => Info::Firmware,
        })
    }

    /// Asks for one of the counters in `mask`. The answer need not be one of them.
    ///
    /// `None` may mean that the event does not exist, or that its counters are taken.
    pub(super) fn configure(&mut self, mask: u64, what: Selection) -> Result<Option<u64>, Error> {
        let arguments = [0, mask, what.inhibit.bits(), what.event.into(), what.data];
        match self.bus.call(PMU, CONFIG_MATCHING, arguments) {
            Ok(counter) => Ok(Some(counter)),
            Err(NOT_SUPPORTED) => Ok(None),
            Err(_) => Err(Error::Fault),
        }
    }

    /// Starts a counter from `value`. This also clears its overflow bit, which no CSR can.
    #[inline]
    pub(super) fn start(&mut self, counter: u8, value: u64) -> Result<(), Error> {
        let arguments = [counter.into(), 1, START_WITH_VALUE, value, 0];
        let mut answer = self.bus.call(PMU, START, arguments);
        if answer == Err(ALREADY_STARTED) {
            self.stop(counter);
            answer = self.bus.call(PMU, START, arguments);
        }
        answer.map(drop).map_err(|_| Error::Fault)
    }

    /// Sees that a counter runs, and leaves its value alone.
    pub(super) fn keep_running(&mut self, counter: u8) -> Result<(), Error> {
        match self.bus.call(PMU, START, [counter.into(), 1, 0, 0, 0]) {
            Ok(_) | Err(ALREADY_STARTED) => Ok(()),
            Err(_) => Err(Error::Fault),
        }
    }

    #[inline]
    pub(super) fn stop(&mut self, counter: u8) {
        self.stop_with(counter, 0);
    }

    /// Gives a counter back, running or not.
    #[inline]
    pub(super) fn free(&mut self, counter: u8) {
        self.stop_with(counter, STOP_AND_FREE);
    }

    #[inline]
    fn stop_with(&mut self, counter: u8, flags: u64) {
        let arguments = [counter.into(), 1, flags, 0, 0];
        // A counter that was stopped already is freed all the same. After a real failure it
        // would stay taken for good, so that gets a second try.
        if !matches!(
            self.bus.call(PMU, STOP, arguments),
            Ok(_) | Err(ALREADY_STOPPED)
        ) {
            let _ = self.bus.call(PMU, STOP, arguments);
        }
    }

    pub(super) fn read(&mut self, counter: u8) -> Option<u64> {
        self.on(counter, FW_READ).ok()
    }

    fn on(&mut self, counter: u8, function: u32) -> Result<u64, i64> {
        self.bus.call(PMU, function, [counter.into(), 0, 0, 0, 0])
    }
}
