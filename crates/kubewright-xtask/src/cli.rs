use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::on_demand::Feature;
#[cfg(not(feature = "edit"))]
use crate::on_demand::{Unbuilt as CrdArgs, Unbuilt as New, Unbuilt as Remove};
#[cfg(not(feature = "ship"))]
use crate::on_demand::{
    Unbuilt as BundleArgs, Unbuilt as CompareArgs, Unbuilt as DeployArgs, Unbuilt as DoctorArgs, Unbuilt as E2eArgs,
    Unbuilt as ImageArgs, Unbuilt as Rendering, Unbuilt as UndeployArgs,
};
use crate::project::Project;
#[cfg(feature = "ship")]
use crate::{
    bundle::{self, BundleArgs},
    compare::{self, CompareArgs},
    deploy::{self, DeployArgs, Rendering},
    doctor::{self, DoctorArgs},
    e2e::{self, E2eArgs},
    image::{self, ImageArgs},
    undeploy::{self, UndeployArgs},
};
use crate::{checks, dev, explore, manifests, preview, upgrade};
#[cfg(feature = "edit")]
use crate::{
    crd::{self, CrdArgs},
    grow::{self, New, Remove},
};

const COMPARE_EXIT: &str =
    "Exit status: 0 if it finds nothing that is not allowed, 1 if it does, and 2 if it cannot compare.";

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
    Manifests(manifests::ManifestsArgs),
    /// Check, compare and import CRD files, whoever wrote them
    #[command(after_help = "Example: cargo xtask crd diff main crds")]
    Crd(CrdArgs),
    /// Run every check and test that needs no Docker
    #[command(after_help = "Example: cargo xtask test finalizer")]
    Test(checks::TestArgs),
    /// Run the tests that use `Explore` for longer, with new seeds
    #[command(after_help = "Example: cargo xtask explore --minutes 30")]
    Explore(explore::ExploreArgs),
    /// Upgrade from a git revision on a local control plane, and say what would restart, be pruned or be stranded
    #[command(after_help = format!("{COMPARE_EXIT}\nExample: cargo xtask compare origin/main --allow restarts"))]
    Compare(CompareArgs),
    /// Print the children that the objects in a file would get. It needs no cluster
    #[command(after_help = format!("{}\nExample: cargo xtask preview deploy/samples", preview::EXIT))]
    Preview(preview::PreviewArgs),
    /// Run the operator on a local control plane or on kind, and restart it when its sources change
    #[command(after_help = "Example: cargo xtask dev -- --log-level debug")]
    Dev(dev::DevArgs),
    /// Build the operator's OCI image, without Docker
    #[command(after_help = "Example: cargo xtask image --tag registry.example.com/team/operator:1.0 --push")]
    Image(ImageArgs),
    /// Write an OLM bundle of this version, and a catalog of every version, for OpenShift and OperatorHub
    #[command(after_help = "Example: cargo xtask bundle --image registry.example.com/team/operator:1.0 --push")]
    Bundle(BundleArgs),
    /// Print an overlay as one YAML file
    #[command(after_help = "Example: cargo xtask render --image registry.example.com/team/operator:1.0 > install.yaml")]
    Render(Rendering),
    /// Install or update the operator in your cluster, and wait for the rollout
    #[command(
        after_help = "Example: cargo xtask deploy --context staging --image registry.example.com/team/operator:1.0"
    )]
    Deploy(DeployArgs),
    /// Remove the operator from your cluster. Without --context it asks first
    #[command(after_help = "Example: cargo xtask undeploy --context staging")]
    Undeploy(UndeployArgs),
    /// Run the tests in e2e/ on a kind cluster. It needs Docker
    #[command(after_help = "Example: cargo xtask e2e --keep becomes_ready")]
    E2e(E2eArgs),
    /// Add a kind, a controller, a webhook or a version
    #[command(after_help = "Example: cargo xtask new api Backup")]
    New(New),
    /// Undo `new`
    #[command(after_help = "Example: cargo xtask remove api Backup")]
    Remove(Remove),
    /// Move to another release of Kubewright, and merge its template's changes into your files. Your Rust stays
    #[command(after_help = "Example: cargo xtask upgrade --git https://example.com/kubewright.git --rev v0.3.0")]
    Upgrade(upgrade::UpgradeArgs),
    /// Check the toolchain, Docker, the cached tools, and the cluster of your current context, which it only reads
    #[command(after_help = "Example: cargo xtask doctor --context staging")]
    Doctor(DoctorArgs),
}

#[derive(Subcommand)]
enum Nothing {}

/// The command that was asked for.
enum Request<Own> {
    Standard(Command),
    Own(Own),
}

