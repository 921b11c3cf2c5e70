//! Building the programs in arch/proof.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};

use crate::process::Checked;
use crate::{Arch, cargo, root};

/// What the linker misses in a program that can panic.
pub const PANIC_SYMBOL: &str = "something_can_panic";

/// One of the programs, built as the kernels are.
#[derive(Clone, Copy)]
pub struct Program {
    pub name: &'static str,
    pub arch: Arch,
    pub features: &'static str,
    pub checks_overflow: bool,
}

impl Program {
    pub fn new(name: &'static str, arch: Arch) -> Self {
        Self {
            name,
            arch,
            features: "",
            checks_overflow: false,
        }
    }

    /// Links it, and gives its one object file, which has a section for each function.
    pub fn link(self) -> Result<PathBuf> {
        let Self { name, arch, .. } = self;
        let checks = if self.checks_overflow { "checked" } else { "" };
        let folder = root().join("arch/target/proof");
        let object = folder.join(format!("{name}-{arch}-{}-{checks}.o", self.features));
        fs::create_dir_all(&folder)?;

        let mut cargo = cargo::bare_metal("arch", "rustc", arch);
        cargo.args(["--package=kpmu-proof", "--bin", name]);
        cargo.args(["--features", self.features]);
        if self.checks_overflow {
            // Not for `core`, which would have to be built again, and never has them for users.
            let packages = ["kpmu", "kpmu-proof"];
            let setting =
                |name| format!("--config=profile.release.package.{name}.overflow-checks=true");
            cargo.args(packages.map(setting));
        }
        cargo.args(["--", "-Zemit-stack-sizes", "-Cdebuginfo=0"]);
        cargo.arg(format!("--emit=obj={}", object.display()));

        match cargo.read() {
            Ok(_) => Ok(object),
            Err(error) if error.to_string().contains(PANIC_SYMBOL) => {
                let places = Vec::from_iter(panic_places(&fs::read(object)?)?).join("\n  ");
                bail!("`{name}` for {arch} does not link, as it can panic at\n  {places}")
            }
            Err(error) => Err(error).with_context(|| format!("cannot build `{name}` for {arch}")),
        }
    }
}

/// The file and line of each `core::panic::Location` in an object file.
fn panic_places(file: &[u8]) -> Result<BTreeSet<String>> {
    let elf = object::File::parse(file)?;
    let place_in = |section: object::Section| {
        // A pointer to the file's name, its length, the line and the column.
        let location: &[u8; 24] = section.data().ok()?.try_into().ok()?;
        let (0, pointer) = section.relocations().next()? else {
            return None;
        };
        let RelocationTarget::Symbol(name) = pointer.target() else {
            return None;
        };
        let name = elf.symbol_by_index(name).ok()?;
        let strings = elf.section_by_index(name.section_index()?).ok()?;
        let start = name.address().checked_add_signed(pointer.addend())?;
        let len = u64::from_le_bytes(*location[8..].first_chunk()?);
        let name = str::from_utf8(strings.data_range(start, len).ok()??).ok()?;
        let line = u32::from_le_bytes(*location[16..].first_chunk()?);
        name.ends_with(".rs").then(|| format!("{name}:{line}"))
    };
    Ok(elf.sections().filter_map(place_in).collect())
}
