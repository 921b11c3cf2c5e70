//! The SBI backend on its model.

mod single_pmu;

use std::ops::Deref;

use kpmu::backend::sbi::Sbi;
use kpmu::hal::sbi::SbiBus;
use kpmu::model::conformance::{self, Fixture};
use kpmu::model::sbi::{Config, Model};
use kpmu::model::{Access, ManualHost, Recorder, Stuck};
use kpmu::{Attr, Claim, Error, Exclude, Frame, Hardware, Kind, Mode, Pmu, Sampling};
use single_pmu::{CYCLES, INSTRUCTIONS, PC, Rig, leak};

const PMU: u32 = 0x50_4d55;
const START: u64 = (PMU as u64) << 32 | 3;
const STOP: u64 = (PMU as u64) << 32 | 4;

const DTLB_READ_MISS: u32 = 0x1_0019;
const DTLB_LOAD_MISSES: Attr = Attr::new(Kind::CACHE, 0x1_0003);
const SET_TIMER: u32 = 0xf_0005;
const TIMER_CALLS: Attr = Attr::new(Kind::RAW, 1 << 63 | 5);

type Backend = Sbi<Recorder<'static, &'static Model>>;

/// Every test also checks, at its end, that no access was illegal and no fixed counter stopped.
struct Hart {
    rig: Rig<Backend>,
    model: &'static Model,
}

impl Hart {
    fn new() -> Self {
        Self::with(|_| {})
    }

    fn with(edit: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::VIRT;
        edit(&mut config);
        Self::on(leak(Model::new(config)))
    }

    fn on(model: &'static Model) -> Self {
        let rig = Rig::new(|tape| Sbi::probe(Recorder::new(model, tape)));
        Self { rig, model }
    }

    /// Runs instructions of one cycle each in the kernel, with interrupts masked.
    fn run(&self, instructions: u64) {
        self.model.occur(1, Mode::Kernel, instructions);
        self.model.occur(2, Mode::Kernel, instructions);
        self.host.advance(instructions);
    }

    /// The same, but takes any interrupt after each `step`.
    fn run_open(&self, steps: u64, step: u64) {
        for _ in 0..steps {
            self.run(step);
            self.take_interrupts();
        }
    }

    fn take_interrupts(&self) {
        if self.model.is_interrupting() {
            assert_eq!(self.interrupt(), Claim::Mine);
            assert!(!self.model.is_interrupting());
        }
    }

    fn accessed(&self) -> Vec<u64> {
        self.tape.accesses().map(Access::register).collect()
    }
}

impl Deref for Hart {
    type Target = Rig<Backend>;

    fn deref(&self) -> &Self::Target {
        &self.rig
    }
}

impl Drop for Hart {
    fn drop(&mut self) {
        assert!(
            std::thread::panicking() || self.model.first_fault().is_none(),
            "{:?}",
            self.model.first_fault()
        );
    }
}

fn raw(config: u64) -> Attr<'static> {
    Attr::new(Kind::RAW, config)
}

/// A hart, an event, and the SBI's number for it.
struct Conforming(&'static Model, Attr<'static>, u32);

impl Fixture for Conforming {
    fn backend(&self) -> impl Pmu {
        Sbi::probe(self.0).unwrap()
    }

    fn attr(&self) -> Attr<'static> {
        self.1
    }

    fn occur(&self, times: u64, _: &ManualHost) {
        self.0.occur(self.2, Mode::Kernel, times);
    }

    fn take_interrupt(&self) -> bool {
        self.0.is_interrupting()
    }

    fn lose_power(&self) {
        self.0.lose_power();
    }

    fn is_at_rest(&self) -> bool {
        self.0.counters_in_use() == 0 && self.0.first_fault().is_none()
    }
}

