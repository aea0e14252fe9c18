use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use kubewright_internal::GIVE_WAY_PREFIX;

use crate::project::Project;
use crate::{bundle, checks, crd, deploy, dev, doctor, e2e, explore, grow, image, manifests, undeploy, upgrade};

/// The chores of a Kubewright project
#[derive(Parser)]
#[command(name = "xtask", bin_name = "cargo xtask")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write the CRDs, kustomize base, components and chart from the code
    #[command(after_help = "Example: cargo xtask manifests --check")]
    Manifests(manifests::Args),
    /// Check, compare and import CRD files, whoever wrote them
    #[command(subcommand, after_help = "Example: cargo xtask crd diff main crds")]
    Crd(crd::Command),
    /// Run every check and test that needs no Docker
    #[command(after_help = "Example: cargo xtask test finalizer")]
    Test(checks::Args),
    /// Run the tests that use `Explore` for longer, with new seeds
    #[command(after_help = "Example: cargo xtask explore --minutes 30")]
    Explore(explore::Args),
    /// Run the operator on a local control plane, and restart it when its sources change
    #[command(after_help = "Example: cargo xtask dev -- --log-level debug")]
    Dev(dev::Args),
    /// Build the operator's OCI image, without Docker
    #[command(after_help = "Example: cargo xtask image --tag registry.example.com/team/operator:1.0 --push")]
    Image(image::Args),
    /// Write an OLM bundle of this version, and a catalog of every version, for OpenShift and OperatorHub
    #[command(after_help = "Example: cargo xtask bundle --image registry.example.com/team/operator:1.0 --push")]
    Bundle(bundle::Args),
    /// Print an overlay as one YAML file
    #[command(after_help = "Example: cargo xtask render --image registry.example.com/team/operator:1.0 > install.yaml")]
    Render(deploy::Rendering),
    /// Install or update the operator in your cluster, and wait for the rollout
    #[command(
        after_help = "Example: cargo xtask deploy --context staging --image registry.example.com/team/operator:1.0"
    )]
    Deploy(deploy::Args),
    /// Remove the operator from your cluster. Without --context it asks first
    #[command(after_help = "Example: cargo xtask undeploy --context staging")]
    Undeploy(undeploy::Args),
    /// Run the tests in e2e/ on a kind cluster. It needs Docker
    #[command(after_help = "Example: cargo xtask e2e --keep becomes_ready")]
    E2e(e2e::Args),
    /// Add a kind, a controller, a webhook or a version
    #[command(after_help = "Example: cargo xtask new api Backup")]
    New(grow::New),
    /// Undo `new`
    #[command(after_help = "Example: cargo xtask remove api Backup")]
    Remove(grow::Remove),
    /// Move to another release of Kubewright, and merge its template's changes into your files
    #[command(after_help = "Example: cargo xtask upgrade --git https://example.com/kubewright.git --rev v0.2.0")]
    Upgrade(upgrade::Args),
    /// Check the toolchain, Docker, the cached tools, and the cluster of your current context, which it only reads
    #[command(after_help = "Example: cargo xtask doctor --context staging")]
    Doctor(doctor::Args),
}

#[derive(Subcommand)]
enum Nothing {}

/// The command that was asked for.
enum Request<Own> {
    Standard(Command),
    Own(Own),
}

