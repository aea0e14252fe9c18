//! `cargo xtask preview`.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use kubewright_install::Install;
use kubewright_internal::preview::Preview;
use kubewright_schema::node::{root, versions};
use serde_json::{Value, json};

use crate::on_demand::require_cel_for;
use crate::project::Project;
use crate::shell::{Run, print};
use crate::{sources, yaml};

pub(crate) const EXIT: &str =
    "Exit status: 0 if every pass was done, 1 if the input is wrong, and 2 if children may be missing.";

#[derive(clap::Args)]
pub(crate) struct PreviewArgs {
    /// YAML or JSON, a directory of such files, or - for standard input. Add the other objects that a pass reads, such as ConfigMaps
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Flags for the operator
    #[arg(last = true)]
    flags: Vec<String>,
}

pub(crate) fn run(project: &Project, args: &PreviewArgs) -> Result<ExitCode> {
    let operator = project.build()?;
    let crds = Install::new(&project.description_of(&operator)?, "default").crds();
    // It may start the command again, so it comes before standard input is read.
    require_cel_for(&crds)?;
    let preview = of_files(&operator, &args.files, &crds, &args.flags)?;
    print(yaml::write(&preview.children)?)?;
    for remark in preview.remarks.iter().chain(&preview.gaps) {
        eprintln!("{remark}");
    }
    Ok(ExitCode::from(if preview.gaps.is_empty() { 0 } else { 2 }))
}

pub(crate) fn of_files(operator: &Path, files: &[PathBuf], crds: &[Value], flags: &[String]) -> Result<Preview> {
    let objects = json!(read(files, crds)?).to_string();
    let answer = Command::new(operator).args(flags).arg("preview").feed(&objects)?;
    serde_json::from_str(&answer).context("the operator must print nothing of its own")
}

/// The objects as the API server would store them: checked, and with their CRD's defaults.
fn read(arguments: &[PathBuf], crds: &[Value]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for path in sources::files(arguments)? {
        let name = path.display();
        let documents = kubewright_crd::documents(&sources::read(&path)?);
        for mut object in documents.map_err(|problem| anyhow!("cannot read {name}: {problem}"))? {
            let parts = [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]];
            ensure!(
                parts.iter().all(|it| it.is_string()),
                "each object in {name} needs an apiVersion, a kind and a metadata.name"
            );
            let findings = kubewright_crd::validate_object(crds, &object);
            let findings = Vec::from_iter(findings.iter().map(ToString::to_string));
            ensure!(
                findings.is_empty(),
                "the API server would refuse an object in {name}:\n{}",
                findings.join("\n")
            );
            if let Some(schema) = schema_of(&object, crds) {
                kubewright_schema::validate::fill(schema, &mut object);
            }
            objects.push(object);
        }
    }
    Ok(objects)
}

fn schema_of<'a>(object: &Value, crds: &'a [Value]) -> Option<&'a Value> {
    let (group, version) = object["apiVersion"].as_str()?.split_once('/')?;
    let is_its = |crd: &&Value| crd["spec"]["group"] == group && crd["spec"]["names"]["kind"] == object["kind"];
    versions(crds.iter().find(is_its)?)
        .find(|it| it["name"] == version)
        .map(root)
}
