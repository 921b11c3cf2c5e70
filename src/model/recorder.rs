//! A wrapper for any bus that logs its accesses and makes chosen ones go wrong.

use core::cell::Cell;
use core::fmt;

/// A bus whose every access passes through a [`Tape`].
///
/// It implements each hal trait that `B` does. The backend owns the recorder and the test keeps the
/// tape. For a bus trait of your own, send each method through the tape:
///
/// ```
/// use kpmu::model::{Access, Recorder, Tape};
///
/// trait Port {
///     fn input(&mut self, port: u16) -> u64;
/// }
///
/// impl<B: Port> Port for Recorder<'_, B> {
///     fn input(&mut self, port: u16) -> u64 {
///         self.tape.read(port, || self.bus.input(port))
///     }
/// }
///
/// struct Seven;
/// impl Port for Seven {
///     fn input(&mut self, _: u16) -> u64 {
///         7
///     }
/// }
///
/// let tape = Tape::new();
/// let mut bus = Recorder::new(Seven, &tape);
/// tape.fault_at(1);
/// assert_eq!([bus.input(0x40), bus.input(0x41)], [7, u64::MAX]);
/// assert_eq!(tape.accesses().next(), Some(Access::Read(0x40, 7)));
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Recorder<'t, B> {
    /// The wrapped bus.
    pub bus: B,
    /// Where accesses are logged. Several recorders may share one.
    pub tape: &'t Tape<'t>,
}

impl<'t, B> Recorder<'t, B> {
    /// Wraps `bus`.
    pub const fn new(bus: B, tape: &'t Tape<'t>) -> Self {
        Self { bus, tape }
    }
}

/// One access, as the backend saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// A register, and the value that reading it gave.
    Read(u64, u64),
    /// A register, and the value written to it.
    Write(u64, u64),
    /// A register whose read or write failed, by injection or in the wrapped bus.
    Fault(u64),
}

impl Access {
    /// The register that was accessed.
    #[must_use]
    pub const fn register(self) -> u64 {
        match self {
            Self::Read(register, _) | Self::Write(register, _) | Self::Fault(register) => register,
        }
    }

    /// Whether this is a write that reached the bus.
    #[must_use]
    pub const fn is_write(self) -> bool {
        matches!(self, Self::Write(..))
    }
}

/// How broken hardware falsifies what is read from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stuck {
    ones: u64,
    zeros: u64,
    register: Option<u64>,
}

impl Stuck {
    /// Reads are true.
    const NOTHING: Self = Self::bits(0, 0);
    /// Every read gives all ones, as from a device that has left the bus.
    pub const ALL_ONES: Self = Self::bits(u64::MAX, 0);
    /// Every read gives 0, as under a hypervisor that ignores the register.
    pub const ALL_ZEROS: Self = Self::bits(0, u64::MAX);

    /// The bits of `ones` always read as set, and those of `zeros` as clear.
    #[must_use]
    pub const fn bits(ones: u64, zeros: u64) -> Self {
        Self {
            ones,
            zeros,
            register: None,
        }
    }

    /// The same, in one register only.
    #[must_use]
    pub const fn only(mut self, register: u64) -> Self {
        self.register = Some(register);
        self
    }

    fn apply(self, register: u64, value: u64) -> u64 {
        match self.register {
            Some(only) if only != register => value,
            _ => (value | self.ones) & !self.zeros,
        }
    }
}

/// The log of a [`Recorder`], and the plan of what is to go wrong. It is for one thread.
///
/// Plans count accesses from the moment they are made: 0 is the next one. To try every access of an
/// operation in turn, repeat it with n = 0, 1, 2 … until [`Tape::is_armed`] is still true afterwards.
pub struct Tape<'t> {
    log: [Cell<Access>; Tape::CAPACITY],
    len: Cell<usize>,
    fault: Countdown<()>,
    call: Countdown<&'t dyn Fn()>,
    stuck: Cell<Stuck>,
}

impl<'t> Tape<'t> {
    /// How many accesses the log keeps. Later ones are only counted.
    pub const CAPACITY: usize = 1024;

    /// An empty log, with nothing planned.
    #[must_use]
    pub const fn new() -> Self {
        Self {
            log: [const { Cell::new(Access::Fault(0)) }; Tape::CAPACITY],
            len: Cell::new(0),
            fault: Countdown(Cell::new(None)),
            call: Countdown(Cell::new(None)),
            stuck: Cell::new(Stuck::NOTHING),
        }
    }

    /// The logged accesses, oldest first.
    pub fn accesses(&self) -> impl Iterator<Item = Access> {
        self.log.iter().take(self.len()).map(Cell::get)
    }

    /// The logged writes as (register, value), oldest first.
    pub fn writes(&self) -> impl Iterator<Item = (u64, u64)> {
        self.accesses().filter_map(|access| match access {
            Access::Write(register, value) => Some((register, value)),
            _ => None,
        })
    }

    /// The number of accesses since the log was last cleared.
    pub fn len(&self) -> usize {
        self.len.get()
    }

    /// Whether there was no access since the log was last cleared.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Empties the log. Plans stay.
    pub fn clear(&self) {
        self.len.set(0);
    }

