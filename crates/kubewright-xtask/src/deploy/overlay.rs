//! Builds a kustomize overlay.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubewright_install::CONTAINER;
use kubewright_tools::Tool;
use serde_json::Value;

use crate::project::Project;
use crate::session::name_of;
use crate::shell::Run;
use crate::yaml;

#[derive(clap::Args)]
pub(crate) struct Rendering {
    /// A name in deploy/overlays, or the path of any kustomization
    #[arg(long, default_value = "default")]
    pub(crate) overlay: String,
    /// The operator's image, in place of the overlay's
    #[arg(long, value_name = "REFERENCE")]
    pub(crate) image: Option<String>,
    /// Further flags for the operator. They need `image`.
    #[arg(skip)]
    pub(crate) flags: Vec<String>,
}

/// What an overlay builds.
pub(crate) struct Rendered {
    pub(crate) objects: Vec<Value>,
    /// Each as kustomize wrote it, except for the operator's Deployments. Its YAML 1.1 does not always mean the same to
    /// our parser.
    pub(super) documents: Vec<String>,
    /// Of the operator's Deployment.
    pub(crate) name: String,
    pub(crate) namespace: String,
}

pub(crate) async fn render(project: &Project, Rendering { overlay, image, flags }: &Rendering) -> Result<Rendered> {
    let named = project.root.join("deploy/overlays").join(overlay);
    let directory = if named.is_dir() { &named } else { Path::new(overlay) };
    ensure!(
        directory.is_dir(),
        "there is no overlay {overlay}; name a directory in deploy/overlays"
    );
    let built = Command::new(Tool::KUSTOMIZE.path().await?)
        .arg("build")
        .arg(directory)
        .read()?;
    let mut objects = kubewright_internal::yaml::values(built.as_bytes())?;
    let mut documents = Vec::new();
    for (object, text) in objects
        .iter_mut()
        .zip(built.strip_suffix('\n').unwrap_or(&built).split("\n---\n"))
    {
        match image.as_deref() {
            Some(image) if runs_operator(object) => {
                let containers = object["spec"]["template"]["spec"]["containers"]
                    .as_array_mut()
                    .into_iter()
                    .flatten();
                for container in containers.filter(|container| container["name"] == CONTAINER) {
                    container["image"] = image.into();
                    if let Some(Value::Array(arguments)) = container.get_mut("args") {
                        arguments.extend(flags.iter().map(|flag| Value::from(flag.as_str())));
                    }
                }
                documents.push(yaml::write(std::slice::from_ref(object))?);
            }
            _ => documents.push(format!("{text}\n")),
        }
    }
    // Each shard's Deployment has a longer name, so the shortest is the operator's own.
    let deployment = objects
        .iter()
        .filter(|object| runs_operator(object))
        .min_by_key(|it| name_of(it).len());
    let deployment = deployment.with_context(|| format!("the overlay {overlay} does not include deploy/base"))?;
    let name = name_of(deployment);
    let namespace = deployment["metadata"]["namespace"].as_str().unwrap_or_default();
    Ok(Rendered {
        documents,
        name: name.to_owned(),
        namespace: namespace.to_owned(),
        objects,
    })
}

pub(super) fn runs_operator(object: &Value) -> bool {
    object["kind"] == "Deployment"
        && object["spec"]["selector"]["matchLabels"]["app.kubernetes.io/component"] == "operator"
}
