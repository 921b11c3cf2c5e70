/* The kernel is loaded at 1 MiB and runs in the top 2 GiB of the address space. */
KERNEL_OFFSET = 0xffffffff80000000;

ENTRY(pvh_start)

PHDRS {
    text PT_LOAD FLAGS(5);
    rodata PT_LOAD FLAGS(4);
    data PT_LOAD FLAGS(6);
    note PT_NOTE;
}

SECTIONS {
    . = KERNEL_OFFSET + 1M;

    .text : AT(ADDR(.text) - KERNEL_OFFSET) {
        __text_start = .;
        KEEP(*(.multiboot2))
        KEEP(*(.text.boot))
        *(.text .text.*)
        __text_end = .;
    } :text

    .note.Xen ALIGN(4K) : AT(ADDR(.note.Xen) - KERNEL_OFFSET) { KEEP(*(.note.Xen)) } :rodata :note
    .note.gnu.build-id : {
        __build_id_start = .;
        *(.note.gnu.build-id)
        __build_id_end = .;
    } :rodata :note
    .rodata : { *(.rodata .rodata.*) } :rodata

    .data ALIGN(4K) : AT(ADDR(.data) - KERNEL_OFFSET) { *(.data .data.* .got) } :data
    .bss : { *(.bss .bss.*) } :data
    __image_end = .;

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}
