//! Building the test kernel.

use std::path::PathBuf;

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
        setup::rust_src()?;
        let build = |package: &str| {
            let mut cargo = cargo::bare_metal("arch", "build", arch);
            cargo.args(["--release", "--package", package]);
            cargo
        };
        let failed = || format!("cannot build the {arch} kernel");
        let user = cargo::executable(&mut build("kpmu-user")).with_context(failed)?;
        let elf = cargo::executable(build(&arch.package()).env("KPMU_USER_ELF", &user));
        let elf = elf.with_context(failed)?;
        Ok(Self { elf, user })
    }
}
