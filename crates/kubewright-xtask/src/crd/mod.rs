//! `cargo xtask crd`.

mod import;
mod memory;
mod output;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use self::output::{Format, Output, report};
use crate::shell::print;
use crate::{accepted, sources};

const EXIT: &str = "Exit status: 0 if there is no error, 1 if there is, and 2 if the input cannot be read.";

#[derive(clap::Args)]
pub(crate) struct CrdArgs {
    #[command(subcommand)]
    command: CrdCommand,
}

#[derive(clap::Subcommand)]
enum CrdCommand {
    /// Report what the API server would refuse, and warn of the rest. It needs no cluster
    #[command(after_help = format!("{EXIT}\nExample: cargo xtask crd lint crds"))]
    Lint {
        /// Files or directories of YAML or JSON, or - for standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Report the changes that would break stored objects or existing clients
    #[command(after_help = format!("{EXIT}\nExample: cargo xtask crd diff origin/main crds"))]
    Diff {
        /// A file, a directory, - for standard input, or a git revision, optionally with :PATH
        old: String,
        /// Likewise
        #[arg(default_value = "crds")]
        new: String,
        /// The breaks that are intended, each a line as this command prints it [default: deploy/accepted-breaks.txt]
        #[arg(long, value_name = "FILE")]
        accept: Option<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Write Rust types for another project's CRDs into the api crate. Tests install those CRDs, and only --own ships them
    #[command(after_help = format!("{EXIT}\nExample: cargo xtask crd import cert-manager.crds.yaml --kind Certificate"))]
    Import(import::ImportArgs),
}

pub(crate) fn run(CrdArgs { command }: CrdArgs) -> ExitCode {
    let (CrdCommand::Lint { output, .. }
    | CrdCommand::Diff { output, .. }
    | CrdCommand::Import(import::ImportArgs { output, .. })) = &command;
    let format = output.format;
    // An import must not be ended between two of its writes.
    let is_limited = !matches!(command, CrdCommand::Import(_));
    // Schemas and rules are walked recursively, down to the limits of the input.
    let worker = std::thread::Builder::new()
        .stack_size(256 << 20)
        .spawn(move || match command {
            CrdCommand::Lint { files, .. } => lint(&files, format),
            CrdCommand::Diff { old, new, accept, .. } => diff(&old, &new, accept, format),
            CrdCommand::Import(args) => import::run(&args),
        });
    let result = worker.map_err(Into::into).and_then(|worker| {
        if is_limited {
            memory::watch(&worker)?;
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    match result {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            if format == Format::Json {
                let _ = print(format_args!("{:#}\n", json!({"error": format!("{error:#}")})));
            }
            ExitCode::from(2)
        }
    }
}

fn lint(files: &[String], format: Format) -> Result<bool> {
    let mut findings = Vec::new();
    let mut count = 0;
    sources::each_file(files, |file| {
        count += file.crds.len();
        let found = file.crds.iter().flat_map(kubewright_crd::lint);
        findings.extend(found.map(|finding| (Some(file.name.clone()), finding)));
    })?;
    report(&findings, count, format)
}

fn diff(old: &str, new: &str, accept: Option<PathBuf>, format: Format) -> Result<bool> {
    let before = sources::side(old, new)?;
    let after = sources::side(new, old)?;
    let path = accept.or_else(|| Some(PathBuf::from(accepted::FILE)).filter(|path| path.exists()));
    let mut findings = kubewright_crd::invalid_sides(&before, &after);
    findings.extend(kubewright_crd::diff(&before, &after));
    findings.sort_by_key(|finding| finding.severity);
    if let Some(path) = &path {
        accepted::mark(&mut findings, path)?;
    }
    let findings: Vec<_> = findings.into_iter().map(|finding| (None, finding)).collect();
    let passed = report(&findings, before.len(), format)?;
    if !passed && format == Format::Text {
        eprintln!(
            "If a break is intended, copy its line into {}.",
            path.unwrap_or(accepted::FILE.into()).display()
        );
    }
    Ok(passed)
}
