//! The PMUv3 backend on its model.

mod single_pmu;

use std::ops::Deref;
use std::time::Duration;

use kpmu::backend::armv8::Armv8;
use kpmu::hal::sysreg::{SysReg, SysRegBus};
use kpmu::model::armv8::{Config, Model};
use kpmu::model::conformance::{self, Fixture};
use kpmu::model::{ManualHost, Recorder, Stuck};
use kpmu::{Attr, Claim, Error, Exclude, Hardware, Kind, Options, Pmu};
use single_pmu::{CYCLES, INSTRUCTIONS, PC, Rig, leak};

const INST_RETIRED: u16 = 0x08;
const CPU_CYCLES: u16 = 0x11;
const CYCLE_COUNTER: u32 = 1 << 31;

type Backend = Armv8<Recorder<'static, &'static Model>>;

/// Every test also checks, at its end, that no access faulted or lacked its barrier.
struct Arm {
    rig: Rig<Backend>,
    model: &'static Model,
}

impl Arm {
    fn new(config: Config) -> Self {
        let model = leak(Model::new(config));
        let rig = Rig::new(|tape| Armv8::probe(Recorder::new(model, tape)));
        Self { rig, model }
    }

    /// Runs instructions of one cycle each at EL1, with interrupts masked.
    fn run(&self, instructions: u64) {
        self.model.occur(INST_RETIRED, 1, instructions);
        self.model.occur(CPU_CYCLES, 1, instructions);
        self.host.advance(instructions);
    }

    /// The same, but takes any interrupt after each `step`.
    fn run_open(&self, steps: u64, step: u64) {
        for _ in 0..steps {
            self.run(step);
            if self.model.is_interrupting() {
                assert_eq!(self.interrupt(), Claim::Mine);
                assert!(!self.model.is_interrupting());
            }
        }
    }

    fn register(&self, register: SysReg) -> u64 {
        { self.model }.read(register)
    }

    fn written(&self, register: SysReg) -> Vec<u64> {
        let writes = self
            .tape
            .writes()
            .filter(|write| write.0 == register as u64);
        writes.map(|(_, value)| value).collect()
    }

    /// The event number that an event is programmed with.
    fn number_of(&self, attr: Attr) -> Result<u64, Error> {
        self.tape.clear();
        self.close(self.try_open(attr)?);
        Ok(self.written(SysReg::SelectedType)[0] & 0xffff)
    }
}

impl Deref for Arm {
    type Target = Rig<Backend>;

    fn deref(&self) -> &Self::Target {
        &self.rig
    }
}

impl Drop for Arm {
    fn drop(&mut self) {
        assert!(
            std::thread::panicking() || self.model.first_fault().is_none(),
            "{:?}",
            self.model.first_fault()
        );
    }
}

fn edited(mut config: Config, edit: impl FnOnce(&mut Config)) -> Config {
    edit(&mut config);
    config
}

fn raw(config: u64) -> Attr<'static> {
    Attr::new(Kind::RAW, config)
}

/// A PMU, an event, and its number.
struct Conforming(&'static Model, Attr<'static>, u16);

impl Fixture for Conforming {
    fn backend(&self) -> impl Pmu {
        Armv8::probe(self.0).unwrap()
    }

    fn attr(&self) -> Attr<'static> {
        self.1
    }

    fn occur(&self, times: u64, _: &ManualHost) {
        self.0.occur(self.2, 1, times);
    }

    fn take_interrupt(&self) -> bool {
        self.0.is_interrupting()
    }

    fn lose_power(&self) {
        self.0.lose_power();
    }

    fn is_at_rest(&self) -> bool {
        self.0.running_counters() == 0 && self.0.first_fault().is_none()
    }
}

#[test]
fn conforms_on_every_kind_of_counter() {
    for config in [Config::V3_0, Config::V3_5] {
        for (attr, number) in [(CYCLES, CPU_CYCLES), (INSTRUCTIONS, INST_RETIRED)] {
            conformance::check(|| Conforming(leak(Model::new(config)), attr, number)).unwrap();
        }
    }
}