    /// Makes the `n`th access from now fail, once, without reaching the bus.
    ///
    /// On a bus that cannot report failure, a read gives all ones and a write is lost.
    pub fn fault_at(&self, n: usize) {
        self.fault.0.set(Some((n, ())));
    }

    /// Runs `callback` once, just before the `n`th access from now: an NMI, or hardware that moves.
    ///
    /// The callback may use the bus and the tape.
    pub fn call_at(&self, n: usize, callback: &'t dyn Fn()) {
        self.call.0.set(Some((n, callback)));
    }

    /// Falsifies reads from now on.
    pub fn falsify(&self, stuck: Stuck) {
        self.stuck.set(stuck);
    }

    /// Whether a fault or a callback is still waiting for its access.
    pub fn is_armed(&self) -> bool {
        self.fault.0.get().is_some() || self.call.0.get().is_some()
    }

    /// Drops all plans, and makes reads true again.
    pub fn disarm(&self) {
        self.fault.0.set(None);
        self.call.0.set(None);
        self.stuck.set(Stuck::NOTHING);
    }

    /// Passes on a read of a bus that cannot fail.
    pub fn read(&self, register: impl Into<u64>, read: impl FnOnce() -> u64) -> u64 {
        self.try_read(register, (), || Ok(read()))
            .unwrap_or(u64::MAX)
    }

    /// Passes on a write to a bus that cannot fail.
    pub fn write(&self, register: impl Into<u64>, value: u64, write: impl FnOnce()) {
        let _lost = self.try_write(register, value, (), || {
            write();
            Ok(())
        });
    }

    /// Passes on a read that can fail.
    ///
    /// # Errors
    ///
    /// `fault` if one is planned for this access, or the error of `read`.
    pub fn try_read<E>(
        &self,
        register: impl Into<u64>,
        fault: E,
        read: impl FnOnce() -> Result<u64, E>,
    ) -> Result<u64, E> {
        let register = register.into();
        let value = self
            .pass(register, fault, read)
            .map(|value| self.stuck.get().apply(register, value))?;
        self.note(Access::Read(register, value));
        Ok(value)
    }

    /// Passes on a write, or any other call that can fail. Its answer is never falsified.
    ///
    /// # Errors
    ///
    /// `fault` if one is planned for this access, or the error of `write`.
    pub fn try_write<T, E>(
        &self,
        register: impl Into<u64>,
        value: u64,
        fault: E,
        write: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let register = register.into();
        let answer = self.pass(register, fault, write)?;
        self.note(Access::Write(register, value));
        Ok(answer)
    }

    /// Carries out the plans for one access, then the access unless it is to fail.
    fn pass<T, E>(
        &self,
        register: u64,
        fault: E,
        access: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let fails = self.fault.step().is_some();
        if let Some(callback) = self.call.step() {
            callback();
        }
        let result = if fails { Err(fault) } else { access() };
        result.inspect_err(|_| self.note(Access::Fault(register)))
    }

    fn note(&self, access: Access) {
        if let Some(entry) = self.log.get(self.len()) {
            entry.set(access);
        }
        self.len.set(self.len().saturating_add(1));
    }
}

impl Default for Tape<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Tape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.accesses()).finish()
    }
}

/// A value that comes due, once, after a number of steps.
struct Countdown<T>(Cell<Option<(usize, T)>>);

impl<T> Countdown<T> {
    fn step(&self) -> Option<T> {
        let (left, value) = self.0.take()?;
        let Some(left) = left.checked_sub(1) else {
            return Some(value);
        };
        self.0.set(Some((left, value)));
        None
    }
}

#[cfg(test)]
mod tests {
    use super::Access::{Fault, Read, Write};
    use super::*;

    #[test]
    fn injected_fault_hits_one_access_and_never_reaches_the_bus() {
        let (tape, register) = (Tape::new(), Cell::new(0));
        tape.fault_at(1);
        tape.write(1u8, 10, || register.set(10));
        tape.write(1u8, 20, || register.set(20));
        assert!(!tape.is_armed());
        assert_eq!(tape.read(1u8, || register.get()), 10);
        assert!(tape.accesses().eq([Write(1, 10), Fault(1), Read(1, 10)]));
    }

    #[test]
    fn callback_runs_before_its_access_and_may_use_the_tape() {
        let tape = Tape::new();
        let nmi = || tape.write(9u8, 9, || ());
        tape.call_at(1, &nmi);
        for register in 0..3u8 {
            tape.read(register, || 0);
        }
        let expected = [Read(0, 0), Write(9, 9), Read(1, 0), Read(2, 0)];
        assert!(tape.accesses().eq(expected));
    }

    #[test]
    fn stuck_bits_falsify_only_their_register() {
        let tape = Tape::new();
        tape.falsify(Stuck::bits(0b100, 0b001).only(5));
        assert_eq!(tape.read(5u8, || 0b011), 0b110);
        assert_eq!(tape.read(6u8, || 0b011), 0b011);
        tape.disarm();
        assert_eq!(tape.read(5u8, || 0b011), 0b011);
    }

    #[test]
    fn full_log_keeps_counting() {
        let tape = Tape::new();
        (0..2000).for_each(|value| tape.write(0u8, value, || ()));
        assert_eq!((tape.len(), tape.writes().count()), (2000, Tape::CAPACITY));
    }
}
