//! One modelled CPU with BTS, driven through the trait.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kpmu::backend::bts::{Bts, PageTables, Tracers};
use kpmu::hal::x86::{Bus, DebugStore};
use kpmu::model::ManualHost;
use kpmu::model::x86::{Branch, Leaves, Model};
use kpmu::pmu::{Event, Index, Pause, Request, Standalone, Table};
use kpmu::record::{Page, Run, TraceRing};
use kpmu::{Attr, Claim, Error, Kind, Mode, Pmu, Privilege};

pub const DEBUGCTL: u32 = 0x1d9;
pub const DS_AREA: u32 = 0x600;
pub const TRACE: Attr = Attr::new(Kind::named("intel_bts"), 0).named("intel_bts//");

/// The ring that most tests use: four chunks, and a watermark of 16384.
pub const FOUR_CHUNKS: &[usize] = &[8192; 4];

pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Chunks of these sizes in bytes, with a page between them that belongs to no ring.
pub fn chunks(sizes: &[usize]) -> &'static [&'static [Page]] {
    let chunk = |bytes: &usize| {
        let pages = Vec::leak((0..=bytes / 4096).map(|_| Page::new()).collect());
        &pages[1..]
    };
    Vec::leak(sizes.iter().map(chunk).collect())
}

/// A program whose branches are numbered from 1. Each goes from its number to ten times that.
#[derive(Default)]
pub struct Program(Cell<u64>);

impl Program {
    pub fn branch(&self, cpu: &Model, mode: Mode) {
        self.0.set(self.0.get() + 1);
        cpu.branch(Branch::new(self.0.get(), 10 * self.0.get(), mode));
    }

    pub fn taken(&self) -> u64 {
        self.0.get()
    }
}

/// Empties a ring, and gives each run with the numbers of its branches.
pub fn read(ring: &TraceRing) -> Vec<(Run, Vec<u64>)> {
    let mut runs = Vec::new();
    ring.read(|run, branches| {
        let checked = branches.inspect(|branch| assert_eq!(branch.to, 10 * branch.from));
        runs.push((*run, checked.map(|branch| branch.from).collect()));
        ControlFlow::Continue(())
    })
    .unwrap();
    runs
}

pub fn read_branches(ring: &TraceRing) -> Vec<u64> {
    read(ring).into_iter().flat_map(|(_, it)| it).collect()
}

/// Empties a ring, and gives each run's start, length and whether it is truncated.
pub fn read_extents(ring: &TraceRing) -> Vec<(u64, u64, bool)> {
    let extent = |(run, _): (Run, _)| (run.start, run.len, run.is_truncated);
    read(ring).into_iter().map(extent).collect()
}

pub fn numbers(range: std::ops::RangeInclusive<u64>) -> Vec<u64> {
    range.collect()
}

pub fn is_busy<T>(outcome: Result<T, Error>) -> bool {
    matches!(outcome, Err(Error::Busy(_)))
}

pub fn probe(cpu: &Model) -> Result<Bts<&Model>, Error> {
    let (tracers, store) = (leak(Tracers::new()), leak(DebugStore::new()));
    Bts::probe(cpu, tracers, store, PageTables::Shared)
}

pub struct Rig {
    pub cpu: &'static Model,
    pub bts: Bts<&'static Model>,
    pub tracers: &'static Tracers,
    pub store: &'static DebugStore,
    pub ring: &'static TraceRing,
    pub alone: Standalone<ManualHost>,
    pub event: [Event; 1],
    pub program: Program,
    chunks: &'static [&'static [Page]],
}

impl Rig {
    pub fn streaming(sizes: &[usize]) -> Self {
        Self::new(&Leaves::haswell_ult(), sizes, TraceRing::streaming)
    }

    pub fn snapshot(size: usize) -> Self {
        Self::new(&Leaves::haswell_ult(), &[size], TraceRing::snapshot)
    }

