//! The Multiboot2 protocol, by which GRUB starts the kernel on a PC, under BIOS or UEFI.

use super::BootInfo;
use crate::memory::{KERNEL_OFFSET, at_physical, physical};
use crate::screen::{self, Format, Framebuffer};
use core::{iter, slice};

// The kinds of tag in the boot information.
const END: u32 = 0;
const COMMAND_LINE: u32 = 1;
const MEMORY_MAP: u32 = 6;
const FRAMEBUFFER: u32 = 8;
const ACPI_1_RSDP: u32 = 14;
const ACPI_2_RSDP: u32 = 15;

const RAM: u32 = 1;
const DIRECT_RGB: u8 = 1;
const EGA_TEXT: u8 = 2;

core::arch::global_asm!(
    r#"
    .set MAGIC, 0xe85250d6
    .set OPTIONAL, 1

    .pushsection .multiboot2, "a"
    .balign 8
1:  .long MAGIC, 0, 2f - 1b, (1 << 32) - MAGIC - (2f - 1b)
    .short 3, 0                         # the entry point
    .long 12, multiboot2_start - {KERNEL_OFFSET}
    .balign 8, 0
    .short 4, OPTIONAL                  # a text mode will do
    .long 12, 2
    .balign 8, 0
    .short 5, OPTIONAL                  # so will a framebuffer of any size, with 32 bits a pixel
    .long 20, 0, 0, 32
    .balign 8, 0
    .short 0, 0
    .long 8
2:  .popsection

    .pushsection .text.boot, "ax"
    .code32
multiboot2_start:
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

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn usize_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(usize::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// The kind and the body of each tag.
fn tags(mut rest: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    iter::from_fn(move || {
        let (kind, size) = (u32_at(rest, 0)?, u32_at(rest, 4)? as usize);
        let body = rest.get(8..size)?;
        rest = rest.get(size.next_multiple_of(8)..)?;
        (kind != END).then_some((kind, body))
    })
}

fn read_memory_map(tag: &[u8], boot: &mut BootInfo) -> Option<()> {
    let entry_size = u32_at(tag, 0).filter(|&size| size > 0)?;
    for entry in tag.get(8..)?.chunks_exact(entry_size as usize) {
        let (start, size) = (usize_at(entry, 0)?, usize_at(entry, 8)?);
        if u32_at(entry, 16)? == RAM {
            boot.add_ram(start..start.saturating_add(size));
        }
    }
    Some(())
}

fn read_framebuffer(tag: &[u8]) -> Option<Framebuffer> {
    let format = match (*tag.get(21)?, *tag.get(20)?) {
        (EGA_TEXT, 16) => Format::Text,
        (DIRECT_RGB, 32) => Format::Pixels,
        _ => return None,
    };
    Some(Framebuffer {
        address: usize_at(tag, 0)?,
        pitch: u32_at(tag, 8)? as usize,
        width: u32_at(tag, 12)? as usize,
        height: u32_at(tag, 16)? as usize,
        format,
    })
}

extern "C" fn main(address: usize) -> ! {
    super::begin();
    // SAFETY: the loader passes this address, and nothing has overwritten its memory yet. The
    // information starts with its own size.
    let information = unsafe {
        let size = at_physical::<u32>(address).read();
        slice::from_raw_parts(at_physical::<u8>(address), size as usize)
    };
    let tag =
        |wanted| tags(&information[8..]).find_map(|(kind, tag)| (kind == wanted).then_some(tag));

    if let Some(framebuffer) = tag(FRAMEBUFFER).and_then(read_framebuffer) {
        // SAFETY: the loader has set up this display and left it to the kernel.
        unsafe { screen::init(framebuffer) };
    }
    let command_line = tag(COMMAND_LINE).and_then(|tag| tag.split(|&byte| byte == 0).next());
    // Under UEFI this copy is the only way to ACPI: no root pointer lies in the BIOS area.
    let rsdp = tag(ACPI_2_RSDP).or(tag(ACPI_1_RSDP));
    let mut boot = BootInfo::new(
        command_line.unwrap_or_default(),
        rsdp.map(|copy| physical(copy.as_ptr())),
    );
    tag(MEMORY_MAP)
        .and_then(|tag| read_memory_map(tag, &mut boot))
        .expect("the Multiboot2 loader gave no memory map");
    crate::main(&boot)
}
