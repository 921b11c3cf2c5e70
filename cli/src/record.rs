//! `kpmu record`.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::console::Console;
use crate::{convert, flame, input, output, ui};

/// How long the command has to end by itself, and then again once it has been asked to.
const GRACE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    /// The kernel's ELF file, unstripped. Repeat for user programs and modules
    #[arg(long, value_name = "ELF", required = true)]
    elf: Vec<PathBuf>,
    /// The folder that gets serial.log, perf.data and flame.svg
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// A command that has the kernel's console on its standard output, such as QEMU with
    /// `-serial stdio`
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

enum Message {
    Output(Vec<u8>),
    Closed,
    Interrupt,
}

pub fn run(args: Args) -> Result<()> {
    let log = args.out.join("serial.log");
    let cannot_write = || format!("cannot write {}", log.display());
    fs::create_dir_all(&args.out).with_context(cannot_write)?;
    let mut draft = output::draft_for(&log).with_context(cannot_write)?;

    let (sender, messages) = mpsc::channel();
    let interrupts = sender.clone();
    ctrlc::set_handler(move || drop(interrupts.send(Message::Interrupt)))?;
    let program = args.command[0].to_string_lossy();
    let mut child = Command::new(&args.command[0])
        .args(&args.command[1..])
        .stdout(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot run {program}"))?;
    let pipe = child.stdout.take().context("the command has no output")?;
    thread::spawn(move || forward(pipe, &sender));

    let watched = watch(&mut child, &messages, &mut draft);
    if watched.is_err() {
        child.kill()?;
    }
    let status = child.wait()?;
    if watched.with_context(cannot_write)? == 0 {
        bail!(
            "{program} printed no kpmu records ({status}). \
             Is the kernel's console on standard output, as with QEMU's `-serial stdio`?"
        );
    }
    // No failure: QEMU's exit devices cannot give 0, and Ctrl-C is the usual way to stop.
    if !status.success() {
        ui::note(format!("{program} ended ({status})"));
    }
    output::commit(draft, &log).with_context(cannot_write)?;
    eprintln!("wrote {}", log.display());

    // Only now, as the command may have built them.
    let (elf, recording) = (args.elf, None);
    let input = input::Args {
        log,
        elf,
        recording,
    }
    .load()?;
    convert::write(&input, &args.out.join("perf.data"))?;
    flame::write(&input, &flame::View::default(), &args.out.join("flame.svg"))
}

fn forward(mut pipe: impl Read, sender: &Sender<Message>) {
    let mut buffer = [0; 1 << 16];
    loop {
        let message = match pipe.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return drop(sender.send(Message::Closed)),
            Ok(len) => Message::Output(buffer[..len].into()),
        };
        if sender.send(message).is_err() {
            return;
        }
    }
}

/// Copies the command's output to the log and the console until it has ended, and counts the
/// record lines.
fn watch(child: &mut Child, messages: &Receiver<Message>, log: &mut impl Write) -> Result<u64> {
    let mut console = Console::default();
    // The recording matters more than a console that has gone away.
    let show = |bytes: Vec<u8>| drop(io::stdout().write_all(&bytes).and(io::stdout().flush()));
    let (mut closed, mut asked) = (false, false);
    let mut interrupted: Option<Instant> = None;
    loop {
        match messages.recv_timeout(POLL) {
            Ok(Message::Output(bytes)) => {
                log.write_all(&bytes)?;
                show(console.feed(&bytes));
            }
            Ok(Message::Closed) => closed = true,
            Ok(Message::Interrupt) => interrupted = interrupted.or(Some(Instant::now())),
            Err(_) => {}
        }
        let has_exited = child.try_wait()?.is_some();
        if closed && has_exited {
            break;
        }
        // Ctrl-C reaches the command too. A signal that came to us alone has to be passed on.
        match interrupted.map(|since| since.elapsed()) {
            Some(waited) if waited > 2 * GRACE => {
                child.kill()?;
                break;
            }
            Some(waited) if waited > GRACE && !asked && !has_exited => {
                asked = true;
                ask_to_end(child)?;
            }
            _ => {}
        }
    }
    show(console.finish());
    Ok(console.records)
}

/// Lets QEMU put the terminal back as it was.
#[cfg(unix)]
fn ask_to_end(child: &mut Child) -> io::Result<()> {
    use rustix::process::{Pid, Signal, kill_process};
    Ok(kill_process(Pid::from_child(child), Signal::TERM)?)
}

#[cfg(not(unix))]
fn ask_to_end(child: &mut Child) -> io::Result<()> {
    child.kill()
}
