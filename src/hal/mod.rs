//! The buses through which backends reach registers, and their native forms.

pub mod x86;
