//! Modelled CPUs under the real core, each with all of these PMUs.

use kpmu::backend::cstate::CState;
use kpmu::backend::msr::Msr;
use kpmu::backend::rapl::Rapl;
use kpmu::backend::readers::{Readers, Seat, Topology};
use kpmu::model::x86::{Leaves, Model};
use kpmu::model::{Access, ManualHost, Recorder, Tape};
use kpmu::pmu::Catalog;
use kpmu::{Attr, Cpu, Error, Handle, Kind, Pmu, Privilege, Socket};

pub const CORE: Kind = Kind::named("cstate_core");
pub const MODULE: Kind = Kind::named("cstate_module");
pub const PACKAGE: Kind = Kind::named("cstate_pkg");
pub const DIE: Kind = Kind::named("cstate_die");
pub const POWER: Kind = Kind::named("power");
pub const POWER_CORE: Kind = Kind::named("power_core");
pub const MSR: Kind = Kind::named("msr");

pub const CORE_C6: Attr = Attr::new(CORE, 2);
pub const PACKAGE_C6: Attr = Attr::new(PACKAGE, 2);

type Bus = Recorder<'static, &'static Model>;
type Residency = Socket<CState<Bus>>;
type Energy = Socket<Rapl<Bus>>;
type Pmus = (
    Residency,
    Residency,
    Residency,
    Energy,
    Energy,
    Socket<Msr<Bus>>,
);

pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// An Intel processor with a TSC, APERF and architectural perfmon.
pub fn intel(family: u16, model: u8) -> Leaves {
    Leaves::intel(family, model)
        .edit(1, 0, |leaf| leaf.edx = 1 << 4)
        .edit(6, 0, |leaf| leaf.ecx = 1)
        .with(0xa, 0, [0x0730_0403, 0, 0, 0x603])
}

/// An AMD processor with a TSC and energy counters.
pub fn amd(family: u16, model: u8) -> Leaves {
    Leaves::amd(family, model)
        .edit(1, 0, |leaf| leaf.edx = 1 << 4)
        .edit(0x8000_0007, 0, |leaf| leaf.edx = 1 << 14)
}

pub fn lone_seat() -> Seat {
    let readers = leak(Readers::<1>::new());
    readers.seat(0, Topology::new(0, 0)).unwrap()
}

/// Why a probe found nothing.
#[track_caller]
pub fn absence<T: std::fmt::Debug>(outcome: Result<T, Error>) -> &'static str {
    match outcome {
        Err(Error::NoDevice(why)) => why,
        other => panic!("{other:?} should have been no device"),
    }
}

/// A PMU's events, with their configs.
pub fn events(pmu: &dyn Pmu) -> Vec<(String, u64)> {
    let mut events = Vec::new();
    pmu.events(&mut |name, encoding| events.push((name.into(), encoding.config)));
    events
}

pub struct Thread {
    pub core: Cpu<&'static ManualHost, Pmus>,
    pub cpu: &'static Model,
    pub host: &'static ManualHost,
    pub tape: &'static Tape<'static>,
}

impl Thread {
    /// The only CPU of its machine.
    pub fn alone(leaves: &Leaves) -> Self {
        Self::on(Model::new(leaves))
    }

    pub fn on(cpu: Model) -> Self {
        Self::new(0, cpu, lone_seat())
    }

    fn new(id: u32, cpu: Model, seat: Seat) -> Self {
        let (cpu, host, tape) = (leak(cpu), leak(ManualHost::new()), leak(Tape::new()));
        let pmus: Pmus = (
            Socket::new("cstate_core"),
            Socket::new("cstate_module"),
            Socket::new("cstate_pkg"),
            Socket::new("power"),
            Socket::new("power_core"),
            Socket::new("msr"),
        );
        let (core, bus) = (Cpu::new(id, host, pmus, &[]), Recorder::new(cpu, tape));
        let plugged = [
            core.plug(|it| &mut it.0, CState::core(bus, seat)),
            core.plug(|it| &mut it.1, CState::module(bus, seat)),
            core.plug(|it| &mut it.2, CState::package(bus, seat)),
            core.plug(|it| &mut it.3, Rapl::package(bus, seat)),
            core.plug(|it| &mut it.4, Rapl::core(bus, seat)),
            core.plug(|it| &mut it.5, Msr::probe(bus)),
        ];
        assert_eq!(plugged, [Ok(()); 6]);
        core.set_clock_rate(1000).unwrap();
        core.online().unwrap();
        Self {
            core,
            cpu,
            host,
            tape,
        }
    }

    pub fn try_open(&self, attr: Attr) -> Result<Handle, Error> {
        self.core.events().open(&attr, Privilege::Kernel)
    }

    #[track_caller]
    pub fn open(&self, attr: Attr) -> Handle {
        self.try_open(attr).unwrap()
    }

    #[track_caller]
    pub fn count(&self, event: Handle) -> u64 {
        self.core.events().count(event).unwrap()
    }

    #[track_caller]
    pub fn set(&self, msr: u32, value: u64) {
        self.cpu.set_meter(msr, value).unwrap();
    }

    /// What an event counts while an MSR goes from one value to another.
    #[track_caller]
    pub fn measure(&self, attr: Attr, msr: u32, from: u64, to: u64) -> u64 {
        self.set(msr, from);
        let event = self.open(attr);
        self.set(msr, to);
        let count = self.count(event);
        self.core.events().close(event).unwrap();
        count
    }

    /// The events of a PMU, if it is there.
    pub fn events(&self, kind: Kind) -> Option<Vec<(String, u64)>> {
        let mut found = None;
        let outcome = self.core.for_each_pmu(&mut |pmu| {
            if (pmu.describe().kind, pmu.describe().absent) == (kind, None) {
                found = Some(events(pmu));
            }
        });
        outcome.unwrap();
        found
    }

    /// Their names with commas between, or `-`.
    pub fn names(&self, kind: Kind) -> String {
        let names = |events: Vec<(String, u64)>| events.into_iter().map(|it| it.0).collect();
        let names: Vec<String> = self.events(kind).map_or(vec!["-".into()], names);
        names.join(",")
    }

    pub fn has_touched(&self, msr: u64) -> bool {
        self.tape.accesses().any(|access| access.register() == msr)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        assert!(!self.tape.accesses().any(Access::is_write));
    }
}

/// CPUs at these places, brought online in order.
pub fn machine<const N: usize>(leaves: &Leaves, places: [Topology; N]) -> [Thread; N] {
    let readers = leak(Readers::<N>::new());
    std::array::from_fn(|id| {
        let seat = readers.seat(id as u32, places[id]).unwrap();
        Thread::new(id as u32, Model::new(leaves), seat)
    })
}

/// Takes a CPU offline as a kernel would, and says which CPUs took events over.
pub fn unplug(machine: &[Thread], id: usize) -> Vec<u32> {
    let heirs: Vec<_> = machine[id].core.offline().unwrap().collect();
    for &heir in &heirs {
        (machine[heir as usize].core.adopt(&machine[id].core)).unwrap();
    }
    heirs
}

/// The CPUs that accept an event.
pub fn readers(machine: &[Thread], attr: Attr) -> Vec<u32> {
    let accepts = |thread: &&Thread| match thread.try_open(attr) {
        Ok(event) => thread.core.events().close(event).is_ok(),
        Err(Error::Elsewhere { .. } | Error::Offline) => false,
        Err(error) => panic!("{error}"),
    };
    (machine.iter().filter(accepts).map(|it| it.core.id())).collect()
}