/// A standard command gives way to the project's own of the same name, so that a release can add commands.
fn parse<Own: Subcommand>(mut arguments: Vec<OsString>) -> clap::error::Result<Request<Own>> {
    let own = Own::augment_subcommands(clap::Command::new(""));
    let standard = Cli::command().mut_subcommands(|command| match own.find_subcommand(command.get_name()) {
        Some(_) => {
            let name = format!("{GIVE_WAY_PREFIX}{}", command.get_name());
            command.name(name)
        }
        None => command,
    });
    // The doc comment of the project's enum would replace the description of the whole program.
    let about = standard.get_about().cloned().unwrap_or_default();
    let together = Own::augment_subcommands(standard.clone()).about(about).long_about(None);
    let matches = together.try_get_matches_from(&arguments)?;
    let name = matches.subcommand_name().unwrap_or_default();
    if standard.find_subcommand(name).is_none() {
        return Own::from_arg_matches(&matches).map(Request::Own);
    }
    // There are no flags before the command, so it is the first argument after the program's name.
    arguments[1] = name.strip_prefix(GIVE_WAY_PREFIX).unwrap_or(name).into();
    Ok(Request::Standard(Cli::try_parse_from(arguments)?.command))
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    main_with(async |nothing: Nothing| match nothing {})
}

/// Like [`main`], with commands of your own beside the standard ones.
///
/// If one has the name of a standard command, yours wins, and that one gets `kubewright-` before its name.
pub fn main_with<Own: Subcommand>(own: impl AsyncFnOnce(Own) -> Result<()>) -> ExitCode {
    let request = parse::<Own>(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    let run = async {
        let command = match request {
            Request::Own(command) => return own(command).await.map(|()| ExitCode::SUCCESS),
            Request::Standard(command) => command,
        };
        let done = match command {
            Command::Crd(command) => return Ok(crd::run(command)),
            Command::Manifests(args) => manifests::run(&Project::find()?, &args).await,
            Command::New(args) => grow::add(&Project::find()?, &args),
            Command::Remove(args) => grow::remove(&Project::find()?, &args),
            Command::Upgrade(args) => upgrade::run(&Project::find()?, &args),
            Command::Doctor(args) => doctor::run(&Project::find()?, &args).await,
            Command::Test(args) => checks::run(&Project::find()?, &args).await,
            Command::Explore(args) => explore::run(&Project::find()?, &args),
            Command::Dev(args) => dev::run(&Project::find()?, &args).await,
            Command::Image(args) => image::run(&Project::find()?, &args).await,
            Command::Bundle(args) => bundle::run(&Project::find()?, &args).await,
            Command::Render(args) => deploy::print(&Project::find()?, &args).await,
            Command::Deploy(args) => deploy::run(&Project::find()?, &args).await,
            Command::Undeploy(args) => undeploy::run(&Project::find()?, &args).await,
            Command::E2e(args) => e2e::run(&Project::find()?, &args).await,
        };
        done.map(|()| ExitCode::SUCCESS)
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run)) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(command: &clap::Command, line: &str) {
        for inner in command.get_subcommands() {
            let line = format!("{line} {}", inner.get_name());
            let help = inner.get_after_help().map(ToString::to_string).unwrap_or_default();
            let example = help
                .lines()
                .find_map(|it| it.strip_prefix("Example: cargo "))
                .unwrap_or_default();
            assert!(example.starts_with(&line), "`{line}` has no example");
            let words = example.split(' ').take_while(|word| *word != ">");
            Cli::try_parse_from(words).map(drop).unwrap();
            check(inner, &line);
        }
    }

    #[test]
    fn a_projects_own_command_wins_and_the_standard_one_gets_a_prefix() {
        #[derive(Subcommand)]
        enum Own {
            Test {
                rounds: u8,
            },
            #[command(alias = "deploy")]
            Ship,
        }
        let parse = |line: &str| parse::<Own>(line.split(' ').map(Into::into).collect()).unwrap();
        assert!(matches!(parse("xtask test 3"), Request::Own(Own::Test { rounds: 3 })));
        assert!(matches!(parse("xtask deploy"), Request::Own(Own::Ship)));
        assert!(matches!(
            parse("xtask kubewright-test name"),
            Request::Standard(Command::Test(_))
        ));
        assert!(matches!(
            parse("xtask manifests --check"),
            Request::Standard(Command::Manifests(_))
        ));
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        check(&Cli::command(), "xtask");
    }
}
