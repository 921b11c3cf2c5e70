//! Parts of Rust that the pinned toolchain lacks. They come from rustup or, in CI with
//! micromamba at hand, from conda-forge: CI does not count on rustup's downloads.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, ensure};

use super::may_install;
use crate::process::{self, Checked};
use crate::{root, status};

const SOURCE: &str = "lib/rustlib/src/rust";

/// Makes sure of the standard library's source, from which kernels rebuild `core`.
pub fn rust_src() -> Result<()> {
    let sysroot = PathBuf::from(rustc(&["--print", "sysroot"])?.trim());
    if has_source(&sysroot) {
        return Ok(());
    }
    install("rust-src", "component add rust-src", || {
        rust_src_from_conda_forge(&sysroot.join(SOURCE))
    })
}

fn rust_src_from_conda_forge(source: &Path) -> Result<()> {
    let version = rustc(&["--version"])?;
    let version = version.split(' ').nth(1).context("rustc has no version")?;
    let parent = source.parent().context("the sysroot has no parent")?;
    fs::create_dir_all(parent)?;
    // Beside its final place, so that it arrives whole or not at all.
    let scratch = tempfile::tempdir_in(parent)?;
    let prefix = scratch.path().join("prefix");
    conda_forge(&prefix, &["rust-src"], version)?;
    Ok(fs::rename(prefix.join(SOURCE), source)?)
}

/// Makes sure of Rust `version`, with its source, and says where its programs are.
pub fn toolchain(version: &str) -> Result<PathBuf> {
    let prefix = root().join(format!("target/rust-{version}"));
    let find = || {
        let of_rustup = Command::new("rustup")
            .args(["run", version, "rustc", "--print", "sysroot"])
            .read();
        let sysroot = of_rustup.map_or(prefix.clone(), |path| path.trim().into());
        has_source(&sysroot).then(|| sysroot.join("bin"))
    };
    if let Some(programs) = find() {
        return Ok(programs);
    }
    let arguments = format!("toolchain install {version} --profile minimal --component rust-src");
    install(&format!("Rust {version}"), &arguments, || {
        let std = format!("rust-std-{}", rustc(&["--print", "host-tuple"])?.trim());
        conda_forge(&prefix, &["rust", "rust-src", &std], version)
    })?;
    find().with_context(|| format!("Rust {version} not found, even after installing it"))
}

fn has_source(sysroot: &Path) -> bool {
    sysroot.join(SOURCE).join("library/Cargo.lock").exists()
}

fn install(name: &str, arguments: &str, in_ci: impl FnOnce() -> Result<()>) -> Result<()> {
    let advice = format!("{name} not found. Run:\n\n    rustup {arguments}\n");
    ensure!(may_install(), advice);
    status("Installing", name);
    let installed = if env::var_os("CI").is_some() && process::find("micromamba").is_some() {
        in_ci()
    } else {
        let mut rustup = Command::new("rustup");
        rustup.current_dir(root()).args(arguments.split(' '));
        rustup.stdout(io::stderr()).run()
    };
    installed.map_err(|error| anyhow!("{error:#}\n{advice}"))
}

fn rustc(arguments: &[&str]) -> Result<String> {
    let mut rustc = Command::new("rustc");
    rustc.current_dir(root()).args(arguments).read()
}

fn conda_forge(prefix: &Path, packages: &[&str], version: &str) -> Result<()> {
    let mut create = Command::new("micromamba");
    create.args([
        "create",
        "--yes",
        "--quiet",
        "--no-deps",
        "-c",
        "conda-forge",
    ]);
    create.args(packages.iter().map(|name| format!("{name}={version}")));
    create.stdout(io::stderr()).arg("-p").arg(prefix).run()
}
