//! The platforms that an image can be for, and how this machine compiles for each.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result};

use crate::project::Project;
use crate::shell::{Run, step};

/// OCI's name for a processor, Rust's, and its number in an ELF header.
const PROCESSORS: [(&str, &str, usize); 4] = [
    ("amd64", "x86_64", 62),
    ("arm64", "aarch64", 183),
    ("ppc64le", "powerpc64le", 21),
    ("riscv64", "riscv64gc", 243),
];
/// Before this, a static executable has to load a part of glibc in order to resolve a name, and the image has none.
const SELF_CONTAINED_GLIBC: [u32; 2] = [2, 34];

/// Linux on one processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Platform {
    pub(super) architecture: &'static str,
    processor: &'static str,
}

pub(super) enum Toolchain {
    /// A static glibc, by this C compiler.
    Glibc { target: String, compiler: String },
    /// musl, by zig, which works the same on every host.
    Musl { target: String },
}

impl Platform {
    fn find(is_it: impl Fn(&(&str, &str, usize)) -> bool) -> Option<Self> {
        let (architecture, processor, _) = PROCESSORS.into_iter().find(is_it)?;
        Some(Self {
            architecture,
            processor,
        })
    }

    pub(super) fn of_this_machine() -> Result<Self> {
        Self::find(|(_, processor, _)| processor.starts_with(std::env::consts::ARCH))
            .context("Kubernetes does not run on this processor; pass --platform")
    }

    pub(super) fn of_elf_machine(machine: usize) -> Option<Self> {
        Self::find(|(.., number)| *number == machine)
    }

    /// The target that lists the same dependencies as either toolchain's.
    pub(super) fn target(self, libc: &str) -> String {
        format!("{}-unknown-linux-{libc}", self.processor)
    }

    /// glibc is taken if this machine has all that it needs, since that downloads nothing.
    pub(super) fn toolchain(self, project: &Project) -> Result<Toolchain> {
        let is_native = cfg!(target_os = "linux") && Self::of_this_machine().ok() == Some(self);
        let compiler = match is_native {
            true => "cc".to_owned(),
            false => format!("{}-linux-gnu-gcc", self.processor.trim_end_matches("gc")),
        };
        let target = self.target("gnu");
        if has_standard_library(project, &target) && has_usable_glibc(&compiler) {
            return Ok(Toolchain::Glibc { target, compiler });
        }
        let target = self.target("musl");
        if !has_standard_library(project, &target) {
            step(format!("Adding Rust's standard library for {target}"));
            let mut rustup = Command::new("rustup");
            let added = rustup.current_dir(&project.root).args(["target", "add", &target]).run();
            added.with_context(|| format!("install Rust's target {target}, or pass --docker or --binary"))?;
        }
        Ok(Toolchain::Musl { target })
    }
}

fn has_standard_library(project: &Project, target: &str) -> bool {
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    rustc
        .current_dir(&project.root)
        .args(["--print=target-libdir", "--target", target]);
    rustc.read().is_ok_and(|directory| Path::new(directory.trim()).is_dir())
}

fn has_usable_glibc(compiler: &str) -> bool {
    let question = "#include <features.h>\n__GLIBC__ __GLIBC_MINOR__\n";
    let answer = Command::new(compiler)
        .args(["-E", "-P", "-"])
        .feed(question)
        .unwrap_or_default();
    let version: Vec<u32> = answer.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    // For a file that it does not have, the compiler prints just the name.
    let archive = Command::new(compiler).arg("-print-file-name=libc.a").read();
    version[..] >= SELF_CONTAINED_GLIBC[..] && archive.is_ok_and(|path| Path::new(path.trim()).is_absolute())
}

impl FromStr for Platform {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wanted = text.trim().trim_end_matches("/v8").strip_prefix("linux/");
        Self::find(|(architecture, ..)| Some(*architecture) == wanted).ok_or_else(|| {
            let all = PROCESSORS.map(|(architecture, ..)| format!("linux/{architecture}"));
            format!("write one of {}", all.join(", "))
        })
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "linux/{}", self.architecture)
    }
}
