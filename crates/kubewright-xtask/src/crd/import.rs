//! `cargo xtask crd import`.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use kubewright_crd::Severity;
use kubewright_install::IMPORTED_CRDS;
use kubewright_internal::json::{entries, items};
use serde_json::{Value, json};

use super::{Format, Output, report};
use crate::edit::{Edits, modules, names};
use crate::project::Project;
use crate::shell::{Run, print};
use crate::sources;

const KOPIUM: &str = "0.24.1";
const MODULES: &str = "crates/api/src/imported/mod.rs";
/// The descriptions are not ours to tidy.
const PREAMBLE: &str =
    "//! Other projects' kinds, from `cargo xtask crd import`.\n\n#![allow(clippy::all, rustdoc::all)]\n";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file or directory of YAML or JSON, or - for standard input
    file: String,
    /// Import only this kind. Repeat it for several
    #[arg(long)]
    kind: Vec<String>,
    /// The version to write types for. The default is the newest one that is served
    #[arg(long)]
    version: Option<String>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pub(super) output: Output,
}

pub(super) fn run(args: &Args) -> Result<bool> {
    let project = Project::find()?;
    let mut crds = sources::from_files(std::slice::from_ref(&args.file))?;
    let is_kind = |crd: &Value, kind: &String| {
        crd["spec"]["names"]["kind"]
            .as_str()
            .is_some_and(|it| it.eq_ignore_ascii_case(kind))
    };
    if let Some(absent) = args
        .kind
        .iter()
        .find(|kind| !crds.iter().any(|(_, crd)| is_kind(crd, kind)))
    {
        bail!("{} has no CRD for the kind {absent}", args.file);
    }
    crds.retain(|(_, crd)| args.kind.is_empty() || args.kind.iter().any(|kind| is_kind(crd, kind)));
    let findings = crds.iter().flat_map(|(file, crd)| {
        kubewright_crd::lint(&for_tests(crd))
            .into_iter()
            .map(move |it| (Some(&**file), it))
    });
    let errors: Vec<_> = findings
        .filter(|(_, finding)| finding.severity == Severity::Error)
        .collect();
    if !errors.is_empty() {
        return report(&errors, crds.len(), args.output.format);
    }
    let mut edits = Edits::new(&project);
    let mut imported = Vec::new();
    for (_, crd) in &crds {
        imported.push(add(&mut edits, crd, args.version.as_deref())?);
    }
    edits.finish(args.dry_run)?;
    match args.output.format {
        Format::Json => print(format_args!("{:#}\n", json!({"imported": imported})))?,
        Format::Text => print(
            imported
                .iter()
                .map(|it| format!("{}\n", it["type"].as_str().unwrap_or_default()))
                .collect::<String>(),
        )?,
    }
    Ok(true)
}

