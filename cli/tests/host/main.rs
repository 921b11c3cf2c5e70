//! The `kpmu` program, run as a user would run it on logs and ELF files with known answers.

mod common;
mod fixture;
mod images;
mod logs;
mod perf_data;
#[cfg(unix)]
mod record;
mod views;