fn parse<Own: Subcommand>(arguments: Vec<OsString>) -> clap::error::Result<Request<Own>> {
    let standard = Cli::command();
    let own = Own::augment_subcommands(clap::Command::new(""));
    if let Some(name) = standard
        .get_subcommands()
        .find(|it| own.find_subcommand(it.get_name()).is_some())
    {
        let conflict = format!("the command `{name}` is one of Kubewright's; rename yours in xtask/\n");
        return Err(clap::Error::raw(ErrorKind::ArgumentConflict, conflict));
    }
    // The doc comment of the project's enum would replace the description of the whole program.
    let about = standard.get_about().cloned().unwrap_or_default();
    let together = Own::augment_subcommands(standard).about(about).long_about(None);
    let matches = together.try_get_matches_from(arguments)?;
    if matches.subcommand_name().is_some_and(Own::has_subcommand) {
        Own::from_arg_matches(&matches).map(Request::Own)
    } else {
        Command::from_arg_matches(&matches).map(Request::Standard)
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    main_with(async |nothing: Nothing| match nothing {})
}

/// Like [`main`], with commands of your own beside the standard ones.
///
/// It is an error if one has the name of a standard command.
pub fn main_with<Own: Subcommand>(own: impl AsyncFnOnce(Own) -> Result<()>) -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os());
    let run = async {
        let named = arguments.iter().skip(1).find(|word| *word != "help");
        let needed = named.and_then(|name| Feature::of_command(name.to_str()?));
        needed.map_or(Ok(()), Feature::require)?;
        match parse::<Own>(arguments).unwrap_or_else(|error| error.exit()) {
            Request::Own(command) => own(command).await.map(|()| ExitCode::SUCCESS),
            Request::Standard(command) => run(command).await,
        }
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build();
    let ended = runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run));
    let ended = ended.or_else(|error| match error.downcast::<Feature>()?.start_again()? {});
    ended.unwrap_or_else(|error: anyhow::Error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn run(command: Command) -> Result<ExitCode> {
    let done = match command {
        Command::Manifests(args) => manifests::run(&Project::find()?, &args).await,
        Command::Test(args) => checks::run(&Project::find()?, &args).await,
        Command::Explore(args) => explore::run(&Project::find()?, &args),
        Command::Preview(args) => return preview::run(&Project::find()?, &args),
        Command::Dev(args) => dev::run(&Project::find()?, &args).await,
        Command::Upgrade(args) => upgrade::run(&Project::find()?, &args),
        #[cfg(feature = "edit")]
        Command::Crd(args) => return Ok(crd::run(args)),
        #[cfg(feature = "edit")]
        Command::New(args) => grow::add(&Project::find()?, &args),
        #[cfg(feature = "edit")]
        Command::Remove(args) => grow::remove(&Project::find()?, &args),
        #[cfg(feature = "ship")]
        Command::Compare(args) => return Ok(compare::run(&args).await),
        #[cfg(feature = "ship")]
        Command::Doctor(args) => doctor::run(&Project::find()?, &args).await,
        #[cfg(feature = "ship")]
        Command::Image(args) => image::run(&Project::find()?, &args).await,
        #[cfg(feature = "ship")]
        Command::Bundle(args) => bundle::run(&Project::find()?, &args).await,
        #[cfg(feature = "ship")]
        Command::Render(args) => deploy::print(&Project::find()?, &args).await,
        #[cfg(feature = "ship")]
        Command::Deploy(args) => deploy::run(&Project::find()?, &args).await,
        #[cfg(feature = "ship")]
        Command::Undeploy(args) => undeploy::run(&Project::find()?, &args).await,
        #[cfg(feature = "ship")]
        Command::E2e(args) => e2e::run(&Project::find()?, &args).await,
        #[cfg(not(all(feature = "edit", feature = "ship")))]
        _ => anyhow::bail!("this build of the xtask lacks the command"),
    };
    done.map(|()| ExitCode::SUCCESS)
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
    fn a_projects_own_commands_stand_beside_the_standard_ones_unless_a_name_is_taken() {
        #[derive(Subcommand)]
        enum Own {
            Soak { rounds: u8 },
        }
        #[derive(Subcommand)]
        enum Taken {
            #[command(alias = "deploy")]
            Ship,
        }
        let words = |line: &str| line.split(' ').map(Into::into).collect();
        assert!(matches!(
            parse(words("xtask soak 3")),
            Ok(Request::Own(Own::Soak { rounds: 3 }))
        ));
        assert!(matches!(
            parse::<Own>(words("xtask manifests --check")),
            Ok(Request::Standard(Command::Manifests(_)))
        ));
        let error = parse::<Taken>(words("xtask manifests")).err().unwrap().to_string();
        assert!(error.contains("the command `deploy` is one of Kubewright's"), "{error}");
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        check(&Cli::command(), "xtask");
    }
}
