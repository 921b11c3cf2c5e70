//! Page tables. Memory and devices are mapped at their physical addresses.

use crate::registers::isb;
use core::arch::asm;
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kpmu_kernel::paging::{self, Access, PAGE_SIZE, Page};

const MEMORY: Range<usize> = 0x4000_0000..0x8000_0000;
const DEVICES: Range<usize> = 0x0800_0000..0x0a00_0000;
const BLOCK_SIZE: usize = 2 << 20;

const BLOCK: u64 = 0b01;
const TABLE: u64 = 0b11;
const PAGE: u64 = 0b11;
const USER: u64 = 1 << 6;
const READ_ONLY: u64 = 1 << 7;
const INNER_SHAREABLE: u64 = 3 << 8;
const ACCESSED: u64 = 1 << 10;
const NOT_KERNEL_CODE: u64 = 1 << 53;
const NOT_USER_CODE: u64 = 1 << 54;
const NOT_CODE: u64 = NOT_KERNEL_CODE | NOT_USER_CODE;

/// `MAIR_EL1`: type 0 is write-back memory, and type 1 a device.
const MEMORY_TYPES: u64 = 0x00ff;
const NORMAL: u64 = INNER_SHAREABLE | ACCESSED;
const DEVICE: u64 = (1 << 2) | ACCESSED | NOT_CODE;

/// `TCR_EL1`: 32-bit addresses in 4 KiB pages, cached and shared walks, and no upper half.
const TRANSLATION: u64 = 32 | (1 << 8) | (1 << 10) | (3 << 12) | (1 << 23);

/// `SCTLR_EL1`: the MMU and both caches on, and exceptions leave user memory readable.
const CONTROL: u64 = (1 << 0) | (1 << 2) | (1 << 12) | (1 << 23);

/// The shortest cache line that the architecture allows.
const CACHE_LINE: usize = 16;

#[repr(C, align(4096))]
struct Table([AtomicU64; 512]);

static ROOT: Table = Table([const { AtomicU64::new(0) }; 512]);
static FIRST_GIGABYTE: Table = Table([const { AtomicU64::new(0) }; 512]);

pub fn build_tables() {
    let low = |address: usize| &FIRST_GIGABYTE.0[address / BLOCK_SIZE];
    low(paging::WINDOW.start).store(&raw const paging::TABLE as u64 | TABLE, Relaxed);
    for address in DEVICES.step_by(BLOCK_SIZE) {
        low(address).store(address as u64 | BLOCK | DEVICE, Relaxed);
    }
    ROOT.0[0].store(&raw const FIRST_GIGABYTE as u64 | TABLE, Relaxed);
    ROOT.0[1].store(
        MEMORY.start as u64 | BLOCK | NORMAL | NOT_USER_CODE,
        Relaxed,
    );
}

/// Turns this CPU's MMU on.
pub fn activate() {
    let control = mrs!("sctlr_el1") | CONTROL;
    // SAFETY: the tables leave everything at the address that it has now.
    unsafe {
        msr!("mair_el1", MEMORY_TYPES);
        msr!("tcr_el1", TRANSLATION);
        msr!("ttbr0_el1", &raw const ROOT);
        flush_tlb(None);
        msr!("sctlr_el1", control);
    }
    isb();
}

/// The mapped memory between the kernel and `end`.
pub fn above_image(end: usize) -> Range<usize> {
    unsafe extern "C" {
        static __image_end: u8;
    }
    (&raw const __image_end).addr()..end.min(MEMORY.end)
}

#[inline(always)]
pub fn page_entry(page: *const Page, access: Access) -> u64 {
    let rights = match access {
        Access::Kernel => NOT_CODE,
        Access::UserData => USER | NOT_CODE,
        Access::UserCode => {
            publish_code(page);
            USER | READ_ONLY | NOT_KERNEL_CODE
        }
    };
    page as u64 | PAGE | NORMAL | rights
}

/// Instruction fetches do not see what is still in the data cache.
fn publish_code(page: *const Page) {
    // SAFETY: cleaning and invalidating caches changes no data.
    unsafe {
        for line in (page.addr()..page.addr() + PAGE_SIZE).step_by(CACHE_LINE) {
            asm!("dc cvau, {}", in(reg) line, options(nostack));
        }
        asm!("dsb ish", "ic ialluis", "dsb ish", options(nostack));
    }
}

#[inline(always)]
pub fn flush_tlb(address: Option<usize>) {
    // SAFETY: dropping translations changes no mapping.
    unsafe {
        asm!("dsb ishst", options(nostack));
        match address {
            Some(address) => asm!("tlbi vaae1, {}", in(reg) address / PAGE_SIZE, options(nostack)),
            None => asm!("tlbi vmalle1", options(nostack)),
        }
        asm!("dsb nsh", "isb", options(nostack));
    }
}
