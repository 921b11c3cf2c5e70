//! The folder that a boot leaves its files in.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Checked;
use crate::{Kernel, cargo};

/// A folder with the files of one boot, and of no earlier one.
#[derive(Clone, Debug)]
pub struct Output {
    /// Everything that the kernel printed.
    pub log: PathBuf,
    /// The ELF files that ran, the kernel's first. `perf.data` refers to these copies.
    pub elves: Vec<PathBuf>,
    /// Where `kpmu convert` writes.
    pub perf_data: PathBuf,
    /// Where `kpmu flame` writes.
    pub flame: PathBuf,
}

impl Output {
    /// The folder that `--out` names, or `target/kpmu` by its shortest path.
    pub(crate) fn folder(chosen: Option<&Path>) -> PathBuf {
        let usual = crate::root().join("target/kpmu");
        let here = std::env::current_dir().unwrap_or_default();
        let usual = usual.strip_prefix(here).unwrap_or(&usual);
        chosen.unwrap_or(usual).into()
    }

    /// Prepares `folder` for a boot of the test kernel.
    pub fn new(folder: &Path, kernel: &Kernel) -> Result<Self> {
        Self::with_elves(folder, &[&kernel.elf, &kernel.user])
    }

    /// Prepares `folder` for a boot of any kernel, given first, and perhaps its user program.
    pub fn with_elves(folder: &Path, elves: &[&Path]) -> Result<Self> {
        let cannot_write = |path: &Path| format!("cannot write {}", path.display());
        fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
        let fresh = |name| {
            let path = folder.join(name);
            match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    Err(error).with_context(|| cannot_write(&path))
                }
                _ => Ok(path),
            }
        };
        let mut output = Self {
            log: fresh("serial.log")?,
            elves: vec![fresh("kernel.elf")?, fresh("user.elf")?],
            perf_data: fresh("perf.data")?,
            flame: fresh("flame.svg")?,
        };
        output.elves.truncate(elves.len());
        for (elf, copy) in elves.iter().zip(&output.elves) {
            fs::copy(elf, copy).with_context(|| cannot_write(copy))?;
        }
        Ok(output)
    }

    /// The kernel's ELF file.
    pub fn kernel(&self) -> &Path {
        &self.elves[0]
    }

    /// `kpmu VERB LOG --elf ..` for these files.
    pub fn kpmu(&self, kpmu: &Path, verb: &str) -> Command {
        let mut command = Command::new(kpmu);
        command.arg(verb).arg(&self.log);
        for elf in &self.elves {
            command.arg("--elf").arg(elf);
        }
        command
    }

    /// Writes `perf.data` and `flame.svg`, and says how to look at them.
    pub(crate) fn convert(&self) -> Result<()> {
        let kpmu = cargo::kpmu()?;
        let write = |verb, file: &Path| self.kpmu(&kpmu, verb).arg("-o").arg(file).run();
        write("convert", &self.perf_data)?;
        write("flame", &self.flame)?;
        let (flame, perf_data) = (self.flame.display(), self.perf_data.display());
        eprintln!("\nOpen {flame} in a browser, or run `perf report -i {perf_data}`.");
        Ok(())
    }
}
