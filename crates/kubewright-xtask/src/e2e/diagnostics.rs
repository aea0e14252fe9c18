//! What is saved when the e2e tests fail. Secrets are not.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::deploy::Rendered;
use crate::kubectl::Kubectl;
use crate::shell::Run;

pub(super) fn save(kubectl: &Kubectl, rendered: &Rendered, directory: &Path) -> Result<()> {
    if directory.exists() {
        fs::remove_dir_all(directory)?;
    }
    fs::create_dir_all(directory)?;
    let crds = rendered
        .objects
        .iter()
        .filter(|object| object["kind"] == "CustomResourceDefinition");
    let custom: Vec<&str> = crds.filter_map(|crd| crd["metadata"]["name"].as_str()).collect();
    let logs = [
        "logs",
        "--namespace",
        &rendered.namespace,
        "--selector=app.kubernetes.io/component=operator",
        "--tail=-1",
        "--prefix",
    ];
    let files: [(&str, &[&str]); 6] = [
        ("operator.log", &logs),
        (
            "operator-previous.log",
            &[&logs[..], &["--previous", "--ignore-errors"]].concat(),
        ),
        ("events.txt", &["events", "--all-namespaces"]),
        ("pods.txt", &["get", "pods", "--all-namespaces", "--output=wide"]),
        (
            "objects.yaml",
            &["get", "all,configmaps,leases", "--all-namespaces", "--output=yaml"],
        ),
        (
            "custom-objects.yaml",
            &["get", &custom.join(","), "--all-namespaces", "--output=yaml"],
        ),
    ];
    for (name, arguments) in files {
        let output = kubectl.command(arguments).arg("--request-timeout=20s").read();
        fs::write(
            directory.join(name),
            output.unwrap_or_else(|error| format!("{error:#}\n")),
        )?;
    }
    Ok(())
}
