//! A fault, or an NMI, at every register access in turn; and hardware that lies.

use std::cell::Cell;

use kpmu::backend::x86::X86;
use kpmu::model::{Recorder, Tape};

use crate::rig::*;

/// Opens, counts, samples, moves and stops. Says whether anything was reported as failed, and
/// otherwise checks that every count and sample is there.
fn whole_life(rig: &Rig) -> bool {
    let events = rig.cpu.events();
    let attrs = [BRANCHES.period(100), INSTRUCTIONS];
    let opened: Vec<_> = attrs.iter().flat_map(|attr| rig.try_open(*attr)).collect();
    let mut is_reported = opened.len() != attrs.len();
    for _ in 0..3 {
        rig.run(100);
        for &event in &opened {
            is_reported |= rig.status(event) == Status::Failed;
            events.disable(event).unwrap();
            is_reported |= rig.status(event) == Status::Failed;
            is_reported |= events.enable(event).is_err();
        }
    }
    let readings: Vec<_> = opened
        .iter()
        .map(|&event| events.read(event).unwrap())
        .collect();
    is_reported |= readings.iter().any(|it| it.status == Status::Failed);
    assert!(readings.iter().all(|it| it.count <= 300));
    let samples = rig.samples();
    if !is_reported {
        assert!(
            readings.iter().all(|it| it.count == 300),
            "{readings:?} {:x?}",
            rig.tape
        );
        assert_eq!(samples, [100; 3]);
    }
    opened.into_iter().for_each(|event| rig.close(event));
    is_reported
}

#[test]
fn fault_at_any_access_is_reported_or_harmless_and_leaks_nothing() {
    for leaves in every_design() {
        let mut reports = 0;
        for at in 0.. {
            let rig = Rig::new(&leaves);
            rig.tape.fault_at(at);
            reports += u32::from(whole_life(&rig));
            if rig.tape.is_armed() {
                break;
            }
            assert!(
                !rig.model.is_watching(),
                "a fault at access {at} left a counter on"
            );
            assert_ne!(rig.nmi(), Claim::Mine, "after a fault at access {at}");
            assert!(!whole_life(&rig), "a fault at access {at} did lasting harm");
        }
        assert!(reports > 5);
    }
}

#[test]
fn nmi_at_any_access_loses_nothing_and_is_not_claimed() {
    for leaves in every_design() {
        for at in 0.. {
            let (rig, claim) = (leak(Rig::new(&leaves)), leak(Cell::new(None)));
            rig.tape
                .call_at(at, leak(move || claim.set(Some(rig.nmi()))));
            assert!(!whole_life(rig));
            if rig.tape.is_armed() {
                assert!(at > 20);
                break;
            }
            assert_eq!(claim.get(), Some(Claim::Deferred));
            assert!(!rig.model.is_pmi_masked() && !rig.model.is_watching());
        }
    }
}

#[test]
fn fault_at_any_access_of_the_probe_gives_a_reason_or_a_pmu() {
    for leaves in every_design() {
        for at in 0.. {
            let (model, tape) = (Model::new(&leaves), Tape::new());
            tape.fault_at(at);
            let outcome = X86::probe(Recorder::new(&model, &tape)).map(drop);
            assert!(matches!(outcome, Ok(()) | Err(Error::NoDevice(_))));
            assert!(!model.is_watching());
            if tape.is_armed() {
                assert_eq!(outcome, Ok(()));
                break;
            }
        }
    }
}

#[test]
fn registers_that_turn_to_ones_or_zeros_give_bounded_work_and_sane_counts() {
    for leaves in every_design() {
        for stuck in [Stuck::ALL_ONES, Stuck::ALL_ZEROS] {
            let rig = Rig::new(&leaves);
            let events = [BRANCHES.period(100), INSTRUCTIONS].map(|attr| rig.open(attr));
            rig.run(50);
            let before = events.map(|event| rig.count(event));
            rig.tape.falsify(stuck);
            assert!(rig.accesses(|| rig.nmi()).len() < 500);
            for (event, before) in events.into_iter().zip(before) {
                assert!((before..20_000).contains(&rig.count(event)));
                rig.close(event);
            }
        }
    }
}
