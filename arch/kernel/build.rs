//! Copies in the user program that `KPMU_USER_ELF` names. Without it the kernel has none.

use std::{env, fs, path::PathBuf};

fn main() {
    println!("cargo::rerun-if-env-changed=KPMU_USER_ELF");
    let program = env::var("KPMU_USER_ELF").map_or(Vec::new(), |path| {
        println!("cargo::rerun-if-changed={path}");
        fs::read(&path).unwrap_or_else(|error| panic!("KPMU_USER_ELF: {path}: {error}"))
    });
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(folder.join("user.elf"), program).expect("OUT_DIR is writable");
}
