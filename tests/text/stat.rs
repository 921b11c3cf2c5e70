use kpmu::text::{Group, Row, Stat};

use crate::machine::machine;

const SECOND: u64 = 1_000_000_000;

/// Rows from hardware, with no readings.
fn rows(events: &str) -> Vec<Row<'_>> {
    let groups = machine().groups(events).unwrap();
    let mut rows: Vec<_> = groups.iter().flat_map(Group::rows).collect();
    rows.iter_mut().for_each(|row| row.is_model = false);
    rows
}

/// Rows that counted all through two seconds.
fn counted<'a>(events: &'a str, counts: &[u64]) -> Vec<Row<'a>> {
    let mut rows = rows(events);
    for (row, count) in rows.iter_mut().zip(counts) {
        row.add(*count, 2 * SECOND, 2 * SECOND);
    }
    rows
}

fn csv(rows: &[Row]) -> Vec<String> {
    let table = Stat::new("", rows, 2 * SECOND).csv(",").to_string();
    table.lines().map(Into::into).collect()
}

/// The first row in the human layout, with runs of blanks made one.
fn first_line(rows: &[Row]) -> String {
    let table = Stat::new("", rows, 2 * SECOND).to_string();
    let words: Vec<_> = table.lines().nth(3).unwrap().split_whitespace().collect();
    words.join(" ")
}

fn perfs_example() -> Vec<Row<'static>> {
    let mut rows =
        rows("task-clock,instructions,branch-misses,cache-misses,bus-cycles,cycles,branches");
    rows[0].add(1_203_083, 1_203_083, 1_203_083);
    rows[1].add(1_000_000, 1_000_000, 500_000);
    rows[2].add(5000, 1_000_000, 1_000_000);
    rows[3].add(0, 1_000_000, 0);
    rows[5].add(1_234_567, 1_000_000, 1_000_000);
    rows[6].add(200_000, 1_000_000, 1_000_000);
    rows
}

#[test]
fn the_human_table_has_perfs_columns() {
    let expected = "
 Performance counter stats for 'true':

              1.20 msec task-clock                       #    0.305 CPUs utilized
           2000000      instructions                     #    1.62  insn per cycle           (50.00%)
              5000      branch-misses                    #    2.50% of all branches
     <not counted>      cache-misses                                                  (0.00%)
   <not supported>      bus-cycles
           1234567      cycles                           #    1.026 GHz
            200000      branches                         #  166.240 M/sec

       0.003944533 seconds time elapsed

";
    assert_eq!(
        Stat::new("true", &perfs_example(), 3_944_533).to_string(),
        expected
    );
}

#[test]
fn the_csv_table_has_perfs_columns() {
    let expected = [
        "1.20,msec,task-clock,1203083,100.00,0.001,CPUs utilized",
        "2000000,,instructions,500000,50.00,1.62,insn per cycle",
        "5000,,branch-misses,1000000,100.00,2.50,of all branches",
        "<not counted>,,cache-misses,0,0.00,,",
        "<not supported>,,bus-cycles,0,100.00,,",
    ];
    assert_eq!(csv(&perfs_example())[..5], expected);
}

#[test]
fn only_csv_rounds_the_running_share_down() {
    let mut rows = rows("cs");
    rows[0].add(10, 300, 100);
    assert_eq!(csv(&rows), ["30,,cs,100,33.00,,"]);
    assert_eq!(first_line(&rows), "30 cs (33.33%)");
}

#[test]
fn readings_are_summed_before_they_are_scaled() {
    let mut rows = rows("cs");
    rows[0].add(10, 100, 100);
    rows[0].add(0, 100, 0);
    assert_eq!(rows[0].scaled(), Some(20));
}

#[test]
fn each_event_has_its_unit_and_metric() {
    #[rustfmt::skip]
    let cases: &[(&str, &[u64], &str)] = &[
        ("cpu-clock", &[1_999_999_999], "2000.00 msec cpu-clock # 1.000 CPUs utilized"),
        ("energy-pkg", &[5 << 31], "2.50 Joules energy-pkg # 1.250 Watts"),
        ("rcs0-busy", &[SECOND / 2], "500000000 ns rcs0-busy # 25.00% of the time"),
        ("actual-frequency", &[2200], "2200 M actual-frequency # 1100.000 MHz"),
        ("cs,cpu-clock", &[3, 2 * SECOND], "3 cs # 1.500 /sec"),
        ("cs,cpu-clock", &[3000, 2 * SECOND], "3000 cs # 1.500 K/sec"),
        ("cs,cpu-clock", &[3000, 2000], "3000 cs # 1.500 G/sec"),
        ("cache-misses,cache-references", &[1, 8], "1 cache-misses # 12.500 % of all cache refs"),
        ("idle-cycles-backend,cycles", &[2, 3], "2 idle-cycles-backend # 66.67% backend cycles idle"),
        ("l1d-miss,l1d", &[1, 4], "1 l1d-miss # 25.00% of all L1-dcache accesses"),
        ("LLC-miss,LLC,l1d", &[1, 5, 4], "1 LLC-miss # 20.00% of all LL-cache accesses"),
    ];
    for (events, counts, line) in cases {
        assert_eq!(first_line(&counted(events, counts)), *line);
    }
}

#[test]
fn events_of_different_modes_are_not_compared() {
    let rows = counted("instructions:u,cycles,cycles:u", &[8, 100, 4]);
    assert_eq!(first_line(&rows), "8 instructions:u # 2.00 insn per cycle");
}

#[test]
fn a_metric_that_would_divide_by_zero_is_left_out() {
    let rows = counted("instructions,cycles,task-clock", &[8, 0, 0]);
    assert_eq!(first_line(&rows), "8 instructions");
}

#[test]
fn one_packages_residency_is_held_against_one_cpus_tsc() {
    let mut rows = rows("cstate_pkg/c6-residency/,msr/tsc/");
    rows[0].add(2700, SECOND, SECOND);
    (0..4).for_each(|_| rows[1].add(3000, SECOND, SECOND));
    assert_eq!(
        first_line(&rows),
        "2700 cstate_pkg/c6-residency/ # 90.00% residency"
    );
}

#[test]
fn a_model_is_marked_after_all_of_perfs_columns() {
    let mut rows = counted("cycles,cs", &[7, 9]);
    rows[0].is_model = true;
    assert_eq!(first_line(&rows), "7 cycles (model)");
    let expected = [
        "7,,cycles,2000000000,100.00,,,model",
        "9,,cs,2000000000,100.00,,,",
    ];
    assert_eq!(csv(&rows), expected);
}
