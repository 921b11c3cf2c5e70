//! From a console log to one recording.

mod recording;
mod scan;
mod split;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use kpmu::wire::{LineError, MAX_LINE, VERSION};

pub use recording::{Event, Identity, Map, Recording};
use split::{Lines, Splitter};

use crate::ui::{self, count};

/// The most recordings that a message lists.
const LISTED: usize = 12;

/// The lines of a log that could not be read.
#[derive(Default)]
struct Refused {
    damaged: u64,
    too_long: u64,
    foreign: u64,
    foreign_version: u32,
    /// Lines of another version since the last of ours.
    foreign_at_end: u64,
}

/// Reads the recording numbered `choice`, or else the last, and warns of all that it lacks.
pub fn read(path: &Path, choice: Option<usize>) -> Result<Recording> {
    if path == Path::new("-") {
        return read_from(io::stdin().lock(), None, "standard input", choice);
    }
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let size = file
        .metadata()
        .ok()
        .filter(|m| m.is_file())
        .map(|m| m.len());
    read_from(file, size, &name, choice)
}

pub fn read_from(
    log: impl Read,
    size: Option<u64>,
    name: &str,
    choice: Option<usize>,
) -> Result<Recording> {
    let log = ui::progress("reading", size).wrap_read(log);
    let (recordings, refused) = split(log).with_context(|| format!("cannot read {name}"))?;
    refused.report(name, !recordings.is_empty(), choice.is_some())?;
    let lines = choose(recordings, name, choice)?;
    warn_of_damage(&lines, name);
    Recording::new(name, lines)
}

fn split(log: impl Read) -> io::Result<(Vec<Lines>, Refused)> {
    let (mut splitter, mut refused) = (Splitter::default(), Refused::default());
    scan::lines(log, |line| match line {
        Ok(line) => {
            refused.foreign_at_end = 0;
            splitter.line(line);
        }
        Err(LineError::Version(version)) => {
            refused.foreign += 1;
            refused.foreign_at_end += 1;
            refused.foreign_version = version;
        }
        Err(LineError::TooLong) => refused.too_long += 1,
        Err(_) => {
            refused.damaged += 1;
            splitter.damaged_line();
        }
    })?;
    Ok((splitter.finish(), refused))
}

impl Refused {
    fn report(&self, name: &str, any_readable: bool, chosen: bool) -> Result<()> {
        let version = self.foreign_version;
        // One such line may be a damaged one of ours. More are the last boot, which we cannot read.
        if (!any_readable && self.foreign > 0) || (!chosen && self.foreign_at_end > 1) {
            bail!(
                "{name} is in wire format version {version}, and this kpmu reads version {VERSION}: \
                 use the kpmu program that goes with the kernel's kpmu library"
            );
        }
        if self.foreign > 0 {
            let lines = count(self.foreign, "line");
            ui::warn(format!(
                "{name}: skipped {lines} in wire format version {version}"
            ));
        }
        if self.too_long > 0 {
            let lines = count(self.too_long, "line");
            ui::warn(format!(
                "{name}: skipped {lines} over the limit of {MAX_LINE} characters"
            ));
        }
        match self.damaged + self.too_long {
            _ if any_readable => Ok(()),
            0 => bail!(
                "{name} has no kpmu records: no line holds `~kpmu{VERSION},`. \
                 Did the kernel record, and drain to this console?"
            ),
            unreadable => bail!(
                "{name} has no intact kpmu records, only {}. \
                 Does the console cut long lines, or mix the output of several CPUs?",
                count(unreadable, "damaged line")
            ),
        }
    }
}

fn choose(mut recordings: Vec<Lines>, name: &str, choice: Option<usize>) -> Result<Lines> {
    if !recordings.iter().all(Lines::is_idle) {
        recordings.retain(|lines| !lines.is_idle());
    }
    let total = recordings.len();
    let number = choice.unwrap_or(total);
    if !(1..=total).contains(&number) {
        let (has, list) = (count(total as u64, "recording"), list(&recordings));
        bail!("{name} has no recording {number}; it has {has}:{list}");
    }
    if choice.is_none() && total > 1 {
        ui::note(format!(
            "{name} has {total} boots or recordings; using the last. Choose with --recording N:{}",
            list(&recordings)
        ));
    }
    Ok(recordings.swap_remove(number - 1))
}

fn list(recordings: &[Lines]) -> String {
    let describe = |(index, lines): (usize, &Lines)| {
        let content = match lines.content() {
            (samples, 0) => count(samples, "sample"),
            (samples, branches) => {
                format!(
                    "{}, {}",
                    count(samples, "sample"),
                    count(branches, "branch")
                )
            }
        };
        let end = if lines.ended() { "" } else { ", no end" };
        format!("\n  {}: {content}{end}", index + 1)
    };
    let unlisted = recordings.len().saturating_sub(LISTED);
    recordings
        .iter()
        .enumerate()
        .skip(unlisted)
        .map(describe)
        .collect()
}

fn warn_of_damage(lines: &Lines, name: &str) {
    let warn = |number, noun, rest: &str| {
        if number > 0 {
            ui::warn(format!("{name}: {} {rest}", count(number, noun)));
        }
    };
    // A damaged line leaves a gap in the numbers too: count it once.
    let missing = lines.gaps().saturating_sub(lines.damaged);
    let late = lines
        .first_number()
        .saturating_sub(lines.damaged.saturating_sub(lines.gaps()));
    warn(
        lines.damaged,
        "damaged line",
        "skipped, with any records there",
    );
    warn(missing, "line", "missing, with any records there");
    warn(late, "line", "missing at the start: the capture began late");
    warn(lines.repeated, "repeated line", "skipped");
    if !lines.ended() {
        ui::warn(format!(
            "{name}: no end record: the kernel stopped or the capture was cut, \
             so the last samples may be missing"
        ));
    }
}
