//! Numbers with a decimal point, in integers.

use core::fmt;

use crate::time::scale;

/// A number that displays with a fixed count of decimals, right-aligned in the width asked for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Decimal {
    whole: u64,
    fraction: u64,
    places: u8,
}

impl Decimal {
    pub(super) fn whole(whole: u64) -> Self {
        Self {
            whole,
            fraction: 0,
            places: 0,
        }
    }

    /// `value / over`, rounded to at most 9 places. There is none if `over` is 0.
    pub(super) fn ratio(value: u64, over: u64, places: u8) -> Option<Self> {
        let one = 10u64.checked_pow(places.into())?;
        let halves = scale(value.checked_rem(over)?, one.checked_mul(2)?, over);
        let (whole, fraction) = match (value.checked_div(over)?, halves.div_ceil(2)) {
            (whole, fraction) if fraction == one => (whole.saturating_add(1), 0),
            parts => parts,
        };
        Some(Self {
            whole,
            fraction,
            places,
        })
    }

    /// `part` as a percentage of `all`, to 2 or 3 places.
    pub(super) fn percent(part: u64, all: u64, places: u8) -> Option<Self> {
        const MILLION: u64 = 1_000_000;
        let millionths = scale(part, 100 * MILLION, all);
        Self::ratio(millionths, MILLION, places).filter(|_| all != 0)
    }

    /// How many characters it takes.
    pub(super) fn width(self) -> usize {
        let digits = self.whole.checked_ilog10().unwrap_or(0) as usize + 1;
        digits + usize::from(self.places) + usize::from(self.places > 0)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = f.width().unwrap_or(0).saturating_sub(self.width());
        write!(f, "{:gap$}{}", "", self.whole)?;
        match usize::from(self.places) {
            0 => Ok(()),
            places => write!(f, ".{:0places$}", self.fraction),
        }
    }
}
