//! A model of one RISC-V hart's counters, and of firmware with the habits of OpenSBI 1.1.
//!
//! ```
//! use kpmu::backend::sbi::Sbi;
//! use kpmu::model::sbi::{Config, Model};
//! use kpmu::Pmu;
//!
//! static MODEL: Model = Model::new(Config::VIRT);
//!
//! let pmu = Sbi::probe(&MODEL)?;
//! assert!(pmu.find_event("fw_set_timer").is_some());
//! assert_eq!(MODEL.first_fault(), None);
//! # Ok::<(), kpmu::Error>(())
//! ```

mod hart;

use spin::mutex::SpinMutex;

use self::hart::Hart;
use super::Recorder;
use crate::Mode;
use crate::hal::sbi::SbiBus;
use crate::pmu::ReadCounter;

/// What a hart and its firmware have.
///
/// The firmware numbers `cycle` 0 and `instret` 2, and has no counter 1. The programmable
/// counters follow, and then 16 firmware counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// The SBI's major version.
    pub version: u8,
    /// Whether the firmware has the PMU extension.
    pub has_extension: bool,
    /// Whether the hart has Sscofpmf.
    pub has_sscofpmf: bool,
    /// Whether the firmware passes mode filters on to the hardware.
    pub honours_filters: bool,
    /// The number of programmable counters, up to 29.
    pub counters: u8,
    /// The number of the first one's `hpmcounter`.
    pub first_csr: u8,
    /// Their width.
    pub bits: u8,
    /// The general and cache events that they can count, by the SBI's numbers.
    pub events: &'static [u32],
    /// The selectors of the raw events that they can count.
    pub raw_events: &'static [u64],
}

impl Config {
    /// The counters and events of QEMU's `virt` machine with Sscofpmf, but with working filters.
    pub const VIRT: Self = Self {
        version: 1,
        has_extension: true,
        has_sscofpmf: true,
        honours_filters: true,
        counters: 16,
        first_csr: 3,
        bits: 64,
        events: &[1, 2, 0x1_0019, 0x1_001b, 0x1_0021],
        raw_events: &[],
    };
}

/// The hart. A static reference to it is an [`SbiBus`].
///
/// It has a lock, so do not use it from an interrupt that can strike inside one of its calls.
#[derive(Debug)]
pub struct Model(SpinMutex<Hart>);

impl Model {
    /// A hart as the firmware hands it to the kernel.
    #[must_use]
    pub const fn new(config: Config) -> Self {
        Self(SpinMutex::new(Hart::new(config)))
    }

    /// Makes the general, cache or firmware event with this SBI number happen so many `times`.
    pub fn occur(&self, event: u32, mode: Mode, times: u64) {
        self.0.lock().count(event.into(), mode, times);
    }

    /// Makes the raw event with this selector happen so many `times`.
    pub fn occur_raw(&self, selector: u64, mode: Mode, times: u64) {
        self.0.lock().count(hart::raw(selector), mode, times);
    }

    /// Signals an overflow of every running programmable counter, whatever its value.
    pub fn overflow_falsely(&self) {
        self.0.lock().overflow_falsely();
    }

    /// Whether the overflow interrupt is pending and enabled.
    pub fn is_interrupting(&self) -> bool {
        let hart = self.0.lock();
        hart.is_pending && hart.is_enabled
    }

    /// How many programmable and firmware counters the firmware has given out.
    pub fn counters_in_use(&self) -> usize {
        self.0.lock().counters_in_use()
    }

    /// Stops the hart and starts it again, which frees every counter.
    pub fn lose_power(&self) {
        let mut hart = self.0.lock();
        let fault = hart.fault;
        *hart = Hart::new(hart.config);
        hart.fault = fault;
    }

    /// The first access that was illegal or did lasting harm, if there has been one.
    pub fn first_fault(&self) -> Option<&'static str> {
        self.0.lock().fault
    }
}

impl SbiBus for &'static Model {
    fn call(&mut self, extension: u32, function: u32, arguments: [u64; 5]) -> Result<u64, i64> {
        self.0.lock().call(extension, function, arguments)
    }

    fn read_counter(&mut self, counter: u8) -> u64 {
        self.0.lock().read_counter(counter)
    }

    fn read_overflows(&mut self) -> u32 {
        self.0.lock().read_overflows()
    }

    fn enable_interrupt(&mut self, enable: bool) -> bool {
        let mut hart = self.0.lock();
        hart.is_enabled = enable && hart.config.has_sscofpmf;
        hart.is_enabled
    }

    fn take_interrupt(&mut self) -> bool {
        core::mem::take(&mut self.0.lock().is_pending)
    }

    fn counter_reader(&self, _: u8) -> Option<&'static dyn ReadCounter> {
        Some(*self)
    }

    fn is_model(&self) -> bool {
        true
    }
}

impl ReadCounter for Model {
    fn read(&self, selector: u32) -> u64 {
        self.0.lock().read_counter(selector as u8)
    }
}

/// On the tape a CSR has its own number, and a call is a read of `extension << 32 | function`
/// that gives the answer. A faulted call fails with -1.
impl<B: SbiBus> SbiBus for Recorder<'_, B> {
    fn call(&mut self, extension: u32, function: u32, arguments: [u64; 5]) -> Result<u64, i64> {
        let number = (u64::from(extension) << 32) | u64::from(function);
        (self.tape).try_read(number, -1, || self.bus.call(extension, function, arguments))
    }

    fn read_counter(&mut self, counter: u8) -> u64 {
        (self.tape).read(0xc00 + u64::from(counter), || {
            self.bus.read_counter(counter)
        })
    }

    fn read_overflows(&mut self) -> u32 {
        (self.tape).read(0xda0u64, || self.bus.read_overflows().into()) as u32
    }

    fn enable_interrupt(&mut self, enable: bool) -> bool {
        (self.tape).read(0x104u64, || self.bus.enable_interrupt(enable).into()) != 0
    }

    fn take_interrupt(&mut self) -> bool {
        (self.tape).read(0x144u64, || self.bus.take_interrupt().into()) != 0
    }

    fn counter_reader(&self, counter: u8) -> Option<&'static dyn ReadCounter> {
        self.bus.counter_reader(counter)
    }

    fn is_model(&self) -> bool {
        self.bus.is_model()
    }
}
