//! A sample's addresses in the order that they travel: from the outermost caller to the PC.

use super::{MAX_FRAMES, Sample, Word};

pub(super) struct Path<'a, W> {
    pub user: &'a [W],
    kernel: &'a [W],
    pc: u64,
}

impl<'a, W: Word> Path<'a, W> {
    pub fn of(sample: &Sample<'a, W>) -> Self {
        Self {
            user: sample.user.get(..MAX_FRAMES).unwrap_or(sample.user),
            kernel: sample.kernel.get(..MAX_FRAMES).unwrap_or(sample.kernel),
            pc: sample.pc,
        }
    }

    pub fn callers(&self) -> usize {
        self.user.len().wrapping_add(self.kernel.len())
    }

    #[inline(never)]
    pub fn get(&self, depth: usize) -> Option<u64> {
        let Some(caller) = self.callers().checked_sub(depth)?.checked_sub(1) else {
            return Some(self.pc);
        };
        let word = match caller.checked_sub(self.kernel.len()) {
            Some(in_user) => self.user.get(in_user),
            None => self.kernel.get(caller),
        };
        word.map(Word::address)
    }
}
