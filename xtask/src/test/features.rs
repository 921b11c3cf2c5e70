//! The library on the oldest Rust that it promises to build with.

use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Checked;
use crate::{Arch, cargo, root, setup, status};

pub fn check() -> Result<()> {
    let manifest = cargo::library_manifest()?;
    let version = manifest["rust_version"].as_str();
    let version = version.context("the library states no rust-version")?;
    let programs = setup::toolchain(version)?;
    let check = |what: &str| {
        status("Checking", format!("on Rust {version} {what}"));
        let mut cargo = Command::new(programs.join("cargo"));
        cargo
            .current_dir(root())
            .args(["check", "--package", "kpmu"]);
        cargo.args(["--no-default-features", "--target-dir", "target/oldest"]);
        cargo.env("RUSTC", programs.join("rustc"));
        cargo.env("RUSTFLAGS", "-D warnings");
        cargo
    };

    check("with no features").run()?;
    let features = manifest["features"].as_object().into_iter().flatten();
    for (feature, _) in features {
        let mut alone = check(&format!("with `{feature}` alone"));
        alone.args(["--features", feature]).run()?;
    }
    // Their native buses are compiled for no other target.
    for arch in [Arch::Aarch64, Arch::Riscv64] {
        let mut cross = check(&format!("for {arch}"));
        cross.args(["--all-features", "-Zbuild-std=core", "--target"]);
        cross.arg(arch.target()).env("RUSTC_BOOTSTRAP", "1").run()?;
    }
    Ok(())
}
