//! Commands, from the kernel's command line or from a prompt.

mod commands;
mod editor;
mod words;

pub use words::number;

use crate::workload::{self, Job};
use crate::{Exit, PLATFORM, Result, cpu, error, extension, heap, println};

const PROMPT: &str = "kpmu> ";

/// A command of the shell.
pub struct Command {
    /// Its first word.
    pub name: &'static str,
    /// What may follow, for `help`.
    pub usage: &'static str,
    /// One line for `help`.
    pub help: &'static str,
    /// Runs it with the words that follow its name.
    pub run: fn(&[&str]) -> Result,
}

fn all_commands() -> impl Iterator<Item = &'static Command> {
    commands::BUILT_IN
        .iter()
        .chain(extension::all(|e| e.commands))
}

pub(crate) fn main(command_line: &str) -> Exit {
    println!(
        "kpmu test kernel on {}: {} of {} CPUs online, {} MHz clock, {} MiB free",
        PLATFORM.name(),
        cpu::all_online().count(),
        cpu::count(),
        PLATFORM.clock_hz() / 1_000_000,
        heap::free_bytes() >> 20,
    );
    let script = without_image_path(command_line.trim());
    if script.is_empty() {
        interact();
    }
    match run_script(script) {
        Ok(()) => Exit::Success,
        Err(error) => {
            println!("error: {error}");
            Exit::Refused
        }
    }
}

/// Some boot loaders put the kernel's own path first.
fn without_image_path(line: &str) -> &str {
    match line.strip_prefix('/') {
        Some(rest) => rest.split_once(' ').map_or("", |(_, script)| script.trim()),
        None => line,
    }
}

fn interact() -> ! {
    println!("Type `help` for the commands, `exit` to leave.");
    let mut editor = editor::Editor::default();
    loop {
        let line = editor.read_line();
        if let Err(error) = words::commands(&line).try_for_each(run_command) {
            println!("error: {error}");
        }
    }
}

/// Echoes and runs commands that `;` separates, up to the first that fails.
pub fn run_script(script: &str) -> Result {
    words::commands(script).try_for_each(|command| {
        println!("{PROMPT}{command}");
        run_command(command)
    })
}

fn run_command(text: &str) -> Result {
    let words = words::split(text)?;
    let Some((&name, arguments)) = words.split_first() else {
        return Ok(());
    };
    if let Some(command) = all_commands().find(|command| command.name == name) {
        (command.run)(arguments)
    } else if workload::all().any(|workload| workload.name == name) {
        Job::parse(&words)?.run()
    } else {
        Err(error!("unknown command '{name}'; `help` lists them"))
    }
}
