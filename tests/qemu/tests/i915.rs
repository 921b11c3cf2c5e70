//! The i915 backend in the x86 test kernel, on a modelled Haswell.

use qemu_tests::*;

const BUSY: &str = "i915/rcs0-busy/";
const RC6: &str = "i915/rc6-residency/";
const HALF_A_SECOND: f64 = 500e6;

#[test]
fn gpu_workload_is_half_busy_and_half_asleep() {
    for cpus in [1, 4] {
        let commands = format!("model i915; stat -x, -a -e {BUSY},{RC6} gpu 1000");
        let run = Machine::new(X86_64).smp(cpus).run(&commands);
        assert_within_percent(run.count(BUSY), HALF_A_SECOND, 5.0);
        assert_within_percent(run.count(RC6), HALF_A_SECOND, 5.0);
    }
}

#[test]
fn frequency_counts_while_awake_and_other_engines_stay_idle() {
    let events = "i915/actual-frequency/,i915/bcs0-busy/,i915/rcs0-wait/";
    let run = X86_64.run(&format!("model i915; stat -x, -e {events} gpu 1000"));
    assert_within_percent(run.count("i915/actual-frequency/"), 1100.0 / 2.0, 5.0);
    assert_eq!(run.count("i915/bcs0-busy/"), 0.0);
    assert_eq!(run.count("i915/rcs0-wait/"), 0.0);
}

#[test]
fn selftest_checks_the_model() {
    let run = X86_64.run("model i915; selftest");
    assert_contains(&run.console, "ok      i915 (model): is busy for as long");
}

#[test]
fn without_a_model_it_is_absent_and_says_why() {
    for cpu in ["max", "qemu64", "Haswell"] {
        let commands = format!("list; stat -x, -a -e {BUSY},{RC6} gpu 10");
        let run = Machine::new(X86_64).cpu(cpu).run(&commands);
        assert_contains(&run.console, "PCI has no Intel GPU");
        let values: Vec<_> = run.stats().into_iter().map(|row| row.value).collect();
        assert_eq!(values, [(); 2].map(|()| Err("<not supported>".to_owned())));
    }
}
