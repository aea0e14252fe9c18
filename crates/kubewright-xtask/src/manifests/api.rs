//! Lints the CRDs, checks the samples, and writes `docs/api.md` and `deploy/schemas`.

use std::path::Path;

use anyhow::{Result, ensure};
use kubewright_crd::{Finding, Severity};
use kubewright_install::Install;
use kubewright_internal::description::Description;
use kubewright_internal::json::items;
use serde_json::Value;

use super::Files;
use crate::on_demand::require_cel_for;
use crate::{imported, sources, yaml};

/// Returns what is wrong with the samples.
pub(super) fn add(files: &mut Files, description: &Description, root: &Path) -> Result<Vec<String>> {
    let crds = Install::new(description, "default").crds();
    require_cel_for(&crds)?;
    lint(&crds, description)?;
    for warning in imported::stale_types(root) {
        eprintln!("{warning}");
    }
    let directory = root.join("deploy/samples");
    let mut samples = Vec::new();
    let mut problems = Vec::new();
    for path in if directory.is_dir() {
        sources::manifests(&directory)?
    } else {
        Vec::new()
    } {
        let name = path.strip_prefix(root).unwrap_or(&path).display();
        let objects = kubewright_crd::documents(&sources::read(&path)?);
        for object in objects
            .map_err(|problem| problems.push(format!("{name}: {problem}")))
            .unwrap_or_default()
        {
            problems.extend(
                kubewright_crd::validate_object(&crds, &object)
                    .iter()
                    .map(|finding| format!("{name}: {finding}")),
            );
            samples.push(object);
        }
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for crd in &crds {
        let group = text(&crd["spec"]["group"]);
        let kind = text(&crd["spec"]["names"]["kind"]).to_lowercase();
        for version in items(&crd["spec"]["versions"]) {
            let path = format!("deploy/schemas/{group}/{kind}_{}.json", text(&version["name"]));
            files.add(path, &format!("{:#}\n", kubewright_crd::editor_schema(crd, version)));
        }
    }
    let sample = |crd: &Value, version: &Value| {
        let api_version = format!("{}/{}", text(&crd["spec"]["group"]), text(&version["name"]));
        let found = samples
            .iter()
            .find(|it| it["apiVersion"] == api_version && it["kind"] == crd["spec"]["names"]["kind"]);
        yaml::write(std::slice::from_ref(found?)).ok()
    };
    if !crds.is_empty() {
        files.add("docs/api.md", &kubewright_crd::reference(&crds, sample));
    }
    Ok(problems)
}

fn lint(crds: &[Value], description: &Description) -> Result<()> {
    // In our own CRDs a column that stays empty is a typing mistake, and an empty struct is meant to be empty.
    let findings = crds
        .iter()
        .flat_map(kubewright_crd::lint)
        .filter(|finding| finding.code != "pruned");
    // The author of a CRD that was taken over has no use for advice on its design.
    let findings = findings
        .filter(|finding| finding.severity == Severity::Error || !description.crd_texts.contains_key(&finding.crd));
    let (errors, warnings): (Vec<Finding>, Vec<Finding>) =
        findings.partition(|finding| finding.severity == Severity::Error || finding.code == "empty-column");
    for warning in warnings.iter() {
        eprintln!("{}", warning.line());
    }
    let bounds = "\nIn Rust, maxItems and maxLength are `#[schemars(length(max = N))]` on the field, and \
                  `#[schemars(inner(length(max = N)))]` for its items. maxProperties is \
                  `#[schemars(extend(\"maxProperties\" = N))]`.";
    ensure!(
        errors.is_empty(),
        "the CRDs would not work:\n{}{}",
        errors.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n"),
        if errors.iter().any(|finding| finding.code == "cel-cost") {
            bounds
        } else {
            ""
        },
    );
    Ok(())
}
