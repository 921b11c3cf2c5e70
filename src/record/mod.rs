//! Getting data out: rings, callchains and the wire format.

pub mod wire;
