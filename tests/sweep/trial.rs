//! Runs the script with one mishap in it, and judges what comes out.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use kpmu::Host;
use kpmu::model::{Access, Stuck, Tape};

use crate::boards::Maker;
use crate::machine::{BURST, Machine, TAPE};
use crate::script::{Role, Step, script};

/// No step may make more accesses than this, whatever the hardware does.
const MOST_ACCESSES: usize = 10_000;

/// No count or time may come near 2^64. A false reading can still add a counter's whole range.
const LARGEST_COUNT: u64 = 1 << 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    None,
    /// An NMI from something else comes just before the access, and another after the step.
    ForeignNmi,
    /// Counters overflow just before the access, and their NMI and the timer's come at once.
    Overflow,
    /// The access fails. Where the bus cannot say so, a read gives all ones and a write is lost.
    Fault,
    /// Reads are false during the step.
    Glitch(Stuck),
    /// Reads are false from the step on.
    Breakdown(Stuck),
    ClockStepsBack,
}

/// A step of the script, and an access within it.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    step: usize,
    access: usize,
}

/// What the script does on a board when nothing goes wrong.
pub struct Survey {
    board: Maker,
    room: Option<u8>,
    steps: Vec<(Step, Vec<Access>)>,
}

thread_local! {
    static MACHINE: RefCell<Option<Rc<Machine>>> = const { RefCell::new(None) };
}

fn tape() -> &'static Tape<'static> {
    TAPE.with(|it| *it)
}

/// The machine of the trial that is under way.
fn machine() -> Rc<Machine> {
    MACHINE.with_borrow(|it| it.clone().unwrap())
}

impl Survey {
    pub fn of(board: Maker) -> Self {
        let machine = Machine::new(board);
        [Step::Online, Step::Probe]
            .into_iter()
            .for_each(|step| machine.take(step));
        let (pmu, room) = (machine.pmu(), machine.fill());

        let machine = Machine::new(board);
        let log = |step| {
            tape().clear();
            machine.take(step);
            assert!(tape().len() <= Tape::CAPACITY);
            (step, tape().accesses().collect())
        };
        let steps = script(&pmu, room).into_iter().map(log).collect();
        machine.close_all();
        assert_eq!(*machine.errors.borrow(), []);
        for account in machine.closed.borrow().iter().filter(|it| !it.is_trace) {
            let last = account.last.unwrap();
            assert!(
                last.count > 0 || account.role == Role::Bystander,
                "{account:?}"
            );
        }
        let survey = Self { board, room, steps };
        survey.assert_that_groups_rotate(&machine);
        survey.try_each([(Place { step: 0, access: 0 }, Mishap::None)]);
        survey
    }

    fn assert_that_groups_rotate(&self, machine: &Machine) {
        let closed = machine.closed.borrow();
        let crowd = closed.iter().filter(|it| matches!(it.role, Role::Crowd(_)));
        let crowd: Vec<_> = crowd.map(|it| it.last.unwrap()).collect();
        let took_turns = crowd.iter().filter(|it| it.time_running < it.time_enabled);
        assert!(crowd.is_empty() || took_turns.count() >= 2, "{crowd:?}");
    }

    pub fn steps(&self) -> impl Iterator<Item = Place> + use<> {
        (0..self.steps.len()).map(|step| Place { step, access: 0 })
    }

    pub fn accesses(&self) -> impl Iterator<Item = Place> {
        let steps = self.steps.iter().enumerate();
        steps.flat_map(|(step, (_, log))| (0..log.len()).map(move |access| Place { step, access }))
    }

    /// Before the probe, and once the first CPU-wide event is counting.
    pub fn before_and_after_opening(&self) -> [Place; 2] {
        let read = self
            .steps
            .iter()
            .position(|it| it.0 == Step::Read(Role::Counter));
        [0, read.unwrap()].map(|step| Place { step, access: 0 })
    }

    /// The registers that are read.
    pub fn registers(&self) -> impl Iterator<Item = u64> {
        let reads = self
            .steps
            .iter()
            .flat_map(|it| &it.1)
            .filter(|it| !it.is_write());
        reads
            .map(|it| it.register())
            .collect::<BTreeSet<_>>()
            .into_iter()
    }

