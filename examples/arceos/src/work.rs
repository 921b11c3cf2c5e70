//! Something for the tasks to do.

use alloc::{collections::BTreeMap, vec, vec::Vec};
use core::hint::black_box;

/// Finds primes, counts the gaps between them and sorts them by their last digits.
pub fn one_share() {
    for _ in 0..4 {
        let mut primes = sieve(black_box(600_000));
        black_box(count_gaps(&primes));
        black_box(median_by_last_digits(&mut primes));
    }
}

#[inline(never)]
fn sieve(limit: usize) -> Vec<usize> {
    let mut is_prime = vec![true; limit];
    for number in 2..=limit.isqrt() {
        if is_prime[number] {
            let multiples = is_prime.iter_mut().skip(number * number).step_by(number);
            multiples.for_each(|flag| *flag = false);
        }
    }
    (2..limit).filter(|&number| is_prime[number]).collect()
}

#[inline(never)]
fn count_gaps(primes: &[usize]) -> BTreeMap<usize, u32> {
    let mut gaps = BTreeMap::new();
    for pair in primes.windows(2) {
        *gaps.entry(pair[1] - pair[0]).or_default() += 1;
    }
    gaps
}

#[inline(never)]
fn median_by_last_digits(numbers: &mut [usize]) -> usize {
    numbers.sort_by_key(|number| number % 1000);
    numbers[numbers.len() / 2]
}
