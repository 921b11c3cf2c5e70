//! Workloads that take a known number of page faults.

use crate::paging::Area;
use crate::sync::Lock;
use crate::{Result, cpu, task};
use alloc::sync::Arc;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// `tasks` moves on to the next CPU after this many faults.
const FAULTS_PER_VISIT: u64 = 16;

#[unsafe(no_mangle)]
#[inline(never)]
pub(super) fn faults(count: u64) -> Result {
    let area = Area::new()?;
    for _ in 0..count {
        area.fault_once();
    }
    Ok(())
}

/// How many rounds each of the two tasks has finished.
#[derive(Default)]
struct Rounds {
    ours: AtomicU64,
    theirs: AtomicU64,
}

fn wait_for(rounds: &AtomicU64, round: u64) {
    while rounds.load(SeqCst) < round {
        task::park();
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
pub(super) fn tasks(count: u64) -> Result {
    let area = Area::new()?;
    let rounds = Arc::new(Rounds::default());
    let outcome = Arc::new(Lock::new(Ok(())));
    let bystander = task::Builder::new("bystander").unrelated().spawn({
        let (rounds, outcome, partner) = (rounds.clone(), outcome.clone(), task::current());
        move || {
            let result = stand_by(count, &rounds, &partner);
            *outcome.lock() = result;
            rounds.theirs.store(u64::MAX, SeqCst);
            partner.unpark();
        }
    });
    for round in 1..=count {
        area.fault_once();
        rounds.ours.store(round, SeqCst);
        bystander.unpark();
        wait_for(&rounds.theirs, round);
        if round % FAULTS_PER_VISIT == 0 {
            let here = cpu::this().id();
            let next = cpu::all_online().map(cpu::Cpu::id).find(|&id| id > here);
            task::move_to(next.or(Some(0)));
        }
    }
    task::move_to(None);
    bystander.join();
    outcome.lock().clone()
}

#[inline(never)]
fn stand_by(count: u64, rounds: &Rounds, partner: &task::Task) -> Result {
    let area = Area::new()?;
    for round in 1..=count {
        wait_for(&rounds.ours, round);
        area.fault_once();
        area.fault_once();
        rounds.theirs.store(round, SeqCst);
        partner.unpark();
    }
    Ok(())
}
