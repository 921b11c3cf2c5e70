//! Watching a running QEMU: what its serial port prints, and how it ends.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::console::Console;
use crate::process::cannot_start;

const POLL: Duration = Duration::from_millis(50);
/// How long QEMU has to end, once it has been asked to.
const GRACE: Duration = Duration::from_secs(2);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Makes Ctrl-C stop the machine and not this program, so that its records can still be used.
pub(crate) fn catch_interrupts() -> Result<()> {
    Ok(ctrlc::set_handler(|| INTERRUPTED.store(true, Relaxed))?)
}

#[derive(Clone, Debug)]
pub(crate) enum Input {
    Text(String),
    Inherited,
}

/// What to type, and when to stop the machine.
#[derive(Clone, Debug)]
pub(crate) struct Watch {
    pub input: Input,
    pub timeout: Option<Duration>,
    pub until: Option<String>,
}

/// How a boot ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Every command ran, or the console showed the text that was waited for.
    Success,
    /// A command was refused, or its checks failed.
    Refused,
    /// The kernel panicked.
    Panic,
    /// It was still running after this long.
    TimedOut(Duration),
    /// Someone pressed Ctrl-C.
    Interrupted,
    /// QEMU ended without a word from the test kernel.
    Other(ExitStatus),
}

impl From<ExitStatus> for Exit {
    /// The kernel's codes are odd, as a PC's exit device can give no others.
    fn from(status: ExitStatus) -> Self {
        match status.code() {
            Some(33) => Self::Success,
            Some(35) => Self::Refused,
            Some(37) => Self::Panic,
            _ => Self::Other(status),
        }
    }
}

/// What a boot printed, and how it ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How it ended.
    pub exit: Exit,
    /// The console without record lines and carriage returns.
    pub console: String,
    /// How many record lines were left out.
    pub record_lines: u64,
    /// QEMU's own messages.
    pub stderr: String,
}

impl Outcome {
    /// Turns any end but success into an error that names the cause.
    pub fn check(&self) -> Result<()> {
        let last = |prefix| {
            let mut lines = self.console.lines().rev();
            lines.find_map(|line| line.strip_prefix(prefix))
        };
        let during = last("kpmu> ").map_or("the boot".into(), |command| format!("`{command}`"));
        let said = self.stderr.trim_end();
        match self.exit {
            Exit::Success => Ok(()),
            Exit::Refused => bail!("{during} failed: {}", last("error: ").unwrap_or("refused")),
            Exit::Panic => bail!("kernel panic{}", last("kernel panic").unwrap_or_default()),
            Exit::TimedOut(limit) => bail!(
                "timed out after {limit:?} during {during}: \
                 the kernel hangs, or needs a longer --timeout"
            ),
            Exit::Interrupted => bail!("interrupted during {during}"),
            Exit::Other(status) if status.success() => {
                bail!("the machine reset or powered off during {during}")
            }
            Exit::Other(status) => bail!("QEMU failed during {during} ({status})\n{said}"),
        }
    }
}

pub(crate) fn capture(
    mut command: Command,
    watch: &Watch,
    log: &Path,
    echo: &mut dyn Write,
) -> Result<Outcome> {
    let cannot_write = || format!("cannot write {}", log.display());
    let mut log = File::create(log).with_context(cannot_write)?;
    let mut qemu = Qemu::start(&mut command, &watch.input)?;
    let (output, errors) = (pump(qemu.0.stdout.take()), pump(qemu.0.stderr.take()));

    let mut console = Console::default();
    let mut text = Vec::new();
    let mut show = |bytes: Vec<u8>, text: &mut Vec<u8>| {
        // The log matters more than a reader that has left.
        let _ = echo.write_all(&bytes).and(echo.flush());
        text.extend(bytes.iter().filter(|&&byte| byte != b'\r'));
    };
    let started = Instant::now();
    let mut stopped = None;
    loop {
        match output.recv_timeout(POLL) {
            Ok(bytes) => {
                log.write_all(&bytes).with_context(cannot_write)?;
                show(console.feed(&bytes), &mut text);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if stopped.is_none() {
            stopped = watch.reason_to_stop(started, &text);
            if stopped.is_some() {
                qemu.stop()?;
            }
        }
    }
    show(console.finish(), &mut text);

    let status = qemu.0.wait()?;
    let interrupted = INTERRUPTED.load(Relaxed).then_some(Exit::Interrupted);
    Ok(Outcome {
        exit: stopped.or(interrupted).unwrap_or(status.into()),
        console: String::from_utf8_lossy(&text).into(),
        record_lines: console.records,
        stderr: String::from_utf8_lossy(&errors.iter().flatten().collect::<Vec<_>>()).into(),
    })
}

impl Watch {
    fn reason_to_stop(&self, started: Instant, console: &[u8]) -> Option<Exit> {
        let is_shown = |text: &String| String::from_utf8_lossy(console).contains(text);
        if INTERRUPTED.load(Relaxed) {
            Some(Exit::Interrupted)
        } else if self.until.as_ref().is_some_and(is_shown) {
            Some(Exit::Success)
        } else {
            let passed = self.timeout.filter(|&limit| started.elapsed() > limit);
            passed.map(Exit::TimedOut)
        }
    }
}

/// Reads a pipe on a thread of its own, so that a silent kernel cannot block the time-out.
fn pump(pipe: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    let mut pipe = pipe.expect("the stream is piped");
    thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        loop {
            match pipe.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(len @ 1..) if sender.send(buffer[..len].into()).is_ok() => {}
                _ => break,
            }
        }
    });
    receiver
}

/// A QEMU that does not outlive its owner.
struct Qemu(Child);

impl Qemu {
    fn start(command: &mut Command, input: &Input) -> Result<Self> {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Input::Text(_) = input {
            command.stdin(Stdio::piped());
        }
        #[cfg(target_os = "linux")]
        die_with_this_thread(command);
        let mut child = command.spawn().with_context(|| cannot_start(command))?;
        if let (Some(mut pipe), Input::Text(text)) = (child.stdin.take(), input.clone()) {
            thread::spawn(move || pipe.write_all(text.as_bytes()));
        }
        Ok(Self(child))
    }

    /// Asks first, so that QEMU puts the terminal back as it was.
    fn stop(&mut self) -> io::Result<()> {
        #[cfg(unix)]
        if self.0.try_wait()?.is_none() {
            use rustix::process::{Pid, Signal, kill_process};
            kill_process(Pid::from_child(&self.0), Signal::TERM)?;
        }
        let asked = Instant::now();
        while self.0.try_wait()?.is_none() && asked.elapsed() < GRACE {
            thread::sleep(POLL);
        }
        self.0.kill()
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

/// A hung kernel would otherwise spin for ever after its test was killed.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn die_with_this_thread(command: &mut Command) {
    use rustix::process::{Signal, set_parent_process_death_signal};
    use std::os::unix::process::CommandExt;
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
}
