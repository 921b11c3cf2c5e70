//! Register numbers and fields of both variants.

use crate::Exclude;

/// A family of Tilera processors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Variant {
    /// TILEPro, with 32-bit registers.
    Pro,
    /// TILE-Gx, with 64-bit registers.
    Gx,
}

/// The protection level at which the kernel runs. User code is at 0, and the hypervisor is
/// one above the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Level {
    /// Usual on TILEPro, and for a guest on TILE-Gx.
    Pl1 = 1,
    /// Usual on TILE-Gx.
    Pl2 = 2,
}

/// The registers of two counters: the base pair or the auxiliary pair.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pair {
    /// The even counter. The odd one is the next register.
    count: u16,
    /// The even counter's settings in bits 15:0, and the odd one's in 31:16.
    pub(super) control: u16,
    /// [`OVERFLOW_FLAGS`], each cleared by writing 1.
    pub(super) status: u16,
}

/// In a status register: bit 0 for the even counter, and bit 1 for the odd one.
pub(super) const OVERFLOW_FLAGS: u64 = 0b11;

impl Pair {
    const fn new(count: u16, control: u16, status: u16) -> Self {
        Self {
            count,
            control,
            status,
        }
    }
}

impl Variant {
    pub(super) const fn pairs(self) -> [Pair; 2] {
        match self {
            Self::Pro => [
                Pair::new(0x4205, 0x4207, 0x4208),
                Pair::new(0x6005, 0x6007, 0x6008),
            ],
            // 0x2008, where the pattern would put the base status, is a network control.
            Self::Gx => [
                Pair::new(0x2005, 0x2007, 0x2009),
                Pair::new(0x2105, 0x2107, 0x2108),
            ],
        }
    }

    /// The register that holds the value of `counter`.
    pub(super) const fn count_register(self, counter: u8) -> u16 {
        let [base, auxiliary] = self.pairs();
        let pair = if counter < 2 { base } else { auxiliary };
        pair.count + (counter & 1) as u16
    }

    /// The bits of a counter's settings that choose the event: on TILE-Gx, its box too.
    pub(super) const fn event_bits(self) -> u16 {
        match self {
            Self::Pro => 0x007f,
            Self::Gx => 0x01ff,
        }
    }

    /// The bit of a counter's settings that keeps it from counting at a protection level.
    const fn suppress(self, level: u16) -> u16 {
        match self {
            Self::Pro => 0x0080 << level,
            Self::Gx => 0x0400 << level,
        }
    }

    /// There is no enable bit: a counter stops when all four levels are suppressed.
    pub(super) const fn freeze_bits(self) -> u16 {
        self.suppress(0) * 0b1111
    }

    /// All the bits of a counter's settings that are the driver's.
    pub(super) const fn owned_bits(self) -> u16 {
        self.event_bits() | self.freeze_bits()
    }

    pub(super) fn exclude_bits(self, exclude: Exclude, kernel: Level) -> u16 {
        let levels = [
            (Exclude::USER, 0),
            (Exclude::KERNEL, kernel as u16),
            (Exclude::HYPERVISOR, kernel as u16 + 1),
        ];
        let excluded = levels.iter().filter(|(mode, _)| exclude.contains(*mode));
        excluded.fold(0, |bits, &(_, level)| bits | self.suppress(level))
    }

    /// Both pairs' interrupts in a mask register: 33 and 48 on TILEPro, which are in its upper
    /// mask word, and 32 and 33 on TILE-Gx.
    pub(super) const fn interrupt_bits(self) -> u64 {
        match self {
            Self::Pro => 1 << (33 - 32) | 1 << (48 - 32),
            Self::Gx => 1 << 32 | 1 << 33,
        }
    }

    /// Writing ones here masks those interrupts for the kernel.
    pub(super) const fn mask_register(self, kernel: Level) -> u16 {
        match (self, kernel) {
            (Self::Pro, Level::Pl1) => 0x480e,
            (Self::Pro, Level::Pl2) => 0x460d,
            (Self::Gx, Level::Pl1) => 0x2408,
            (Self::Gx, Level::Pl2) => 0x2308,
        }
    }

    /// Writing ones here unmasks them.
    pub(super) const fn unmask_register(self, kernel: Level) -> u16 {
        match (self, kernel) {
            (Self::Pro, Level::Pl1) => 0x480c,
            (Self::Pro, Level::Pl2) => 0x460b,
            (Self::Gx, Level::Pl1) => 0x2407,
            (Self::Gx, Level::Pl2) => 0x2307,
        }
    }
}
