//! The operator's commands, and their own flags.

use std::path::PathBuf;

use http::Uri;

use super::scope::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Print what `cargo xtask manifests` needs to know. The format is internal
    #[command(hide = true)]
    Describe,
    /// Read objects from standard input, and print what `cargo xtask preview` needs to know. The formats are internal
    #[command(hide = true)]
    Preview,
    /// Show what this build would create, change and prune in a cluster. It stores nothing there, runs no cleanup, and
    /// skips a controller that may act outside the cluster, unless its author allows it
    #[command(
        after_help = "Exit status: 0 if nothing would change, 1 if something would, and 2 after a failure or if the plan is incomplete."
    )]
    Plan(PlanArgs),
    /// Ask a running operator why an object is as it is
    #[command(
        after_help = "It asks the operator on this machine if there is one. Otherwise it finds the replica that has the object, in the cluster of your current context, which takes the rights to list Leases and to exec in that pod. It also reads the pods of workloads there."
    )]
    Explain(Explain),
    /// Rewrite stored objects in their storage version, so that an older version can be dropped from the CRD
    #[command(after_help = "It needs your own rights, not the operator's. It is safe to interrupt and to run again.")]
    Migrate(Destination),
    /// Leave the cluster able to do without the operator. The chart runs this, and it is not public
    #[command(hide = true, name = "chart-hook")]
    AfterUninstall(AfterUninstall),
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct AfterUninstall {
    /// Leave the CRDs as they are, since they are another release's
    #[arg(long)]
    pub(crate) keep_conversion: bool,
    /// Remove the operator's finalizers, without their cleanup
    #[arg(long)]
    pub(crate) release_finalizers: bool,
    /// Remove those only in the operator's own namespace
    #[arg(long)]
    pub(crate) own_namespace_only: bool,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Destination {
    /// The kubeconfig context to act on. The default is the current one
    #[arg(long)]
    pub(crate) context: Option<String>,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct PlanArgs {
    #[command(flatten)]
    pub(crate) destination: Destination,
    #[command(flatten)]
    pub(crate) scope: Scope,
    /// How the result is printed
    #[arg(long, default_value = "text")]
    pub(crate) format: Format,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Explain {
    /// The object's kind or resource, such as WebApp or webapps
    pub(crate) kind: String,
    /// NAMESPACE/NAME, or NAME for a kind that has no namespace
    pub(crate) object: String,
    #[command(flatten)]
    pub(crate) destination: Destination,
    /// Ask only this metrics listener, and no cluster
    #[arg(long, conflicts_with = "context")]
    pub(crate) url: Option<Uri>,
    /// A bearer token, for an operator with --metrics-secure. In its own pod, the default is its ServiceAccount's
    #[arg(long, value_name = "FILE")]
    pub(crate) token_file: Option<PathBuf>,
    /// How the result is printed
    #[arg(long, default_value = "text")]
    pub(crate) format: Format,
}
