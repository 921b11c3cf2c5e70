//! Who reads a counter that several CPUs share.
//!
//! An MSR of a core, module, die or package reads the same on each of its CPUs, so exactly one of
//! them, the *reader*, takes its events. The others answer [`Error::Elsewhere`], and a tool that
//! opens an event on every CPU thus counts each domain once.
//!
//! The first CPU of a domain to come online is its reader. When it goes offline, the lowest of the
//! others takes over its role and its events.

mod topology;

use spin::mutex::SpinMutex;
pub(crate) use topology::Domain;
pub use topology::Topology;

use crate::Error;
use crate::pmu::Scope;

/// The readers of a machine whose CPUs are numbered below `CPUS`. One serves all PMUs.
///
/// ```
/// use kpmu::backend::readers::{Readers, Topology};
///
/// static READERS: Readers<64> = Readers::new();
///
/// // CPU 5 is a thread of core 2 in package 0.
/// let seat = READERS.seat(5, Topology::new(0, 2))?;
/// # Ok::<(), kpmu::Error>(())
/// ```
#[derive(Debug)]
pub struct Readers<const CPUS: usize>(SpinMutex<[Entry; CPUS]>);

/// A CPU's place among the [`Readers`], which each of its shared PMUs takes a copy of.
#[derive(Clone, Copy)]
pub struct Seat {
    table: &'static SpinMutex<[Entry]>,
    cpu: u32,
    pub(crate) topology: Topology,
}

/// PMUs come and go one by one, so each has readers of its own.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Role {
    CoreResidency,
    ModuleResidency,
    PackageResidency,
    CoreEnergy,
    PackageEnergy,
}

/// For each role that a CPU is online in: its domain, and whether it is the reader.
type Entry = [Option<(Domain, bool)>; Role::PackageEnergy as usize + 1];

impl<const CPUS: usize> Readers<CPUS> {
    /// A machine with no CPU online.
    #[must_use]
    pub const fn new() -> Self {
        Self(SpinMutex::new(
            [[None; Role::PackageEnergy as usize + 1]; CPUS],
        ))
    }

    /// The seat of the CPU numbered `cpu`. It takes no role until a PMU with it comes online.
    ///
    /// # Errors
    /// [`Error::StorageFull`] if `cpu` is not below `CPUS`.
    pub fn seat(&'static self, cpu: u32, topology: Topology) -> Result<Seat, Error> {
        let table = &self.0;
        let has_room = usize::try_from(cpu).is_ok_and(|cpu| cpu < CPUS);
        let seat = Seat {
            table,
            cpu,
            topology,
        };
        has_room.then_some(seat).ok_or(Error::StorageFull)
    }
}

impl<const CPUS: usize> Default for Readers<CPUS> {
    fn default() -> Self {
        Self::new()
    }
}

impl Seat {
    pub(crate) fn in_role(self, role: Role, scope: Scope) -> Member {
        Member {
            domain: self.topology.domain(scope),
            seat: self,
            role,
        }
    }
}

impl core::fmt::Debug for Seat {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Seat")
            .field("cpu", &self.cpu)
            .field("topology", &self.topology)
            .finish_non_exhaustive()
    }
}

/// One PMU of one CPU. Its methods take a lock, so they are not for an NMI.
#[derive(Debug)]
pub(crate) struct Member {
    seat: Seat,
    role: Role,
    pub(crate) domain: Domain,
}

impl Member {
    pub(crate) fn join(&self) {
        let mut table = self.seat.table.lock();
        let is_reader = self
            .reader_in(&table)
            .is_none_or(|cpu| cpu == self.seat.cpu);
        self.enter(&mut table, Some((self.domain, is_reader)));
    }

    pub(crate) fn leave(&self) {
        let mut table = self.seat.table.lock();
        self.enter(&mut table, None);
        if self.reader_in(&table).is_none() {
            let mut online =
                (table.iter_mut()).filter_map(|it| it.get_mut(self.role as usize)?.as_mut());
            if let Some((_, is_reader)) = online.find(|(domain, _)| *domain == self.domain) {
                *is_reader = true;
            }
        }
    }

    pub(crate) fn reader(&self) -> Option<u32> {
        self.reader_in(&self.seat.table.lock())
    }

    /// Refuses an event unless this CPU is the reader.
    pub(crate) fn admit(&self) -> Result<(), Error> {
        match self.reader() {
            Some(cpu) if cpu == self.seat.cpu => Ok(()),
            Some(cpu) => Err(Error::Elsewhere { cpu }),
            None => Err(Error::NoDevice(
                "no CPU that can read the counter is online",
            )),
        }
    }

    fn reader_in(&self, table: &[Entry]) -> Option<u32> {
        let reads =
            |entry: &Entry| entry.get(self.role as usize) == Some(&Some((self.domain, true)));
        table.iter().position(reads).map(|cpu| cpu as u32)
    }

    fn enter(&self, table: &mut [Entry], state: Option<(Domain, bool)>) {
        let entry = table.get_mut(self.seat.cpu as usize);
        if let Some(slot) = entry.and_then(|entry| entry.get_mut(self.role as usize)) {
            *slot = state;
        }
    }
}
