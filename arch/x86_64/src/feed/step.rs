//! What one single-step trap saw.

/// One instruction that has run.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Its address.
    pub from: usize,
    /// The address of the next one to run.
    pub to: usize,
    /// Whether it ran in user mode.
    pub user: bool,
    /// Whether it is a jump, a call or a return, taken or not.
    pub is_branch: bool,
    /// Whether it is a branch that was taken.
    pub is_taken: bool,
}

const LONGEST_INSTRUCTION: usize = 15;

fn is_prefix(byte: u8) -> bool {
    matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3)
}

impl Step {
    /// Decodes an instruction. A `rep` that has more turns to go has not finished, and gives none.
    ///
    /// # Safety
    ///
    /// The instruction at `from` must have just run.
    pub(super) unsafe fn decode(from: usize, to: usize, user: bool) -> Option<Self> {
        // SAFETY: only bytes of the instruction itself are read, and those are mapped.
        let byte = |at: usize| unsafe { (at as *const u8).read() };
        let opcode = (from..from + LONGEST_INSTRUCTION).find(|&at| !is_prefix(byte(at)))?;
        let taken = match byte(opcode) {
            // Short and near conditional jumps.
            0x70..=0x7f | 0xe0..=0xe3 => Some(to != opcode + 2),
            0x0f if byte(opcode + 1) & 0xf0 == 0x80 => Some(to != opcode + 6),
            // Direct calls and jumps, and returns.
            0xe8 | 0xe9 | 0xeb | 0xc2 | 0xc3 | 0xca | 0xcb | 0xcf => Some(true),
            // Indirect calls and jumps.
            0xff if matches!(byte(opcode + 1) >> 3 & 7, 2..=5) => Some(true),
            _ if to == from => return None,
            _ => None,
        };
        Some(Self {
            from,
            to,
            user,
            is_branch: taken.is_some(),
            is_taken: taken == Some(true),
        })
    }
}
