//! What the executable does other than run the operator.

mod explain;
mod migrate;
pub(crate) mod plan;
pub(crate) mod preview;
mod uninstall;

use std::io::Write;
use std::process::ExitCode;

use crate::cli::{Command, Flags, Format, PlanArgs};
use crate::parts::Parts;
use crate::{connect, telemetry};

pub(crate) fn main(command: Command, operator: Parts, flags: Flags) -> ExitCode {
    let failure = if matches!(command, Command::Plan(_)) { 2 } else { 1 };
    let result = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(execute(command, operator, flags)),
        Err(error) => Err(error.to_string()),
    };
    match result {
        Ok(status) => ExitCode::from(status),
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(failure)
        }
    }
}

/// Returns the exit status.
async fn execute(command: Command, operator: Parts, flags: Flags) -> Result<u8, String> {
    match command {
        Command::Describe => {
            // A panic in kube's schema generator is caught, and reported with its fix.
            std::panic::set_hook(Box::new(|_| {}));
            let description = operator.describe();
            drop(std::panic::take_hook());
            print(&format!(
                "{}\n",
                serde_json::json!(description.map_err(|error| error.to_string())?)
            ))?;
        }
        Command::Plan(PlanArgs {
            destination,
            scope,
            format,
        }) => {
            telemetry::warnings_only();
            let (client, host) = connect::once(&operator.name, destination.context).await?;
            eprintln!("Planning against the cluster at {host}\n{}", plan::CAVEAT);
            let plan = plan::run(
                scope
                    .or(flags.scope)
                    .limit(operator.runtime.host(host).restart_pacing(flags.restarts.pacing())),
                client,
                &operator.domain,
            )
            .await?;
            print(&if format == Format::Json {
                format!("{:#}\n", serde_json::json!(plan))
            } else {
                plan.to_string()
            })?;
            return Ok(plan.exit_status());
        }
        Command::Preview => {
            let objects = serde_json::from_reader(std::io::stdin().lock()).map_err(|error| error.to_string())?;
            let preview = preview::run(flags.scope.limit(operator.runtime), objects, &operator.domain).await?;
            print(&format!("{}\n", serde_json::json!(preview)))?;
        }
        Command::Explain(args) => print(&explain::run(&args, &flags, &operator).await?)?,
        Command::AfterUninstall(args) => {
            telemetry::warnings_only();
            let description = operator.outline().map_err(|error| error.to_string())?;
            let (client, _) = connect::once(&operator.name, None).await?;
            let done = uninstall::run(connect::with_retries(client), &description, &args).await;
            done.map_err(|error| error.to_string())?;
        }
        Command::Migrate(destination) => {
            let crds = operator.outline().map_err(|error| error.to_string())?.crds;
            let (client, host) = connect::once(&operator.name, destination.context).await?;
            migrate::run(
                connect::with_retries(client),
                &host,
                &crds.into_iter().filter_map(|crd| crd.metadata.name).collect::<Vec<_>>(),
            )
            .await?;
        }
    }
    Ok(0)
}

/// A cluster's text must not move the terminal's cursor, and a reader that has had enough is no error.
fn print(text: &str) -> Result<(), String> {
    match std::io::stdout().write_all(
        text.replace(|c: char| c.is_ascii_control() && c != '\n', " ")
            .as_bytes(),
    ) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.to_string()),
        _ => Ok(()),
    }
}
