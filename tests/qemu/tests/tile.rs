//! The Tile backend in the x86 test kernel, on a model that single steps feed.

use qemu_tests::*;

const MODELS: [&str; 2] = ["tilegx", "tilepro"];

#[test]
fn loop_counts_two_instructions_and_one_branch_a_turn() {
    for model in MODELS {
        let run = X86_64.run(&format!(
            "model {model}; stat -x, -e instructions,branches loop 100000"
        ));
        assert_within_percent(run.count("instructions"), 200_000.0, 1.0);
        assert_within_percent(run.count("branches"), 100_000.0, 1.0);
    }
}

#[test]
fn sampling_gives_a_flame_graph_of_the_loop() {
    for model in MODELS {
        let run = X86_64.run(&format!(
            "model {model}; record -g -c 1009 -e cycles loop 100000"
        ));
        let stacks = run.stacks();
        assert_within_percent(stacks.total() as f64, 200_000.0 / 1009.0, 2.0);
        assert_within(stacks.percent("count_down"), 100.0, 2.0);
        run.kpmu(&format!("flame -o {}", run.files.flame.display()));
        assert_contains(&ok(std::fs::read_to_string(&run.files.flame)), "count_down");
        assert_contains(&run.perf("report --stdio"), "cycles(model)");
    }
}

#[test]
fn period_of_one_finishes_throttled() {
    let run = X86_64.run("model tilegx; record -c 1 -e cycles loop 100000");
    assert!((1..100_000).contains(&run.stacks().total()));
    let stats = run.perf("report --stats");
    assert_contains(&stats, " THROTTLE events");
    assert_contains(&stats, "UNTHROTTLE events");
}

#[test]
fn frequency_mode_keeps_the_rate_that_was_asked_for() {
    let run = X86_64.run("model tilegx; record -F 1000 -e cycles split 500");
    assert_within_percent(run.stacks().total() as f64, 500.0, 5.0);
}

#[test]
fn user_and_kernel_mode_count_apart_at_either_kernel_level() {
    for model in MODELS {
        let events = "instructions:u,instructions:k";
        let run = X86_64.run(&format!("model {model}; stat -x, -e {events} user 20000"));
        assert_within_percent(run.count("instructions:u"), 120_000.0, 1.0);
        assert!(run.count("instructions:k") < 60_000.0);
    }
}

#[test]
fn selftest_passes_on_each_model_in_turn_on_several_cpus() {
    let commands = "model tilegx; selftest; model x86; list; model tilepro; selftest";
    let run = Machine::new(X86_64).smp(2).run(commands);
    let passed = "ok      cpu (model): counts two instructions a turn";
    assert_eq!(run.console.matches(passed).count(), 2);
    assert_contains(&run.console, "not a TILEPro or a TILE-Gx");
}

#[test]
fn without_a_model_it_is_absent_and_says_why() {
    for cpu in ["max", "qemu64", "Haswell"] {
        let commands = "list; stat -x, -e instructions,dTLB-load-misses loop 1000";
        let run = Machine::new(X86_64).cpu(cpu).run(commands);
        assert_contains(&run.console, "the CPU is not a TILEPro or a TILE-Gx");
        let values: Vec<_> = run.stats().into_iter().map(|row| row.value).collect();
        assert_eq!(values, [(); 2].map(|()| Err("<not supported>".to_owned())));
    }
}
