//! What the firmware and the hart turn out to have.

use kpmu::backend::sbi::Sbi;
use kpmu::hal::sbi::SbiBus;
use kpmu::model::sbi::{Config, Model};
use kpmu::{Claim, Error, Exclude, Mode};

use crate::rig::{DTLB_LOAD_MISSES, DTLB_READ_MISS, Hart, PMU};
use crate::single_pmu::{CYCLES, leak};

#[test]
fn firmware_without_the_extension_has_no_pmu() {
    let mut config = Config::VIRT;
    config.has_extension = false;
    let refusal = Sbi::probe(leak(Model::new(config))).unwrap_err();
    assert_eq!(
        refusal,
        Error::NoDevice("the SBI firmware has no PMU extension")
    );
}

#[test]
fn discovery_steps_over_the_hole_and_finds_every_counter() {
    let hart = Hart::new();
    let events = [(); 17].map(|()| hart.open(DTLB_LOAD_MISSES));
    hart.model.occur(DTLB_READ_MISS, Mode::User, 9);
    assert_eq!(
        events.map(|event| hart.count(event)).iter().sum::<u64>(),
        16 * 9
    );
}

#[test]
fn probe_frees_what_an_earlier_kernel_left_and_keeps_nothing() {
    let mut model = leak(Model::new(Config::VIRT));
    let counter = model.call(PMU, 2, [3, 1, 0, 1, 0]).unwrap();
    model.call(PMU, 3, [counter, 1, 1, u64::MAX, 0]).unwrap();
    model.occur(1, Mode::Kernel, 1);
    let hart = Hart::on(model);
    assert_eq!(
        (model.counters_in_use(), model.is_interrupting()),
        (0, false)
    );
    assert_eq!(hart.interrupt(), Claim::NotMine);
}

#[test]
fn without_sscofpmf_it_counts_and_says_why_it_cannot_sample() {
    let hart = Hart::with(|c| c.has_sscofpmf = false);
    let events = [CYCLES, DTLB_LOAD_MISSES].map(|attr| hart.open(attr));
    hart.run(50);
    hart.model.occur(DTLB_READ_MISS, Mode::Kernel, 4);
    assert_eq!(events.map(|event| hart.count(event)), [50, 4]);
    assert_eq!(hart.interrupt(), Claim::NotMine);
    for attr in [
        CYCLES.period(5000),
        DTLB_LOAD_MISSES.excluding(Exclude::USER),
    ] {
        assert!(
            hart.try_open(attr)
                .unwrap_err()
                .to_string()
                .contains("Sscofpmf")
        );
    }
}
