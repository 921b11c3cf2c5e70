//! From the boot loader to [`crate::main`]. Only this module knows a boot protocol.
//!
//! A protocol's 32-bit entry point jumps to `enter_long_mode`, in `start.s`, with the physical
//! address of a Rust function in `esi` and that function's argument in `edi`.

mod multiboot2;
mod pvh;

use crate::memory::KERNEL_OFFSET;
use core::ops::Range;
use spin::Once;

core::arch::global_asm!(
    include_str!("start.s"),
    KERNEL_OFFSET = const KERNEL_OFFSET,
    options(att_syntax),
);

const LONGEST_COMMAND_LINE: usize = 4096;

/// What the kernel needs from a boot loader.
pub struct BootInfo<'a> {
    command_line: &'a [u8],
    /// The physical address of ACPI's root pointer.
    pub rsdp: Option<usize>,
    /// The largest stretch of free RAM above the kernel and below 4 GiB.
    pub heap: Range<usize>,
    /// A free page below 1 MiB, where another CPU can start.
    pub low_page: Option<usize>,
}

impl<'a> BootInfo<'a> {
    fn new(command_line: &'a [u8], rsdp: Option<usize>) -> Self {
        Self {
            command_line,
            rsdp,
            heap: 0..0,
            low_page: None,
        }
    }

    /// Takes note of an entry of the memory map that is free RAM.
    fn add_ram(&mut self, ram: Range<usize>) {
        let within = |start: usize, end: usize| {
            ram.start.max(start).next_multiple_of(4096)..ram.end.min(end)
        };
        let high = within(crate::memory::image_end(), 1 << 32);
        if high.len() > self.heap.len() {
            self.heap = high;
        }
        // Page 0 belongs to the BIOS, and start-up vectors from 0xA0 up are reserved.
        let low = within(0x1000, 0xa_0000);
        if low.len() >= 4096 {
            self.low_page.get_or_insert(low.start);
        }
    }

    /// Copies the command line out of the boot loader's memory.
    pub fn keep_command_line(&self) -> &'static str {
        static COPY: Once<[u8; LONGEST_COMMAND_LINE]> = Once::new();
        let length = self.command_line.len();
        assert!(
            length <= LONGEST_COMMAND_LINE,
            "the command line is longer than {LONGEST_COMMAND_LINE} bytes"
        );
        let copy =
            COPY.call_once(|| core::array::from_fn(|at| *self.command_line.get(at).unwrap_or(&0)));
        str::from_utf8(&copy[..length]).expect("the command line is not UTF-8")
    }
}

/// Makes printing and panics work. Every protocol's Rust entry point calls this first.
fn begin() {
    crate::local::install(0);
    crate::console::init();
}
