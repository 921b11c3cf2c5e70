//! Sorting a log's lines into recordings.
//!
//! A kernel that boots the same way twice writes the same first lines twice. So a line that has
//! been seen is held back until a later one shows whether it was an echo or a new boot.

use std::mem;

use kpmu::wire::{Decoder, Line, Record};

/// How many places a line may arrive late and still count as reordered, not as a new boot.
const REORDER_LIMIT: u64 = 16;

#[derive(Clone, Copy)]
struct Entry {
    number: u64,
    checksum: u32,
    start: usize,
    len: u8,
    facts: Facts,
}

/// What sorting needs to know of a line's content.
#[derive(Clone, Copy, Default)]
struct Facts {
    ends: bool,
    /// It has an event, a sample or a trace.
    is_busy: bool,
}

/// The lines of one recording, in order and each once.
#[derive(Default)]
pub struct Lines {
    entries: Vec<Entry>,
    bytes: Vec<u8>,
    counter: u32,
    boot: Option<u64>,
    pub damaged: u64,
    pub repeated: u64,
}

impl Lines {
    /// Each line's records.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.iter().map(|entry| self.records(entry))
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// How many samples, and how many branches.
    pub fn content(&self) -> (u64, u64) {
        let (mut decoder, mut samples, mut branches) = (Decoder::new(), 0, 0);
        for records in self.iter() {
            decoder.decode(records, |record| match record {
                Record::Sample(_) => samples += 1,
                Record::Trace(_, traced) => branches += traced.count() as u64,
                _ => {}
            });
        }
        (samples, branches)
    }

    /// Nothing was being recorded, as when a panic handler drains after the end of a recording.
    pub fn is_idle(&self) -> bool {
        !self.entries.iter().any(|entry| entry.facts.is_busy)
    }

    pub fn ended(&self) -> bool {
        self.entries.last().is_some_and(|entry| entry.facts.ends)
    }

    pub fn first_number(&self) -> u64 {
        self.entries.first().map_or(0, |entry| entry.number)
    }

    fn last_number(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.number)
    }

    /// How many numbers between the first line and the last have no line.
    pub fn gaps(&self) -> u64 {
        let steps = (self.entries.len() as u64).saturating_sub(1);
        self.last_number() - self.first_number() - steps
    }

    fn records(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.start..][..entry.len.into()]
    }

    fn position(&self, number: u64) -> Result<usize, usize> {
        if number > self.last_number() {
            return Err(self.entries.len());
        }
        self.entries.binary_search_by_key(&number, |e| e.number)
    }

    fn insert(&mut self, entry: Entry, records: &[u8]) {
        if let Err(at) = self.position(entry.number) {
            let start = self.bytes.len();
            self.entries.insert(at, Entry { start, ..entry });
            self.bytes.extend_from_slice(records);
        }
    }

    /// Whether a line that this recording lacks can belong to it.
    fn admits(&self, number: u64) -> bool {
        let is_slightly_late = || {
            number.saturating_add(REORDER_LIMIT) >= self.last_number()
                && number > self.first_number()
        };
        match self.position(number) {
            Ok(_) => false,
            Err(at) if at == self.entries.len() => !self.ended(),
            Err(_) => is_slightly_late(),
        }
    }

    /// A new recording that starts with copies of some of this one's lines.
    fn restart(&self, entries: &[Entry]) -> Self {
        let mut next = Self {
            counter: self.counter,
            ..Self::default()
        };
        for entry in entries {
            next.insert(*entry, self.records(entry));
        }
        next
    }
}

#[derive(Default)]
pub struct Splitter {
    done: Vec<Lines>,
    current: Lines,
    /// The latest lines, if they repeat those of `current` in rising order.
    echo: Vec<Entry>,
    /// Damaged lines since the last good one.
    damaged: u64,
    decoder: Decoder,
}

impl Splitter {
    pub fn damaged_line(&mut self) {
        self.damaged += 1;
    }

    pub fn line(&mut self, line: Line<'_>) {
        let (entry, boot) = self.examine(line);
        let same_counter = line.recording == self.current.counter;
        let seen = self.current.position(line.number).ok();
        if same_counter && seen.is_some_and(|at| self.current.entries[at].checksum == line.checksum)
        {
            return self.repeat(entry);
        }
        if line.number == 0 {
            self.current.damaged += mem::take(&mut self.damaged);
        }
        let mut echo = mem::take(&mut self.echo);
        if !(same_counter && self.current.admits(line.number)) {
            echo.retain(|earlier| same_counter && earlier.number < line.number);
            self.start_with(&echo);
        } else if boot
            .zip(self.current.boot)
            .is_some_and(|(new, old)| new != old)
        {
            self.split_at_last_gap(line.number);
        }
        let current = &mut self.current;
        current.counter = line.recording;
        current.boot = boot.or(current.boot);
        current.damaged += mem::take(&mut self.damaged);
        current.insert(entry, line.records);
    }

    /// The recordings, oldest first.
    pub fn finish(mut self) -> Vec<Lines> {
        self.current.damaged += self.damaged;
        self.start_with(&[]);
        self.done
    }

    fn examine(&mut self, line: Line<'_>) -> (Entry, Option<u64>) {
        let (mut facts, mut boot) = (Facts::default(), None);
        if Decoder::has_only_samples(line.records) {
            facts.is_busy = true;
        } else {
            self.decoder.decode(line.records, |record| match record {
                Record::Stream(stream) => boot = Some(stream.boot),
                Record::Event(_) | Record::Sample(_) => facts.is_busy = true,
                Record::Trace(_, mut branches) => facts.is_busy |= branches.next().is_some(),
                Record::End => facts.ends = true,
                _ => {}
            });
        }
        let entry = Entry {
            number: line.number,
            checksum: line.checksum,
            start: 0,
            len: line.records.len() as u8,
            facts,
        };
        (entry, boot)
    }

    fn repeat(&mut self, entry: Entry) {
        self.current.repeated += 1;
        match self.echo.last() {
            Some(last) if last.number == entry.number => return,
            Some(last) if last.number > entry.number => self.echo.clear(),
            _ => {}
        }
        if let Ok(at) = self.current.position(entry.number) {
            self.echo.push(self.current.entries[at]);
        }
        // All of a recording over again is a second boot that went exactly as the first.
        if entry.facts.ends && self.echo.len() == self.current.entries.len().max(2) {
            let echo = mem::take(&mut self.echo);
            self.start_with(&echo);
        }
    }

    fn start_with(&mut self, echo: &[Entry]) {
        self.current.repeated -= echo.len() as u64;
        let next = self.current.restart(echo);
        self.advance(next);
    }

    /// A line of another boot has come with a higher number, so that boot's capture began late.
    fn split_at_last_gap(&mut self, number: u64) {
        let numbers = self.current.entries.iter().rev().map(|entry| entry.number);
        let run = numbers.zip((0..number).rev()).take_while(|(a, b)| a == b);
        let at = self.current.entries.len() - run.count();
        if at > 0 {
            let moved = self.current.entries.split_off(at);
            let next = self.current.restart(&moved);
            self.advance(next);
        }
    }

    fn advance(&mut self, mut next: Lines) {
        if self.current.entries.is_empty() {
            next.damaged = self.current.damaged;
            self.current = next;
        } else {
            self.done.push(mem::replace(&mut self.current, next));
        }
    }
}
