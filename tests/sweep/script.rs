//! The life of a CPU, with every public operation in it.

use kpmu::pmu::{Capabilities, Description, Scope};

/// An event, by the part that it plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Samples the clock all through, so that the timer's NMI has work to do.
    Clock,
    /// The board's other event, open all through.
    Bystander,
    Counter,
    /// Keeps one period, so that its count says how many samples it owes.
    Sampler,
    /// Has its period changed.
    Retuned,
    /// Follows the parent task, and is inherited by the child.
    OfTask,
    Group,
    /// One of so many that they must take turns.
    Crowd(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    Parent,
    Child,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Online,
    Probe,
    /// The event happens for one period, and interrupts are served as they come.
    Work,
    /// The same for less than a period, so that operations come in the middle of one.
    Warm,
    Open(Role),
    Read(Role),
    Disable(Role),
    Enable(Role),
    Reset(Role),
    SetSampling(Role),
    Close(Role),
    SwitchIn(Who),
    SwitchOut(Who),
    Fork,
    Exit,
    Tick,
    /// Takes every event off its PMU and puts it back, as plugging another PMU does.
    SetClockRate,
    ForeignNmi,
    Suspend,
    Resume,
    Offline,
}

/// As much of the script as such a PMU can do, when `room` of the board's event fit on it.
pub fn script(pmu: &Description, room: Option<u8>) -> Vec<Step> {
    use Role::*;
    use Step::*;
    use Who::*;

    let mut steps = vec![Online, Probe, Open(Clock), Open(Bystander)];
    if pmu.scope == Scope::Cpu {
        steps.extend([
            Open(OfTask),
            SwitchIn(Parent),
            Work,
            Read(OfTask),
            Fork,
            SwitchOut(Parent),
        ]);
        steps.extend([
            Warm,
            SwitchIn(Child),
            Work,
            SwitchOut(Child),
            Exit,
            Close(OfTask),
        ]);
    }
    steps.extend([
        Open(Counter),
        Warm,
        Read(Counter),
        Tick,
        Disable(Counter),
        Warm,
        Enable(Counter),
    ]);
    let is_trace = pmu.capabilities.contains(Capabilities::TRACE);
    if !is_trace {
        steps.extend([
            Open(Group),
            Warm,
            Reset(Group),
            Warm,
            Tick,
            Read(Group),
            Close(Group),
        ]);
    }
    let mut open = 1;
    if pmu.capabilities.contains(Capabilities::SAMPLING) {
        steps.extend([
            Open(Sampler),
            Warm,
            Work,
            Read(Sampler),
            Disable(Sampler),
            Enable(Sampler),
        ]);
        steps.extend([
            Open(Retuned),
            Warm,
            SetSampling(Retuned),
            Work,
            Close(Retuned),
        ]);
        open += 1;
    }
    if let Some(room) = room.filter(|_| !is_trace) {
        let crowd = (open..=room).map(Crowd);
        steps.extend(crowd.clone().map(Open));
        steps.extend([Warm, Tick, Warm, Tick]);
        steps.extend(crowd.map(Close));
    }
    steps.extend([Work, Tick, SetClockRate, Warm, ForeignNmi]);
    steps.extend([Suspend, Resume, Work, Tick]);
    steps.extend([Offline, Online, Work, Tick]);
    steps
}
