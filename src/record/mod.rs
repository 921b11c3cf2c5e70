//! Getting samples out: the ring that holds them, and the records that it gives.

mod described;
pub(crate) mod frame;
pub(crate) mod log;
mod reader;
mod registers;
mod ring;
mod trace;
mod waiting;
pub mod wire;
mod writer;

pub use reader::{Addresses, Record, Sample};
pub use ring::{Ring, RingStats, Word};
pub use trace::{Branches, Page, Run, TraceRing};
pub(crate) use trace::{Lease, Outcome, RECORD, Source, TraceWriter};
pub(crate) use writer::{SampleHead, Writer};
