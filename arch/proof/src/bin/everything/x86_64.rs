//! The backends of a PC, and Tile, which has no target of its own.

use core::hint::black_box;
use kpmu::backend::bts::{Bts, PageTables, Tracers};
use kpmu::backend::i915::{Gpu, I915};
use kpmu::backend::readers::{Readers, Topology};
use kpmu::backend::{clock::Clock, cstate::CState, msr::Msr, rapl::Rapl};
use kpmu::backend::{soft::Soft, tile::Tile, x86::X86};
use kpmu::hal::gpu::{Engine, GpuDriver, Progress};
use kpmu::hal::x86::{DebugStore, Native};
use kpmu::hal::{mmio::NativeMmio, spr::SprBus};
use kpmu::record::TraceRing;
use kpmu::{Error, Socket};
use kpmu_proof::Kernel;

pub type CorePmu = X86<Native>;
pub type Pmus = (
    Soft,
    Clock<Kernel>,
    Socket<Bts<Native>>,
    Socket<CorePmu>,
    Socket<CState<Native>>,
    Socket<Rapl<Native>>,
    Socket<Msr<Native>>,
    Socket<Tile<'static, Sprs>>,
    Socket<I915<'static, NativeMmio, Driver>>,
);

/// What the backends are probed with.
pub struct Board {
    bus: Native,
    cpu: u32,
    readers: &'static Readers<4>,
    tracers: &'static Tracers,
    store: &'static DebugStore,
    trace: &'static TraceRing,
    page_tables: PageTables,
    gpu: &'static Gpu<NativeMmio, Driver>,
}

pub fn find_backends(board: &Board) -> Result<(), Error> {
    let bus = board.bus;
    let seat = board.readers.seat(board.cpu, Topology::detect(&bus))?;
    let mut bts = Bts::probe(bus, board.tracers, board.store, board.page_tables)?;
    bts.attach(board.trace)?;
    black_box((
        bts,
        X86::probe(bus)?,
        Msr::probe(bus)?,
        I915::probe(board.gpu)?,
    ));
    _ = black_box([CState::core, CState::module, CState::package].map(|probe| probe(bus, seat)));
    _ = black_box([Rapl::core, Rapl::package].map(|probe| probe(bus, seat)));
    Ok(())
}

/// Special purpose registers that may hold anything.
pub struct Sprs {
    read: fn(u16) -> u64,
    write: fn(u16, u64),
}

impl SprBus for Sprs {
    fn read(&mut self, number: u16) -> u64 {
        (self.read)(number)
    }

    fn write(&mut self, number: u16, value: u64) {
        (self.write)(number, value);
    }

    fn is_model(&self) -> bool {
        false
    }
}

/// A GPU driver that may answer anything.
pub struct Driver(&'static dyn GpuDriver);

macro_rules! forward {
    ($(fn $name:ident($($arg:ident: $type:ty)?) $(-> $out:ty)?;)*) => {$(
        fn $name(&self, $($arg: $type)?) $(-> $out)? {
            self.0.$name($($arg)?)
        }
    )*};
}

impl GpuDriver for Driver {
    forward! {
        fn try_hold_power() -> bool;
        fn release_power();
        fn try_hold_forcewake() -> bool;
        fn release_forcewake();
        fn lock_registers();
        fn unlock_registers();
        fn is_awake(engine: Engine) -> bool;
        fn busy_time(engine: Engine) -> Option<u64>;
        fn track_busy_time(engine: Engine) -> Result<(), Error>;
        fn untrack_busy_time(engine: Engine);
        fn progress(engine: Engine) -> Option<Progress>;
        fn requested_frequency() -> Option<u32>;
        fn interrupts() -> Option<u64>;
    }
}
