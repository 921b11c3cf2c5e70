//! The commands that measure: `list`, `stat`, `record`, `selftest` and `stress`.

mod counter;
mod direct;
mod options;
pub(crate) mod record;
pub(crate) mod recording;
pub(crate) mod selftest;
mod session;
pub(crate) mod stat;
pub(crate) mod stress;

pub use counter::Counter;
pub use direct::{DIRECT_READS, check_direct_reads};
pub use session::Session;
pub use stat::count;

use crate::perf::profiler;
use crate::{Error, Result, cpu, ensure, error, print};
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::ControlFlow;
use kpmu::Attr;
use kpmu::pmu::{Description, Encoding};
use kpmu::record::{Record, Ring};
use kpmu::text::{self, Group};

pub(crate) fn list(words: &[&str]) -> Result {
    ensure!(words.is_empty(), "usage: list");
    // The table is made with interrupts masked, which is no time to wait for a UART.
    let mut table = String::new();
    text::list(profiler(), &mut table)?;
    print!("{table}");
    Ok(())
}

/// A PMU of the calling CPU, and its events.
struct Found {
    pmu: Description,
    events: Vec<(String, Encoding)>,
}

fn find_pmus() -> Result<Vec<Found>> {
    let mut found = Vec::new();
    profiler().for_each_pmu(&mut |pmu| {
        let mut events = Vec::new();
        pmu.events(&mut |name, encoding| events.push((name.into(), encoding)));
        let pmu = pmu.describe();
        found.push(Found { pmu, events });
    })?;
    Ok(found)
}

fn attr_of(encoding: Encoding) -> Attr<'static> {
    let mut attr = Attr::new(encoding.kind, encoding.config);
    attr.config1 = encoding.config1;
    attr
}

fn parse_events<'a>(strings: &[&'a str]) -> Result<Vec<Group<'a>>> {
    let groups = strings
        .iter()
        .flat_map(|string| text::parse(string, profiler()));
    groups.map(|group| group.map_err(Error::new)).collect()
}

fn cannot_open(attrs: &[Attr], why: kpmu::Error) -> Error {
    let names: Vec<_> = attrs.iter().map(|attr| attr.name).collect();
    match names[..] {
        [name] => error!("cannot open {name}: {why}"),
        _ => error!("cannot open {{{}}}: {why}", names.join(",")),
    }
}

fn rings() -> impl Iterator<Item = &'static Ring> {
    (0..cpu::count()).filter_map(|cpu| profiler().ring(cpu))
}

/// Takes what is in every ring.
pub fn read_rings(mut visit: impl FnMut(Record)) -> Result {
    for ring in rings() {
        ring.read(|record| {
            visit(record);
            ControlFlow::Continue(())
        })?;
    }
    Ok(())
}

/// Empties every ring, and limits it to so many words.
pub fn reset_rings(words: usize) -> Result {
    read_rings(|_| {})?;
    for cpu in (0..cpu::count()).filter(|&cpu| profiler().ring(cpu).is_some()) {
        let owner = crate::perf::Owner::Cpu(cpu);
        counter::at_home(&owner, |_| profiler().set_ring_limit(cpu, words))?;
    }
    Ok(())
}

/// The samples that have been taken so far, and how many of them were lost.
fn taken_and_lost() -> (u64, u64) {
    let stats = rings().map(Ring::stats);
    stats.fold((0, 0), |(taken, lost), ring| {
        (taken + ring.taken, lost + ring.lost)
    })
}
