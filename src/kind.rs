//! Event types, and the events that mean the same on every machine. The numbers are perf's.

/// Which PMU an event is meant for: perf's `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::exhaustive_structs, reason = "perf's type is this number")]
pub struct Kind(pub u32);

impl Kind {
    /// A [`Hardware`] event.
    pub const HARDWARE: Self = Self(0);
    /// A [`Software`] event.
    pub const SOFTWARE: Self = Self(1);
    /// A cache event. Its config is `cache | operation << 8 | result << 16`.
    pub const CACHE: Self = Self(3);
    /// An event of the core PMU, in the hardware's own code.
    pub const RAW: Self = Self(4);

    /// The type of the PMU with this name.
    ///
    /// It is a hash of the name, so it needs no registration and is the same on every CPU and
    /// in every boot. It never equals one of the constants.
    #[must_use]
    pub const fn named(name: &str) -> Self {
        // FNV-1a.
        let mut hash: u32 = 0x811c_9dc5;
        let mut rest = name.as_bytes();
        while let [byte, tail @ ..] = rest {
            hash = (hash ^ *byte as u32).wrapping_mul(0x0100_0193);
            rest = tail;
        }
        Self(hash >> 2 | 1 << 30)
    }
}

macro_rules! named_events {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $config:literal, $name:literal;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $(#[doc = concat!("`", $name, "`")] $variant = $config,)*
        }

        impl $type {
            /// The event with this config.
            #[must_use]
            pub const fn from_config(config: u64) -> Option<Self> {
                match config {
                    $($config => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The name that perf gives it.
            #[must_use]
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

named_events! {
    /// A generic event of the core PMU.
    Hardware {
        Cycles = 0, "cycles";
        Instructions = 1, "instructions";
        CacheReferences = 2, "cache-references";
        CacheMisses = 3, "cache-misses";
        Branches = 4, "branches";
        BranchMisses = 5, "branch-misses";
        BusCycles = 6, "bus-cycles";
        StalledCyclesFrontend = 7, "stalled-cycles-frontend";
        StalledCyclesBackend = 8, "stalled-cycles-backend";
        RefCycles = 9, "ref-cycles";
    }
}

named_events! {
    /// A generic event that the kernel produces.
    Software {
        CpuClock = 0, "cpu-clock";
        TaskClock = 1, "task-clock";
        PageFaults = 2, "page-faults";
        ContextSwitches = 3, "context-switches";
        CpuMigrations = 4, "cpu-migrations";
        MinorFaults = 5, "minor-faults";
        MajorFaults = 6, "major-faults";
        AlignmentFaults = 7, "alignment-faults";
        EmulationFaults = 8, "emulation-faults";
    }
}
