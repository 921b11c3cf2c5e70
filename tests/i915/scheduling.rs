//! The backend under the core: deadlines, hotplug, removal and NMIs.

use kpmu::backend::i915::{Gpu, I915};
use kpmu::model::ManualHost;
use kpmu::model::i915::{Activity, Chip, Power};
use kpmu::{Attr, Claim, Cpu, Error, Frame, Handle, Kind, Privilege, Socket, Status};

use crate::bench::*;
use crate::driver::Driver;

const BUSY: Attr = Attr::new(KIND, 0x0);
const RC6: Attr = Attr::new(KIND, 0x10_0003);

type Core = Cpu<&'static ManualHost, (Socket<Backend>, Socket<Backend>)>;

/// Four tickless CPUs and a Haswell GPU whose render engine is loaded.
#[derive(Clone, Copy)]
struct Machine {
    rig: Rig,
    gpu: &'static Gpu<Bus, &'static Driver>,
    cpus: &'static [Core; 4],
}

impl Machine {
    fn new() -> Self {
        Self::with_topology(|cpu| cpu)
    }

    fn with_topology(core_of: fn(u32) -> u32) -> Self {
        let rig = Rig::new(Chip::Haswell);
        rig.render(Activity::Running);
        let gpu = leak(rig.gpu(platform_of(Chip::Haswell)).with_topology(core_of));
        let sockets = || (Socket::new("i915"), Socket::new("i915_1"));
        let cpus = leak([0, 1, 2, 3].map(|id| Core::new(id, rig.host, sockets(), &[])));
        for cpu in cpus {
            cpu.online().unwrap();
            cpu.set_clock_rate(CLOCK_RATE).unwrap();
            cpu.plug(|pmus| &mut pmus.0, I915::probe(gpu)).unwrap();
        }
        Self { rig, gpu, cpus }
    }

    fn open(&self, cpu: usize, attr: Attr) -> Result<Handle, Error> {
        self.cpus[cpu].events().open(&attr, Privilege::Kernel)
    }

    fn count(&self, cpu: usize, event: Handle) -> u64 {
        self.cpus[cpu].events().count(event).unwrap()
    }

    /// Lets time pass, and says how many ticks the CPUs asked for.
    fn wait(&self, nanos: u64) -> usize {
        let deadline = |_: &mut ()| self.cpus.iter().filter_map(Core::next_deadline).min();
        let tick = |_: &mut ()| self.cpus.iter().for_each(|cpu| _ = cpu.tick());
        self.rig.run(nanos, &mut (), deadline, tick)
    }

    /// Takes a CPU offline, and returns the one that has adopted its events.
    fn offline(&self, cpu: usize) -> Option<usize> {
        let heir = self.cpus[cpu].offline().unwrap().next()? as usize;
        self.cpus[heir].adopt(&self.cpus[cpu]).unwrap();
        Some(heir)
    }
}

#[test]
fn events_open_only_on_the_first_cpu_and_only_it_has_deadlines() {
    let machine = Machine::new();
    assert_eq!(machine.open(2, BUSY), Err(Error::Elsewhere { cpu: 0 }));
    let event = machine.open(0, BUSY).unwrap();
    let has_deadline = machine
        .cpus
        .each_ref()
        .map(|cpu| cpu.next_deadline().is_some());
    assert_eq!(has_deadline, [true, false, false, false]);
    assert_eq!(
        (machine.wait(SECOND), machine.count(0, event)),
        (200, SECOND)
    );
}

#[test]
fn unpark_on_any_cpu_names_the_one_whose_deadline_has_moved() {
    let Machine { gpu, cpus, .. } = Machine::new();
    cpus[3].with_pmus(|_, _, cx| gpu.park(cx)).unwrap();
    cpus[0].events().open(&BUSY, Privilege::Kernel).unwrap();
    let is_sampling = || cpus[0].next_deadline().is_some_and(|at| at < CLOCK_RATE);
    assert!(!is_sampling());
    assert_eq!(cpus[2].with_pmus(|_, _, cx| gpu.unpark(cx)), Ok(Some(0)));
    assert!(is_sampling());
}

#[test]
fn park_before_any_cpu_has_the_pmu_is_remembered() {
    let Machine { rig, cpus, .. } = Machine::new();
    let late = leak(rig.gpu(platform_of(Chip::Haswell)).named("i915_1"));
    cpus[1].with_pmus(|_, _, cx| late.park(cx)).unwrap();
    cpus[1].plug(|pmus| &mut pmus.1, I915::probe(late)).unwrap();
    let busy = Attr::new(Kind::named("i915_1"), 0);
    cpus[1].events().open(&busy, Privilege::Kernel).unwrap();
    assert_eq!(cpus[1].with_pmus(|_, _, cx| late.unpark(cx)), Ok(Some(1)));
    assert!(rig.tape.is_empty());
}

