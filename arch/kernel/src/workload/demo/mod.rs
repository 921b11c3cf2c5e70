//! Ordinary kernel work on four tasks, for a flame graph with something in it.
//!
//! Functions here have plain symbols and are not inlined, as if each lived in a file of a C kernel.

mod cache;
mod disk;
mod memory;
mod network;

use crate::paging::Area;
use crate::random::Random;
use crate::{Result, task, time};

#[unsafe(no_mangle)]
#[inline(never)]
pub(super) fn demo(millis: u64) -> Result {
    let end = time::after_millis(millis);
    let area = Area::new()?;
    let workers = [
        task::spawn("net-rx", move || repeat_until(end, 1, network::net_poll)),
        task::spawn("disk-io", move || repeat_until(end, 2, disk::disk_flush)),
        task::spawn("file-server", move || {
            repeat_until(end, 3, cache::serve_request)
        }),
    ];
    repeat_until(end, 4, |random| memory::reclaim_pages(&area, random));
    for worker in workers {
        worker.join();
    }
    cache::clear();
    Ok(())
}

#[inline(always)]
fn repeat_until(end: u64, seed: u64, mut work: impl FnMut(&mut Random)) {
    let mut random = Random::new(seed);
    loop {
        work(&mut random);
        if time::now() >= end {
            break;
        }
    }
}
