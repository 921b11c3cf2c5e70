//! Building the test kernel.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{Arch, cargo, setup};

/// The test kernel, built for release.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The kernel's ELF file.
    pub elf: PathBuf,
    /// The user program, of which the kernel holds a copy.
    pub user: PathBuf,
}

impl Kernel {
    /// Builds it, or finds it up to date.
    pub fn build(arch: Arch) -> Result<Self> {
        let (mut build, user) = Self::cargo("build", arch)?;
        let elf = cargo::executable(&mut build);
        let elf = elf.with_context(|| format!("cannot build the {arch} kernel"))?;
        Ok(Self { elf, user })
    }

    /// Builds the user program, and gives `cargo VERB` for the kernel that holds it.
    pub(crate) fn cargo(verb: &str, arch: Arch) -> Result<(Command, PathBuf)> {
        setup::rust_src()?;
        let mut build = cargo::bare_metal("arch", "build", arch);
        let user = cargo::executable(build.args(["--package", "kpmu-user"]));
        let user = user.with_context(|| format!("cannot build the {arch} user program"))?;
        let mut kernel = cargo::bare_metal("arch", verb, arch);
        kernel.args(["--package", &arch.package()]);
        kernel.env("KPMU_USER_ELF", &user);
        Ok((kernel, user))
    }
}
