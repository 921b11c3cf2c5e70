//! How a port, or one backend of a port, adds to the shell from a file of its own.

use crate::shell::Command;
use crate::workload::Workload;
use crate::{PLATFORM, Result};
use core::fmt::Write;
use kpmu::Log;

/// Additions to the shell. Start from [`Extension::NONE`].
pub struct Extension {
    /// More commands.
    pub commands: &'static [Command],
    /// More workloads.
    pub workloads: &'static [Workload],
    /// Names for the `model` command.
    pub models: &'static [Model],
    /// Checks for `selftest`, beyond those that it makes of every PMU.
    pub checks: &'static [Check],
    /// Buffers for `record` to drain when an event is a branch trace.
    pub tracers: &'static [Tracer],
    /// Command lines for `tour`, which runs them before its `record`.
    pub tour: &'static [&'static str],
}

impl Extension {
    /// Adds nothing.
    pub const NONE: Self = Self {
        commands: &[],
        workloads: &[],
        models: &[],
        checks: &[],
        tracers: &[],
        tour: &[],
    };
}

/// Something that `model NAME` does. Every entry with that name runs, in order.
pub struct Model {
    /// The word after `model`.
    pub name: &'static str,
    /// Puts PMUs on their models, on every CPU. It runs in the shell's task.
    pub install: fn() -> Result,
}

/// A test of one PMU, which `selftest` runs if that PMU is present.
pub struct Check {
    /// The PMU's name, as `list` gives it.
    pub pmu: &'static str,
    /// What must hold, in a few words.
    pub claim: &'static str,
    /// Fails with what it saw instead.
    pub run: fn() -> Result,
}

/// The buffers of a PMU that gives a branch trace.
pub struct Tracer {
    /// Gives each CPU a buffer of so many pages, before the events are opened.
    pub prepare: fn(usize) -> Result,
    /// Writes what the buffers hold: at each tick, once the events are closed, and in a panic.
    /// It must not wait for anything.
    pub drain: fn(&mut Log, &mut dyn Write) -> Result,
    /// Takes the buffers back, also if `prepare` failed.
    pub release: fn(),
}

/// One kind of addition, from all of the port's extensions.
pub(crate) fn all<T: 'static>(
    kind: fn(&'static Extension) -> &'static [T],
) -> impl Iterator<Item = &'static T> + Clone {
    PLATFORM.extensions().iter().copied().flat_map(kind)
}
