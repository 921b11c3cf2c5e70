//! Console output. It has no lock: one task prints at a time, and a panic stops the others first.

use crate::PLATFORM;
use core::fmt::{self, Write};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

static LINE_IS_OPEN: AtomicBool = AtomicBool::new(false);

/// The console as a text sink. Lines end in CRLF.
pub struct Console;

impl Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for piece in text.split_inclusive('\n') {
            let line = piece.strip_suffix('\n');
            LINE_IS_OPEN.store(true, Relaxed);
            PLATFORM.write_console(line.unwrap_or(piece).as_bytes());
            if line.is_some() {
                PLATFORM.write_console(b"\r\n");
                LINE_IS_OPEN.store(false, Relaxed);
            }
        }
        Ok(())
    }
}

/// The body of [`print!`](crate::print).
pub fn print(text: fmt::Arguments) {
    // The console itself cannot fail.
    let _ = Console.write_fmt(text);
}

/// Ends a line that was cut short.
pub(crate) fn fresh_line() {
    if LINE_IS_OPEN.load(Relaxed) {
        print(format_args!("\n"));
    }
}

/// Prints to the console.
#[macro_export]
macro_rules! print {
    ($($text:tt)*) => { $crate::console::print(format_args!($($text)*)) };
}

/// Prints a line to the console.
#[macro_export]
macro_rules! println {
    () => { $crate::print!("\n") };
    ($($text:tt)*) => { $crate::print!("{}\n", format_args!($($text)*)) };
}
