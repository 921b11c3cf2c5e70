//! Running cargo, for the host and for bare metal.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::process::Checked;
use crate::{Arch, root};

/// Cargo in `folder`, which is relative to the top of the repository.
pub fn host(folder: impl AsRef<Path>) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root().join(folder));
    // These describe the package that is running. A build script that watches them would rerun.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// `cargo VERB` for a kernel in `folder`, whose `.cargo/config.toml` has `core` rebuilt.
pub fn bare_metal(folder: impl AsRef<Path>, verb: &str, arch: Arch) -> Command {
    let mut cargo = host(folder);
    cargo.arg(verb).arg("--target").arg(arch.target());
    // All kernels build in one place, so that they share `core`.
    cargo.arg("--target-dir").arg(root().join("arch/target"));
    // Lets the pinned stable toolchain rebuild `core` and read a target file.
    cargo.env("RUSTC_BOOTSTRAP", "1");
    // Either would replace the flags that keep frame pointers.
    cargo.env_remove("RUSTFLAGS");
    cargo.env_remove("CARGO_ENCODED_RUSTFLAGS");
    cargo
}

/// Runs a `cargo build` of one program, and says where that is.
pub fn executable(build: &mut Command) -> Result<PathBuf> {
    build.arg("--message-format=json-render-diagnostics");
    let messages = build.stderr(Stdio::inherit()).read()?;
    let path_in = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    let last = messages.lines().rev().find_map(path_in);
    last.context("cargo built no program")
}

/// Builds the host program `kpmu`, in the profile that xtask and the tests already use.
pub fn kpmu() -> Result<PathBuf> {
    executable(host(".").args(["build", "--package", "kpmu-cli"]))
}
