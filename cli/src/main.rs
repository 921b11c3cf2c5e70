//! The host program: from a kernel's serial log to `perf.data`, a flame graph or a report.

mod abbreviate;
mod console;
mod convert;
mod diff;
mod explain;
mod flame;
mod input;
mod log;
mod output;
mod perf;
mod probe;
mod profile;
mod record;
mod report;
mod svg;
mod symbols;
mod ui;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Reads the profiles that a kernel with kpmu writes to its console.
#[derive(Parser)]
#[command(name = "kpmu", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a perf.data file for perf, samply and other readers
    Convert(convert::Args),
    /// Draw a flame graph, or print folded stacks
    Flame(flame::Args),
    /// Print the top functions and source lines
    Report(report::Args),
    /// Compare two logs, as a table and a differential flame graph
    Diff(diff::Args),
    /// Run a command that boots a kernel, and leave perf.data and flame.svg
    Record(record::Args),
    /// Show how an event string parses, for a Skylake `cpu` PMU
    Explain(explain::Args),
    /// Show what kpmu offers on the CPU in a `cpuid -r` dump
    Probe(probe::Args),
}

fn run(cli: Cli) -> Result<()> {
    match cli.command {
        Command::Convert(args) => convert::run(args),
        Command::Flame(args) => flame::run(args),
        Command::Report(args) => report::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Record(args) => record::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Probe(args) => probe::run(args),
    }
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if reader_left(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// `kpmu report | head` closes the pipe early, and that is no failure.
fn reader_left(error: &anyhow::Error) -> bool {
    let error = error.root_cause().downcast_ref::<io::Error>();
    error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