#[test]
fn absent_or_vendor_pmu_is_refused_without_touching_its_registers() {
    for version in [0, 0xf] {
        let model = leak(Model::new(edited(Config::V3_5, |c| c.version = version)));
        assert!(matches!(Armv8::probe(model), Err(Error::NoDevice(_))));
        assert_eq!(model.first_fault(), None);
    }
}

#[test]
fn reset_clears_what_was_left_and_shuts_out_user_mode() {
    let arm = Arm::new(Config::V3_5);
    assert_eq!(
        (arm.model.running_counters(), arm.model.is_interrupting()),
        (0, false)
    );
    assert_eq!(arm.register(SysReg::UserEnable), 0);
    assert_eq!(arm.interrupt(), Claim::NotMine);
}

#[test]
fn long_counters_go_by_the_version_and_not_by_the_bit_that_sticks() {
    for (version, control) in [(1, 0x41), (4, 0x41), (5, 0x41), (6, 0xc1), (0xe, 0xc1)] {
        let arm = Arm::new(edited(Config::V3_5, |c| c.version = version));
        assert_eq!(arm.register(SysReg::Control) & 0xff, control);
        let event = arm.open(INSTRUCTIONS);
        arm.run_open(10, 1 << 30);
        assert_eq!(arm.count(event), 10 << 30);
    }
}

#[test]
fn every_counter_is_used_and_none_beyond_the_last() {
    for counters in [1, 6, 31] {
        let arm = Arm::new(edited(Config::V3_5, |c| c.counters = counters));
        let events: Vec<_> = (0..=counters).map(|_| arm.open(INSTRUCTIONS)).collect();
        arm.run(500);
        let counting = events.iter().filter(|&&event| arm.count(event) == 500);
        assert_eq!(counting.count(), counters.into());
    }
}

#[test]
fn pmu_without_event_counters_has_cycles_alone() {
    let arm = Arm::new(edited(Config::V3_0, |c| c.counters = 0));
    assert_eq!(arm.try_open(INSTRUCTIONS), Err(Error::NoSuchEvent));
    assert_eq!(arm.try_open(raw(0xc0)), Err(Error::NoSuchEvent));
    let cycles = arm.open(CYCLES);
    arm.run(64);
    assert_eq!(arm.count(cycles), 64);
}

#[test]
fn generic_events_have_the_architectures_numbers() {
    let arm = Arm::new(Config::V3_5);
    let numbers = [0x08, 0x04, 0x03, 0x21, 0x10, 0x1d, 0x23, 0x24];
    for (config, number) in (1..).zip(numbers) {
        assert_eq!(arm.number_of(Attr::new(Kind::HARDWARE, config)), Ok(number));
    }
    assert_eq!(
        arm.try_open(Attr::hardware(Hardware::RefCycles)),
        Err(Error::NoSuchEvent)
    );
}

#[test]
fn branches_fall_back_on_writes_to_the_pc() {
    let arm = Arm::new(Config::V3_0);
    assert_eq!(arm.number_of(Attr::hardware(Hardware::Branches)), Ok(0x0c));
}

#[test]
fn cache_events_exist_for_reads_alone() {
    let arm = Arm::new(Config::V3_5);
    let accesses = [0x04, 0x14, 0x36, 0x25, 0x26, 0x12];
    let misses = [0x03, 0x01, 0x37, 0x05, 0x02, 0x10];
    let number = |config| arm.number_of(Attr::new(Kind::CACHE, config));
    for (cache, (access, miss)) in (0..).zip(accesses.into_iter().zip(misses)) {
        assert_eq!(
            (number(cache), number(cache | 1 << 16)),
            (Ok(access), Ok(miss))
        );
        assert_eq!(number(cache | 1 << 8), Err(Error::NoSuchEvent));
    }
    assert_eq!(number(6), Err(Error::NoSuchEvent));
}

