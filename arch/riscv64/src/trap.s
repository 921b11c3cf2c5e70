// Saves the registers that a call may change, and calls handle(&mut Frame, scause).
// sscratch is 0 while the kernel runs, which tells a trap from there from one from user mode.

.macro each_scratch_register op
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    \op a\n, 8 * \n(sp)
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6
    \op t\n, {t} + 8 * \n(sp)
    .endr
    \op ra, {ra}(sp)
    \op fp, {fp}(sp)
.endm

.pushsection .text.trap_entry, "ax"
.balign 4
.global trap_entry
.type trap_entry, %function
trap_entry:
    csrrw tp, sscratch, tp
    beqz tp, 2f
    sd sp, {scratch}(tp)
    ld sp, {kernel_stack}(tp)
    j 3f
2:  csrrw tp, sscratch, tp
    sd sp, {scratch}(tp)
3:  addi sp, sp, -{size}
    each_scratch_register sd
    ld t0, {scratch}(tp)
    csrrw t1, sscratch, zero
    csrr t2, sepc
    csrr t3, sstatus
    sd t0, {sp}(sp)
    sd t1, {user_tp}(sp)
    sd t2, {pc}(sp)
    sd t3, {status}(sp)

    // A kernel callchain ends at a trap from user mode.
    andi fp, t3, {was_in_kernel}
    beqz fp, 4f
    addi fp, sp, {size}
4:  mv a0, sp
    csrr a1, scause
    call {handle}

    ld t2, {pc}(sp)
    ld t3, {status}(sp)
    csrw sepc, t2
    csrw sstatus, t3
    // The task may be on another hart by now, so kernel code keeps this hart's tp.
    andi t3, t3, {was_in_kernel}
    bnez t3, 5f
    csrw sscratch, tp
    ld tp, {user_tp}(sp)
5:  each_scratch_register ld
    ld sp, {sp}(sp)
    sret
.size trap_entry, . - trap_entry
.popsection
