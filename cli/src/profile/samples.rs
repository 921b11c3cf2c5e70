//! The samples that a profile is made of.

use anyhow::Result;
use kpmu::wire::{Record, Sample};
use rustc_hash::FxHashMap;

use super::{Filter, Kind, Names, SiteId, Weight};
use crate::log::Recording;

/// Whose a sample is.
#[derive(Clone, Copy)]
pub struct Owner {
    pub space: u32,
    /// The task's name, as the root of its stacks.
    pub site: SiteId,
}

/// The samples of one event that pass a filter.
pub struct Samples<'a> {
    recording: &'a Recording,
    event: usize,
    filter: &'a Filter,
    tasks: FxHashMap<u32, Owner>,
}

impl<'a> Samples<'a> {
    pub fn new(
        recording: &'a Recording,
        event: usize,
        filter: &'a Filter,
        names: &mut Names,
    ) -> Result<Self> {
        let describe = |id: u32| {
            let task = &recording.tasks[&id];
            let name = task.name.replace(char::is_whitespace, "_");
            let (space, site) = (task.space, names.add_site([name].into_iter(), Kind::Task));
            (id, Owner { space, site })
        };
        Ok(Self {
            tasks: filter.tasks(recording)?.into_iter().map(describe).collect(),
            recording,
            event,
            filter,
        })
    }

    /// Visits them in the log's order. A traced branch counts as a sample at its source.
    pub fn for_each(&self, doing: &'static str, mut visit: impl FnMut(Owner, &Sample<'_>, Weight)) {
        let mut take = |event, cpu, task, sample: &Sample<'_>| {
            let is_chosen =
                self.recording.event_index(event) == self.event && self.filter.takes_cpu(cpu);
            if let (true, Some(&owner)) = (is_chosen, self.tasks.get(&task)) {
                let (samples, period) = (1, sample.period.max(1));
                visit(owner, sample, Weight { samples, period });
            }
        };
        self.recording.for_each(doing, |record| match record {
            Record::Sample(sample) => take(sample.event, sample.cpu, sample.task, &sample),
            Record::Trace(trace, branches) => {
                for branch in branches {
                    take(
                        trace.event,
                        trace.cpu,
                        trace.task,
                        &Sample::new(branch.from),
                    );
                }
            }
            _ => {}
        });
    }
}
