//! Times `kpmu flame` against `perf script | inferno-collapse-perf | inferno-flamegraph`.
//!
//! `cargo bench -p kpmu-cli`, with perf and inferno's programs (`cargo install inferno`) on `PATH`.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/host/common/mod.rs"]
mod common;

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};

use common::elf::{FUNCTION_SIZE, Program};
use common::log::Log;
use common::{Folder, Run};

const MILLION: u64 = 1_000_000;
const FUNCTIONS: u64 = 4000;
const PIPELINE: &str =
    "perf script -i perf.data | inferno-collapse-perf | inferno-flamegraph > perf.svg";

fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// Without debug information, which would have perf run addr2line and lose by far more.
fn kernel() -> Program {
    let mut kernel = Program::new(0xffff_ffff_8010_0000, &[]);
    let name = |index| {
        format!(
            "_ZN6kernel8module{:02}12function{index:04}17h{:016x}E",
            index % 50,
            mix(index)
        )
    };
    (kernel.functions, kernel.debug) = ((0..FUNCTIONS).map(name).collect(), false);
    kernel
}

/// Eight tasks on four CPUs walk a fixed call graph, 6 to 14 frames deep. Each function has eight
/// callees, and each callee is about a quarter as likely as the one before.
fn write_log(folder: &Folder, name: &str, samples: u64) {
    let mut file = File::create(folder.path(name)).unwrap();
    let mut log = Log::of(&kernel());
    (1..=8).for_each(|task| log.task(task, 0, &format!("task{task}")));
    for index in 0..samples {
        let (task, random) = (1 + index / 4 % 8, mix(index + 1));
        let mut stack = vec![task as usize];
        for depth in 1..6 + random % 9 {
            let callee = (mix(random ^ depth).trailing_zeros() / 2).min(7);
            let caller = stack[stack.len() - 1] as u64;
            stack.push((mix(caller * 8 + u64::from(callee)) % FUNCTIONS) as usize);
        }
        log.sample_with(&stack, |sample| {
            (sample.task, sample.cpu) = (task as u32, task as u32 % 4);
            sample.period = 950_000 + (random >> 8) % 100_000;
            sample.pc += (random >> 32) % (FUNCTION_SIZE - 8);
        });
        if log.text.len() > 1 << 16 {
            file.write_all(log.text.drain(..).as_str().as_bytes())
                .unwrap();
        }
    }
    file.write_all(log.end().as_bytes()).unwrap();
}

/// The best of three runs.
fn seconds(command: &mut Command) -> f64 {
    let time = |_| {
        let start = Instant::now();
        Run::of(command).says(&[]);
        start.elapsed().as_secs_f64()
    };
    (0..3).map(time).fold(f64::INFINITY, f64::min)
}

/// The most memory that any program run so far has held.
fn peak_megabytes() -> f64 {
    let unit = if cfg!(target_os = "macos") {
        1.0
    } else {
        1024.0
    };
    getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as f64 * unit / 1e6
}

/// The grand total in a flame graph.
fn total(svg: &str) -> &str {
    let (_, rest) = svg.split_once("total_samples=\"").expect("a flame graph");
    rest.split('"').next().unwrap()
}

fn main() {
    let folder = Folder::new();
    folder.write("kernel.elf", kernel().elf());
    write_log(&folder, "small.log", MILLION);
    write_log(&folder, "large.log", 10 * MILLION);

    let small = seconds(&mut folder.command("flame small.log --elf kernel.elf"));
    println!(
        "kpmu flame, 1 million samples\t{small:.2} s\t{:.0} MB",
        peak_megabytes()
    );
    let large = seconds(&mut folder.command("flame large.log --elf kernel.elf -o large.svg"));
    let (megabytes, ratio) = (peak_megabytes(), large / small);
    println!(
        "kpmu flame, 10 million samples\t{large:.2} s\t{megabytes:.0} MB\t{ratio:.1} times as long"
    );

    folder.kpmu("convert small.log --elf kernel.elf").ok();
    let pipeline = seconds(
        Command::new("sh")
            .args(["-c", PIPELINE])
            .current_dir(folder.path(".")),
    );
    let (ours, theirs) = (folder.read("flame.svg"), folder.read("perf.svg"));
    assert_eq!(
        total(&ours),
        total(&theirs),
        "the graphs show different samples"
    );
    assert!(
        theirs.contains("kernel::module01::function0001"),
        "perf found no names"
    );
    println!(
        "perf and inferno, 1 million samples\t{pipeline:.2} s\t\t{:.1} times as long",
        pipeline / small
    );
}
