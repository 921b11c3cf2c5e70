//! Samples that wait in the ring for their task's user stack.
//!
//! Each has room for the deepest chain, and a last word that holds the tick of the sample and
//! the offset of the one that began to wait before it. The reader halts at the oldest.

use core::sync::atomic::Ordering::Relaxed;

use super::Writer;
use super::ring::{Header, Ring, SAMPLE_WORDS, Word, bump};

const END: u32 = u32::MAX;

/// The list of a ring's waiting samples, newest first.
#[derive(Debug)]
pub(super) struct Waiting {
    newest: u32,
}

impl Waiting {
    pub(super) const fn new() -> Self {
        Self { newest: END }
    }

    /// Lists `record`, which lies at the ring's head.
    #[inline(never)]
    pub(super) fn push(&mut self, ring: &Ring, record: &[Word], tick: u32) {
        let at = ring.head.load(Relaxed).checked_rem(ring.words.len() as u64);
        if let (Some(at), Some(link)) = (at, record.last()) {
            link.set(u64::from(tick) << 32 | u64::from(self.newest));
            self.newest = at as u32;
            ring.has_waiting.store(true, Relaxed);
        }
    }

    /// Shows each record, with its tick, to `settle`, which gives the type of those that are to
    /// wait no more.
    fn retain(&mut self, ring: &Ring, mut settle: impl FnMut(&[Word], u32) -> Option<u8>) {
        let mut at = core::mem::replace(&mut self.newest, END);
        for _ in 0..ring.words.len() / SAMPLE_WORDS {
            let Some(from @ [first, ..]) = ring.words.get(at as usize..) else {
                break;
            };
            let header = first.header();
            let Some([record @ .., link]) = from.get(..header.len()) else {
                break;
            };
            // A forced read lets the writer reuse the words of a sample that is still listed.
            if header.kind() != Header::WAITING {
                break;
            }
            let (tick, next) = ((link.get() >> 32) as u32, link.get() as u32);
            match settle(record, tick) {
                Some(kind) => first.publish(header.with_kind(kind)),
                None => {
                    link.set(u64::from(tick) << 32 | u64::from(self.newest));
                    self.newest = at;
                }
            }
            at = next;
        }
        ring.has_waiting.store(self.newest != END, Relaxed);
    }
}

impl Writer {
    /// Completes the waiting samples of `task` with its user stack, which starts with its PC.
    pub(crate) fn give_user_stack(&mut self, ring: &Ring, task: u32, stack: &[usize]) {
        self.waiting.retain(ring, |record, _| {
            let [header, owner, _, _, _, slots @ ..] = record else {
                return Some(Header::GAP);
            };
            if owner.get() as u32 != task {
                return None;
            }
            let walked = usize::from((owner.get() >> 32) as u16);
            let stack = match stack {
                [] => return Some(give_up(ring, record)),
                // A sample of user code has the PC already, and may have its callers too.
                [_, callers @ ..] if header.header().has(Header::USER) => {
                    if walked == 0 {
                        callers
                    } else {
                        &[]
                    }
                }
                whole => whole,
            };
            let slots = slots.iter().skip(walked).zip(stack);
            let given = slots.map(|(slot, &at)| slot.set(at as u64)).count();
            owner.set(owner.get() | (given as u64) << 48);
            Some(Header::SAMPLE)
        });
    }

    /// Ends the wait of samples from before the previous tick, or without a tick, of all.
    pub(crate) fn expire(&mut self, ring: &Ring, tick: Option<u32>) {
        self.waiting.retain(ring, |record, since| {
            let is_over = tick.is_none_or(|tick| tick.wrapping_sub(since) > 1);
            is_over.then(|| give_up(ring, record))
        });
    }
}

/// A sample of kernel code does without its user stack. One of user code is dropped.
fn give_up(ring: &Ring, record: &[Word]) -> u8 {
    match record {
        [header, _, time, ..] if header.header().has(Header::USER) => {
            bump(&ring.abandoned, 1);
            bump(&ring.lost, 1);
            ring.lost_at.store(time.get(), Relaxed);
            Header::GAP
        }
        _ => Header::SAMPLE,
    }
}
