//! One event's samples, added up by call stack.

mod filter;
mod fold;
mod names;

use std::collections::BTreeSet;
use std::ops::AddAssign;

use anyhow::{Result, bail};
use kpmu::wire::{Arch, Record, Sample};
use rustc_hash::FxHashMap;

pub use filter::Filter;
pub use fold::{fold, folded_name};
pub use names::{Kind, Name, NameId, Names, SiteId};

use crate::input::Input;
use crate::log::Event;
use crate::symbols::Layout;
use crate::ui::count;

#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub samples: u64,
    /// The sum of the samples' periods. Shares go by this, since periods differ.
    pub period: u64,
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.period = self.period.saturating_add(other.period);
    }
}

/// An address space and a run-time address in it.
pub type Place = (u32, u64);

pub struct Profile<'a> {
    pub event: &'a Event,
    /// Each stack is its task, and then its sites from the outermost.
    pub stacks: FxHashMap<Box<[SiteId]>, Weight>,
    /// By the sampled instruction.
    pub places: FxHashMap<Place, (SiteId, Weight)>,
    pub total: Weight,
    restriction: String,
}

/// What a function costs by itself, and together with all that it calls.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub own: Weight,
    pub total: Weight,
}

impl<'a> Profile<'a> {
    /// Adds up the samples of the event at index `event`. A traced branch counts as a sample at its
    /// source.
    pub fn new(
        input: &'a Input,
        event: usize,
        filter: &Filter,
        inlined: bool,
        names: &mut Names,
    ) -> Result<Self> {
        let recording = &input.recording;
        let mut builder = Builder {
            tasks: task_sites(input, &filter.tasks(recording)?, names),
            resolver: Resolver {
                layout: &input.layout,
                names,
                inlined,
            },
            callers: FxHashMap::default(),
            has_link_register: matches!(
                recording.arch,
                Some(Arch::AARCH64 | Arch::ARM | Arch::RISCV)
            ),
            stack: Vec::new(),
            profile: Self {
                event: &recording.events[event],
                stacks: FxHashMap::default(),
                places: FxHashMap::default(),
                total: Weight::default(),
                restriction: filter.describe(),
            },
        };
        let is_chosen = |id, cpu| recording.event_index(id) == event && filter.takes_cpu(cpu);
        recording.for_each("folding", |record| match record {
            Record::Sample(sample) if is_chosen(sample.event, sample.cpu) => builder.add(&sample),
            Record::Trace(trace, branches) if is_chosen(trace.event, trace.cpu) => {
                for branch in branches {
                    let mut sample = Sample::new(branch.from);
                    sample.task = trace.task;
                    builder.add(&sample);
                }
            }
            _ => {}
        });
        Ok(builder.profile)
    }

    pub fn is_empty(&self) -> bool {
        self.total.samples == 0
    }

    pub fn require_samples(self, input: &Input) -> Result<Self> {
        if self.is_empty() {
            let (log, cpus) = (
                &input.recording.name,
                count(input.recording.cpus.into(), "CPU"),
            );
            bail!(
                "{log} has no samples of {}{} (it covers {cpus})",
                self.event.name,
                self.restriction
            );
        }
        Ok(self)
    }

    /// `cycles (model) in task init: 20 samples, 2000 events`
    pub fn title(&self) -> String {
        let Weight { samples, period } = self.total;
        let amount = match self.event {
            event if event.wire.branch_trace => count(samples, "branch"),
            event if event.wire.clock => format!(
                "{}, {:.1} ms",
                count(samples, "sample"),
                period as f64 / 1e6
            ),
            _ => format!("{}, {}", count(samples, "sample"), count(period, "event")),
        };
        format!("{}{}: {amount}", self.event.label(), self.restriction)
    }

    /// What periods count.
    pub fn unit(&self) -> &'static str {
        match self.event {
            event if event.wire.branch_trace => "branches",
            event if event.wire.clock => "ns",
            _ => "events",
        }
    }

    pub fn has_callers(&self) -> bool {
        self.stacks.keys().any(|stack| stack.len() > 2)
    }

    /// Inlined code counts towards the function that holds it, and recursion counts once.
    pub fn functions(&self, names: &Names) -> FxHashMap<NameId, Cost> {
        let mut costs: FxHashMap<NameId, Cost> = FxHashMap::default();
        for (stack, &weight) in &self.stacks {
            let mut functions: Vec<_> = stack[1..]
                .iter()
                .map(|&site| names.function(site))
                .collect();
            costs.entry(functions[functions.len() - 1]).or_default().own += weight;
            functions.sort_unstable();
            functions.dedup();
            for function in functions {
                costs.entry(function).or_default().total += weight;
            }
        }
        costs
    }
}

