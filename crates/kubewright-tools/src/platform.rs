//! The machines that programs are published for.

use std::env::consts::{ARCH, OS};

/// It displays as the name of its directory in a conda channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Platform {
    Linux64,
    LinuxAarch64,
    Osx64,
    OsxArm64,
}

impl Platform {
    pub(crate) fn current() -> Option<Self> {
        match (OS, ARCH) {
            ("linux", "x86_64") => Some(Self::Linux64),
            ("linux", "aarch64") => Some(Self::LinuxAarch64),
            ("macos", "x86_64") => Some(Self::Osx64),
            ("macos", "aarch64") => Some(Self::OsxArm64),
            _ => None,
        }
    }
}

impl std::fmt::Display for Platform {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Linux64 => "linux-64",
            Self::LinuxAarch64 => "linux-aarch64",
            Self::Osx64 => "osx-64",
            Self::OsxArm64 => "osx-arm64",
        })
    }
}
