//! Why a command was refused.

use alloc::string::{String, ToString};
use core::fmt;

/// A message for the person at the console.
#[derive(Clone, Debug)]
pub struct Error(String);

/// The outcome of a command, a workload or a check.
pub type Result<T = ()> = core::result::Result<T, Error>;

impl Error {
    /// Wraps a message.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<E: core::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

/// Formats an [`Error`].
#[macro_export]
macro_rules! error {
    ($($message:tt)*) => { $crate::Error::new(format_args!($($message)*)) };
}

/// Returns a formatted [`Error`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::error!($($message)*));
        }
    };
}