#[test]
fn conforms_with_and_without_sscofpmf() {
    for (has_sscofpmf, bits) in [(true, 64), (true, 40), (false, 64)] {
        let mut config = Config::VIRT;
        (config.has_sscofpmf, config.bits) = (has_sscofpmf, bits);
        for (attr, number) in [(CYCLES, 1), (DTLB_LOAD_MISSES, DTLB_READ_MISS)] {
            conformance::check(|| Conforming(leak(Model::new(config)), attr, number)).unwrap();
        }
    }
}

#[test]
fn conforms_with_a_firmware_event() {
    let mut config = Config::VIRT;
    // The suite would otherwise expect this event to take samples.
    config.has_sscofpmf = false;
    conformance::check(|| Conforming(leak(Model::new(config)), TIMER_CALLS, SET_TIMER)).unwrap();
}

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
fn events_have_the_sbis_numbers() {
    let hart = Hart::with(|c| c.events = &[3, 10, 0x1_0000, 0x1_0013, 0x1_0035]);
    let cache = |config| Attr::new(Kind::CACHE, config);
    for (attr, number) in [
        (Attr::hardware(Hardware::CacheReferences), 3),
        (Attr::hardware(Hardware::RefCycles), 10),
        (cache(0), 0x1_0000),
        (cache(0x1_0102), 0x1_0013),
        (cache(0x1_0206), 0x1_0035),
    ] {
        let event = hart.open(attr);
        hart.model.occur(number, Mode::Kernel, 7);
        assert_eq!(hart.count(event), 7, "{attr:?}");
    }
    for attr in [
        cache(7),
        cache(0x300),
        cache(0x2_0000),
        cache(1 << 24),
        Attr::new(Kind::HARDWARE, 10),
    ] {
        assert_eq!(hart.try_open(attr), Err(Error::NoSuchEvent));
    }
}

#[test]
fn only_events_that_exist_are_listed() {
    let hart = Hart::new();
    assert!(hart.find("cycles").is_some() && hart.find("branches").is_none());
    let timer = hart.find("fw_set_timer").unwrap();
    assert_eq!(
        (timer.kind, timer.config),
        (TIMER_CALLS.kind, TIMER_CALLS.config)
    );
}

#[test]
fn full_counters_are_not_mistaken_for_a_missing_event() {
    let hart = Hart::with(|c| (c.counters, c.raw_events) = (1, &[0x42]));
    let first = hart.open(DTLB_LOAD_MISSES);
    assert_eq!(
        hart.try_open(Attr::hardware(Hardware::Branches)),
        Err(Error::NoSuchEvent)
    );
    let waiting = hart.open(raw(0x42));
    hart.close(first);
    hart.model.occur_raw(0x42, Mode::User, 5);
    assert_eq!(hart.count(waiting), 5);
}

#[test]
fn raw_selectors_have_48_bits_until_the_third_version() {
    const WIDE: u64 = 1 << 55;
    let old = Hart::with(|c| c.raw_events = &[WIDE]);
    assert_eq!(old.try_open(raw(WIDE)), Err(Error::InvalidConfig));
    assert_eq!(old.try_open(raw(0x42)), Err(Error::NoSuchEvent));

    let new = Hart::with(|c| (c.version, c.raw_events) = (3, &[WIDE]));
    let event = new.open(raw(WIDE));
    new.model.occur_raw(WIDE, Mode::Kernel, 3);
    assert_eq!(new.count(event), 3);
    assert_eq!(new.try_open(raw(1 << 56)), Err(Error::InvalidConfig));
}

