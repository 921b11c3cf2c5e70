//! Hardware that lies, and callers that are safe but careless.

use std::sync::atomic::Ordering::Relaxed;

use kpmu::backend::bts::{Bts, PageTables};
use kpmu::model::x86::{Defect, Leaves, Model};
use kpmu::record::TraceRing;
use kpmu::{Claim, Error, Pmu};

use crate::rig::*;

const INDEX: u64 = 0x08;

/// Ways to spoil an index that is three records into its window.
const SPOILERS: [fn(u64) -> u64; 5] = [
    |_| 0,
    |_| u64::MAX,
    |index| index + 1,
    |index| index - 4 * 24,
    |index| index + 400 * 24,
];

#[test]
fn index_outside_its_window_ends_the_trace_and_publishes_only_the_gap() {
    for spoil in SPOILERS {
        let mut rig = Rig::streaming(FOUR_CHUNKS).tracing();
        rig.branches(3);
        (rig.field(INDEX)).store(spoil(rig.field(INDEX).load(Relaxed)), Relaxed);
        assert_eq!([rig.nmi(), rig.nmi()], [Claim::Maybe, Claim::NotMine]);
        assert_eq!((rig.event[0].is_running(), rig.msr(DEBUGCTL)), (false, 0));
        assert_eq!(read_extents(rig.ring), [(0, 0, true)]);

        rig.start().unwrap();
        rig.branches(1);
        rig.stop();
        assert_eq!(read_branches(rig.ring), [4]);
    }
}

#[test]
fn snapshot_with_an_index_outside_its_buffer_is_empty_and_truncated() {
    for spoil in SPOILERS {
        let mut rig = Rig::snapshot(8192).tracing();
        rig.branches(3);
        (rig.field(INDEX)).store(spoil(rig.field(INDEX).load(Relaxed)), Relaxed);
        rig.stop();
        let (run, branches) = read(rig.ring).remove(0);
        assert_eq!((run.is_truncated, branches), (true, vec![]));
    }
}

#[test]
fn registers_of_all_ones_or_all_zeros_are_no_device() {
    for value in [0, u64::MAX] {
        let cpu = Model::new(&Leaves::haswell_ult());
        cpu.inflict(Defect::AllStuck(value)).unwrap();
        assert!(matches!(probe(&cpu), Err(Error::NoDevice(_))));
    }
}

#[test]
fn ring_cannot_be_taken_away_or_replaced_under_a_running_trace() {
    let mut rig = Rig::streaming(FOUR_CHUNKS).tracing();
    let other = leak(TraceRing::streaming(chunks(&[4096])));
    assert!(is_busy(rig.bts.detach()) && is_busy(rig.bts.attach(other)));
    rig.stop();
    assert!(rig.bts.detach().is_ok());
    let base = rig.field(0x00).load(Relaxed);
    rig.cpu.map_trace_ring(None);
    assert!(
        rig.cpu.mapped_word(base).is_some(),
        "the store points at itself"
    );
}

#[test]
fn two_cpus_cannot_share_a_ring() {
    let mut rig = Rig::streaming(FOUR_CHUNKS);
    let mut second = probe(rig.cpu).unwrap();
    assert!(is_busy(second.attach(rig.ring)));
    rig.bts.detach().unwrap();
    assert_eq!(second.attach(rig.ring), Ok(()));
    drop(second);
    assert_eq!(rig.bts.attach(rig.ring), Ok(()));
}

#[test]
fn two_cpus_cannot_load_one_debug_store() {
    let mut rig = Rig::streaming(FOUR_CHUNKS).tracing();
    let cpu = Model::new(&Leaves::haswell_ult());
    let mut second = Bts::probe(&cpu, rig.tracers, rig.store, PageTables::Shared).unwrap();
    let mut event = rig.init_for_cpu(&TRACE).unwrap();
    assert!(is_busy(second.add(&mut event, &mut rig.alone.context())));
    assert_eq!(rig.window(), [0, 0, 4104, 8184]);
}

#[test]
fn event_added_on_one_cpu_cannot_be_started_on_another() {
    let mut rig = Rig::streaming(FOUR_CHUNKS).tracing();
    let mut other = Rig::streaming(FOUR_CHUNKS);
    rig.stop();
    let outcome = other
        .bts
        .start(&mut rig.event[0], &mut other.alone.context());
    assert!(matches!(outcome, Err(Error::Invalid(_))));
    assert_eq!(other.msr(DEBUGCTL), 0);
}

#[test]
fn driver_dropped_or_forgotten_in_mid_trace_leaves_the_hardware_inside_its_window() {
    for lose in [drop, std::mem::forget] {
        let mut rig = Rig::streaming(FOUR_CHUNKS).tracing();
        lose(std::mem::replace(&mut rig.bts, probe(rig.cpu).unwrap()));
        rig.branches(5000);
        assert!(rig.words(8184..32768).all(|word| word.load(Relaxed) == 0));
        assert!(is_busy(rig.bts.attach(rig.ring)));
    }
}
