//! The host's package manager.

use std::process::Command;

use anyhow::Result;

use super::Tool;
use crate::process::{self, Checked};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manager {
    Apt,
    Dnf,
    Pacman,
    Homebrew,
}

impl Manager {
    pub fn of_this_host() -> Option<Self> {
        let all = [Self::Apt, Self::Dnf, Self::Pacman, Self::Homebrew];
        all.into_iter()
            .find(|manager| process::find(manager.commands().0).is_some())
    }

    /// Its program, the arguments that install, and those that keep it from asking.
    fn commands(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Apt => (
                "apt-get",
                "install",
                "-qy --no-install-recommends -oDPkg::Lock::Timeout=300",
            ),
            Self::Dnf => ("dnf", "install", "-y"),
            Self::Pacman => ("pacman", "-S --needed", "--noconfirm"),
            Self::Homebrew => ("brew", "install", ""),
        }
    }

    /// What it calls the packages of `tool`, if it has them.
    pub fn packages(self, tool: &Tool) -> Option<&'static str> {
        let packages = match self {
            Self::Apt => tool.ubuntu.filter(|_| is_ubuntu()).unwrap_or(tool.apt),
            Self::Dnf => tool.dnf,
            Self::Pacman => tool.pacman,
            Self::Homebrew => tool.homebrew?,
        };
        Some(packages)
    }

    /// The command for a person to run.
    pub fn advice(self, packages: &str) -> String {
        let (program, install, _) = self.commands();
        let sudo = if self.needs_sudo() { "sudo " } else { "" };
        let install = format!("{sudo}{program} {install} {packages}");
        match self {
            Self::Apt => format!("{sudo}{program} update && {install}"),
            _ => install,
        }
    }

    pub fn needs_no_password(self) -> bool {
        !self.needs_sudo() || Command::new("sudo").args(["-n", "true"]).read().is_ok()
    }

    pub fn install(self, packages: &str) -> Result<()> {
        let (_, install, unasked) = self.commands();
        if self == Self::Apt {
            // One dead source fails the update, yet the others may have all that is needed.
            let _ = self.run("update -q");
        }
        self.run(&format!("{install} {unasked} {packages}"))
    }

    fn run(self, arguments: &str) -> Result<()> {
        let program = self.commands().0;
        let mut command = Command::new(if self.needs_sudo() { "sudo" } else { program });
        if self.needs_sudo() {
            command.args(["-n", "env", "DEBIAN_FRONTEND=noninteractive", program]);
        }
        command.env("DEBIAN_FRONTEND", "noninteractive");
        // Standard output is the kernel's console alone.
        command.stdout(std::io::stderr());
        command.args(arguments.split_whitespace()).run()
    }

    fn needs_sudo(self) -> bool {
        #[cfg(unix)]
        if rustix::process::geteuid().is_root() {
            return false;
        }
        self != Self::Homebrew
    }
}

fn is_ubuntu() -> bool {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let mut ids = release.lines().filter(|line| line.starts_with("ID"));
    ids.any(|line| line.contains("ubuntu"))
}
