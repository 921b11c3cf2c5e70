//! What the programs of `cargo xtask test proof` share.
//!
//! They have no allocator, and their panic handler calls a function that does not exist. So one
//! links only if the optimiser has shown that nothing in it can panic. None is ever run.
//!
//! The optimiser must learn nothing else: each path takes all its state as arguments, and the
//! kernel is a set of unknown function pointers.

#![no_std]

pub mod paths;

use core::panic::PanicInfo;
use kpmu::backend::clock::Timer;
use kpmu::{Host, Stack};

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    unsafe extern "Rust" {
        safe fn something_can_panic(info: &PanicInfo) -> !;
    }
    // Passing it on keeps each panic's file and line in the object file, for the report.
    something_can_panic(info)
}

/// Defines the entry point, which keeps these functions in the program without calling them.
#[macro_export]
macro_rules! keep {
    ($($function:expr),* $(,)?) => {
        #[unsafe(no_mangle)]
        extern "C" fn _start() {
            $(core::hint::black_box($function as *const ());)*
        }
    };
}

/// A kernel that may answer anything.
pub struct Kernel {
    mask_interrupts: fn() -> usize,
    restore_interrupts: fn(usize),
    now: fn() -> u64,
    cpu: fn() -> Option<u32>,
    stack: fn() -> Option<Stack>,
    set_timer: fn(Option<u64>),
}

impl Host for Kernel {
    fn mask_interrupts(&self) -> usize {
        (self.mask_interrupts)()
    }

    fn restore_interrupts(&self, state: usize) {
        (self.restore_interrupts)(state);
    }

    fn now(&self) -> u64 {
        (self.now)()
    }

    fn cpu(&self) -> Option<u32> {
        (self.cpu)()
    }

    fn stack(&self) -> Option<Stack> {
        (self.stack)()
    }
}

impl Timer for Kernel {
    fn arm(&mut self, delay: u64) {
        (self.set_timer)(Some(delay));
    }

    fn disarm(&mut self) {
        (self.set_timer)(None);
    }
}
