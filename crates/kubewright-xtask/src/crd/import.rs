//! `cargo xtask crd import`.

use anyhow::{Result, bail};
use kubewright_crd::Severity;
use kubewright_schema::node::text;
use serde_json::json;

use super::output::{Format, Output, report};
use crate::edit::Edits;
use crate::grow::Import;
use crate::project::Project;
use crate::shell::{print, step};
use crate::sources;

#[derive(clap::Args)]
pub(crate) struct ImportArgs {
    /// A file or directory of YAML or JSON, or - for standard input
    file: String,
    /// Import only this kind. Repeat it for several
    #[arg(long)]
    kind: Vec<String>,
    /// The version to write types for. The default is the newest one that is served, or with --own the stored one
    #[arg(long)]
    version: Option<String>,
    /// Take the CRD over: ship its YAML as it is, and add a reconciler
    #[arg(long)]
    own: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pub(super) output: Output,
}

pub(super) fn run(args: &ImportArgs) -> Result<bool> {
    let project = Project::find()?;
    let mut edits = Edits::new(&project);
    let imports = read(args, &edits)?;
    let mut errors = Vec::new();
    for (file, import) in &imports {
        let findings = kubewright_crd::lint(import.crd()).into_iter();
        let found = findings.filter(|finding| finding.severity == Severity::Error);
        errors.extend(found.map(|finding| (Some(file.clone()), finding)));
    }
    if !errors.is_empty() {
        return report(&errors, imports.len(), args.output.format);
    }
    let mut imported = Vec::new();
    for (_, import) in &imports {
        imported.extend(import.add(&mut edits, args.version.as_deref())?);
    }
    edits.finish(args.dry_run)?;
    match args.output.format {
        Format::Json => print(format_args!("{:#}\n", json!({"imported": imported})))?,
        Format::Text => print(imported.iter().map(|it| format!("{}\n", it.r#type)).collect::<String>())?,
    }
    if args.own && !args.dry_run {
        step(
            "Those are the Rust types, and the reconcilers are in crates/controller/src. If the earlier operator has \
             made objects, call `setup.take_over_from` there, so that its fields and children become yours. \
             vendor/kubewright/docs/migrating.md has the steps",
        );
    }
    Ok(true)
}

/// The wanted CRDs, each with the name of its file.
fn read(args: &ImportArgs, edits: &Edits<'_>) -> Result<Vec<(String, Import)>> {
    let mut imports: Vec<(String, Import)> = Vec::new();
    let mut absent = args.kind.clone();
    sources::each_file(std::slice::from_ref(&args.file), |file| {
        for crd in &file.crds {
            let is_it = |kind: &String| kind.eq_ignore_ascii_case(text(&crd["spec"]["names"]["kind"]));
            if !args.kind.is_empty() && !args.kind.iter().any(is_it) {
                continue;
            }
            absent.retain(|kind| !is_it(kind));
            let name = &crd["metadata"]["name"];
            if let Some(index) = imports.iter().position(|(_, it)| it.crd()["metadata"]["name"] == *name) {
                let (earlier, _) = imports.remove(index);
                eprintln!(
                    "warning: {name} is in {earlier} and in {}; the latter is used",
                    file.name
                );
            }
            imports.push((file.name.clone(), Import::new(edits, crd, &file.bytes, args.own)));
        }
    })?;
    if let Some(kind) = absent.first() {
        bail!("{} has no CRD for the kind {kind}", args.file);
    }
    Ok(imports)
}
