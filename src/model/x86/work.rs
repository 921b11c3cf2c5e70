//! What a model is fed.

use crate::Mode;

/// What a CPU has done in a stretch of running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Work {
    /// Instructions retired.
    pub instructions: u64,
    /// Cycles, which pass at the rate of the TSC.
    pub cycles: u64,
    /// Branches among the instructions, taken or not.
    pub branches: u64,
}

impl Work {
    /// This many instructions of one cycle each, none of them a branch.
    #[must_use]
    pub const fn instructions(instructions: u64) -> Self {
        Self {
            instructions,
            cycles: instructions,
            branches: 0,
        }
    }

    /// Sets the branches.
    #[must_use]
    pub const fn with_branches(self, branches: u64) -> Self {
        Self { branches, ..self }
    }
}

/// A branch that was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Branch {
    /// The address of the instruction.
    pub from: u64,
    /// Where it went.
    pub to: u64,
    /// The mode in which it ended.
    pub mode: Mode,
}

impl Branch {
    /// A branch `from` one address `to` another.
    #[must_use]
    pub const fn new(from: u64, to: u64, mode: Mode) -> Self {
        Self { from, to, mode }
    }
}
