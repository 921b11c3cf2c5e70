//! A workload that shares its CPU with a busier task, whose work a per-task count must leave out.

use crate::{PLATFORM, Result, cpu, task};

pub(super) fn rival(turns: u64) -> Result {
    let here = cpu::this().id();
    let rival = task::Builder::new("bystander").unrelated().on_cpu(here);
    let rival = rival.spawn(move || PLATFORM.count_down(turns.max(1).saturating_mul(2)));
    task::move_to(Some(here));
    PLATFORM.count_down(turns.max(1));
    rival.join();
    Ok(())
}
