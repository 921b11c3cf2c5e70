//! A loop that fails its test where `while` would hang it.

/// Far more than any test needs.
const MAX_STEPS: u32 = 100_000;

/// Calls `step` until it says that it is done.
#[track_caller]
pub fn until(mut step: impl FnMut() -> bool) {
    let is_done = (0..MAX_STEPS).any(|_| step());
    assert!(is_done, "not done after {MAX_STEPS} steps");
}