/// The address space and the site of each chosen task.
fn task_sites(
    input: &Input,
    chosen: &BTreeSet<u32>,
    names: &mut Names,
) -> FxHashMap<u32, (u32, SiteId)> {
    let describe = |id: &u32| {
        let task = &input.recording.tasks[id];
        let name = task.name.replace(char::is_whitespace, "_");
        (
            *id,
            (task.space, names.add_site([name].into_iter(), Kind::Task)),
        )
    };
    chosen.iter().map(describe).collect()
}

struct Builder<'a, 'n> {
    resolver: Resolver<'a, 'n>,
    tasks: FxHashMap<u32, (u32, SiteId)>,
    /// Apart from the far more numerous sampled places, so that it stays in the CPU's cache.
    callers: FxHashMap<Place, SiteId>,
    has_link_register: bool,
    stack: Vec<SiteId>,
    profile: Profile<'a>,
}

impl Builder<'_, '_> {
    fn add(&mut self, sample: &Sample<'_>) {
        let Some(&(space, task)) = self.tasks.get(&sample.task) else {
            return;
        };
        self.stack.clear();
        self.stack.push(task);
        // A return address may already be in the next line or function: step back into the call.
        // The place where user code was interrupted follows no call.
        for (depth, &address) in sample.user.iter().enumerate().rev() {
            let is_return = depth > 0 || sample.user_mode;
            self.push_caller((space, address.wrapping_sub(is_return.into())));
        }
        for &address in self.real_callers(space, sample).iter().rev() {
            self.push_caller((space, address.wrapping_sub(1)));
        }

        let weight = Weight {
            samples: 1,
            period: sample.period.max(1),
        };
        let (profile, place) = (&mut self.profile, (space, sample.pc));
        let first_time = || (self.resolver.site(place), Weight::default());
        let (site, at_place) = profile.places.entry(place).or_insert_with(first_time);
        self.stack.push(*site);
        *at_place += weight;
        profile.total += weight;
        match profile.stacks.get_mut(&self.stack[..]) {
            Some(sum) => *sum += weight,
            None => drop(profile.stacks.insert(self.stack[..].into(), weight)),
        }
    }

    /// A kernel may start a task by returning into its first function, whose link register then
    /// holds that function's own address. No call stands before it.
    fn real_callers<'s>(&mut self, space: u32, sample: &Sample<'s>) -> &'s [u64] {
        let (Some((&outermost, rest)), true) = (sample.kernel.split_last(), self.has_link_register)
        else {
            return sample.kernel;
        };
        let callee = rest
            .last()
            .map_or(sample.pc, |address| address.wrapping_sub(1));
        let [before, at, callee] = [outermost.wrapping_sub(1), outermost, callee].map(|address| {
            let site = self.site((space, address));
            self.resolver.names.function(site)
        });
        if at == callee && at != before {
            rest
        } else {
            sample.kernel
        }
    }

    fn push_caller(&mut self, place: Place) {
        let site = self.site(place);
        self.stack.push(site);
    }

    fn site(&mut self, place: Place) -> SiteId {
        let site = self
            .callers
            .entry(place)
            .or_insert_with(|| self.resolver.site(place));
        *site
    }
}

struct Resolver<'a, 'n> {
    layout: &'a Layout,
    names: &'n mut Names,
    inlined: bool,
}

impl Resolver<'_, '_> {
    fn site(&mut self, (space, address): Place) -> SiteId {
        let kind = match self.layout.find(space, address) {
            Some(region) if !region.is_kernel => Kind::User,
            _ => Kind::Kernel,
        };
        let frames = self.layout.frames(space, address).into_iter();
        let depth = if self.inlined { usize::MAX } else { 1 };
        self.names
            .add_site(frames.take(depth).map(|frame| frame.function), kind)
    }
}