    pub fn new(
        leaves: &Leaves,
        sizes: &[usize],
        ring: impl FnOnce(&'static [&'static [Page]]) -> TraceRing,
    ) -> Self {
        let (cpu, chunks) = (leak(Model::new(leaves)), chunks(sizes));
        let (tracers, store) = (leak(Tracers::new()), leak(DebugStore::new()));
        let ring = leak(ring(chunks));
        cpu.map_debug_store(store).unwrap();
        cpu.map_trace_ring(Some(ring));
        let mut bts = Bts::probe(cpu, tracers, store, PageTables::Shared).unwrap();
        bts.attach(ring).unwrap();
        Self {
            cpu,
            bts,
            tracers,
            store,
            ring,
            alone: Standalone::new(0, ManualHost::new(), &[]),
            event: [Event::VACANT],
            program: Program::default(),
            chunks,
        }
    }

    pub fn init(&mut self, request: Request) -> Result<Event, Error> {
        let mut event = Event::new(&request, Index::new(0))?;
        (self.bts).event_init(&request, &mut event, &mut self.alone.context())?;
        Ok(event)
    }

    pub fn init_for_cpu(&mut self, attr: &Attr) -> Result<Event, Error> {
        self.init(Request::for_cpu(attr, Privilege::Kernel))
    }

    /// Opens, adds and starts an event.
    pub fn trace(&mut self, attr: &Attr) {
        self.event = [self.init_for_cpu(attr).unwrap()];
        self.add().unwrap();
        self.start().unwrap();
    }

    pub fn tracing(mut self) -> Self {
        self.trace(&TRACE);
        self
    }

    pub fn add(&mut self) -> Result<(), Error> {
        self.bts.add(&mut self.event[0], &mut self.alone.context())
    }

    pub fn start(&mut self) -> Result<(), Error> {
        (self.bts).start(&mut self.event[0], &mut self.alone.context())
    }

    pub fn stop(&mut self) {
        self.bts.stop(&mut self.event[0], &mut self.alone.context());
    }

    pub fn del(&mut self) {
        self.bts.del(&mut self.event[0], &mut self.alone.context());
    }

    /// Runs the handler, whether or not the model has asked for it.
    pub fn nmi(&mut self) -> Claim {
        let mut events = Table::new(&mut self.event);
        self.bts.pause(Pause::Interrupt);
        let claim = self.bts.interrupt(&mut events, &mut self.alone.context());
        self.bts.resume(Pause::Interrupt);
        self.bts.rearm();
        claim
    }

    /// Takes branches in the kernel, and serves no interrupt.
    pub fn branches(&self, count: u64) {
        (0..count).for_each(|_| self.program.branch(self.cpu, Mode::Kernel));
    }

    /// Takes branches until the model interrupts, and says how many.
    pub fn run_to_pmi(&self) -> u64 {
        let interrupts = |_: &u64| {
            self.branches(1);
            self.cpu.take_pmi()
        };
        (1..10_000).find(interrupts).expect("no interrupt came")
    }

    /// Runs to the threshold and serves it on the spot, `times` times.
    pub fn thresholds(&mut self, times: usize) {
        for _ in 0..times {
            self.run_to_pmi();
            assert_eq!(self.nmi(), Claim::Mine);
        }
    }

    pub fn msr(&self, msr: u32) -> u64 {
        self.cpu.read_msr(msr).unwrap()
    }

    /// The debug store's word at this offset.
    pub fn field(&self, offset: u64) -> &'static AtomicU64 {
        let store = self.store.as_ptr() as u64;
        self.cpu.mapped_word(store + offset).unwrap()
    }

    /// The base, the index, the threshold and the maximum, as offsets in the ring.
    pub fn window(&self) -> [u64; 4] {
        let addresses = [0x00, 0x08, 0x18, 0x10].map(|at| self.field(at).load(Relaxed));
        let mut start = 0;
        for chunk in self.chunks {
            let (first, size) = (chunk.as_ptr() as u64, size_of_val(*chunk) as u64);
            if (first..first + size).contains(&addresses[0]) {
                return addresses.map(|address| address - first + start);
            }
            start += size;
        }
        panic!("the debug store does not point into the ring");
    }

    /// The words at these offsets in the ring.
    pub fn words(&self, offsets: Range<usize>) -> impl Iterator<Item = &'static AtomicU64> + use<> {
        let words = self.chunks.iter().copied().flatten().flat_map(Page::words);
        words.take(offsets.end / 8).skip(offsets.start / 8)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!((self.cpu.last_fault(), self.cpu.stray_stores()), (None, 0));
        }
    }
}
