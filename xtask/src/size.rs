//! `cargo xtask size`: how much code the timer-only profiler adds to a kernel.

use std::cmp::Reverse;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use crate::example::Example;

/// The options of `size`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How to optimise the kernel
    #[arg(long, default_value = "3", value_parser = ["1", "2", "3", "s", "z"])]
    opt_level: String,
    /// How many of the largest functions to list
    #[arg(long, value_name = "N", default_value_t = 15)]
    top: usize,
}

/// Builds `examples/minimal` without kpmu and with it, and compares the two.
pub fn run(args: Args) -> Result<()> {
    let level = match args.opt_level.as_str() {
        named @ ("s" | "z") => format!("'{named}'"),
        number => number.into(),
    };
    let level = format!("--config=profile.release.opt-level={level}");
    let without = Code::of(&Example::Minimal.build(&[&level, "--no-default-features"])?)?;
    let with = Code::of(&Example::Minimal.build(&[&level])?)?;

    let mut out = io::stdout().lock();
    writeln!(out, "{}\tbytes of code without kpmu", without.bytes)?;
    writeln!(out, "{}\twith it", with.bytes)?;
    writeln!(out, "{}\tadded\n", with.bytes.saturating_sub(without.bytes))?;
    for (name, bytes) in with.functions.iter().take(args.top) {
        writeln!(out, "{bytes}\t{name}")?;
    }
    Ok(())
}

/// The code in an ELF file.
#[derive(Debug)]
pub struct Code {
    /// The size of all of it.
    pub bytes: u64,
    /// Each function's name and size, largest first.
    pub functions: Vec<(String, u64)>,
}

impl Code {
    /// Reads it.
    pub fn of(elf: &Path) -> Result<Self> {
        let file = fs::read(elf)?;
        let elf = object::File::parse(&*file)?;
        let mut functions = Vec::new();
        for symbol in elf.symbols().filter(|s| s.kind() == SymbolKind::Text) {
            let name = rustc_demangle::demangle(symbol.name()?);
            functions.push((format!("{name:#}"), symbol.size()));
        }
        functions.sort_by_key(|&(_, bytes)| Reverse(bytes));
        let sections = elf.sections().filter(|s| s.kind() == SectionKind::Text);
        let bytes = sections.map(|section| section.size()).sum();
        Ok(Self { bytes, functions })
    }
}
