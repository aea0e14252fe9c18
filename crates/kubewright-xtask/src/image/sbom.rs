//! The list of the crates in the operator, as SPDX.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::platform::Platform;
use crate::project::Project;
use crate::shell::Run;

/// `digest` is that of the image that it describes, and `created` its time.
pub(super) fn document(project: &Project, platform: Platform, digest: &str, created: &str) -> Result<Value> {
    let mut tree = project.cargo();
    tree.args([
        "tree",
        "--edges=normal,no-proc-macro",
        "--prefix=none",
        "--format={l}|{p}",
    ]);
    tree.args(["--package", &project.operator, "--target", &platform.target("musl")]);
    let tree = tree.read().context("cannot list the operator's dependencies")?;
    let crates: BTreeSet<(&str, &str, &str)> = tree.lines().filter_map(name_version_and_licence).collect();
    let mut packages = Vec::new();
    let mut relationships = Vec::new();
    for (number, (name, version, licence)) in crates.into_iter().enumerate() {
        let id = format!("SPDXRef-{number}");
        // Older crates write `MIT/Apache-2.0`, which is no SPDX expression.
        let licence = if licence.is_empty() {
            "NOASSERTION".to_owned()
        } else {
            licence.replace('/', " OR ")
        };
        let url = format!("pkg:cargo/{name}@{}", version.replace('+', "%2B"));
        packages.push(json!({
            "SPDXID": id,
            "name": name,
            "versionInfo": version,
            "licenseDeclared": licence,
            "downloadLocation": "NOASSERTION",
            "filesAnalyzed": false,
            "externalRefs": [{"referenceCategory": "PACKAGE-MANAGER", "referenceType": "purl", "referenceLocator": url}],
        }));
        relationships.push(
            json!({"spdxElementId": "SPDXRef-DOCUMENT", "relationshipType": "DESCRIBES", "relatedSpdxElement": id}),
        );
    }
    Ok(json!({
        "spdxVersion": "SPDX-2.3",
        "dataLicense": "CC0-1.0",
        "SPDXID": "SPDXRef-DOCUMENT",
        "name": project.operator,
        "documentNamespace": format!("urn:kubewright:{digest}"),
        "creationInfo": {"created": created, "creators": [concat!("Tool: kubewright-", env!("CARGO_PKG_VERSION"))]},
        "packages": packages,
        "relationships": relationships,
    }))
}

/// A line is like `MIT|serde v1.0.0 (*)`.
fn name_version_and_licence(line: &str) -> Option<(&str, &str, &str)> {
    let (licence, package) = line.split_once('|')?;
    let mut words = package.split(' ');
    Some((words.next()?, words.next()?.trim_start_matches('v'), licence))
}
