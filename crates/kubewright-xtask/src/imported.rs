//! How a module that `cargo xtask crd import` wrote says where it came from.

use std::fs;
use std::path::Path;

use kubewright_schema::node::text;
use serde_json::Value;
use sha2::{Digest, Sha256};

pub(crate) const DIRECTORY: &str = "crates/api/src/imported";

/// The first sentence of the module.
pub(crate) fn header(crd: &Value) -> String {
    format!(
        "// Written by `cargo xtask crd import` from {}.",
        text(&crd["metadata"]["name"])
    )
}

pub(crate) fn is_from(module: &str, crd: &Value) -> bool {
    // Release 0.1.0 went on with a comma.
    let rest = module.strip_prefix(header(crd).trim_end_matches('.'));
    rest.is_some_and(|rest| rest.starts_with(". ") || rest.starts_with(", "))
}

/// A line that changes whenever the versions of the CRD do.
pub(crate) fn fingerprint(crd: &Value) -> String {
    let mut versions = crd["spec"]["versions"].clone();
    versions.sort_all_objects();
    let hash = hex::encode(Sha256::digest(versions.to_string()));
    format!("// The fingerprint of its versions is {hash:.16}.\n")
}

/// The author may edit the YAML of a CRD that the project owns, and its types do not follow by themselves.
pub(crate) fn stale_types(root: &Path) -> Vec<String> {
    let files = fs::read_dir(root.join(DIRECTORY)).into_iter().flatten().flatten();
    let is_stale = |yaml: &Path| {
        let crd = kubewright_crd::crds(&fs::read(yaml).ok()?).ok()?.pop()?;
        let module = fs::read_to_string(yaml.with_extension("rs")).ok()?;
        Some(!module.contains(fingerprint(&crd).trim_end()))
    };
    let stale = files.filter(|file| file.path().extension().is_some_and(|it| it == "yaml"));
    let stale = stale.filter(|file| is_stale(&file.path()) == Some(true));
    let each = stale.map(|file| {
        let path = format!("{DIRECTORY}/{}", file.file_name().display());
        format!("warning: {path} has changed since its types were written; run `cargo xtask crd import {path}`")
    });
    each.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    /// Projects have this line in their modules. Another would tell them all that their types are stale.
    #[test]
    fn the_fingerprint_is_fixed() {
        let crd = json!({"spec": {"versions": [{"served": true, "name": "v1"}]}});
        assert_eq!(
            super::fingerprint(&crd),
            "// The fingerprint of its versions is 8152b6ad4486b808.\n"
        );
    }
}
