//! The parts of the xtask that are built only when a command first needs them.

use std::fmt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use kubewright_schema::node::RULES;
use serde_json::Value;

use crate::project::Project;

/// A cargo feature of this crate. As an error, it says that the command has to start again with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feature {
    /// Checking CEL rules.
    Cel,
    /// Reading and changing Rust source.
    Edit,
    /// Images, registries and users' clusters.
    Ship,
}

impl Feature {
    pub(crate) fn of_command(name: &str) -> Option<Self> {
        match name {
            "crd" | "new" | "remove" => Some(Self::Edit),
            "bundle" | "compare" | "deploy" | "doctor" | "e2e" | "image" | "render" | "undeploy" => Some(Self::Ship),
            _ => None,
        }
    }

    fn name_and_presence(self) -> (&'static str, bool) {
        match self {
            Self::Cel => ("cel", cfg!(feature = "cel")),
            Self::Edit => ("edit", cfg!(feature = "edit")),
            Self::Ship => ("ship", cfg!(feature = "ship")),
        }
    }

    pub(crate) fn require(self) -> Result<(), Self> {
        if self.name_and_presence().1 { Ok(()) } else { Err(self) }
    }

    /// Builds this program with the feature, and replaces the process by that. It returns only if it fails.
    pub(crate) fn start_again(self) -> Result<std::convert::Infallible> {
        // With the commands that need no project, such as `crd lint`, the directory can be any.
        let project =
            std::env::var_os("CARGO_MANIFEST_DIR").map_or_else(Project::find, |it| Project::at(it.as_ref()))?;
        let program = std::env::current_exe()?;
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let built = project.build_with(&name, &format!("kubewright-xtask/{}", self.name_and_presence().0))?;
        let error = Command::new(&built).args(std::env::args_os().skip(1)).exec();
        Err(error).with_context(|| format!("cannot run {}", built.display()))
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "this needs the feature `{}` of kubewright-xtask",
            self.name_and_presence().0
        )
    }
}

impl std::error::Error for Feature {}

/// Only a project whose CRDs have rules pays for the parser of CEL.
pub(crate) fn require_cel_for(crds: &[Value]) -> Result<(), Feature> {
    let has_rules = crds.iter().any(|crd| crd.to_string().contains(RULES));
    if has_rules { Feature::Cel.require() } else { Ok(()) }
}

/// Stands for the arguments of a command that this build lacks. They are never read.
#[cfg(not(all(feature = "edit", feature = "ship")))]
#[derive(clap::Args)]
pub(crate) struct Unbuilt {}
