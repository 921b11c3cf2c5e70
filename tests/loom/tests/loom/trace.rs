//! The trace ring: BTS and its model against a reader on another CPU.

use core::checker::{model, share, spawn};
use std::ops::{ControlFlow, RangeInclusive};

use kpmu::backend::bts::{Bts, PageTables, Tracers};
use kpmu::hal::x86::DebugStore;
use kpmu::model::x86::{Branch, Leaves, Model};
use kpmu::pmu::{Event, Index, Request, Standalone};
use kpmu::record::{Page, TraceRing};
use kpmu::{Attr, Kind, Mode, Pmu, Privilege};

use crate::{Time, leak};

/// The records in one page.
const CAPACITY: u64 = 170;

struct Tracer {
    chip: &'static Model,
    bts: Bts<&'static Model>,
    event: Event,
    alone: Standalone<Time>,
}

impl Tracer {
    fn new(make: fn(&'static [&'static [Page]]) -> TraceRing) -> (Self, &'static TraceRing) {
        let ring = leak(make(leak([&leak(Page::array::<1>())[..]])));
        let (chip, store) = (
            leak(Model::new(&Leaves::haswell_ult())),
            leak(DebugStore::new()),
        );
        chip.map_debug_store(store).unwrap();
        chip.map_trace_ring(Some(ring));
        let mut bts = Bts::probe(chip, leak(Tracers::new()), store, PageTables::Shared).unwrap();
        bts.attach(ring).unwrap();

        let mut alone = Standalone::new(0, Time::default(), &[]);
        let attr = Attr::new(Kind::named("intel_bts"), 0);
        let request = Request::for_cpu(&attr, Privilege::Kernel);
        let mut event = Event::new(&request, Index::new(0)).unwrap();
        bts.event_init(&request, &mut event, &mut alone.context())
            .unwrap();
        bts.add(&mut event, &mut alone.context()).unwrap();
        (
            Self {
                chip,
                bts,
                event,
                alone,
            },
            ring,
        )
    }

    /// Traces a branch from each number to its complement, if the ring has room to start.
    fn trace(&mut self, numbers: RangeInclusive<u64>) -> bool {
        let has_started = self
            .bts
            .start(&mut self.event, &mut self.alone.context())
            .is_ok();
        numbers.for_each(|from| self.chip.branch(Branch::new(from, !from, Mode::Kernel)));
        self.bts.stop(&mut self.event, &mut self.alone.context());
        has_started
    }
}

/// The numbers of at most `most` branches, and whether a gap was reported.
fn read(ring: &TraceRing, most: usize) -> (Vec<u64>, bool) {
    let (mut numbers, mut has_gap) = (Vec::new(), false);
    let result = ring.read(|run, branches| {
        has_gap |= run.is_truncated;
        for branch in branches.take(most - numbers.len()) {
            assert_eq!(branch.to, !branch.from, "a record is torn");
            numbers.push(branch.from);
        }
        match numbers.len() == most {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
    result.unwrap();
    (numbers, has_gap)
}

/// The first run ends at the end of the ring, and the second overwrites old records.
#[test]
fn stream_is_read_once_and_in_order_across_the_end_of_the_ring() {
    model(|| {
        let (mut tracer, ring) = Tracer::new(TraceRing::streaming);
        tracer.trace(1..=CAPACITY - 2);
        read(ring, usize::MAX);
        share();
        let reader = spawn(|| read(ring, usize::MAX).0);
        assert!(tracer.trace(1001..=1001) && tracer.trace(1002..=1002));
        let numbers = [reader.join().unwrap(), read(ring, usize::MAX).0].concat();
        assert_eq!(numbers, [1001, 1002]);
    });
}

#[test]
fn snapshot_ends_where_a_new_trace_overwrites_it() {
    model(|| {
        let (mut tracer, ring) = Tracer::new(TraceRing::snapshot);
        tracer.trace(1..=CAPACITY + 5);
        share();
        let reader = spawn(|| read(ring, 2).0);
        tracer.trace(1001..=1001);
        let numbers = reader.join().unwrap();
        // The start of the old snapshot, or of the new one.
        assert!(
            [6, 7].starts_with(&numbers) || numbers == [7, 8],
            "{numbers:?}"
        );
    });
}
