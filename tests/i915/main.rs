//! The i915 backend, on its model.

mod bench;
mod conformance;
mod driver;
mod engines;
mod events;
mod frequency;
mod platforms;
mod rc6;
mod safety;
mod sampler;
mod scheduling;
