//! Matching ELF files with the code that ran.

use kpmu::wire::{Event, Identity, Map, Sample};

use crate::common::Folder;
use crate::common::elf::Program;
use crate::common::log::{ALLOC, Log, MAIN, STANDARD_FOLDED, kernel, standard};

fn log_with(identity: Option<Identity<'_>>, bias: u64) -> String {
    let mut image = kernel().image(bias);
    image.identity = identity;
    let mut log = Log::with_image(&kernel(), &image);
    log.work([6, 3, 1], 30);
    log.end()
}

fn folder_with(change: impl FnOnce(&mut Program)) -> Folder {
    let (folder, mut kernel) = (Folder::new(), kernel());
    change(&mut kernel);
    folder.write("kernel.elf", kernel.elf());
    folder
}

#[test]
fn relocated_kernel_is_named_whichever_way_it_moved() {
    for bias in [0x20_0000, 0x8000_0000, 0x1234_u64.wrapping_neg()] {
        let log = log_with(Some(kernel().identity(bias)), bias);
        assert_eq!(Folder::new().fold(log, "").ok(), STANDARD_FOLDED);
    }
}

#[test]
fn other_build_is_an_error_by_hash_by_build_id_or_by_layout() {
    let wrong = "kernel.elf is not the kernel that ran";
    folder_with(|k| k.filler = 0xcc)
        .fold(standard(), "")
        .fails(&[wrong, "another hash"]);
    folder_with(|k| k.links_kpmu = false)
        .fold(standard(), "")
        .fails(&[wrong, "not linked"]);
    folder_with(|k| k.data = 8)
        .fold(log_with(None, 0), "")
        .fails(&[wrong, "laid out differently"]);

    let log = log_with(Some(Identity::BuildId(&[0xab; 20])), 0);
    folder_with(|k| k.build_id = Some([0xcd; 20]))
        .fold(&log, "")
        .fails(&[wrong, "cdcd", "abab"]);
    Folder::new()
        .fold(&log, "")
        .fails(&[wrong, "lacks the build id"]);
    assert_eq!(
        folder_with(|k| k.build_id = Some([0xab; 20]))
            .fold(&log, "")
            .ok(),
        STANDARD_FOLDED
    );
}

#[test]
fn hash_of_a_range_that_no_file_has_is_a_mismatch() {
    let identity = Identity::Hash {
        address: 1,
        len: u64::MAX - 1,
        hash: 0,
    };
    Folder::new()
        .fold(log_with(Some(identity), 0), "")
        .fails(&["is not the kernel"]);
}

#[test]
fn log_that_cannot_tell_gets_names_and_a_warning() {
    let folded = Folder::new()
        .fold(log_with(None, 0x20_0000), "")
        .says(&["cannot tell whether kernel.elf"]);
    assert_eq!(folded, STANDARD_FOLDED);

    let mut log = Log::bare(&kernel());
    log.event(&Event::new(0, "cycles", 0, 0));
    log.sample(&[MAIN]);
    let folded = Folder::new()
        .fold(log.end(), "")
        .says(&["cannot tell", "no image record"]);
    assert_eq!(folded, "task-1;kmain 1000\n");
}

#[test]
fn unusable_files_each_say_what_to_do() {
    folder_with(|k| k.stripped = true)
        .fold(standard(), "")
        .fails(&["kernel.elf is stripped", "unstripped"]);
    let foreign = folder_with(|k| k.machine = 183);
    foreign
        .fold(standard(), "")
        .fails(&["built for aarch64", "give --elf the x86_64 build"]);
    let folder = Folder::new();
    for contents in ["", "MZ boot sector"] {
        folder.write("kernel.elf", contents);
        folder
            .fold(standard(), "")
            .fails(&["kernel.elf is not an ELF file", "the linker"]);
    }
    for len in [4, 19, 100, 0x1100] {
        folder.write("kernel.elf", &kernel().elf()[..len]);
        folder
            .fold(standard(), "")
            .fails(&["kernel.elf is a cut or damaged ELF"]);
    }
}

#[test]
fn file_without_debug_information_gives_functions_and_a_hint() {
    let report = folder_with(|k| k.debug = false)
        .kpmu("report serial.log --elf kernel.elf")
        .ok();
    assert!(report.contains("k::mm::alloc") && report.contains("No source lines"));
}

fn program(text: u64, functions: &[&str], filler: u8) -> Program {
    Program {
        links_kpmu: false,
        filler,
        ..Program::new(text, functions)
    }
}

fn map<'a>(space: u32, program: &Program, bias: u64, name: &'a str) -> Map<'a> {
    let mut map = Map::new(
        space,
        program.text.wrapping_add(bias),
        program.code().len() as u64,
        name,
    );
    (map.bias, map.identity) = (bias, Some(program.identity(bias)));
    map
}

fn user_sample(log: &mut Log, task: u32, pc: u64) {
    let mut sample = Sample::new(pc);
    (sample.task, sample.user_mode) = (task, true);
    log.raw(sample);
}