/// The CRD without what a cluster added, and without a conversion webhook, which no test has.
fn for_tests(crd: &Value) -> Value {
    let kept = |field: &str| -> Value {
        let all = entries(&crd["metadata"][field]).filter(|(key, _)| !key.starts_with("kubectl.kubernetes.io/"));
        all.map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let metadata =
        json!({"name": crd["metadata"]["name"], "labels": kept("labels"), "annotations": kept("annotations")});
    let spec: Value = entries(&crd["spec"])
        .filter(|(name, _)| *name != "conversion")
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect();
    let mut crd = json!({"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": metadata, "spec": spec});
    crd.sort_all_objects();
    crd
}

fn add(edits: &mut Edits<'_>, crd: &Value, version: Option<&str>) -> Result<Value> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let name = text(&crd["metadata"]["name"]);
    let kind = text(&crd["spec"]["names"]["kind"]);
    let group = text(&crd["spec"]["group"]);
    let served = items(&crd["spec"]["versions"])
        .filter(|it| it["served"] == true)
        .map(|it| text(&it["name"]));
    let chosen = served.filter(|name| version.is_none_or(|wanted| wanted == name));
    let chosen = chosen.max_by_key(|name| kube::core::Version::parse(name).priority());
    let version = chosen.with_context(|| format!("{name} does not serve {}", version.unwrap_or("any version")))?;

    // Importing a CRD again replaces its file, and a kind of the same name in another group gets a longer one.
    let header =
        format!("// Written by `cargo xtask crd import` from {name}, through kopium. Import it again to update it.\n");
    let candidates = [
        names::module(&kind),
        names::module(&format!("{kind}_{}", group.replace(['.', '-'], "_"))),
    ];
    let path = |module: &str| format!("crates/api/src/imported/{module}.rs");
    let mut free = candidates
        .iter()
        .filter(|module| edits.read(&path(module)).is_none_or(|old| old.starts_with(&header)));
    let module = free
        .next()
        .with_context(|| format!("{} is in the way; move it", path(&candidates[0])))?
        .clone();

    let installed = for_tests(crd);
    let scratch = tempfile::NamedTempFile::new()?;
    let mut source = installed.clone();
    for version in source["spec"]["versions"].as_array_mut().into_iter().flatten() {
        defuse(&mut version["schema"]["openAPIV3Schema"])?;
    }
    std::fs::write(&scratch, source.to_string())?;
    let mut kopium = Command::new(kubewright_tools::built_program("kopium", KOPIUM)?);
    kopium.args([
        "--docs",
        "--relaxed",
        "--derive=Default",
        "--derive=PartialEq",
        "--smart-derive-elision",
    ]);
    let rust = kopium
        .args(["--api-version", &version, "--filename"])
        .arg(scratch.path())
        .read()?;
    let rust: String = rust
        .split_inclusive('\n')
        .skip_while(|line| line.starts_with("// "))
        .collect();
    let kind_type =
        root_type(&rust).with_context(|| format!("kopium makes no type for {name}, which needs a spec with fields"))?;

    edits.write_rust(&path(&module), &(header + &rust))?;
    edits.write(&format!("{IMPORTED_CRDS}/{name}.json"), format!("{installed:#}\n"));
    if edits.read(MODULES).is_none() {
        edits.write(MODULES, PREAMBLE.to_owned());
    }
    modules::declare(edits, "crates/api/src/lib.rs", "imported", modules::Style::Public);
    modules::declare(edits, MODULES, &module, modules::Style::Public);
    Ok(
        json!({"crd": name, "version": version, "file": path(&module), "type": format!("api::imported::{module}::{kind_type}")}),
    )
}

fn root_type(rust: &str) -> Option<&str> {
    let attribute = rust.lines().find(|line| line.starts_with("#[kube(group"))?;
    let value = |key: &str| attribute.split_once(key)?.1.split('"').next();
    value(" root = \"").or_else(|| value(" kind = \""))
}

/// kopium pastes a CRD's text into Rust source, where a description could become a doctest, and a name could be code.
fn defuse(schema: &mut Value) -> Result<()> {
    let words = entries(&schema["properties"])
        .map(|(name, _)| &**name)
        .chain(items(&schema["enum"]).filter_map(Value::as_str));
    for word in words {
        ensure!(
            !word.contains(|c: char| c.is_control() || "\"\\".contains(c)),
            "kopium cannot write the name {word:?}"
        );
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        let is_hidden = |c: char| {
            c.is_control() || ('\u{202a}'..='\u{202e}').contains(&c) || ('\u{2066}'..='\u{2069}').contains(&c)
        };
        let lines = text.lines().map(|line| {
            line.split(|c: char| c.is_whitespace() || is_hidden(c))
                .filter(|word| !word.is_empty())
        });
        let lines = lines.map(|words| {
            words
                .collect::<Vec<_>>()
                .join(" ")
                .replace("```", "")
                .replace("~~~", "")
        });
        *text = lines.collect::<Vec<_>>().join("\n");
    }
    for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => fields.values_mut().try_for_each(defuse)?,
            ("items" | "additionalProperties", inner) => defuse(inner)?,
            _ => {}
        }
    }
    Ok(())
}
