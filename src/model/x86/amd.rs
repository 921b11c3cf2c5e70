//! AMD's core counters.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::counter::{self, Counter, ENABLE, INTERRUPT, checked, ones, store};
use super::device::{Access, Device};
use super::{Leaves, Model, Work};
use crate::bits::each;
use crate::hal::x86::{Cpuid, Processor, Vendor};
use crate::{Error, Mode};

const MASK: u64 = 0xffff_ffff_ffff;
/// The event's twelve bits and its unit mask.
const CODE: u64 = 0xf_0000_ffff;
const UNIT_MASK: u64 = 0xff00;
const FLOPS: u64 = 0x003;
const MERGE: u64 = 0xf_0000_00ff;
const GUEST_ONLY: u64 = 1 << 40;
const HOST_ONLY: u64 = 1 << 41;
const SVM_ENABLE: u64 = 1 << 12;

enum Register {
    Select(usize),
    Value(usize),
    Status,
    Control,
    Clear,
    SetStatus,
    Efer,
}

/// The counters of a CPU that never runs a guest.
#[derive(Debug, Default)]
pub(super) struct Amd {
    family: u16,
    /// A bit for each counter.
    present: u64,
    is_extended: bool,
    is_v2: bool,
    has_svm: bool,
    counters: [Counter; 16],
    control: AtomicU64,
    status: AtomicU64,
    efer: AtomicU64,
}

impl Amd {
    fn decode(&self, msr: u32) -> Option<Register> {
        let counter = |at: u32| (self.present >> at & 1 != 0).then_some(at as usize);
        Some(match msr {
            0xc001_0000..0xc001_0004 => Register::Select(counter(msr & 3)?),
            0xc001_0004..0xc001_0008 => Register::Value(counter(msr & 3)?),
            0xc001_0200..0xc001_0220 if self.is_extended => match counter(msr >> 1 & 0xf)? {
                at if msr & 1 == 0 => Register::Select(at),
                at => Register::Value(at),
            },
            0xc000_0300 if self.is_v2 => Register::Status,
            0xc000_0301 if self.is_v2 => Register::Control,
            0xc000_0302 if self.is_v2 => Register::Clear,
            0xc000_0303 if self.is_v2 => Register::SetStatus,
            0xc000_0080 if self.has_svm => Register::Efer,
            _ => return None,
        })
    }

    /// The select value of a counter that both of its enables let run, or 0.
    fn active_select(&self, at: usize) -> u64 {
        let is_released = !self.is_v2 || self.control.load(Relaxed) >> at & 1 != 0;
        let select = self
            .counters
            .get(at)
            .map_or(0, |it| it.select.load(Relaxed));
        if is_released && select & ENABLE != 0 {
            select
        } else {
            0
        }
    }

    fn sees_host(&self, select: u64) -> bool {
        match select & (GUEST_ONLY | HOST_ONLY) {
            GUEST_ONLY => false,
            HOST_ONLY => self.efer.load(Relaxed) & SVM_ENABLE != 0,
            _ => true,
        }
    }

    /// On Zen, FLOPs count only on an even counter whose neighbour is merged with it.
    fn lacks_partner(&self, at: usize, select: u64) -> bool {
        let is_merged = at % 2 == 0 && self.active_select(at + 1) & CODE == MERGE;
        self.family >= 0x17 && select & CODE & !UNIT_MASK == FLOPS && !is_merged
    }

    fn count(&self, cpu: &Model, mode: Mode, events: impl Fn(u64) -> u64) {
        for (at, counter) in each(self.present).map(usize::from).zip(&self.counters) {
            let select = self.active_select(at);
            let counts = counter::counts_in(select, mode)
                && self.sees_host(select)
                && !self.lacks_partner(at, select);
            if counts && counter.add(events(select), MASK) {
                self.status.fetch_or(1 << at, Relaxed);
                if select & INTERRUPT != 0 {
                    cpu.raise_pmi();
                }
            }
        }
    }
}

impl Device for Amd {
    fn new(leaves: &Leaves) -> Self {
        let processor = Processor::identify(leaves);
        if !matches!(processor.vendor, Vendor::Amd | Vendor::Hygon) || processor.family < 6 {
            return Self::default();
        }
        let (features, perfmon) = (leaves.leaf(0x8000_0001, 0).ecx, leaves.leaf(0x8000_0022, 0));
        let is_extended = features & 1 << 23 != 0;
        let is_v2 = is_extended && perfmon.eax & 1 != 0;
        let count = if is_extended { 6 } else { 4 };
        Self {
            family: processor.family,
            present: ones(if is_v2 { perfmon.ebx & 0xf } else { count }),
            is_extended,
            is_v2,
            has_svm: features & 1 << 2 != 0,
            ..Self::default()
        }
    }

    fn read(&self, _: &Model, msr: u32) -> Access<u64> {
        Some(Ok(match self.decode(msr)? {
            Register::Select(at) => self.counters.get(at)?.select.load(Relaxed),
            Register::Value(at) => self.counters.get(at)?.value.load(Relaxed),
            Register::Status => self.status.load(Relaxed),
            Register::Control => self.control.load(Relaxed),
            Register::Clear | Register::SetStatus => 0,
            Register::Efer => self.efer.load(Relaxed),
        }))
    }

    fn write(&self, _: &Model, msr: u32, value: u64) -> Access<()> {
        let high_bits = if self.family >= 0x10 { 0x30f << 32 } else { 0 };
        let counters = checked(value, self.present);
        Some(match self.decode(msr)? {
            Register::Select(at) => store(
                &self.counters.get(at)?.select,
                value,
                high_bits | 0xffd7_ffff,
            ),
            Register::Value(at) => store(&self.counters.get(at)?.value, value, MASK),
            Register::Status => Err(Error::Fault),
            Register::Control => store(&self.control, value, self.present),
            Register::Clear => counters.map(|bits| _ = self.status.fetch_and(!bits, Relaxed)),
            Register::SetStatus => counters.map(|bits| _ = self.status.fetch_or(bits, Relaxed)),
            Register::Efer => store(&self.efer, value, SVM_ENABLE),
        })
    }

    fn read_counter(&self, selector: u32) -> Option<u64> {
        let counter = self.counters.get(selector as usize)?;
        (self.present >> selector & 1 != 0).then(|| counter.value.load(Relaxed))
    }

    fn run(&self, cpu: &Model, work: &Work, mode: Mode) {
        self.count(cpu, mode, |select| {
            let events = match select & CODE {
                0x0076 | 0x1_0000_0120 => work.cycles,
                0x00c0 => work.instructions,
                0x00c2 => work.branches,
                _ => 0,
            };
            counter::thresholded(select, events, work)
        });
    }

    fn occur(&self, cpu: &Model, code: u64, times: u64, mode: Mode) {
        self.count(
            cpu,
            mode,
            |select| if select & CODE == code { times } else { 0 },
        );
    }

    fn is_watching(&self) -> bool {
        each(self.present).any(|at| self.active_select(at.into()) != 0)
    }
}
