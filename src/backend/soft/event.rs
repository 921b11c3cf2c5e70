//! A soft event, and its name.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::Software;

/// The longest name, in bytes.
const MAX_NAME: usize = 63;

pub(super) const UNREGISTERED: u32 = u32::MAX;

/// Something that happens in the kernel and can be counted. Declare it as a `static`, put it in
/// the [`Registry`](super::Registry), and fire it with [`probe!`](crate::probe).
#[derive(Debug)]
#[repr(align(64))] // Every CPU reads it in its probes, so no written data may share the line.
pub struct SoftEvent {
    /// The counters that want its hits.
    pub(super) running: AtomicU32,
    /// Its place in the registry, and in each CPU's tallies.
    pub(super) slot: AtomicU32,
    /// The counters that are open on it, or `UNREGISTERED`.
    pub(super) users: AtomicU32,
    pub(super) generic: Option<Software>,
    pub(super) callbacks: Option<Callbacks>,
    name: Name,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Callbacks {
    pub(super) allocate: fn(),
    pub(super) release: fn(),
}

impl SoftEvent {
    /// An event named `name`, which is tidied as FreeBSD does: in upper case, without leading,
    /// trailing or repeated underscores. It may then have 63 bytes.
    #[must_use]
    pub const fn new(name: &str) -> Self {
        Self::named(Name::EMPTY.push(name))
    }

    /// An event named `provider_module_function.name` in FreeBSD's manner. Parts may be empty.
    #[must_use]
    pub const fn from_parts(provider: &str, module: &str, function: &str, name: &str) -> Self {
        let prefix = Name::EMPTY.push(provider).push("_").push(module).push("_");
        Self::named(prefix.push(function).push(".").push(name))
    }

    /// One of perf's software events, such as `page-faults`. The clocks are the
    /// [clock PMU](crate::backend::clock)'s, and cannot be registered.
    #[must_use]
    pub const fn software(event: Software) -> Self {
        let mut this = Self::new(event.name());
        this.generic = Some(event);
        this
    }

    const fn named(name: Name) -> Self {
        Self {
            running: AtomicU32::new(0),
            slot: AtomicU32::new(UNREGISTERED),
            users: AtomicU32::new(UNREGISTERED),
            generic: None,
            callbacks: None,
            name,
        }
    }

    /// Has `allocate` called for each counter that is opened or inherited, and `release` for
    /// each that is closed, to switch the event's source on and off.
    ///
    /// They run with interrupts off, inside the call that opens or closes. They may use the
    /// registry and fire probes, but not call the [`Cpu`](crate::Cpu).
    #[must_use]
    pub const fn with_callbacks(mut self, allocate: fn(), release: fn()) -> Self {
        self.callbacks = Some(Callbacks { allocate, release });
        self
    }

    /// Its tidied name, or for one of perf's events, perf's. It is empty if it was too long.
    #[must_use]
    pub fn name(&self) -> &str {
        match (self.generic, self.name.bytes.get(..self.name.len)) {
            (Some(event), _) => event.name(),
            (None, bytes) => core::str::from_utf8(bytes.unwrap_or_default()).unwrap_or(""),
        }
    }

    /// Its config, from 0x20000 on, while it is registered.
    #[must_use]
    pub fn code(&self) -> Option<u64> {
        let slot = self.slot.load(Relaxed);
        (slot != UNREGISTERED).then_some(super::FIRST_CODE + u64::from(slot))
    }

    /// Whether a counter wants its hits: a started one of a CPU, or any of a task.
    #[inline(always)]
    #[must_use]
    pub fn is_armed(&self) -> bool {
        self.running.load(Relaxed) != 0
    }

    /// The index of its tallies. It is out of their range while it is not registered.
    #[inline(always)]
    pub(crate) fn tally(&self) -> usize {
        self.slot.load(Relaxed) as usize
    }

    /// Whether `name` means this event. Case is ignored, as are the differences between space,
    /// `_`, `-` and `.`, and a leading `soft-`.
    pub(super) fn answers_to(&self, name: &str) -> bool {
        let own = || loosely(self.name());
        own().eq(loosely(name)) || loosely("soft-").chain(own()).eq(loosely(name))
    }
}

fn loosely(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().map(|byte| match byte {
        b' ' | b'_' | b'.' => b'-',
        _ => byte.to_ascii_lowercase(),
    })
}

/// A name that is tidied as it is built.
#[derive(Clone, Copy, Debug)]
struct Name {
    bytes: [u8; MAX_NAME],
    /// It goes on counting past the end.
    len: usize,
    /// Underscores are written only once something follows them.
    owes_underscore: bool,
}

impl Name {
    const EMPTY: Self = Self {
        bytes: [0; MAX_NAME],
        len: 0,
        owes_underscore: false,
    };

    const fn push(mut self, text: &str) -> Self {
        let mut rest = text.as_bytes();
        while let [byte, tail @ ..] = rest {
            if *byte != b'_' {
                if self.owes_underscore {
                    self = self.push_byte(b'_');
                }
                self = self.push_byte(byte.to_ascii_uppercase());
            }
            self.owes_underscore = *byte == b'_' && self.len != 0;
            rest = tail;
        }
        self
    }

    const fn push_byte(mut self, byte: u8) -> Self {
        if let Some((_, [place, ..])) = self.bytes.split_at_mut_checked(self.len) {
            *place = byte;
        }
        self.len = self.len.saturating_add(1);
        self
    }
}
