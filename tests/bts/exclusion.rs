//! Who may trace at the same time.

use kpmu::hal::x86::Bus;
use kpmu::model::x86::Leaves;
use kpmu::pmu::Request;
use kpmu::record::TraceRing;
use kpmu::{Error, Pmu, Privilege};

use crate::rig::*;

const FOR_TASK: Request = Request::for_task(&TRACE, Privilege::Kernel);

#[test]
fn lbr_and_bts_exclude_each_other_until_the_last_user_is_gone() {
    let mut rig = Rig::streaming(FOUR_CHUNKS);
    let tracers = rig.tracers;
    let [first, second] = [(); 2].map(|()| tracers.reserve_lbr().unwrap());
    drop(first);
    assert!(is_busy(rig.init(FOR_TASK)));
    drop(second);

    for mut event in [(); 2].map(|()| rig.init(FOR_TASK).unwrap()) {
        assert!(is_busy(tracers.reserve_lbr()));
        rig.bts.destroy(&mut event);
        rig.bts.destroy(&mut event);
    }
    assert!(tracers.reserve_lbr().is_ok());
}

#[test]
fn processor_trace_coexists_from_goldmont_and_ice_lake_on() {
    let skylake = (0x5e, 4, false);
    let (goldmont, ice_lake) = ((0x5c, 4, true), (0x7e, 5, true));
    for (model, version, coexists) in [skylake, goldmont, ice_lake] {
        let leaves = Leaves::haswell_ult()
            .edit(1, 0, |it| {
                it.eax = (model >> 4) << 16 | 0x600 | (model & 0xf) << 4
            })
            .edit(0xa, 0, |it| it.eax = it.eax & !0xff | version);
        let mut rig = Rig::new(&leaves, FOUR_CHUNKS, TraceRing::streaming);
        let reservation = rig.tracers.reserve_processor_trace().unwrap();
        assert_eq!(rig.init(FOR_TASK).is_ok(), coexists);
        drop(reservation);
        rig.init(FOR_TASK).unwrap();
        assert_eq!(rig.tracers.reserve_processor_trace().is_ok(), coexists);
    }
}

#[test]
fn events_of_tasks_and_of_cpus_do_not_coexist() {
    let mut rig = Rig::streaming(FOUR_CHUNKS);
    let mut event = rig.init(FOR_TASK).unwrap();
    assert!(is_busy(rig.init_for_cpu(&TRACE)));
    rig.bts.destroy(&mut event);
    rig.init_for_cpu(&TRACE).unwrap();
    assert!(is_busy(rig.init(FOR_TASK)));
}

#[test]
fn refused_event_leaves_no_claim() {
    let mut rig = Rig::streaming(FOUR_CHUNKS);
    let denied = rig.init(Request::for_task(&TRACE, Privilege::User));
    assert!(matches!(denied, Err(Error::Denied(_))));
    for in_use in [0x1, 0xc0] {
        rig.cpu.write_msr(DEBUGCTL, in_use).unwrap();
        assert!(is_busy(rig.init(FOR_TASK)));
    }
    assert!(rig.tracers.reserve_lbr().is_ok());
}

#[test]
fn cpu_traces_for_one_event_at_a_time() {
    let mut rig = Rig::streaming(FOUR_CHUNKS).tracing();
    let mut other = rig.init_for_cpu(&TRACE).unwrap();
    assert!(is_busy(rig.bts.add(&mut other, &mut rig.alone.context())));
    rig.bts.del(&mut other, &mut rig.alone.context());
    assert_eq!(rig.msr(DEBUGCTL), 0x1c0, "the first goes on");
    rig.del();
    assert_eq!(rig.bts.add(&mut other, &mut rig.alone.context()), Ok(()));
}

#[test]
fn add_leaves_another_user_of_the_hardware_alone() {
    let mut rig = Rig::streaming(FOUR_CHUNKS);
    rig.event = [rig.init_for_cpu(&TRACE).unwrap()];
    rig.cpu.write_msr(DEBUGCTL, 0x3c0).unwrap();
    assert!(is_busy(rig.add()));
    assert_eq!((rig.msr(DEBUGCTL), rig.msr(DS_AREA)), (0x3c0, 0));
}