#[test]
fn common_event_that_the_cpu_lacks_is_refused_and_not_listed() {
    let common_events = [0x2_0001 | 1 << (32 + 5), 1 << 3 | 1 << (32 + 1)];
    let arm = Arm::new(edited(Config::V3_5, |c| c.common_events = common_events));
    for lacking in [INSTRUCTIONS, raw(0x08), raw(0x24), raw(0x4004), raw(0x4020)] {
        assert_eq!(arm.try_open(lacking), Err(Error::NoSuchEvent));
    }
    for number in [0x00, 0x23, 0x4005, 0x4021, 0x40] {
        assert_eq!(arm.number_of(raw(number)), Ok(number));
    }
    assert_eq!(
        (arm.find("inst_retired"), arm.find("instructions")),
        (None, None)
    );
    assert_eq!(
        arm.find("STALL_FRONTEND").map(|event| event.config),
        Some(0x23)
    );
}

#[test]
fn raw_numbers_have_ten_bits_before_the_first_revision() {
    let (old, new) = (Arm::new(Config::V3_0), Arm::new(Config::V3_5));
    assert_eq!(old.number_of(raw(0x3ff)), Ok(0x3ff));
    assert_eq!(old.try_open(raw(0x400)), Err(Error::InvalidConfig));
    assert_eq!(new.number_of(raw(0xffff)), Ok(0xffff));
    assert_eq!(new.try_open(raw(0x1_0008)), Err(Error::InvalidConfig));
    assert!(matches!(
        new.try_open(raw(0x1e)),
        Err(Error::Unsupported(_))
    ));
}

#[test]
fn filters_choose_exception_levels_on_both_kinds_of_counter() {
    let filters = [
        (Exclude::empty(), 111),
        (Exclude::USER, 110),
        (Exclude::KERNEL, 101),
        (Exclude::HYPERVISOR, 11),
        (Exclude::KERNEL | Exclude::HYPERVISOR, 1),
    ];
    let arm = Arm::new(Config::V3_5);
    for (exclude, expected) in filters {
        let events = [(); 2].map(|()| arm.open(CYCLES.excluding(exclude)));
        for (level, times) in [(0, 1), (1, 10), (2, 100)] {
            arm.model.occur(CPU_CYCLES, level, times);
        }
        assert_eq!(events.map(|event| arm.count(event)), [expected; 2]);
        events.into_iter().for_each(|event| arm.close(event));
    }
    let refusal = arm.try_open(CYCLES.excluding(Exclude::IDLE));
    assert!(matches!(refusal, Err(Error::Invalid(_))));
}

#[test]
fn group_has_room_for_cycles_beside_six_events() {
    let arm = Arm::new(Config::V3_5);
    let mut group = [INSTRUCTIONS; 7];
    assert_eq!(arm.open_group(&group), Err(Error::GroupCannotFit));
    group[3] = CYCLES;
    arm.open_group(&group).unwrap();
    assert_eq!(arm.model.running_counters(), CYCLE_COUNTER | 0x3f);
}

#[test]
fn cycles_move_to_their_own_counter_to_make_room() {
    let arm = Arm::new(edited(Config::V3_5, |c| c.counters = 1));
    let [first, second] = [(); 2].map(|()| arm.open(CYCLES.with(Options::PINNED)));
    arm.run(100);
    arm.close(first);
    let instructions = arm.open(INSTRUCTIONS.with(Options::PINNED));
    arm.run(20);
    assert_eq!((arm.count(second), arm.count(instructions)), (120, 20));
}

#[test]
fn each_period_gives_one_sample_despite_skid() {
    for config in [Config::V3_0, Config::V3_5] {
        for attr in [CYCLES, INSTRUCTIONS] {
            let arm = Arm::new(config);
            let event = arm.open(attr.period(1000));
            arm.run_open(1000, 37);
            assert_eq!(arm.samples(), [(PC, 1000); 37]);
            assert_eq!(arm.count(event), 37_000);
        }
    }
}