    /// Tries each twice: with the rest of the script, and without it, as a suspend would heal much.
    pub fn try_each(&self, trials: impl IntoIterator<Item = (Place, Mishap)>) {
        let (mut count, mut failures) = (0, BTreeMap::<_, Vec<_>>::new());
        for (place, mishap) in trials {
            for end in [place.step + 1, self.steps.len()] {
                count += 1;
                let trial = AssertUnwindSafe(|| self.try_one(place, mishap, end));
                if let Err(panic) = catch_unwind(trial) {
                    let message = panic.downcast_ref::<String>().map(String::as_str);
                    let message = message.or(panic.downcast_ref().copied()).unwrap_or("");
                    let (complaint, details) = message.split_once(": ").unwrap_or((message, ""));
                    let (step, log) = &self.steps[place.step];
                    let access = log.get(place.access);
                    let story = format!(
                        "{mishap:x?} in {step:?}, {place:?} of {end}, {access:x?} {details}"
                    );
                    failures
                        .entry(complaint.to_owned())
                        .or_default()
                        .push(story);
                }
            }
        }
        println!("{count} trials");
        let report = failures.iter().map(|(complaint, stories)| {
            let some = stories[..stories.len().min(4)].join("\n    ");
            format!(
                "\n  {complaint} ({} of {count} trials)\n    {some}",
                stories.len()
            )
        });
        assert!(
            count > 0 && failures.is_empty(),
            "{}",
            report.collect::<String>()
        );
    }

    fn try_one(&self, place: Place, mishap: Mishap, end: usize) {
        let machine = Rc::new(Machine::new(self.board));
        MACHINE.set(Some(machine.clone()));
        for (index, (step, _)) in self.steps[..end].iter().enumerate() {
            tape().clear();
            match index == place.step {
                true => take_with(mishap, place.access, *step, &machine),
                false => machine.take(*step),
            }
            assert!(
                tape().len() <= MOST_ACCESSES,
                "the work is not bounded: {step:?}"
            );
        }
        let has_probed = self.steps[..end].iter().any(|it| it.0 == Step::Probe);
        machine.wind_up();
        tape().disarm();

        let access = self.steps[place.step].1.get(place.access);
        let is_undetectable = match mishap {
            Mishap::Fault => !(machine.board.shows_faults)(access.unwrap().register()),
            Mishap::Glitch(_) | Mishap::Breakdown(_) => true,
            _ => false,
        };
        assert_sane(&machine);
        if !is_undetectable {
            assert_accounted_for(&machine, mishap);
            assert_well_behaved(&machine, mishap);
        }
        // The backend can only be expected to mend what it knows of, or what a reset mends.
        let was_probed_in_health = self.steps[place.step].0 != Step::Probe && place.step > 0;
        if has_probed && (was_probed_in_health || mishap == Mishap::None) {
            if is_undetectable {
                [Step::Offline, Step::Online]
                    .into_iter()
                    .for_each(|step| machine.take(step));
            }
            self.assert_as_good_as_new(&machine);
        }
    }

    /// No counter has leaked, and no interrupt is stuck on or off.
    fn assert_as_good_as_new(&self, machine: &Machine) {
        machine.closed.take();
        machine.errors.take();
        machine.output.take();
        machine.has_stormed.set(false);
        let room = machine.fill();
        assert!(room == self.room, "a counter has leaked: {room:?} are free");
        machine.close_all();
        machine.closed.take();
        let role = if machine.can_sample() {
            Role::Sampler
        } else {
            Role::Counter
        };
        [Step::Open(role), Step::Work, Step::Work, Step::Work]
            .into_iter()
            .for_each(|it| machine.take(it));
        if role == Role::Sampler {
            let samples = machine.output.borrow().samples.get("Sampler").copied();
            assert!(
                samples == Some(3),
                "a new sampler misses its interrupts: {samples:?}"
            );
        }
        machine.close_all();
        assert_accounted_for(machine, Mishap::None);
        assert!(!machine.has_stormed.get(), "the interrupt is stuck");
        assert!(
            (machine.board.is_at_rest)(),
            "something is left running or claimed"
        );
    }
}

