//! Reclaiming memory: page faults, and compressing what is evicted.

use crate::paging::Area;
use crate::random::Random;
use alloc::vec::Vec;
use core::hint::black_box;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[unsafe(no_mangle)]
#[inline(never)]
pub(super) fn reclaim_pages(area: &Area, random: &mut Random) {
    for page in 0..Area::PAGES {
        touch_page(area.words(page), random);
    }
    swap_out(area, random.below(Area::PAGES));
    for page in 0..Area::PAGES {
        area.evict(page);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn touch_page(words: &[AtomicU64], random: &mut Random) {
    for _ in 0..8 {
        words[random.below(words.len())].store(random.below(16) as u64 / 15, Relaxed);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn swap_out(area: &Area, page: usize) {
    black_box(compress_page(area.words(page)));
    clear_page(area.words(page));
    black_box(());
}

/// Run-length encoding.
#[unsafe(no_mangle)]
#[inline(never)]
fn compress_page(words: &[AtomicU64]) -> Vec<(u64, usize)> {
    let mut runs = Vec::with_capacity(32);
    let (mut value, mut length) = (0, 0);
    for word in words {
        let word = word.load(Relaxed);
        if word != value {
            runs.push((value, length));
            (value, length) = (word, 0);
        }
        length += 1;
    }
    runs.push((value, length));
    runs
}

#[unsafe(no_mangle)]
#[inline(never)]
fn clear_page(words: &[AtomicU64]) {
    for word in words {
        word.store(0, Relaxed);
    }
}
