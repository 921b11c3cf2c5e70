ENTRY(_start)

PHDRS {
    text PT_LOAD FLAGS(5);
    rodata PT_LOAD FLAGS(4);
    data PT_LOAD FLAGS(6);
    note PT_NOTE;
}

SECTIONS {
    /* The firmware lies below the kernel. */
    . = 0x80200000;

    .text : {
        __text_start = .;
        KEEP(*(.text.boot))
        *(.text .text.*)
        __text_end = .;
    } :text

    .note.gnu.build-id ALIGN(4K) : {
        __build_id_start = .;
        *(.note.gnu.build-id)
        __build_id_end = .;
    } :rodata :note
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } :rodata

    .data ALIGN(4K) : { *(.data .data.* .sdata .sdata.* .got) } :data
    .bss : {
        *(.sbss .sbss.* .bss .bss.*)
        . = ALIGN(16) + 64K;
        __boot_stack_top = .;
    } :data
    __image_end = .;

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}
