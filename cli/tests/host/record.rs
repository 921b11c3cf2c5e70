//! `record`, with a shell in the place of QEMU.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::common::log::standard;
use crate::common::{Folder, Run};

fn record(folder: &Folder, script: &str) -> Command {
    let mut command = folder.command("record --elf kernel.elf --out out -- sh -c");
    command.arg(script);
    command
}

#[track_caller]
fn assert_complete(folder: &Folder) {
    assert!(folder.read("out/serial.log").contains(&standard()));
    assert!(folder.read("out/perf.data").starts_with("PERFILE2"));
    assert!(
        folder
            .read("out/flame.svg")
            .contains("k::mm::alloc (180,000 events, 60.00%)")
    );
}

#[test]
fn console_passes_through_without_records_whatever_the_exit_status() {
    let folder = Folder::new();
    let run = Run::of(&mut record(
        &folder,
        "echo booting; cat serial.log; printf bye; exit 33",
    ));
    assert_eq!(run.says(&["33", "wrote out/flame.svg"]), "booting\nbye");
    assert_complete(&folder);
}

fn interrupt(script: &str, send: impl FnOnce(Pid) -> rustix::io::Result<()>) {
    let folder = Folder::new();
    let mut command = record(&folder, script);
    command
        .process_group(0)
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let mut console = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(console.next().unwrap().unwrap(), "ready");
    send(Pid::from_child(&child)).unwrap();
    assert!(child.wait().unwrap().success());
    assert_complete(&folder);
}

#[test]
fn ctrl_c_still_leaves_the_outputs() {
    interrupt("cat serial.log; echo ready; exec sleep 600", |pid| {
        kill_process_group(pid, Signal::INT)
    });
}

#[test]
fn command_that_ignores_signals_is_ended_all_the_same() {
    let stubborn = "trap '' INT TERM; cat serial.log; echo ready; exec sleep 600";
    interrupt(stubborn, |pid| kill_process(pid, Signal::TERM));
}

#[test]
fn command_that_fails_or_records_nothing_leaves_earlier_outputs() {
    let folder = Folder::new();
    Run::of(&mut record(&folder, "cat serial.log")).ok();
    Run::of(&mut record(&folder, "echo hello"))
        .fails(&["sh printed no kpmu records", "-serial stdio"]);
    folder
        .kpmu("record --elf kernel.elf --out out -- ./no-qemu")
        .fails(&["cannot run ./no-qemu"]);
    assert_complete(&folder);
}
