//! `cargo xtask render` and `cargo xtask deploy`.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubewright_install::CONTAINER;
use kubewright_internal::json::items;
use kubewright_tools::Tool;
use serde_json::Value;

use crate::kubectl::{Destination, Kubectl};
use crate::project::Project;
use crate::shell::{Run, step};
use crate::{manifests, yaml};

#[derive(clap::Args)]
pub(crate) struct Rendering {
    /// A name in deploy/overlays, or the path of any kustomization
    #[arg(long, default_value = "default")]
    pub(crate) overlay: String,
    /// The operator's image, in place of the overlay's
    #[arg(long, value_name = "REFERENCE")]
    pub(crate) image: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    rendering: Rendering,
    #[command(flatten)]
    destination: Destination,
    /// How long to wait for the rollout, as kubectl takes it
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    timeout: String,
}

/// What an overlay builds.
pub(crate) struct Rendered {
    pub(crate) objects: Vec<Value>,
    /// As kustomize wrote it, except for the operator's Deployments. Its YAML 1.1 does not always mean the same to our parser.
    text: String,
    /// Of the operator's Deployment.
    pub(crate) name: String,
    pub(crate) namespace: String,
}

pub(crate) async fn render(project: &Project, Rendering { overlay, image }: &Rendering) -> Result<Rendered> {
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
    let mut objects = yaml::read(&built)?;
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
                }
                documents.push(yaml::write(std::slice::from_ref(object))?);
            }
            _ => documents.push(format!("{text}\n")),
        }
    }
    // A shard's name is longer.
    let deployment = objects
        .iter()
        .filter(|object| runs_operator(object))
        .min_by_key(|it| name_of(it).len());
    let deployment = deployment.with_context(|| format!("the overlay {overlay} does not include deploy/base"))?;
    let name = name_of(deployment);
    let namespace = deployment["metadata"]["namespace"].as_str().unwrap_or_default();
    Ok(Rendered {
        text: documents.join("---\n"),
        name: name.to_owned(),
        namespace: namespace.to_owned(),
        objects,
    })
}

fn runs_operator(object: &Value) -> bool {
    object["kind"] == "Deployment"
        && object["spec"]["selector"]["matchLabels"]["app.kubernetes.io/component"] == "operator"
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(crate) async fn print(project: &Project, rendering: &Rendering) -> Result<()> {
    manifests::require_current(project).await?;
    crate::shell::print(render(project, rendering).await?.text)
}

pub(crate) async fn run(project: &Project, args: &Args) -> Result<()> {
    let kubectl = Kubectl::new(&args.destination).await?;
    manifests::require_current(project).await?;
    install(&kubectl, &render(project, &args.rendering).await?, &args.timeout)
}

/// The API server would refuse such a CRD too, but only after the rest had been applied.
fn refuse_to_drop_stored_versions(kubectl: &Kubectl, objects: &[Value], operator: &str) -> Result<()> {
    for crd in objects
        .iter()
        .filter(|object| object["kind"] == "CustomResourceDefinition")
    {
        let name = name_of(crd);
        let live = kubectl.json(&["get", "customresourcedefinition", name, "--ignore-not-found"])?;
        for stored in items(&live["status"]["storedVersions"]) {
            ensure!(
                items(&crd["spec"]["versions"]).any(|version| version["name"] == *stored),
                "nothing was deployed: {name} may have objects stored as {stored}, which this build drops. With a build \
                 that still serves it but stores another version, deploy and then run `{operator} migrate`",
            );
        }
    }
    Ok(())
}

pub(crate) fn install(kubectl: &Kubectl, rendered: &Rendered, timeout: &str) -> Result<()> {
    let Rendered {
        objects,
        text,
        name,
        namespace,
    } = rendered;
    step(format!("Deploying {name} to the namespace {namespace} in {kubectl}"));
    refuse_to_drop_stored_versions(kubectl, objects, name)?;
    let mut apply = kubectl.command(&[
        "apply",
        "--server-side",
        "--force-conflicts",
        "--field-manager=kubewright-deploy",
        "--filename=-",
    ]);
    eprint!("{}", apply.feed(text)?);
    let wait = |name| {
        kubectl
            .command(&[
                "rollout",
                "status",
                "deployment",
                name,
                "--namespace",
                namespace,
                "--timeout",
                timeout,
            ])
            .run()
    };
    objects.iter().filter(|object| runs_operator(object)).map(name_of).try_for_each(wait).with_context(|| {
        let _ = kubectl.command(&["get", "pods", "--namespace", namespace]).run();
        format!("the operator is not ready; can the cluster pull its image? See `kubectl describe pods --namespace {namespace}`")
    })
}
