//! `cargo xtask run`, as its user sees it.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use qemu_tests::*;
use xtask::process::Checked;

/// `cargo xtask run` with an output folder of its own.
struct Xtask {
    out: PathBuf,
    path: Option<PathBuf>,
}

struct Ran {
    succeeded: bool,
    stdout: String,
    stderr: String,
}

impl Xtask {
    fn new() -> Self {
        let (out, path) = (folder(), None);
        Self { out, path }
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        let mut xtask = Command::new(xtask());
        xtask.args(["run", "--out"]).arg(&self.out).args(arguments);
        xtask.env("KPMU_NO_INSTALL", "1");
        xtask.envs(self.path.iter().map(|path| ("PATH", path)));
        let output = ok(xtask.output());
        let [stdout, stderr] = [output.stdout, output.stderr].map(|s| ok(String::from_utf8(s)));
        println!("{stdout}{stderr}");
        Ran {
            succeeded: output.status.success(),
            stdout,
            stderr,
        }
    }

    /// The error that the run must end with.
    #[track_caller]
    fn error(&self, arguments: &[&str]) -> String {
        let ran = self.run(arguments);
        assert!(!ran.succeeded);
        let (_, error) = ran.stderr.rsplit_once("error: ").expect("an error");
        error.into()
    }

    fn read(&self, file: &str) -> String {
        ok(fs::read_to_string(self.out.join(file)))
    }

    fn files(&self) -> Vec<String> {
        let entries = ok(fs::read_dir(&self.out));
        let names = entries.map(|entry| ok(entry).file_name().to_string_lossy().into());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }
}

on_every_arch!(tour_ends_with_a_stat_table_a_flame_graph_and_perf_data);

fn tour_ends_with_a_stat_table_a_flame_graph_and_perf_data(arch: Arch) {
    let xtask = Xtask::new();
    let ran = xtask.run(&["--arch", arch.name()]);
    assert!(ran.succeeded);
    assert_contains(&ran.stdout, "Performance counter stats");
    assert!(!ran.stdout.contains("~kpmu"));
    assert!(!ran.stderr.contains("warning"));
    assert_contains(&xtask.read("serial.log"), "~kpmu");
    assert_contains(&xtask.read("flame.svg"), "net_poll");

    let mut perf = Command::new("perf");
    perf.env("HOME", &xtask.out).args(["report", "-i"]);
    let report = ok(perf.arg(xtask.out.join("perf.data")).read());
    assert_contains(&report, "net_poll");
}

#[test]
fn records_from_before_a_panic_are_converted() {
    let xtask = Xtask::new();
    let error = xtask.error(&["--", "record -g -e cpu-clock panic"]);
    assert_contains(&error, "kernel panic");
    assert_contains(&xtask.read("flame.svg"), "task_main");
    assert!(xtask.out.join("perf.data").exists());
}

#[test]
fn run_without_a_recording_leaves_no_earlier_profile() {
    let xtask = Xtask::new();
    for file in ["perf.data", "flame.svg", "serial.log", "notes.txt"] {
        ok(fs::write(xtask.out.join(file), "from before"));
    }
    let ran = xtask.run(&["--", "loop 10"]);
    assert!(ran.succeeded);
    assert_contains(&ran.stdout, "kpmu> loop 10");
    let kept = ["kernel.elf", "notes.txt", "serial.log", "user.elf"];
    assert_eq!(xtask.files(), kept);
    assert_eq!(xtask.read("serial.log"), ran.stdout);
}

#[test]
fn unknown_command_is_named() {
    let error = Xtask::new().error(&["--", "loop 1; frobnicate; loop 2"]);
    assert_contains(&error, "`frobnicate` failed: unknown command");
}

#[test]
fn panic_is_reported_with_its_place() {
    let error = Xtask::new().error(&["--", "panic"]);
    assert_contains(&error, "kernel panic on CPU 0");
    assert_contains(&error, ".rs:");
}

#[test]
fn hang_is_stopped_at_the_time_out() {
    let error = Xtask::new().error(&["--timeout", "10", "--", "hang"]);
    assert_contains(&error, "timed out after 10s during `hang`");
}

#[test]
fn qemu_gets_to_say_why_it_refuses() {
    let error = Xtask::new().error(&["--cpu", "z80"]);
    assert_contains(&error, "QEMU failed");
    assert_contains(&error, "z80");
}

#[test]
fn kvm_for_another_architecture_is_explained() {
    let is_foreign = |arch: &Arch| arch.name() != env::consts::ARCH;
    let foreign = Arch::ALL.into_iter().find(is_foreign).unwrap().name();
    let error = Xtask::new().error(&["--kvm", "--arch", foreign]);
    assert_contains(&error, &format!("KVM cannot run {foreign}"));
}

#[test]
fn missing_qemu_gets_the_command_for_the_hosts_package_manager() {
    for (manager, command) in [
        ("apt-get", "apt-get install qemu-system-arm\n"),
        ("dnf", "dnf install qemu-system-aarch64-core\n"),
        ("pacman", "pacman -S --needed qemu-system-aarch64\n"),
        ("brew", "  brew install qemu\n"),
    ] {
        let (out, path) = (folder(), folder());
        ok(fs::write(path.join(manager), ""));
        let path = Some(path);
        assert_contains(&Xtask { out, path }.error(&["--arch", "aarch64"]), command);
    }
}
