//! `stress` and `selftest`, which check themselves; here their figures are checked again.

use qemu_tests::*;

/// The numbers in the line that has `words` in it.
#[track_caller]
fn figures(console: &str, words: &str) -> Vec<u64> {
    assert_contains(console, words);
    let lines = console.lines().filter(|line| line.contains(words));
    let words = lines.flat_map(str::split_whitespace);
    words.filter_map(|word| word.parse().ok()).collect()
}

fn stress_accounts_for_every_sample(arch: Arch) {
    let run = Machine::new(arch).smp(4).no_icount().run("stress 100000");
    let [operations, cpus, hotplugs] = figures(&run.console, "operations on")[..] else {
        panic!("no summary");
    };
    assert_eq!((operations, cpus), (100_000, 4));
    assert!(hotplugs > 0);
    let [taken, read, lost] = figures(&run.console, "samples taken")[..] else {
        panic!("no samples");
    };
    assert!(read > 0 && lost > 0);
    assert_eq!(taken, read + lost);
}

fn selftest_passes_and_names_what_it_checked(arch: Arch) {
    let run = arch.run("selftest");
    assert_contains(&run.console, "ok      soft: samples every tenth page fault");
    assert_contains(&run.console, "selftest passed: soft, clock");
}

on_every_arch!(
    stress_accounts_for_every_sample,
    selftest_passes_and_names_what_it_checked,
);

#[test]
fn selftest_passes_in_real_time_on_several_cpus() {
    let run = Machine::new(X86_64).smp(2).no_icount().run("selftest");
    assert_contains(&run.console, "selftest passed");
}
