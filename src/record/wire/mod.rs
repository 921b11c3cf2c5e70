//! The wire format: records packed into short lines of printable ASCII.
//!
//! A kernel writes with an [`Encoder`]. A reader finds lines in a log with [`find`], checks each
//! with [`Line::parse`] and takes it apart with a [`Decoder`]. `docs/wire-format.md` has the layout.
//!
//! ```
//! use kpmu::wire::{Decoder, Encoder, Line, MAX_PAYLOAD, Record, Sample};
//!
//! let mut sample = Sample::new(0xffff_ffff_8010_2030);
//! sample.kernel = &[0xffff_ffff_8010_0040];
//!
//! let mut log = String::new();
//! let mut encoder = Encoder::new();
//! encoder.sample(&mut log, &sample)?;
//! encoder.end(&mut log)?;
//!
//! let mut payload = [0; MAX_PAYLOAD];
//! let line = Line::parse(log.as_bytes(), &mut payload)?;
//! let mut samples = 0;
//! Decoder::new().decode(line.records, |record| {
//!     if let Record::Sample(decoded) = record {
//!         assert_eq!(decoded, sample);
//!         samples += 1;
//!     }
//! });
//! assert_eq!(samples, 1);
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```

mod bytes;
mod context;
mod decode;
mod encode;
mod image;
mod line;
mod path;
mod records;

pub use decode::{Branches, Decoder, Record, Skipped};
pub use encode::Encoder;
pub use image::{Identity, Image, Map};
pub use line::{Line, LineError, find};
pub use records::{Arch, Branch, Event, Lost, Rate, Sample, Stream, Task, Throttle, Trace, Word};

/// The version of the format that this crate writes and reads.
pub const VERSION: u32 = 1;

/// The most bytes that a line carries, its header and checksum included.
pub const MAX_PAYLOAD: usize = 192;

/// The most characters in a line, its line feed included.
pub const MAX_LINE: usize = line::PREFIX.len() + MAX_PAYLOAD / 4 * 5 + line::SUFFIX.len();

/// The most kernel frames, and the most user frames, in a sample. Further callers are left out.
pub const MAX_FRAMES: usize = 512;

/// The most bytes in a name. A longer one is cut.
pub const MAX_NAME: usize = 96;

/// Record types.
mod kind {
    pub const PADDING: u8 = 0;
    pub const STREAM: u8 = 1;
    pub const IMAGE: u8 = 2;
    pub const MAP: u8 = 3;
    pub const EVENT: u8 = 4;
    pub const TASK: u8 = 5;
    pub const SAMPLE: u8 = 6;
    pub const FRAMES: u8 = 7;
    pub const LOST: u8 = 8;
    pub const THROTTLE: u8 = 9;
    pub const UNTHROTTLE: u8 = 10;
    pub const TRACE: u8 = 11;
    pub const END: u8 = 12;
}

/// The bits of each record's flags field, and the tags of an identity.
mod flag {
    pub const SAMPLE_USER_MODE: u64 = 1 << 0;
    pub const SAMPLE_SOURCE: u64 = 1 << 1;
    pub const SAMPLE_PERIOD: u64 = 1 << 2;
    pub const SAMPLE_USER_FRAMES: u64 = 1 << 3;
    pub const SAMPLE_CARRIED: u64 = 1 << 4;

    pub const EVENT_EXCLUDE_USER: u64 = 1 << 0;
    pub const EVENT_EXCLUDE_KERNEL: u64 = 1 << 1;
    pub const EVENT_EXCLUDE_HYPERVISOR: u64 = 1 << 2;
    pub const EVENT_FREQUENCY: u64 = 1 << 3;
    pub const EVENT_MODEL: u64 = 1 << 4;
    pub const EVENT_CLOCK: u64 = 1 << 5;
    pub const EVENT_BRANCH_TRACE: u64 = 1 << 6;

    pub const TRACE_TRUNCATED: u64 = 1 << 0;
    pub const TRACE_SNAPSHOT: u64 = 1 << 1;

    pub const IDENTITY_NONE: u8 = 0;
    pub const IDENTITY_BUILD_ID: u8 = 1;
    pub const IDENTITY_HASH: u8 = 2;

    pub const fn when(condition: bool, flag: u64) -> u64 {
        if condition { flag } else { 0 }
    }
}
