//! Choosing the stretch of a streaming ring that the hardware fills next.

use super::layout::{Chunk, Layout, RECORD, whole_records};

/// Room for the 170 branches that may come between the threshold and the interrupt's handler.
const MARGIN: u64 = 170 * RECORD;

/// Free bytes that are in one chunk.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub(super) chunk: Chunk,
    /// The bytes from the head to the window, which become padding.
    pub(super) skip: u64,
    pub(super) len: u64,
}

impl Window {
    /// The longer of the rest of this chunk and the start of the next. It may be empty.
    pub(super) fn choose(layout: Layout, head: u64, tail: u64) -> Option<Self> {
        let free = free(layout.size, head, tail);
        let (offset, chunk) = (layout.offset(head), layout.chunk_at(head)?);
        let stay = Self {
            chunk,
            skip: 0,
            len: whole_records(free).min(chunk.usable().end.saturating_sub(offset)),
        };
        if stay.len > MARGIN {
            return Some(stay);
        }
        let next = layout.chunk_at(chunk.end())?;
        let usable = next.usable();
        let displacement = usable.start.wrapping_sub(layout.offset(chunk.end()));
        let skip = chunk.end().wrapping_sub(offset).wrapping_add(displacement);
        let moved = free.checked_sub(skip).map(|free| Self {
            chunk: next,
            skip,
            len: whole_records(free).min(usable.end.saturating_sub(usable.start)),
        });
        let wins = |moved: &Self| moved.len > stay.len || stay.len == 0;
        Some(moved.filter(wins).unwrap_or(stay))
    }

    /// Shortens a window that begins `distance` before a watermark, so that its interrupt comes
    /// just after the mark.
    pub(super) fn cap(&mut self, distance: u64) {
        let longest = whole_records(distance.saturating_add(MARGIN + RECORD));
        self.len = self.len.min(longest);
    }

    /// The bytes after which the hardware should interrupt.
    pub(super) fn threshold(&self) -> u64 {
        match self.len {
            len if len > MARGIN => len - MARGIN,
            len if len > RECORD => len - RECORD,
            len => len,
        }
    }
}

/// One byte always stays unused, so that a full ring differs from an empty one.
fn free(size: u64, head: u64, tail: u64) -> u64 {
    let used = head.wrapping_sub(tail);
    size.saturating_sub(used).saturating_sub(1)
}

#[cfg(test)]
mod tests {
    use super::super::layout::tests::layout;
    use super::*;

    #[test]
    fn tail_that_makes_no_sense_leaves_nothing_free() {
        assert_eq!(free(32768, 4104, 0), 28663);
        assert_eq!(free(32768, 32768, 0), 0);
        assert_eq!(free(32768, 24, 48), 0);
    }

    #[test]
    fn lone_chunk_follows_itself() {
        let window = Window::choose(layout(&[8192]), 8184, 8184).unwrap();
        assert_eq!((window.skip, window.len), (8, 8160));
    }

    #[test]
    fn head_at_the_very_end_of_a_chunk_begins_the_next() {
        let window = Window::choose(layout(&[8192; 4]), 24576, 24576).unwrap();
        assert_eq!((window.skip, window.len), (0, 8184));
    }

    #[test]
    fn window_moves_only_for_more_room() {
        let pages = layout(&[4096; 2]);
        let from = |head, tail| Window::choose(pages, head, tail).map(|it| (it.skip, it.len));
        // Each chunk holds 170 records.
        assert_eq!(from(0, 0), Some((0, 4080)));
        assert_eq!(from(24, 24), Some((4080, 4080)));
        // On the second lap, with the reader 24 records into the other chunk.
        assert_eq!(from(8192 + 24, 4104 + 576), Some((0, 4056)));
    }
}