#[test]
fn long_period_on_32_bits_is_run_in_parts_that_keep_the_top_bit_set() {
    let arm = Arm::new(Config::V3_0);
    arm.open(INSTRUCTIONS.period(5 << 30));
    arm.run_open(19, 1 << 28);
    assert_eq!(arm.samples(), []);
    arm.run_open(1, 1 << 28);
    assert_eq!(arm.samples(), [(PC, 5 << 30)]);
    let loads = arm.written(SysReg::SelectedCount);
    assert!(
        loads.len() > 2 && loads.iter().all(|load| load >> 31 == 1),
        "{loads:x?}"
    );
}

#[test]
fn value_that_carries_past_32_bits_is_masked() {
    let arm = Arm::new(Config::V3_0);
    let event = arm.open(INSTRUCTIONS.period(1000));
    arm.run(1749);
    arm.tape
        .falsify(Stuck::bits(1 << 32, 0).only(SysReg::SelectedCount as u64));
    assert_eq!(arm.count(event), 1749);
}

#[test]
fn narrow_counters_stay_exact_by_ticks_alone() {
    let arm = Arm::new(Config::V3_0);
    let event = arm.open(INSTRUCTIONS);
    for _ in 0..200 {
        arm.run(50_000_000);
        arm.cpu.tick();
    }
    assert_eq!(arm.count(event), 10_000_000_000);
    let wide = Armv8::probe(leak(Model::new(Config::V3_5))).unwrap();
    assert_eq!(wide.poll_interval(), None::<Duration>);
}

#[test]
fn handler_clears_flags_that_nobody_owns() {
    let arm = Arm::new(Config::V3_5);
    { arm.model }.write(SysReg::OverflowSet, 0b101);
    assert!(arm.model.is_interrupting());
    assert_eq!(arm.interrupt(), Claim::Mine);
    assert!(!arm.model.is_interrupting());
}

#[test]
fn handler_leaves_a_flag_that_rose_after_it_looked() {
    let arm = Arm::new(Config::V3_5);
    arm.open(CYCLES.period(1000));
    arm.run(1000);
    let model = arm.model;
    // The pause and the read of the flags come first.
    (arm.tape).call_at(2, leak(move || { model }.write(SysReg::OverflowSet, 1)));
    arm.interrupt();
    assert_eq!(arm.register(SysReg::OverflowSet), 1);
}

#[test]
fn counters_stand_still_in_the_handler() {
    let arm = Arm::new(Config::V3_5);
    let (_, counted) = (arm.open(CYCLES.period(1000)), arm.open(INSTRUCTIONS));
    arm.run(1000);
    let model = arm.model;
    (arm.tape).call_at(1, leak(move || model.occur(INST_RETIRED, 1, 50)));
    arm.interrupt();
    assert_eq!(arm.count(counted), 1000);
}

#[test]
fn masked_periods_give_one_sample_and_an_exact_count() {
    let arm = Arm::new(Config::V3_0);
    let event = arm.open(INSTRUCTIONS.period(1000));
    arm.run(10_012);
    assert_eq!(arm.interrupt(), Claim::Mine);
    assert_eq!((arm.samples().len(), arm.count(event)), (1, 10_012));
    arm.run_open(10, 100);
    assert_eq!(arm.samples().len(), 1);
}

#[test]
fn stop_takes_the_pending_sample_and_drops_the_line() {
    for attr in [CYCLES, INSTRUCTIONS] {
        let arm = Arm::new(Config::V3_5);
        let event = arm.open(attr.period(1000));
        arm.run(1005);
        arm.cpu.events().disable(event).unwrap();
        assert!(!arm.model.is_interrupting());
        arm.run(5000);
        assert_eq!((arm.samples().len(), arm.count(event)), (1, 1005));
    }
}

