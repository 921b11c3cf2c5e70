//! A program with a fault for each feature, to show that the proof can fail.

#![no_std]
#![no_main]

#[cfg(feature = "allocation")]
extern crate alloc;

fn fault(words: &[usize], at: usize) -> Option<usize> {
    #[cfg(feature = "allocation")]
    let words = &alloc::vec::Vec::from(words);
    #[cfg(feature = "overflow")]
    let at = at + 1;
    #[cfg(feature = "index")]
    let at = words[at];
    #[cfg(feature = "large-frame")]
    let at = large_frame(at);
    words.get(at).copied()
}

#[cfg(feature = "large-frame")]
#[inline(never)]
fn large_frame(at: usize) -> usize {
    core::hint::black_box(&mut [at; 128])[0]
}

kpmu_proof::keep![fault];
