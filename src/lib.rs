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
#![allow(dead_code, unused_imports)]

mod attr;
pub mod backend;
mod error;
pub mod hal;
mod host;
mod kind;
#[cfg(feature = "model")]
pub mod model;
pub mod pmu;
pub mod record;
mod time;

pub use attr::{Attr, Exclude, MAX_DEPTH, MAX_GROUP, Options, Privilege, Sampling};
pub use error::Error;
pub use host::Host;
pub use kind::{Hardware, Kind, Software};
pub use pmu::{Claim, Pmu, Tally};
pub use record::frame::{Frame, Mode, Stack, user_stack};
pub use record::{Word, wire};