/// Two programs at one address, and a system call from the very start of a function in the first.
fn two_programs() -> (Folder, String) {
    let shell = program(0x40_0000, &["shell_main", "read_line"], 1);
    let cat = program(0x40_0000, &["cat_main"], 2);
    let (folder, mut log) = (Folder::new(), Log::of(&kernel()));
    folder.write("sh.elf", shell.elf());
    folder.write("cat.elf", cat.elf());
    user_sample(&mut log, 3, shell.text);
    user_sample(&mut log, 4, cat.text);
    let (mut sample, user) = (Sample::new(log.at(ALLOC)), [shell.start(1), shell.text + 8]);
    (sample.task, sample.user) = (3, &user);
    log.raw(sample);
    log.task(3, 7, "sh");
    log.task(4, 8, "cat");
    log.map(&map(7, &shell, 0, "/bin/sh"));
    log.map(&map(8, &cat, 0, "/bin/cat"));
    (folder, log.end())
}

#[test]
fn each_address_space_has_its_own_program() {
    let (folder, log) = two_programs();
    let expected = "cat;cat_main 1\nsh;shell_main 1\nsh;shell_main;read_line;k::mm::alloc 1\n";
    assert_eq!(
        folder.fold(&log, "--elf cat.elf --elf sh.elf").ok(),
        expected
    );
    folder.write("serial.log", log);
    let kernel_last = "flame serial.log --folded --elf sh.elf --elf cat.elf --elf kernel.elf";
    assert_eq!(folder.kpmu(kernel_last).ok(), expected);
}

#[test]
fn program_without_its_file_never_borrows_anothers_names() {
    let (folder, log) = two_programs();
    let folded = folder
        .fold(&log, "--elf sh.elf")
        .says(&["1 sample (33.3%) fell in `/bin/cat`"]);
    assert!(folded.starts_with("cat;[/bin/cat] 1\n"));
    folder.write("cat.elf", program(0x40_0000, &["cat_main"], 3).elf());
    folder
        .fold(&log, "--elf cat.elf")
        .fails(&["cat.elf is not the `/bin/cat` that ran"]);
}

#[test]
fn modules_are_named_in_every_task_where_they_were_loaded() {
    let (folder, mut log) = (Folder::new(), Log::of(&kernel()));
    let shared = Program {
        kind: 3,
        ..program(0x1000, &["net_poll"], 1)
    };
    let object = Program {
        kind: 1,
        ..program(0, &["disk_init", "disk_read"], 2)
    };
    folder.write("net.so", shared.elf());
    folder.write("disk.ko", object.elf());
    let base = 0xffff_ffff_c000_0000;
    log.map(&map(0, &shared, base, "net"));
    log.map(&map(0, &object, base + 0x8000, "disk"));
    log.task(1, 5, "init");
    log.sample_with(&[MAIN, MAIN], |sample| sample.pc = base + shared.text);
    log.sample_with(&[MAIN, MAIN], |sample| {
        sample.pc = base + 0x8000 + object.start(1)
    });
    let folded = folder.fold(log.end(), "--elf net.so --elf disk.ko").ok();
    assert_eq!(
        folded,
        "init;kmain;disk_read 1000\ninit;kmain;net_poll 1000\n"
    );
}

#[test]
fn program_with_no_identity_or_no_map_is_named_with_a_warning() {
    let (folder, app) = (Folder::new(), program(0x40_0000, &["app_main"], 1));
    folder.write("app.elf", app.elf());
    for name in [Some("app"), Some("renamed"), None] {
        let mut log = Log::of(&kernel());
        log.task(3, 7, "app");
        name.into_iter()
            .for_each(|name| log.map(&Map::new(7, app.text, 0x1000, name)));
        user_sample(&mut log, 3, app.text);
        let folded = folder
            .fold(log.end(), "--elf app.elf")
            .says(&["cannot tell whether app.elf"]);
        assert_eq!(folded, "app;app_main 1\n");
    }
    assert_eq!(
        folder.fold(standard(), "--elf app.elf").ok(),
        STANDARD_FOLDED
    );
}

#[test]
fn samples_outside_every_image_are_counted() {
    let mut log = Log::of(&kernel());
    log.raw(Sample::new(0x1234));
    let folded = Folder::new()
        .fold(log.end(), "")
        .says(&["1 sample (100.0%) fell outside", "0x1234"]);
    assert_eq!(folded, "kernel;[unknown] 1\n");
}

#[test]
fn module_that_lies_between_named_samples_is_still_missed() {
    let mut log = Log::of(&kernel());
    log.map(&Map::new(0, log.at(1) - 8, 32, "patch"));
    (0..3).for_each(|function| log.sample(&[function]));
    let folded = Folder::new()
        .fold(log.end(), "")
        .says(&["1 sample (33.3%) fell in `patch`"]);
    assert!(folded.contains(";[patch] 1000\n"), "{folded}");
}

#[test]
fn one_stray_sample_at_either_end_is_found() {
    for stray in [0x1234, u64::MAX - 8] {
        let mut log = Log::of(&kernel());
        log.sample(&[0]);
        log.sample_with(&[0], |sample| sample.pc = stray);
        log.sample(&[1]);
        let expected = ["1 sample (33.3%) fell outside", &format!("{stray:#x}")];
        Folder::new().fold(log.end(), "").says(&expected);
    }
}
