//! Putting records into a ring.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::ring::{Header, NAME_BYTES, Ring, SAMPLE_WORDS, Word, bump};
use super::waiting::Waiting;
use crate::pmu::{Capabilities, Event, Flags};
use crate::{Attr, Frame, Sampling};

/// What a sample says besides its addresses.
#[derive(Clone, Copy)]
pub(crate) struct SampleHead {
    pub(crate) event: u32,
    pub(crate) task: u32,
    pub(crate) time: u64,
    pub(crate) period: u64,
    /// The event's. Only `IN_TICKS` is kept.
    pub(crate) flags: Flags,
}

/// The writing end of a ring.
#[derive(Debug)]
pub(crate) struct Writer {
    /// Words from the head on that are known to be free. The reader's position is looked at
    /// only when they run out.
    room: &'static [Word],
    pub(super) waiting: Waiting,
}

impl Writer {
    pub(crate) const fn new() -> Self {
        Self {
            room: &[],
            waiting: Waiting::new(),
        }
    }

    /// Uses at most `words` of the ring from now on.
    pub(crate) fn set_limit(&mut self, ring: &Ring, words: usize) {
        ring.limit.store(words.min(ring.words.len()), Relaxed);
        self.room = &[];
    }

    /// Makes the room as large as it can be, if it is below `words`.
    #[inline(always)]
    fn want(&mut self, ring: &Ring, words: usize) -> &'static [Word] {
        if self.room.len() < words {
            self.find_room(ring, words);
        }
        self.room
    }

    #[cold]
    #[inline(never)]
    fn find_room(&mut self, ring: &Ring, wanted: usize) {
        let head = ring.head.load(Relaxed);
        let used = head.wrapping_sub(ring.reader.tail.load(Acquire)) as usize;
        let at = head.checked_rem(ring.words.len() as u64).unwrap_or(0) as usize;
        let (front, back) = ring.words.split_at_checked(at).unwrap_or_default();
        let free = ring.words.len().saturating_sub(used);
        let free_in_front = free.saturating_sub(back.len());
        let (mut stretch, mut free) = (back, free);
        if back.len() < wanted && back.len() < free_in_front {
            if let Some(first) = back.first() {
                first.set(Header::new(Header::WRAP, 0, 0, 0).0);
            }
            ring.head
                .store(head.wrapping_add(back.len() as u64), Release);
            (stretch, free) = (front, free_in_front);
        }
        let allowed = ring.limit.load(Relaxed).saturating_sub(used);
        self.room = stretch.get(..free.min(allowed)).unwrap_or(stretch);
    }

    /// Hands the first `words` of the room to the reader.
    #[inline(always)]
    fn commit(&mut self, ring: &Ring, room: &'static [Word], words: usize) {
        self.room = room.get(words..).unwrap_or_default();
        let head = ring.head.load(Relaxed).wrapping_add(words as u64);
        ring.head.store(head, Release);
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn lose(&mut self, ring: &Ring, samples: u64, time: u64) {
        bump(&ring.taken, samples);
        bump(&ring.lost, samples);
        ring.lost_at.store(time, Relaxed);
    }

    /// Stores a sample without callers, if the room that is known will do.
    #[inline(always)]
    pub(crate) fn try_bare_sample(
        &mut self,
        ring: &Ring,
        head: &SampleHead,
        frame: &Frame<'_>,
    ) -> bool {
        let room = self.room;
        let Some(words) = room.first_chunk() else {
            return false;
        };
        write_sample(words, Header::SAMPLE, SAMPLE_WORDS, head, frame, 0);
        bump(&ring.taken, 1);
        self.commit(ring, room, SAMPLE_WORDS);
        true
    }

    /// Stores a sample without callers.
    #[cold]
    #[inline(never)]
    pub(crate) fn bare_sample(&mut self, ring: &Ring, head: &SampleHead, frame: &Frame<'_>) {
        self.want(ring, SAMPLE_WORDS);
        if !self.try_bare_sample(ring, head, frame) {
            self.lose(ring, 1, head.time);
        }
    }

    /// Stores a sample with up to `depth` callers. With `defer_at`, the number of the current
    /// tick, it may wait for a user stack.
    #[inline(never)]
    pub(crate) fn chained_sample(
        &mut self,
        ring: &Ring,
        head: &SampleHead,
        frame: &Frame<'_>,
        depth: usize,
        defer_at: Option<u32>,
    ) {
        // Room for the deepest chain, and for the link of a waiting sample.
        let longest = SAMPLE_WORDS + depth + 1;
        let room = self.want(ring, longest);
        let Some((words, rest)) = room.split_first_chunk() else {
            return self.lose(ring, 1, head.time);
        };
        let slots = rest.get(..depth).unwrap_or(rest);
        let callers = frame.store_callers(slots, |slot, address| slot.set(address as u64));
        let (mut kind, mut len) = (Header::SAMPLE, SAMPLE_WORDS.wrapping_add(callers));
        if let (true, Some(tick)) = (frame.defers_user_stack, defer_at) {
            let Some(record) = room.get(..longest) else {
                return self.lose(ring, 1, head.time);
            };
            self.waiting.push(ring, record, tick);
            (kind, len) = (Header::WAITING, longest);
        } else if callers == slots.len() && callers < depth {
            // The chain may have been cut, and half a chain would mislead.
            return self.lose(ring, 1, head.time);
        }
        write_sample(words, kind, len, head, frame, callers);
        bump(&ring.taken, 1);
        self.commit(ring, room, len);
    }

    /// Notes that an event was throttled, or is no longer. Says whether there was room.
    pub(crate) fn throttle(&mut self, ring: &Ring, event: u32, time: u64, is_on: bool) -> bool {
        let kind = if is_on {
            Header::THROTTLE
        } else {
            Header::UNTHROTTLE
        };
        let room = self.want(ring, 2);
        let [header, when, ..] = room else {
            return false;
        };
        header.set(Header::new(kind, 0, 2, event).0);
        when.set(time);
        self.commit(ring, room, 2);
        true
    }

    /// Describes an event, ahead of its samples. Says whether there was room.
    pub(crate) fn event(
        &mut self,
        ring: &Ring,
        event: &Event,
        attr: &Attr<'_>,
        pmu: Capabilities,
        time: u64,
    ) -> bool {
        let flags = flag(Header::IN_TICKS, event.flags.contains(Flags::IN_TICKS))
            | flag(Header::MODEL, pmu.contains(Capabilities::MODEL))
            | flag(Header::TRACE, pmu.contains(Capabilities::TRACE));
        self.describe(ring, event.id(), flags, attr, time)
    }

    /// The same for a clock that has no [`Event`].
    pub(crate) fn clock_event(&mut self, ring: &Ring, id: u32, attr: &Attr<'_>, time: u64) {
        self.describe(ring, id, Header::IN_TICKS, attr, time);
    }

    #[inline]
    fn describe(&mut self, ring: &Ring, id: u32, flags: u8, attr: &Attr<'_>, time: u64) -> bool {
        ring.described_at.store(time, Relaxed);
        let (rate, flags) = match attr.sampling {
            Sampling::Off => (0, flags),
            Sampling::Period(period) => (period, flags),
            Sampling::Frequency(hertz) => (hertz.into(), flags | Header::FREQUENCY),
        };
        let kind = u64::from(attr.exclude.bits()) << 32 | u64::from(attr.kind.0);
        let header = Header::new(Header::EVENT, flags, 0, id);
        self.put(ring, header, &[kind, attr.config, rate], attr.name)
    }

    /// Names a task. Says whether there was room.
    pub(crate) fn task(&mut self, ring: &Ring, id: u32, space: u32, name: &str) -> bool {
        let header = Header::new(Header::TASK, 0, 0, id);
        self.put(ring, header, &[space.into()], name)
    }

    /// Stores a header, whose length it fills in, some words, and a name padded with zeros.
    #[inline(never)]
    fn put(&mut self, ring: &Ring, header: Header, fields: &[u64], name: &str) -> bool {
        let name = name.as_bytes();
        let name = name.get(..NAME_BYTES).unwrap_or(name);
        let len = 1 + fields.len() + name.len().div_ceil(8);
        let room = self.want(ring, len);
        let Some([first, rest @ ..]) = room.get(..len) else {
            return false;
        };
        first.set(header.0 | Header::new(0, 0, len, 0).0);
        let mut rest = rest.iter();
        for (field, word) in fields.iter().zip(&mut rest) {
            word.set(*field);
        }
        for (bytes, word) in name.chunks(8).zip(rest) {
            word.set((bytes.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
        self.commit(ring, room, len);
        true
    }
}

#[inline(always)]
fn flag(bit: u8, is_set: bool) -> u8 {
    if is_set { bit } else { 0 }
}

#[inline(always)]
fn write_sample(
    [header, owner, time, period, pc]: &[Word; SAMPLE_WORDS],
    kind: u8,
    len: usize,
    head: &SampleHead,
    frame: &Frame<'_>,
    callers: usize,
) {
    let flags = frame.mode.bit() | head.flags.bits() as u8 & Header::IN_TICKS;
    header.set(Header::new(kind, flags, len, head.event).0);
    owner.set((callers as u64) << 32 | u64::from(head.task));
    time.set(head.time);
    period.set(head.period);
    pc.set(frame.pc as u64);
}
