//! The Tile backend, on its model.

mod bench;
mod callchain;
mod conformance;
mod counting;
mod events;
mod interrupts;
mod registers;
mod reservation;
#[path = "../retry/mod.rs"]
mod retry;
mod scheduling;
