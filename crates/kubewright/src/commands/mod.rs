//! What the executable does other than run the operator.

pub(crate) mod explain;
mod migrate;
mod plan;

use std::io::Write;
use std::process::ExitCode;

use crate::flags::{Flags, LogFormat, Scope};
use crate::{Operator, connect, telemetry};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Print what `cargo xtask manifests` needs to know. The format is internal
    #[command(hide = true)]
    Describe,
    /// Show what this build would create, change and prune in a cluster. It stores nothing
    #[command(after_help = "Exit status: 0 if nothing would change, 1 if something would, and 2 after a failure.")]
    Plan(Plan),
    /// Ask a running operator why an object is as it is
    #[command(
        after_help = "In a cluster: kubectl exec --namespace NAMESPACE POD -- /operator explain KIND NAMESPACE/NAME"
    )]
    Explain(explain::Args),
    /// Rewrite stored objects in their storage version, so that an older version can be dropped from the CRD
    #[command(after_help = "It needs your own rights, not the operator's. It is safe to interrupt and to run again.")]
    Migrate(Destination),
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Destination {
    /// The kubeconfig context to act on. The default is the current one
    #[arg(long)]
    context: Option<String>,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Plan {
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    scope: Scope,
    /// How the result is printed
    #[arg(long, default_value = "text")]
    format: LogFormat,
}

pub(crate) fn main(command: Command, operator: Operator, flags: Flags) -> ExitCode {
    let failure = if matches!(command, Command::Plan(_)) { 2 } else { 1 };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string());
    ExitCode::from(runtime.and_then(|runtime| runtime.block_on(execute(command, operator, flags))).unwrap_or_else(
        |error| {
            eprintln!("error: {error}");
            failure
        },
    ))
}

async fn execute(command: Command, operator: Operator, flags: Flags) -> Result<u8, String> {
    match command {
        Command::Describe => {
            // A panic in kube's schema generator is caught, and reported with its fix.
            std::panic::set_hook(Box::new(|_| {}));
            let description = operator.describe();
            drop(std::panic::take_hook());
            print(&format!("{}\n", serde_json::json!(description.map_err(|error| error.to_string())?)))?;
        }
        Command::Plan(Plan { destination, scope, format }) => {
            telemetry::warnings_only();
            let (client, host) = connect::once(destination.context).await?;
            eprintln!("Planning against the cluster at {host}");
            let plan =
                plan::run(scope.or(flags.scope).limit(operator.runtime.host(host)), client, &operator.domain).await?;
            print(&if format == LogFormat::Json {
                format!("{:#}\n", serde_json::json!(plan))
            } else {
                plan.to_string()
            })?;
            return Ok(plan.exit_status());
        }
        Command::Explain(args) => print(&explain::ask(&args, &flags).await?)?,
        Command::Migrate(destination) => {
            let crds = operator.outline().map_err(|error| error.to_string())?.crds;
            let (client, host) = connect::once(destination.context).await?;
            migrate::run(client, &host, &crds.into_iter().filter_map(|crd| crd.metadata.name).collect::<Vec<_>>())
                .await?;
        }
    }
    Ok(0)
}

/// A cluster's text must not move the terminal's cursor, and a reader that has had enough is no error.
fn print(text: &str) -> Result<(), String> {
    match std::io::stdout().write_all(text.replace(|c: char| c.is_ascii_control() && c != '\n', " ").as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.to_string()),
        _ => Ok(()),
    }
}