#[test]
fn plain_counts_share_the_fixed_counters_without_firmware_calls() {
    let hart = Hart::new();
    let first = hart.open(INSTRUCTIONS);
    hart.run(100);
    hart.tape.clear();
    let second = hart.open(INSTRUCTIONS);
    hart.run(20);
    hart.cpu.events().disable(first).unwrap();
    hart.run(3);
    assert_eq!((hart.count(first), hart.count(second)), (120, 23));
    assert!(hart.accessed().iter().all(|&csr| csr == 0xc02));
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

#[test]
fn fixed_counter_given_in_place_of_a_programmable_one_is_not_used() {
    let hart = Hart::with(|c| c.counters = 1);
    // Somebody else takes the only counter, so the firmware offers `cycle`.
    { hart.model }.call(PMU, 2, [3, 1, 0, 2, 0]).unwrap();
    let event = hart.try_open(CYCLES.period(1000));
    hart.run_open(5, 1000);
    assert_eq!(event.map_or(0, |event| hart.count(event)), 0);
    assert!(!hart.accessed().contains(&START));
}

#[test]
fn event_with_only_a_fixed_counter_cannot_sample() {
    let hart = Hart::with(|c| c.counters = 0);
    hart.open(CYCLES);
    assert!(matches!(
        hart.try_open(CYCLES.period(1000)),
        Err(Error::Unsupported(_))
    ));
}

#[test]
fn firmware_events_share_a_counter_and_keep_their_own_counts() {
    let hart = Hart::new();
    let first = hart.open(TIMER_CALLS);
    hart.model.occur(SET_TIMER, Mode::Kernel, 100);
    let second = hart.open(TIMER_CALLS);
    hart.model.occur(SET_TIMER, Mode::Kernel, 7);
    assert_eq!((hart.count(first), hart.model.counters_in_use()), (107, 1));
    hart.close(first);
    hart.model.occur(SET_TIMER, Mode::Kernel, 1);
    assert_eq!(hart.count(second), 8);
    hart.close(second);
    assert_eq!(hart.model.counters_in_use(), 0);
}

#[test]
fn firmware_events_neither_sample_nor_filter() {
    let hart = Hart::new();
    for attr in [TIMER_CALLS.period(10), TIMER_CALLS.excluding(Exclude::USER)] {
        assert!(matches!(hart.try_open(attr), Err(Error::Unsupported(_))));
    }
    assert_eq!(hart.try_open(raw(1 << 63 | 300)), Err(Error::NoSuchEvent));
}

#[test]
fn group_is_limited_by_the_programmable_counters_alone() {
    let hart = Hart::with(|c| c.counters = 2);
    assert_eq!(
        hart.open_group(&[DTLB_LOAD_MISSES; 3]),
        Err(Error::GroupCannotFit)
    );
    let misses = DTLB_LOAD_MISSES;
    hart.open_group(&[misses, misses, CYCLES, CYCLES, TIMER_CALLS, TIMER_CALLS])
        .unwrap();
    assert_eq!(hart.model.counters_in_use(), 3);
}

#[test]
fn filters_choose_modes() {
    let hart = Hart::new();
    let excludes = [
        Exclude::empty(),
        Exclude::USER,
        Exclude::KERNEL | Exclude::HYPERVISOR,
    ];
    let events = excludes.map(|exclude| hart.open(INSTRUCTIONS.excluding(exclude)));
    hart.model.occur(2, Mode::User, 100);
    hart.model.occur(2, Mode::Kernel, 10);
    assert_eq!(events.map(|event| hart.count(event)), [110, 10, 100]);
}

#[test]
fn samples_from_an_excluded_mode_are_dropped_if_the_filter_is_ignored() {
    let hart = Hart::with(|c| c.honours_filters = false);
    hart.open(CYCLES.period(1000).excluding(Exclude::KERNEL));
    hart.run_open(3, 1000);
    assert_eq!(hart.samples(), []);
    hart.model.occur(1, Mode::User, 1000);
    hart.cpu.interrupt(&Frame::user(0x77));
    assert_eq!(hart.samples(), [(0x77, 1000)]);
}

#[test]
fn each_period_gives_one_sample_at_any_width_and_csr() {
    for (bits, first_csr) in [(64, 3), (48, 9), (32, 16)] {
        let hart = Hart::with(|c| (c.bits, c.first_csr) = (bits, first_csr));
        let event = hart.open(CYCLES.period(1000));
        hart.run_open(1000, 37);
        assert_eq!(hart.samples(), [(PC, 1000); 37]);
        assert_eq!(hart.count(event), 37_000);
    }
}

#[test]
fn false_overflow_gives_no_sample_and_the_true_one_still_comes() {
    let hart = Hart::new();
    hart.open(CYCLES.period(100_000));
    hart.open(INSTRUCTIONS.period(30_000));
    for _ in 0..30 {
        hart.run(10_000);
        hart.model.overflow_falsely();
        hart.take_interrupts();
    }
    let samples = hart.samples();
    let with = |period| samples.iter().filter(|sample| sample.1 == period).count();
    assert_eq!((with(100_000), with(30_000)), (3, 10));
}

#[test]
fn overflow_bits_of_other_counters_are_ignored() {
    let hart = Hart::new();
    hart.open(CYCLES.period(1000));
    hart.open(DTLB_LOAD_MISSES);
    assert_ne!({ hart.model }.read_overflows(), 0);
    assert_eq!(hart.interrupt(), Claim::NotMine);
    hart.model.overflow_falsely();
    hart.tape.clear();
    hart.interrupt();
    assert_eq!(
        hart.accessed()
            .iter()
            .filter(|&&call| call == START)
            .count(),
        1
    );
}

#[test]
fn overflow_at_any_point_of_the_handler_silences_neither_counter() {
    for access in 0.. {
        let hart = leak(Hart::new());
        hart.open(CYCLES.period(1000));
        hart.open(DTLB_LOAD_MISSES.period(10));
        let miss = leak(|| hart.model.occur(DTLB_READ_MISS, Mode::Kernel, 10));
        hart.run(1000);
        hart.tape.call_at(access, miss);
        hart.interrupt();
        if hart.tape.is_armed() {
            return assert!(access > 4);
        }
        hart.take_interrupts();
        hart.run_open(1, 1000);
        miss();
        hart.take_interrupts();
        assert_eq!(hart.samples().len(), 4, "access {access}");
    }
}

#[test]
fn counter_started_while_the_interrupt_is_pending_still_samples() {
    let hart = Hart::new();
    let old = hart.open(CYCLES.period(1000));
    hart.run(1000);
    hart.close(old);
    assert_eq!(hart.samples().len(), 1);
    hart.open(CYCLES.period(2000));
    hart.take_interrupts();
    hart.run_open(2, 2000);
    assert_eq!(hart.samples(), [(PC, 2000); 2]);
}

#[test]
fn counter_is_read_once_before_it_stops_and_never_after() {
    let hart = Hart::new();
    let event = hart.open(CYCLES.period(5000));
    hart.run(2000);
    hart.tape.clear();
    hart.cpu.events().disable(event).unwrap();
    hart.run(2000);
    assert_eq!(hart.count(event), 2000);
    assert_eq!(hart.accessed(), [0xc12, STOP]);
}

#[test]
fn restart_keeps_what_was_left_of_the_period() {
    let hart = Hart::new();
    let event = hart.open(CYCLES.period(5000));
    hart.run(2000);
    hart.cpu.events().disable(event).unwrap();
    hart.run(9000);
    hart.cpu.events().enable(event).unwrap();
    hart.run_open(1, 2999);
    assert_eq!(hart.samples(), []);
    hart.run_open(1, 1);
    assert_eq!(hart.samples(), [(PC, 5000)]);
}

#[test]
fn longer_period_gives_no_sample_at_the_old_deadline() {
    let hart = Hart::new();
    let event = hart.open(CYCLES.period(1000));
    (hart
        .cpu
        .events()
        .set_sampling(event, Sampling::Period(5000)))
    .unwrap();
    hart.run(1000);
    hart.model.overflow_falsely();
    hart.run_open(4, 1000);
    assert_eq!(hart.samples(), [(PC, 5000)]);
}

#[test]
fn counting_starts_far_from_both_zero_and_the_sign_bit() {
    let hart = Hart::new();
    hart.open(DTLB_LOAD_MISSES);
    assert_eq!({ hart.model }.read_counter(18), (1u64 << 47).wrapping_neg());
}

#[test]
fn narrow_counters_stay_exact_without_an_interrupt() {
    let hart = Hart::with(|c| (c.bits, c.has_sscofpmf) = (32, false));
    let event = hart.open(DTLB_LOAD_MISSES);
    for _ in 0..100 {
        hart.model.occur(DTLB_READ_MISS, Mode::Kernel, 1 << 28);
        hart.run(20_000_000);
        hart.cpu.tick();
    }
    assert_eq!(hart.count(event), 100 << 28);
}

#[test]
fn period_shorter_than_the_way_back_from_the_firmware_is_refused() {
    let hart = Hart::new();
    assert!(matches!(
        hart.try_open(CYCLES.period(50)),
        Err(Error::Invalid(_))
    ));
    hart.open(DTLB_LOAD_MISSES.period(1));
}

#[test]
fn events_carry_on_after_the_hart_has_stopped() {
    let hart = Hart::new();
    let events = [CYCLES.period(1000), INSTRUCTIONS].map(|attr| hart.open(attr));
    hart.run(600);
    assert_eq!(hart.cpu.offline().unwrap().count(), 0);
    assert_eq!(hart.model.counters_in_use(), 0);
    hart.model.lose_power();
    hart.cpu.online().unwrap();
    hart.run_open(4, 100);
    assert_eq!(hart.samples(), [(PC, 1000)]);
    assert_eq!(events.map(|event| hart.count(event)), [1000; 2]);
}

#[test]
fn hardware_counters_can_be_read_directly_and_firmware_ones_cannot() {
    let hart = Hart::new();
    let events = [CYCLES, DTLB_LOAD_MISSES, TIMER_CALLS].map(|attr| hart.open(attr));
    let readers = events.map(|event| hart.cpu.events().reader(event));
    hart.run(70);
    hart.model.occur(DTLB_READ_MISS, Mode::Kernel, 2);
    let counts = readers.map(|reader| reader.ok().map(|reader| reader.count()));
    assert_eq!(counts, [Some(Ok(70)), Some(Ok(2)), None]);
}

#[test]
fn interrupt_at_any_access_is_served_and_leaves_nothing_behind() {
    for access in 0.. {
        let hart = leak(Hart::new());
        (hart.tape).call_at(
            access,
            leak(|| assert_eq!(hart.interrupt(), Claim::Deferred)),
        );
        hart.exercise(|| hart.run(1500));
        assert_eq!(
            (hart.model.counters_in_use(), hart.model.first_fault()),
            (0, None)
        );
        if hart.tape.is_armed() {
            return assert!(access > 20);
        }
    }
}

#[test]
fn fault_at_any_access_leaks_no_counter() {
    for access in 0.. {
        let hart = Hart::new();
        hart.tape.fault_at(access);
        let timer = hart.try_open(TIMER_CALLS);
        hart.exercise(|| hart.run(1500));
        timer.into_iter().for_each(|event| hart.close(event));
        if hart.tape.is_armed() {
            return assert!(access > 20);
        }
        hart.take_interrupts();
        assert_eq!(hart.model.counters_in_use(), 0, "access {access}");
    }
}

#[test]
fn stuck_answers_give_bounded_work() {
    for stuck in [
        Stuck::ALL_ONES,
        Stuck::ALL_ZEROS,
        Stuck::ALL_ONES.only(0xda0),
    ] {
        let hart = Hart::new();
        hart.tape.falsify(stuck);
        hart.exercise(|| hart.run(1500));
        assert!(hart.tape.len() < 100);
    }
}
