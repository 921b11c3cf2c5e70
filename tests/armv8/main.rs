//! The PMUv3 backend on its model.

mod conformance;
mod counting;
mod events;
mod faults;
mod placement;
mod probing;
mod rig;
mod sampling;
#[path = "../single_pmu/mod.rs"]
mod single_pmu;
