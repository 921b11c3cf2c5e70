//! From the trace ring to lines of text, and back.

use std::fmt::{self, Write};
use std::ops::ControlFlow;

use kpmu::backend::bts::Tracers;
use kpmu::record::TraceRing;
use kpmu::wire::Record;
use kpmu::{Error, Log};

use crate::in_the_core::Machine;
use crate::records::each_record;
use crate::rig::*;

#[derive(Debug, Default)]
struct Decoded {
    branches: Vec<u64>,
    is_truncated: bool,
    is_snapshot: bool,
    /// How often the event was described as a trace on a model.
    descriptions: usize,
}

fn decode(text: &str) -> Decoded {
    let mut decoded = Decoded::default();
    each_record(text.lines(), |record| match record {
        Record::Trace(trace, branches) => {
            decoded.branches.extend(branches.map(|branch| branch.from));
            decoded.is_truncated |= trace.truncated;
            decoded.is_snapshot |= trace.snapshot;
        }
        Record::Event(event) if event.branch_trace && event.model => decoded.descriptions += 1,
        _ => {}
    });
    decoded
}

/// A machine that has traced this many branches, and a log that has drained its sample ring.
fn traced(ring: TraceRing, branches: u64) -> (&'static Machine, Log, String) {
    let machine = Machine::on(0, leak(Tracers::new()), ring);
    let (event, mut log, mut text) = (machine.open(), Log::new(), String::new());
    machine.run(branches);
    machine.core.events().close(event).unwrap();
    log.drain(machine.core.ring(), &mut text).unwrap();
    (machine, log, text)
}

fn drained(ring: TraceRing, branches: u64) -> Decoded {
    let (machine, mut log, mut text) = traced(ring, branches);
    (log.drain_trace(machine.core.ring(), machine.ring, &mut text)).unwrap();
    log.finish(&mut text).unwrap();
    decode(&text)
}

fn four_chunks() -> TraceRing {
    TraceRing::streaming(chunks(FOUR_CHUNKS))
}

#[test]
fn branches_and_flags_come_through() {
    let whole = drained(four_chunks(), 700);
    assert_eq!(whole.branches, numbers(1..=700));
    assert!(whole.descriptions == 1 && !whole.is_truncated && !whole.is_snapshot);

    let cut = drained(four_chunks(), 2000);
    assert_eq!((cut.branches, cut.is_truncated), (numbers(1..=853), true));

    let newest = drained(TraceRing::snapshot(chunks(&[8192])), 400);
    assert_eq!(
        (newest.branches, newest.is_snapshot),
        (numbers(60..=400), true)
    );
}

#[test]
fn long_run_repeats_the_description_for_a_late_capture() {
    let long = drained(TraceRing::streaming(chunks(&[1 << 20])), 20_000);
    assert_eq!(long.branches, numbers(1..=20_000));
    assert!(long.descriptions > 2, "{}", long.descriptions);
}

#[test]
fn bounded_drain_takes_its_budget_and_resumes() {
    let (machine, mut log, mut text) = traced(four_chunks(), 700);
    for (calls, has_more) in [(1, true), (2, true), (3, false)] {
        let outcome = log.drain_some_trace(machine.core.ring(), machine.ring, &mut text, 300);
        log.encoder().flush(&mut text).unwrap();
        assert_eq!(outcome, Ok(has_more));
        assert_eq!(decode(&text).branches, numbers(1..=700.min(300 * calls)));
    }
}

/// Refuses every other line.
struct Stutter(String, bool);

impl Write for Stutter {
    fn write_str(&mut self, line: &str) -> fmt::Result {
        self.1 = !self.1;
        if self.1 {
            Err(fmt::Error)
        } else {
            self.0.write_str(line)
        }
    }
}

#[test]
fn sink_that_refuses_lines_loses_and_repeats_no_branch() {
    let (machine, mut log, text) = traced(four_chunks(), 700);
    let mut sink = Stutter(text, false);
    let attempts = (0..1000).map(|_| log.drain_trace(machine.core.ring(), machine.ring, &mut sink));
    assert!(attempts.take_while(|it| *it == Err(Error::Sink)).count() > 10);
    log.finish(&mut sink.0).unwrap();
    assert_eq!(decode(&sink.0).branches, numbers(1..=700));
}

#[test]
fn panic_drain_passes_the_reader_that_it_interrupted() {
    let (machine, mut log, mut text) = traced(four_chunks(), 100);
    let (ring, trace) = (machine.core.ring(), machine.ring);
    let interrupted = trace.read(|_, _| {
        assert!(is_busy(log.drain_trace(ring, trace, &mut text)));
        log.drain_trace_in_panic(ring, trace, &mut text).unwrap();
        ControlFlow::Break(())
    });
    assert_eq!(
        (interrupted, decode(&text).branches),
        (Ok(()), numbers(1..=100))
    );
}
