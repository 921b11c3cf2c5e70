//! A workload whose frame pointers lead nowhere.
//!
//! It forges frame records that return into marker functions, so that a profile shows how far
//! each walk went.

use crate::paging::WINDOW;
use crate::{PLATFORM, Result, ensure, task};
use core::hint::black_box;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const WORD: usize = size_of::<usize>();

/// Each marker returns a number of its own, so that they are not merged.
macro_rules! markers {
    ($($name:ident = $number:literal),*) => {$(
        #[unsafe(no_mangle)]
        #[inline(never)]
        fn $name() -> u32 {
            black_box($number)
        }
    )*};
}

markers!(
    forged_cycle = 1,
    forged_dead_end = 2,
    forged_unaligned = 3,
    forged_off_stack = 4
);

/// The same record twice, as some architectures keep it at the frame pointer and some below it.
#[derive(Default)]
#[repr(C, align(16))]
struct Forgery([AtomicUsize; 4]);

impl Forgery {
    fn pointer(&self) -> usize {
        self.0[2].as_ptr().expose_provenance()
    }

    /// Fills in the records and gives their frame pointer.
    fn leading_to(&self, next: usize, marker: fn() -> u32) -> usize {
        for record in self.0.chunks(2) {
            record[0].store(next, Relaxed);
            record[1].store(return_into(marker), Relaxed);
        }
        self.pointer()
    }
}

/// Tools look up the byte before a return address.
fn return_into(marker: fn() -> u32) -> usize {
    marker as usize + 2
}

#[unsafe(no_mangle)]
#[inline(never)]
pub(super) fn astray(turns: u64) -> Result {
    ensure!(turns > 0, "N must be at least 1");
    let spin_with = |fp| PLATFORM.count_down_astray(turns, fp);
    let stack = task::current().stack();
    let unmapped = WINDOW.end - 4 * WORD;
    let on_stack = Forgery::default();

    // No walk may start from these.
    for fp in [
        0,
        WORD,
        unmapped,
        1 << 63,
        usize::MAX - (WORD - 1),
        stack.end + WORD,
    ] {
        spin_with(fp);
    }
    let off_stack = alloc::boxed::Box::<Forgery>::default();
    spin_with(off_stack.leading_to(0, forged_off_stack));
    let mut bytes = [0u8; 5 * WORD];
    let start = 1 - bytes.as_ptr().addr() % 2;
    for address in bytes[start + WORD..].chunks_mut(2 * WORD) {
        address[..WORD].copy_from_slice(&return_into(forged_unaligned).to_ne_bytes());
    }
    spin_with(black_box(&bytes).as_ptr().expose_provenance() + start + 2 * WORD);

    // A walk from these finds one frame.
    spin_with(on_stack.leading_to(on_stack.pointer(), forged_cycle));
    for next in [unmapped, 1 << 63, on_stack.pointer() + 1] {
        spin_with(on_stack.leading_to(next, forged_dead_end));
    }
    Ok(())
}