#[test]
fn events_move_to_another_core_if_there_is_no_sibling_and_do_not_come_back() {
    let machine = Machine::new();
    let event = machine.open(0, BUSY).unwrap();
    machine.wait(SECOND);
    assert_eq!(machine.offline(0), Some(1));
    machine.wait(SECOND);
    machine.cpus[0].online().unwrap();
    assert_eq!(machine.count(1, event), 2 * SECOND);
    assert_eq!(machine.open(0, BUSY), Err(Error::Elsewhere { cpu: 1 }));
    assert!(machine.open(1, BUSY).is_ok());
}

#[test]
fn sibling_thread_is_preferred_while_it_is_online() {
    let machine = Machine::with_topology(|cpu| cpu % 2);
    machine.open(0, BUSY).unwrap();
    assert_eq!([0, 2].map(|cpu| machine.offline(cpu)), [Some(2), Some(1)]);
}

#[test]
fn busy_time_is_the_elapsed_time_while_each_cpu_goes_offline_in_turn() {
    let machine = Machine::new();
    let (event, mut reader) = (machine.open(0, BUSY).unwrap(), 0);
    for cpu in 0..4 {
        reader = machine.offline(cpu).unwrap_or(reader);
        machine.wait(SECOND);
        machine.cpus[cpu].online().unwrap();
    }
    assert_eq!(machine.count(reader, event), 4 * SECOND);
}

#[test]
fn system_suspend_keeps_the_total_and_the_role() {
    let machine = Machine::new();
    let event = machine.open(0, BUSY).unwrap();
    machine.wait(SECOND);
    machine.cpus[0].suspend().unwrap();
    assert_eq!(machine.wait(60 * SECOND), 0);
    machine.cpus[0].resume().unwrap();
    machine.wait(SECOND);
    assert_eq!(machine.count(0, event), 2 * SECOND);
}

#[test]
fn deadlines_keep_rc6_exact_over_many_wraps() {
    const DAY: u64 = 24 * 3600 * SECOND;
    let machine = Machine::new();
    machine.rig.set_power(Power::Rc6);
    let event = machine.open(0, RC6).unwrap();
    assert_eq!((machine.wait(DAY), machine.count(0, event)), (48, DAY));
}

#[test]
fn removing_one_of_two_gpus_leaves_the_other_counting() {
    let machine = Machine::new();
    let other = Rig::new(Chip::Skylake);
    other.render(Activity::Running);
    let gpu = leak(other.gpu(platform_of(Chip::Skylake)).named("i915_1"));
    let cpu = &machine.cpus[0];
    cpu.plug(|pmus| &mut pmus.1, I915::probe(gpu)).unwrap();
    let staying = machine.open(0, BUSY).unwrap();
    let [leaving, rc6] = [BUSY.config, RC6.config]
        .map(|config| (machine.open(0, Attr::new(Kind::named("i915_1"), config))).unwrap());
    machine.wait(SECOND);

    cpu.with_pmus(|_, _, cx| gpu.remove(cx)).unwrap();
    other.set_power(Power::Removed);
    other.tape.clear();
    let unplugged = Error::NoDevice("it was unplugged");
    cpu.plug(|pmus| &mut pmus.1, Err(unplugged)).unwrap();
    machine.wait(SECOND);

    assert_eq!(machine.count(0, staying), 2 * SECOND);
    let reading = cpu.events().read(leaving).unwrap();
    assert_eq!((reading.count, reading.status), (SECOND, Status::Failed));
    assert_eq!([leaving, rc6].map(|e| cpu.events().close(e)), [Ok(()); 2]);
    assert!(other.tape.is_empty());
}

#[test]
fn nmi_at_any_access_waits_for_no_lock_and_changes_no_count() {
    for access in 0.. {
        let machine = Machine::new();
        let cpu = &machine.cpus[0];
        let nmi = leak(move || {
            cpu.sample(&Frame::kernel(1));
            assert_eq!(cpu.interrupt(&Frame::kernel(1)), Claim::Deferred);
        });
        machine.rig.tape.call_at(access, nmi);
        let events = [BUSY, RC6].map(|attr| machine.open(0, attr).unwrap());
        machine.wait(10 * MS);
        cpu.with_pmus(|_, _, cx| machine.gpu.park(cx)).unwrap();
        assert_eq!(events.map(|event| machine.count(0, event)), [10 * MS, 0]);
        assert_eq!(events.map(|event| cpu.events().close(event)), [Ok(()); 2]);
        assert_eq!(cpu.interrupt(&Frame::kernel(1)), Claim::NotMine);
        machine.rig.assert_clean();
        if machine.rig.tape.is_armed() {
            assert!(access >= 8);
            break;
        }
    }
}
