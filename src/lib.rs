//! `perf` for any kernel: event counters, samples, call stacks and branch traces.

#![no_std]
#![cfg_attr(
    not(test),
    deny(
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

mod attr;
pub mod backend;
mod error;
pub mod hal;
mod host;
mod kind;
#[cfg(feature = "model")]
pub mod model;
pub mod pmu;
mod probe;
pub mod record;
mod sched;
pub mod text;
mod time;

pub use attr::{Attr, Exclude, MAX_DEPTH, MAX_GROUP, Options, Privilege, Sampling};
pub use error::Error;
pub use host::Host;
pub use kind::{Hardware, Kind, Software};
pub use pmu::{Claim, Pmu, Tally};
pub use record::frame::{Frame, Mode, Stack, user_stack};
pub use record::log::Log;
pub use record::{Word, wire};
pub use sched::{
    Cpu, Events, Handle, PmuSet, Profiler, Reader, Reading, Slots, Socket, Status, Task, measure,
};
