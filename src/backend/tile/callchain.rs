//! Which frames from the kernel's unwinder go into a sample.

use crate::Mode;

/// How many frames after the first are looked at.
const EXAMINED: usize = 16;

/// The callers of a sampled address.
///
/// Tile code has no chain of frame records to walk, so the kernel's unwinder supplies the frames.
///
/// ```
/// use kpmu::backend::tile::Callchain;
/// use kpmu::{Frame, Mode};
///
/// let (pc, syscall_link) = (0x9000, 0x9f00);
/// let unwound = [pc, 0x9100, syscall_link, 0x9200].map(|pc| (pc, Mode::Kernel));
/// let chain = Callchain::new(unwound, syscall_link);
/// assert_eq!(chain.callers(), [0x9100, 0x9200]);
/// let frame = Frame::kernel(pc).with_callers(chain.callers());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Callchain {
    callers: [usize; EXAMINED],
    len: usize,
}

impl Callchain {
    /// Takes the callers from `frames`, which begin with the sampled address itself.
    ///
    /// It looks at 16 more frames at most, and ends where the mode changes, so that a user frame
    /// is never in the kernel's chain too. It leaves out `syscall_link`, the address at which the
    /// system call dispatcher resumes, so that a handler appears right under its user's call.
    pub fn new(frames: impl IntoIterator<Item = (usize, Mode)>, syscall_link: usize) -> Self {
        let mut frames = frames.into_iter();
        let mut chain = Self::default();
        let Some((_, sampled_mode)) = frames.next() else {
            return chain;
        };
        let callers = frames
            .take(EXAMINED)
            .map_while(|(pc, mode)| (mode == sampled_mode).then_some(pc))
            .filter(|&pc| pc != syscall_link);
        for (pc, slot) in callers.zip(&mut chain.callers) {
            *slot = pc;
            chain.len += 1;
        }
        chain
    }

    /// The return addresses, innermost first, for [`Frame::with_callers`](crate::Frame::with_callers).
    #[must_use]
    pub fn callers(&self) -> &[usize] {
        self.callers.get(..self.len).unwrap_or_default()
    }
}
