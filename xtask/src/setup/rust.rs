//! Parts of Rust that the pinned toolchain lacks. They come from rustup, or from conda-forge on
//! a machine where rustup cannot download.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::may_install;
use crate::process::{self, Checked};
use crate::{root, status};

/// Makes sure of the standard library's source, from which kernels rebuild `core`.
pub fn rust_src() -> Result<()> {
    let sysroot = PathBuf::from(rustc(&["--print", "sysroot"])?.trim());
    let source = sysroot.join("lib/rustlib/src/rust");
    if source.join("library/Cargo.lock").exists() {
        return Ok(());
    }
    let advice = "rust-src not found. Run:\n\n    rustup component add rust-src\n";
    ensure!(may_install(), advice);
    status("Installing", "rust-src");
    let added = rustup(&["component", "add", "rust-src"]).run();
    if added.is_err() && process::find("micromamba").is_some() {
        return rust_src_from_conda_forge(&source).context(advice);
    }
    added.context(advice)
}

fn rust_src_from_conda_forge(source: &Path) -> Result<()> {
    let version = rustc(&["--version"])?;
    let version = version.split(' ').nth(1).context("rustc has no version")?;
    let parent = source.parent().context("the sysroot has no parent")?;
    fs::create_dir_all(parent)?;
    // Beside its final place, so that it arrives whole or not at all.
    let scratch = tempfile::tempdir_in(parent)?;
    let prefix = scratch.path().join("prefix");
    conda_forge(&prefix, &format!("rust-src={version}"))?;
    Ok(fs::rename(prefix.join("lib/rustlib/src/rust"), source)?)
}

fn rustc(arguments: &[&str]) -> Result<String> {
    let mut rustc = Command::new("rustc");
    rustc.current_dir(root()).args(arguments).read()
}

fn rustup(arguments: &[&str]) -> Command {
    let mut rustup = Command::new("rustup");
    rustup.current_dir(root()).args(arguments);
    rustup.stdout(std::io::stderr());
    rustup
}

fn conda_forge(prefix: &Path, package: &str) -> Result<()> {
    status("Installing", format!("{package} from conda-forge"));
    let mut create = Command::new("micromamba");
    create.args(["create", "--yes", "--no-deps", "-c", "conda-forge", package]);
    create.stdout(std::io::stderr()).arg("-p").arg(prefix).run()
}
