//! The test kernel's shell: its prompt, and the message for each way to fail.

use qemu_tests::*;

#[track_caller]
fn assert_refused(commands: &str, causes: &[&str]) {
    let run = X86_64.try_run(commands);
    assert_eq!(run.exit, Exit::Refused);
    let (_, message) = run.console.split_once("error: ").expect("an error");
    for cause in causes {
        assert_contains(message, cause);
    }
}

#[test]
fn unknown_names_are_refused_by_name() {
    assert_refused("stats", &["unknown command 'stats'"]);
    assert_refused("stat -e cpu-clock spilt", &["unknown workload 'spilt'"]);
    assert_refused("model z80", &["unknown model 'z80'"]);
    assert_refused("stat -z -e cpu-clock loop 1", &["unknown option '-z'"]);
}

#[test]
fn bad_event_string_is_pointed_at() {
    assert_refused(
        "stat -e cpu-clock,page-fautls loop 1",
        &["page-fautls", "^", "page-faults"],
    );
}

#[test]
fn bad_arguments_are_refused_with_the_cause() {
    assert_refused("stat -e cpu-clock", &["no workload"]);
    assert_refused("stat -e", &["-e needs"]);
    assert_refused("loop", &["usage: loop N"]);
    assert_refused("loop ten", &["'ten'"]);
    assert_refused("loop 18446744073709551616", &["below 2^64"]);
    assert_refused("stat -e 'cpu-clock loop 1", &["not closed"]);
    assert_refused("record -F 99 -c 5 split", &["-F and -c"]);
    assert_refused("record -c 0 split", &["-c must be at least 1"]);
    assert_refused("record -m 100000000 split", &["-m"]);
}

#[test]
fn modifier_that_nothing_honours_is_refused() {
    assert_refused("stat -e page-faults:S faults 1", &["page-faults:S", "(:S)"]);
}

#[test]
fn recording_an_absent_event_is_refused() {
    assert_refused("record -e cycles split", &["cannot open cycles"]);
}

#[test]
fn impossible_hotplug_is_refused() {
    assert_refused("offline 0", &["CPU 0", "stays online"]);
    assert_refused("offline 1", &["no CPU 1"]);
    assert_refused("online 0", &["already online"]);
}

#[test]
fn refusal_ends_the_script() {
    let run = X86_64.try_run("loop 1; nonsense; loop 2");
    assert_contains(&run.console, "kpmu> loop 1");
    assert!(!run.console.contains("loop 2"));
}

#[test]
fn panic_names_its_cause_and_keeps_the_samples_before_it() {
    // Two milliseconds are less than a tick, so only the panic handler can have drained them.
    let run = X86_64.try_run("record -g -F 10000 -e cpu-clock panic 2");
    assert_eq!(run.exit, Exit::Panic);
    assert_contains(&run.console, "kernel panic on CPU 0: the panic workload");
    assert_within(run.stacks().weight("work_then_panic") as f64, 20.0, 6.0);
}

#[test]
fn panic_on_one_of_four_cpus_keeps_the_samples_of_all() {
    let run = Machine::new(X86_64)
        .smp(4)
        .try_run("record -a -e cpu-clock panic");
    assert_eq!(run.exit, Exit::Panic);
    let cpus = run.perf("script -F cpu");
    for cpu in ["[000]", "[001]", "[002]", "[003]"] {
        assert_contains(&cpus, cpu);
    }
}

#[test]
fn prompt_edits_lines_and_survives_refusals() {
    let (left, up, end, erase_line) = ("\x1b[D", "\x1b[A", "\x05", "\x15");
    let keys = [
        "nonsense\r".to_string(),
        format!("junk{erase_line}stat -x, -e page-faults faults 13{left}2{end}\r"),
        format!("{up}\x7f\x7f\r"),
        "help\rexit\r".to_string(),
    ];
    let run = Machine::new(X86_64)
        .no_icount()
        .stdin(&keys.concat())
        .run("");
    assert_contains(&run.console, "unknown command 'nonsense'");
    assert_eq!(run.counts("page-faults"), [123.0, 1.0]);
    assert_contains(&run.console, "faults N");
}

#[test]
fn refused_command_leaves_no_event_open() {
    let refused = "stat -a -e page-faults,page-faults,page-faults:S loop 1\r".repeat(40);
    let keys = refused + "stat -x, -a -e page-faults faults 7\rexit\r";
    let run = Machine::new(X86_64).no_icount().stdin(&keys).run("");
    assert_eq!(run.count("page-faults"), 7.0);
}
