//! `kpmu explain`, held against the answers of perf.

use std::process::{Command, Output};

fn explain(events: &str) -> Output {
    let mut kpmu = Command::new(env!("CARGO_BIN_EXE_kpmu"));
    kpmu.args(["explain", events]).output().unwrap()
}

/// The answer in the form of the table: each column lists its events, separated by `;`.
fn answer(events: &str) -> String {
    let output = explain(events);
    let stdout = String::from_utf8(output.stdout).unwrap();
    if !output.status.success() {
        return format!("error{stdout}");
    }
    let column = |index| {
        let cells = stdout
            .lines()
            .map(|line| line.split('\t').nth(index).unwrap());
        cells.collect::<Vec<_>>().join(";")
    };
    [0, 1, 2].map(column).join("\t")
}

#[test]
fn strings_mean_what_they_mean_to_perf() {
    let table = include_str!("data/event-strings.tsv");
    for row in table.lines().filter(|row| !row.starts_with('#')) {
        let (events, expected) = row.split_once('\t').unwrap();
        assert_eq!(answer(events), expected, "{events}");
    }
}

#[test]
fn only_a_name_term_is_shown_as_a_name() {
    assert_eq!(answer("cs/name = 'cs'/,cs"), "1;1\t0x3;0x3\tname=cs;-");
}

#[test]
fn a_refusal_prints_the_spot_and_no_events() {
    let output = explain("cycles,cpu/evnt=1/");
    let expected = "\
error: unknown term `evnt`
    cycles,cpu/evnt=1/
               ^^^^
did you mean `event`?
";
    assert_eq!(String::from_utf8(output.stderr).unwrap(), expected);
    assert_eq!((output.status.code(), output.stdout), (Some(1), vec![]));
}