fn take_with(mishap: Mishap, access: usize, step: Step, machine: &Machine) {
    match mishap {
        Mishap::None => {}
        Mishap::ForeignNmi => tape().call_at(access, &|| self::machine().foreign_nmi()),
        Mishap::Overflow => tape().call_at(access, &|| self::machine().burst()),
        Mishap::Fault => tape().fault_at(access),
        Mishap::Glitch(stuck) | Mishap::Breakdown(stuck) => tape().falsify(stuck),
        Mishap::ClockStepsBack => machine.host.set(machine.host.now() - 500_000_000),
    }
    machine.take(step);
    assert!(!tape().is_armed(), "the access never came");
    match mishap {
        Mishap::ForeignNmi => machine.take(Step::ForeignNmi),
        Mishap::Glitch(_) => tape().disarm(),
        _ => {}
    }
}

/// What holds whatever the hardware does.
fn assert_sane(machine: &Machine) {
    for account in machine.closed.borrow().iter() {
        let last = account
            .last
            .unwrap_or_else(|| panic!("an event cannot be read: {account:?}"));
        assert!(
            last.count < LARGEST_COUNT,
            "a count is absurd: {account:x?}"
        );
        let times = [last.time_running, last.time_enabled, 1_000_000_000];
        assert!(times.is_sorted(), "a time is absurd: {account:?}");
    }
    let (output, ring) = (machine.output.borrow(), machine.cpu.ring().stats());
    let seen = output.samples.values().sum::<u64>() + output.lost;
    assert!(
        seen == ring.taken,
        "a sample is neither read nor lost: {ring:?}"
    );
}

/// Every occurrence is counted, traced and sampled, or else the loss has been reported.
fn assert_accounted_for(machine: &Machine, mishap: Mishap) {
    let (closed, output) = (machine.closed.borrow(), machine.output.borrow());
    let slack = if mishap == Mishap::Overflow { BURST } else { 0 };
    let may_fail = mishap == Mishap::Fault;
    let errors = machine.errors.borrow();
    assert!(
        may_fail || errors.is_empty(),
        "an operation fails: {errors:?}"
    );

    for account in closed
        .iter()
        .filter(|it| !it.is_trace && it.role != Role::Clock)
    {
        assert!(
            may_fail || !account.has_warned,
            "an event fails: {account:?}"
        );
        let (last, due) = (account.last.unwrap(), account.due);
        let Some(weight) = machine
            .board
            .weight
            .filter(|_| mishap != Mishap::ClockStepsBack)
        else {
            continue;
        };
        // A group that has failed in its reset may have kept what it counted before.
        let may_be_high = account.has_warned && account.role == Role::Group;
        let is_short_for_a_reason = account.has_warned || last.time_running < last.time_enabled;
        assert!(
            last.count <= (due + slack) * weight || may_be_high,
            "a count is too high: {account:?}"
        );
        assert!(
            last.count >= due * weight || is_short_for_a_reason,
            "a count is short, unreported: {account:?}"
        );
        if account.role == Role::Sampler && !account.has_warned {
            let (samples, owed) = (
                output.samples.get("Sampler").unwrap_or(&0),
                last.count / machine.period(),
            );
            let is_right = (*samples..=samples + output.lost).contains(&owed);
            assert!(
                is_right,
                "samples do not match the count: {samples} for {account:?}"
            );
        }
    }

    let due: u64 = closed
        .iter()
        .filter(|it| it.is_trace)
        .map(|it| it.due)
        .sum();
    let has_warned = output.has_gap || closed.iter().any(|it| it.is_trace && it.has_warned);
    let is_whole = (due..=due + slack).contains(&output.branches);
    let branches = output.branches;
    assert!(
        is_whole || may_fail && has_warned,
        "the trace is not whole: {branches} of {due}"
    );
}

fn assert_well_behaved(machine: &Machine, mishap: Mishap) {
    assert!(!machine.has_stormed.get(), "the interrupt is stuck");
    // An overflow in the handler of a foreign NMI gives that NMI a cause.
    assert!(
        !machine.has_claimed_foreign_nmi.get() || mishap == Mishap::Overflow,
        "a foreign NMI is claimed"
    );
    assert!(
        !(machine.board.is_abused)(),
        "an access is illegal: after {mishap:?}"
    );
}
