/* One read-only, executable segment at the bottom of the kernel's paging window. */
ENTRY(_start)

PHDRS {
    text PT_LOAD FLAGS(5);
    note PT_NOTE;
}

SECTIONS {
    . = 0x400000;
    .text : { *(.text .text.*) } :text
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } :text
    .note.gnu.build-id : { *(.note.gnu.build-id) } :text :note
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}
