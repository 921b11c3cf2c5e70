//! The flight recorder.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use kpmu::Claim;
use kpmu::hal::x86::Bus;
use kpmu::record::TraceRing;

use crate::rig::*;

#[test]
fn wrapped_ring_keeps_the_newest_branches_oldest_first() {
    let mut rig = Rig::snapshot(8192).tracing();
    assert_eq!(rig.msr(DEBUGCTL), 0x0c0);
    rig.branches(400);
    rig.stop();
    let [(run, branches)] = &read(rig.ring)[..] else {
        panic!("there should be one run");
    };
    assert_eq!((run.start, run.len), (1416, 8192));
    assert!(run.is_snapshot && !run.is_truncated);
    assert_eq!(*branches, numbers(60..=400));
    assert_eq!(read(rig.ring), [], "a snapshot is read once");
}

#[test]
fn ten_laps_raise_no_interrupt() {
    let mut rig = Rig::snapshot(8192).tracing();
    rig.cpu.unmask_pmi();
    assert_eq!(rig.window(), [0, 0, 8208, 8184]);
    rig.branches(3410);
    assert!(!rig.cpu.take_pmi());
    assert_eq!(rig.nmi(), Claim::NotMine);
    assert_eq!(read(rig.ring), []);
}

#[test]
fn counter_interrupt_does_not_rewind_the_ring() {
    let mut rig = Rig::snapshot(8192).tracing();
    rig.branches(10);
    rig.nmi();
    rig.branches(5);
    rig.stop();
    let (run, branches) = read(rig.ring).remove(0);
    assert_eq!((run.start, branches), (360, numbers(1..=15)));
}

#[test]
fn restart_goes_on_from_the_last_stop_and_only_the_newest_snapshot_is_read() {
    let mut rig = Rig::snapshot(8192).tracing();
    for _ in 0..200 {
        rig.branches(2);
        rig.del();
        assert_eq!((rig.add(), rig.start()), (Ok(()), Ok(())));
    }
    assert_eq!(read(rig.ring), [], "the ring is being overwritten");
    rig.stop();
    assert_eq!(read_branches(rig.ring), numbers(60..=400));
}

#[test]
fn head_at_the_end_of_the_ring_counts_as_its_start() {
    let mut rig = Rig::snapshot(8192).tracing();
    rig.branches(341);
    rig.stop();
    let (run, branches) = read(rig.ring).remove(0);
    assert_eq!((run.start, branches), (0, numbers(1..=341)));
}

#[test]
fn old_contents_of_the_pages_are_not_taken_for_branches() {
    let mut rig = Rig::snapshot(4096);
    let pages = chunks(&[4096]);
    (pages[0][0].words().iter()).for_each(|word| word.store(7, Relaxed));
    let ring = leak(TraceRing::snapshot(pages));
    rig.bts.attach(ring).unwrap();
    rig.cpu.map_trace_ring(Some(ring));
    rig.trace(&TRACE);
    rig.branches(2);
    rig.stop();
    assert_eq!(read_branches(ring), [1, 2]);
}

#[test]
fn read_resumes_within_a_snapshot_and_starts_over_with_a_newer_one() {
    let mut rig = Rig::snapshot(8192).tracing();
    let skip_100 = |ring: &TraceRing| {
        let outcome = ring.read(|_, branches| {
            branches.nth(99);
            ControlFlow::Break(())
        });
        outcome.unwrap();
    };
    rig.branches(400);
    rig.stop();
    skip_100(rig.ring);
    assert_eq!(read_branches(rig.ring), numbers(160..=400));

    for _ in 0..2 {
        skip_100(rig.ring);
        rig.start().unwrap();
        rig.branches(1);
        rig.stop();
    }
    assert_eq!(read_branches(rig.ring), numbers(62..=402));
}

#[test]
fn restart_in_the_middle_of_a_read_ends_it_before_any_overwritten_record() {
    let mut rig = Rig::snapshot(8192).tracing();
    rig.branches(400);
    rig.stop();
    let (ring, mut seen) = (rig.ring, Vec::new());
    let outcome = ring.read(|_, branches| {
        seen.extend(branches.take(2).map(|branch| branch.from));
        rig.start().unwrap();
        rig.branches(50);
        seen.extend(branches.map(|branch| branch.from));
        ControlFlow::Continue(())
    });
    assert_eq!((outcome, seen), (Ok(()), vec![60, 61]));
}
