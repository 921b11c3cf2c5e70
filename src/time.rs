//! The kernel's clock, made monotonic, and conversions of its ticks.

pub(crate) const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// One CPU's view of the kernel's clock.
#[derive(Debug)]
pub(crate) struct Timeline {
    /// The latest time seen.
    pub(crate) now: u64,
    /// Added to the kernel's ticks, to bridge a clock that restarts after a suspend.
    pub(crate) offset: u64,
    /// Ticks per second, or 0 until the kernel declares it.
    pub(crate) rate: u64,
    /// Whether `now` has been read in this call.
    pub(crate) is_fresh: bool,
}

impl Timeline {
    pub(crate) const fn new() -> Self {
        Self {
            now: 0,
            offset: 0,
            rate: 0,
            is_fresh: false,
        }
    }

    /// Takes a reading of the kernel's clock. One from the past leaves the time where it is.
    #[inline]
    pub(crate) fn advance(&mut self, ticks: u64) -> u64 {
        self.now = self.now.max(ticks.wrapping_add(self.offset));
        self.now
    }

    /// Lets time go on from where it is, if the kernel's clock has started again.
    pub(crate) fn rebase(&mut self, ticks: u64) {
        if ticks.wrapping_add(self.offset) < self.now {
            self.offset = self.now.wrapping_sub(ticks);
        }
    }
}

/// `value * times / over`, rounded down and saturating. It is 0 if `over` is.
pub(crate) fn scale(value: u64, times: u64, over: u64) -> u64 {
    match value.checked_mul(times) {
        Some(product) => product.checked_div(over).unwrap_or(0),
        None => scale_wide(value, times, over),
    }
}

/// Long division, which is a tenth of the size of the compiler's 128-bit routine.
#[cold]
fn scale_wide(value: u64, times: u64, over: u64) -> u64 {
    let product = u128::from(value).wrapping_mul(u128::from(times));
    let (mut rest, mut quotient) = ((product >> 64) as u64, product as u64);
    if rest >= over {
        return if over == 0 { 0 } else { u64::MAX };
    }
    for _ in 0..64 {
        let carry = rest >> 63 != 0;
        rest = rest << 1 | quotient >> 63;
        quotient <<= 1;
        if carry || rest >= over {
            rest = rest.wrapping_sub(over);
            quotient |= 1;
        }
    }
    quotient
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn scaling_agrees_with_128_bit_arithmetic(value: u64, times: u64, over: u64, shift in 0..64) {
            let (times, over): (u64, u64) = (times >> shift, over >> (shift / 2));
            let exact = (u128::from(value) * u128::from(times)).checked_div(over.into());
            let expected = exact.map_or(0, |exact| exact.try_into().unwrap_or(u64::MAX));
            assert_eq!(scale(value, times, over), expected);
        }
    }

    #[test]
    fn time_stands_still_while_the_clock_is_behind() {
        let mut time = Timeline::new();
        assert_eq!([100, 40, 130].map(|t| time.advance(t)), [100, 100, 130]);
    }

    #[test]
    fn time_goes_on_after_the_clock_restarts() {
        let mut time = Timeline::new();
        time.advance(1000);
        time.rebase(10);
        assert_eq!(time.advance(15), 1005);
    }
}