#[test]
fn period_shorter_than_the_handler_is_throttled_and_still_counts() {
    let arm = Arm::new(Config::V3_5);
    arm.cpu.set_sample_limit(50).unwrap();
    let event = arm.open(CYCLES.period(20));
    arm.run_open(1000, 100);
    assert_eq!((arm.samples().len(), arm.count(event)), (50, 100_000));
}

#[test]
fn events_carry_on_after_the_cpu_has_lost_power() {
    let arm = Arm::new(Config::V3_5);
    let events = [arm.open(CYCLES.period(1000)), arm.open(INSTRUCTIONS)];
    arm.run(600);
    assert_eq!(arm.cpu.offline().unwrap().count(), 0);
    assert_eq!(
        (
            arm.model.running_counters(),
            arm.register(SysReg::InterruptSet)
        ),
        (0, 0)
    );
    arm.model.lose_power();
    arm.cpu.online().unwrap();
    arm.run_open(4, 100);
    assert_eq!(arm.samples(), [(PC, 1000)]);
    assert_eq!(events.map(|event| arm.count(event)), [1000; 2]);
}

#[test]
fn direct_read_leaves_the_selection_alone() {
    let arm = Arm::new(Config::V3_0);
    let events = [INSTRUCTIONS, raw(0x04), CYCLES].map(|attr| arm.open(attr));
    let readers = events.map(|event| arm.cpu.events().reader(event).unwrap());
    arm.tape.clear();
    arm.run(70);
    assert_eq!(
        readers.map(|reader| reader.count()),
        [Ok(70), Ok(0), Ok(70)]
    );
    assert!(arm.tape.is_empty());
}

#[test]
fn interrupt_at_any_access_is_served_and_leaves_nothing_behind() {
    for access in 0.. {
        let arm = leak(Arm::new(Config::V3_0));
        (arm.tape).call_at(
            access,
            leak(|| assert_eq!(arm.interrupt(), Claim::Deferred)),
        );
        arm.exercise(|| arm.run(1500));
        assert_eq!(
            (arm.model.running_counters(), arm.model.is_interrupting()),
            (0, false)
        );
        assert_eq!(arm.model.first_fault(), None);
        if arm.tape.is_armed() {
            return assert!(access > 50);
        }
    }
}

#[test]
fn fault_at_any_access_leaks_no_counter() {
    for access in 0.. {
        // A lost write may well make a later access unpredictable.
        let arm = leak(Arm::new(Config::V3_0));
        arm.tape.fault_at(access);
        arm.exercise(|| arm.run(1500));
        if arm.tape.is_armed() {
            return assert!(access > 50);
        }
        arm.interrupt();
        assert!(!arm.model.is_interrupting());
        let events = [(); 7].map(|()| arm.open(CYCLES));
        arm.run(10);
        assert_eq!(
            events.map(|event| arm.count(event)),
            [10; 7],
            "access {access}"
        );
    }
}

#[test]
fn stuck_registers_give_bounded_work() {
    let flags = SysReg::OverflowClear as u64;
    for stuck in [
        Stuck::ALL_ONES,
        Stuck::ALL_ZEROS,
        Stuck::ALL_ONES.only(flags),
    ] {
        for config in [Config::V3_0, Config::V3_5] {
            let arm = Arm::new(config);
            arm.tape.falsify(stuck);
            arm.exercise(|| arm.run(1500));
            assert!(arm.tape.len() < 200);
        }
    }
}

#[test]
fn model_notices_a_missing_barrier() {
    let mut bus = leak(Model::new(Config::V3_5));
    bus.write(SysReg::Select, 1);
    bus.read(SysReg::SelectedCount);
    assert_eq!(bus.first_fault(), Some("no isb follows the selection"));

    let mut bus = leak(Model::new(Config::V3_5));
    bus.write(SysReg::CycleCount, 1);
    bus.write(SysReg::Control, 1);
    assert_eq!(
        bus.first_fault(),
        Some("a counter starts before an isb has settled it")
    );
}
