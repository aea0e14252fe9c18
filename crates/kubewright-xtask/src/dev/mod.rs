//! `cargo xtask dev`.

mod local;
#[cfg(feature = "ship")]
mod on_kind;
mod terminal;
mod watching;

use anyhow::Result;

#[cfg(feature = "ship")]
pub(crate) use self::local::simulated_cluster;
use crate::project::Project;

#[derive(clap::Args)]
pub(crate) struct DevArgs {
    /// Run this cargo example in place of the operator
    #[arg(long, value_name = "NAME")]
    example: Option<String>,
    /// Start only the control plane, in order to run operators on it by hand
    #[arg(long, conflicts_with_all = ["example", "flags"])]
    no_operator: bool,
    /// Run it on kind, where pods are real. It needs Docker, and writes the manifests at each change
    #[arg(long, conflicts_with_all = ["example", "no_operator"])]
    kind: bool,
    /// Flags for the operator
    #[arg(last = true)]
    flags: Vec<String>,
}

/// Ctrl-C ends this process, and the cluster and the operator go with it.
pub(crate) async fn run(project: &Project, args: &DevArgs) -> Result<()> {
    match args {
        #[cfg(feature = "ship")]
        DevArgs { kind: true, .. } => on_kind::run(project, &args.flags).await,
        #[cfg(not(feature = "ship"))]
        DevArgs { kind: true, .. } => Err(crate::on_demand::Feature::Ship.into()),
        DevArgs { no_operator: true, .. } => local::run_without_operator().await,
        _ => local::run(project, args.example.as_deref(), &args.flags).await,
    }
}
