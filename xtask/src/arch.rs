//! The architectures that the test kernel runs on.

use std::ffi::OsString;
use std::fmt;

/// An architecture that the test kernel runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Arch {
    /// A PC
    #[value(name = "x86_64")]
    X86_64,
    /// QEMU's Arm `virt` board
    #[value(alias = "arm64")]
    Aarch64,
    /// QEMU's RISC-V `virt` board, under OpenSBI
    Riscv64,
}

impl Arch {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::X86_64, Self::Aarch64, Self::Riscv64];

    /// The name that Rust and QEMU use.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
            Self::Riscv64 => "riscv64",
        }
    }

    /// The package of the test kernel's port.
    pub fn package(self) -> String {
        format!("kpmu-{self}")
    }

    /// What cargo's `--target` takes.
    pub fn target(self) -> OsString {
        match self {
            Self::X86_64 => crate::root().join("x86_64-pmu.json").into(),
            Self::Aarch64 => "aarch64-unknown-none-softfloat".into(),
            Self::Riscv64 => "riscv64imac-unknown-none-elf".into(),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
