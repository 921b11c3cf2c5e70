//! Measuring code that a maskable interrupt cannot sample.

use crate::perf::Cores;
use crate::{PLATFORM, Result, ensure, sync};
use kpmu::{Attr, Hardware, PmuSet, Privilege};

/// What `selftest` says of [`check_direct_reads`].
pub const DIRECT_READS: &str = "direct reads agree with the count, with interrupts off";

/// Measures a loop by direct reads, which ordinary reads just before and after must enclose.
pub fn check_direct_reads<P: PmuSet + Send>(cores: &Cores<P>) -> Result {
    const TURNS: u64 = 100_000;
    let _masked = sync::mask();
    let events = cores.this().events();
    let event = events.open(&Attr::hardware(Hardware::Cycles), Privilege::Kernel)?;
    let measure = || {
        let (first, reader) = (events.count(event)?, events.reader(event)?);
        let before = reader.count()?;
        PLATFORM.count_down(TURNS);
        Ok::<_, kpmu::Error>([first, before, reader.count()?, events.count(event)?])
    };
    let counts = measure();
    events.close(event)?;
    let counts @ [_, before, after, _] = counts?;
    ensure!(
        counts.is_sorted() && after - before >= TURNS / 4,
        "the reads gave {counts:?}"
    );
    Ok(())
}
