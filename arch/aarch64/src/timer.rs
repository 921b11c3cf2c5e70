//! The generic timer. The physical one ticks, and the virtual one takes clock samples.
//!
//! Both stay enabled. Each holds its interrupt high until its deadline is moved on.

const ENABLE: u64 = 1;
pub const NEVER: u64 = u64::MAX;

#[inline(always)]
pub fn now() -> u64 {
    mrs!("cntvct_el0")
}

#[inline(always)]
pub fn hz() -> u64 {
    mrs!("cntfrq_el0", pure, nomem)
}

pub fn start() {
    set_deadline(NEVER);
    set_sample_deadline(NEVER);
    // SAFETY: both interrupts have handlers.
    unsafe {
        msr!("cntp_ctl_el0", ENABLE);
        msr!("cntv_ctl_el0", ENABLE);
    }
}

#[inline(always)]
pub fn set_deadline(deadline: u64) {
    // SAFETY: it only moves an interrupt that has a handler.
    unsafe { msr!("cntp_cval_el0", deadline) };
}

/// Brings the ordinary timer's deadline forward, if it is later than this one.
pub fn fire_by(deadline: u64) {
    if deadline < mrs!("cntp_cval_el0") {
        set_deadline(deadline);
    }
}

#[inline(always)]
pub fn set_sample_deadline(deadline: u64) {
    // SAFETY: it only moves an interrupt that has a handler.
    unsafe { msr!("cntv_cval_el0", deadline) };
}
