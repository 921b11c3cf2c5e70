//! What the samples of one line share. Writer and reader build it alike, and drop it with the line.

/// The fields of the line's previous sample.
#[derive(Clone, Copy, Debug)]
pub(super) struct Previous {
    pub event: u32,
    pub cpu: u32,
    pub task: u32,
    pub time: u64,
    pub period: u64,
}

impl Previous {
    pub const NONE: Self = Self {
        event: 0,
        cpu: 0,
        task: 0,
        time: 0,
        period: 0,
    };
}

/// The most frames that a line remembers.
const NODES: usize = 64;

/// A frame's number in the [`CallTree`], from 1.
pub(super) type Node = u8;

/// The parent of outermost frames.
pub(super) const ROOT: Node = 0;

/// The frames that the line has spelled out, so that a later sample can name a whole chain of
/// callers in one byte.
#[derive(Debug)]
pub(super) struct CallTree {
    addresses: [u64; NODES],
    parents: [Node; NODES],
    len: u8,
}

impl CallTree {
    pub const fn new() -> Self {
        Self {
            addresses: [0; NODES],
            parents: [ROOT; NODES],
            len: 0,
        }
    }

    pub fn len(&self) -> u8 {
        self.len
    }

    pub fn truncate(&mut self, len: u8) {
        self.len = len;
    }

    /// Adds a frame and gives its number. A full tree forgets the frame.
    #[inline]
    pub fn push(&mut self, parent: Node, address: u64) -> Node {
        let at = usize::from(self.len);
        if let (Some(a), Some(p)) = (self.addresses.get_mut(at), self.parents.get_mut(at)) {
            (*a, *p) = (address, parent);
            self.len = self.len.wrapping_add(1);
        }
        self.len
    }

    /// A frame's address and its parent, which always has a lower number.
    #[inline]
    pub fn get(&self, node: Node) -> Option<(u64, Node)> {
        let at = usize::from(node.checked_sub(1).filter(|&at| at < self.len)?);
        Some((*self.addresses.get(at)?, *self.parents.get(at)?))
    }

    pub fn child(&self, parent: Node, address: u64) -> Option<Node> {
        (parent..self.len)
            .map(|at| at + 1)
            .find(|&node| self.get(node) == Some((address, parent)))
    }

    /// What the first new frame under `parent` is a difference from.
    #[inline]
    pub fn base(&self, parent: Node) -> u64 {
        let near = if parent == ROOT { self.len } else { parent };
        self.get(near).map_or(0, |(address, _)| address)
    }
}
