//! Locks, removal and hardware that misbehaves.

use kpmu::Error;
use kpmu::hal::mmio::MmioBus;
use kpmu::model::Stuck;
use kpmu::model::i915::{Activity, Chip, Model, Power};

use crate::bench::*;

const EVENTS: [&str; 5] = [
    "rcs0-busy",
    "rcs0-wait",
    "actual-frequency",
    "requested-frequency",
    "rc6-residency",
];

fn loaded(chip: Chip) -> Bench {
    let bench = Bench::new(chip);
    bench.render(Activity::Running);
    bench.chip.set_frequencies(1000, 1000);
    bench
}

#[test]
fn every_access_holds_the_drivers_lock_where_the_hardware_needs_it() {
    use Chip::{Broadwell, Cherryview, Haswell, IvyBridge, Valleyview};
    for chip in [IvyBridge, Valleyview, Haswell, Cherryview, Broadwell] {
        let mut bench = loaded(chip);
        for name in bench.names() {
            bench.measure([&name], 10 * MS);
        }
        bench.gpu.frequency_range(&mut bench.alone.context());
        assert!(!bench.tape.is_empty());
        let is_always_locked = bench.driver.unlocked_accesses.get() == 0;
        assert_eq!(is_always_locked, chip != Broadwell, "{chip:?}");
    }
}

#[test]
fn removed_gpu_sees_no_access_and_its_events_keep_their_totals() {
    let mut bench = loaded(Chip::Haswell);
    let events = EVENTS.map(|name| bench.running(name));
    bench.wait(SECOND);
    bench.gpu.remove(&mut bench.alone.context());
    bench.set_power(Power::Removed);
    bench.tape.clear();

    bench.park();
    assert_eq!((bench.unpark(), bench.wait(SECOND)), (None, 0));
    bench.tick();
    events.iter().for_each(|&event| bench.stop(event));
    assert_eq!(events.map(|e| bench.read(e)), [SECOND, 0, 1000, 1000, 0]);
    assert!(matches!(bench.start(events[0]), Err(Error::NoDevice(_))));
    assert!(matches!(bench.init(0), Err(Error::NoDevice(_))));
    assert_eq!(bench.gpu.frequency_range(&mut bench.alone.context()), None);
    assert!(bench.tape.is_empty());
}

#[test]
fn device_that_reads_all_ones_or_all_zeros_adds_nothing() {
    for stuck in [Stuck::ALL_ONES, Stuck::ALL_ZEROS] {
        let mut bench = loaded(Chip::Haswell);
        bench.chip.set_rc6_counters(0x8000_0000);
        let events = EVENTS.map(|name| bench.running(name));
        bench.tape.falsify(stuck);
        bench.wait(SECOND);
        assert_eq!(events.map(|event| bench.read(event)), [0; 5]);
        bench.tape.disarm();
        bench.wait(SECOND);
        assert_eq!(events.map(|e| bench.read(e)), [SECOND, 0, 1000, 1000, 0]);
    }
}

#[test]
fn fault_at_any_access_never_counts_more_than_the_time_that_passed() {
    for chip in [Chip::IvyBridge, Chip::Valleyview] {
        for access in 0.. {
            let mut bench = loaded(chip);
            bench.chip.set_rc6_counters(0x12_3456_789a);
            bench.tape.fault_at(access);
            let [busy, wait, rc6] = bench.measure(["rcs0-busy", "rcs0-wait", EVENTS[4]], 10 * MS);
            assert!((5 * MS..=10 * MS).contains(&busy), "{chip:?} {access}");
            assert_eq!([wait, rc6], [0, 0], "{chip:?} {access}");
            if bench.tape.is_armed() {
                assert!(access >= 8);
                break;
            }
        }
    }
}

#[test]
fn clock_that_steps_back_credits_no_time() {
    let mut bench = loaded(Chip::Haswell);
    let event = bench.running("rcs0-busy");
    bench.wait(10 * MS);
    bench.host.set(0);
    bench.tick();
    assert_eq!(bench.read(event), 10 * MS);
}

#[test]
fn model_faults_on_what_the_hardware_would_not_answer() {
    let chip = Model::new(Chip::Haswell);
    assert_eq!([0x1_c03c, 0x13_810c, 0x203d].map(|r| chip.read(r)), [!0; 3]);
    chip.write(0xa188, 0x1_0001);
    chip.set_power(Power::Suspended);
    chip.read(0x13_8108);
    assert_eq!(chip.faults(), 5);
}
