//! The PVH boot protocol, by which QEMU's `-kernel` starts a plain ELF.

use super::BootInfo;
use crate::memory::{KERNEL_OFFSET, at_physical};
use core::ffi::CStr;

const MAGIC: u32 = 0x336e_c578;
const RAM: u32 = 1;

core::arch::global_asm!(
    r#"
    .pushsection .note.Xen, "a", @note
    .balign 4
    .long 4, 8, 18                      # XEN_ELFNOTE_PHYS32_ENTRY
    .asciz "Xen"
    .quad pvh_start - {KERNEL_OFFSET}
    .popsection

    .pushsection .text.boot, "ax"
    .code32
    .global pvh_start
pvh_start:
    mov %ebx, %edi
    mov ${main} - {KERNEL_OFFSET}, %esi
    jmp enter_long_mode
    .code64
    .popsection
    "#,
    KERNEL_OFFSET = const KERNEL_OFFSET,
    main = sym main,
    options(att_syntax),
);

#[repr(C)]
struct StartInfo {
    magic: u32,
    version: u32,
    _flags_and_modules: [u64; 2],
    command_line: usize,
    rsdp: usize,
    memory_map: usize,
    memory_map_entries: u32,
}

#[repr(C)]
struct Region {
    start: usize,
    size: usize,
    kind: u32,
}

extern "C" fn main(start_info: usize) -> ! {
    super::begin();
    // SAFETY: the loader passes this address, and nothing has overwritten its memory yet.
    let info = unsafe { at_physical::<StartInfo>(start_info).read_unaligned() };
    assert!(
        info.magic == MAGIC && info.version >= 1,
        "the PVH loader gave no memory map"
    );
    let command_line = match info.command_line {
        0 => c"",
        // SAFETY: as above; the protocol ends the string with a zero.
        address => unsafe { CStr::from_ptr(at_physical(address)) },
    };
    let mut boot = BootInfo::new(
        command_line.to_bytes(),
        Some(info.rsdp).filter(|&at| at != 0),
    );
    for index in 0..info.memory_map_entries as usize {
        // SAFETY: as above; the map has this many entries.
        let region = unsafe {
            at_physical::<Region>(info.memory_map)
                .add(index)
                .read_unaligned()
        };
        if region.kind == RAM {
            boot.add_ram(region.start..region.start.saturating_add(region.size));
        }
    }
    crate::main(&boot)
}
