//! The Tile backend, on its model.

mod bench;
mod callchain;
mod conformance;
mod counting;
mod events;
mod interrupts;
mod registers;
mod reservation;
mod scheduling;
