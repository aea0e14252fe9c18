//! `cargo xtask undeploy`: objects go while the operator can still clean up after them, then the webhooks while it can
//! still answer them, then the operator, and its rights last.

use anyhow::{Context, Result, ensure};
use kubewright_internal::description::{Description, is_converted};
use serde_json::{Value, json};

use crate::deploy::{Rendered, Rendering, render};
use crate::kubectl::{Destination, Kubectl};
use crate::project::Project;
use crate::shell::{Run, step};
use crate::yaml;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The overlay that was deployed
    #[arg(long, default_value = "default")]
    overlay: String,
    #[command(flatten)]
    destination: Destination,
    /// Also delete the CRDs, and so every object of the operator's kinds in the cluster, and their children
    #[arg(long)]
    delete_crds: bool,
    /// Go on although objects hold the operator's finalizers. They cannot be deleted until it is deployed again
    #[arg(long, conflicts_with = "delete_crds")]
    leave_finalizers: bool,
    /// How long to wait for each step, as kubectl takes it
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    timeout: String,
}

pub(crate) async fn run(project: &Project, args: &Args) -> Result<()> {
    let kubectl = Kubectl::new(&args.destination).await?;
    let description = project.describe()?;
    let Rendered {
        objects,
        name,
        namespace,
        ..
    } = render(
        project,
        &Rendering {
            overlay: args.overlay.clone(),
            image: None,
        },
    )
    .await?;
    step(format!("Removing {name} from the namespace {namespace} in {kubectl}"));
    let served = kubectl.command(&["api-resources", "--output=name"]).read()?;
    let is_served = |resource: &str| served.lines().any(|line| line == resource);
    let crds = description.crds.iter().filter_map(|crd| crd.metadata.name.as_deref());
    let crds: Vec<&str> = crds.filter(|crd| is_served(crd)).collect();
    let timeout = format!("--timeout={}", args.timeout);

    let doomed = if args.delete_crds { &crds[..] } else { &[] };
    if !args.leave_finalizers {
        refuse_to_strand(&kubectl, &description, |resource| {
            is_served(resource) && !doomed.contains(&resource)
        })?;
    }
    for crd in doomed {
        let deleted = kubectl
            .command(&[
                "delete",
                crd,
                "--all",
                "--all-namespaces",
                "--cascade=foreground",
                &timeout,
            ])
            .run();
        deleted.with_context(|| {
            format!("some {crd} have not gone, so the operator stays; their Ready condition says why")
        })?;
    }

    let delete = |cascade: &str, objects: Vec<Value>| {
        if !objects.is_empty() {
            let mut delete = kubectl.command(&["delete", "--ignore-not-found", cascade, &timeout, "--filename=-"]);
            eprint!("{}", delete.feed(&yaml::write(&objects)?)?);
        }
        anyhow::Ok(())
    };
    let in_phase = |wanted: Phase| {
        objects
            .iter()
            .filter(|object| phase(object) == wanted)
            .cloned()
            .collect::<Vec<_>>()
    };
    if args.delete_crds {
        delete("--cascade=background", in_phase(Phase::Crds))?;
    } else {
        stop_serving_converted_versions(&kubectl, &description, &crds)?;
    }
    delete("--cascade=background", in_phase(Phase::Webhooks))?;
    delete("--cascade=foreground", in_phase(Phase::Operator))?;
    let made_at_run_time = [("v1", "Secret", description.names().certificate_secret()), ("coordination.k8s.io/v1", "Lease", description.name.clone())]
        .map(|(version, kind, name)| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}}));
    delete(
        "--cascade=background",
        [in_phase(Phase::Rest), made_at_run_time.into()].concat(),
    )?;
    let kept = if args.delete_crds {
        ""
    } else {
        " So are the CRDs and their objects, which --delete-crds deletes."
    };
    step(format!(
        "Done. The namespace {namespace} is kept, as it may hold other things.{kept}"
    ));
    Ok(())
}

#[derive(PartialEq)]
enum Phase {
    Crds,
    Webhooks,
    Operator,
    Rest,
    Never,
}

fn phase(object: &Value) -> Phase {
    match object["kind"].as_str().unwrap_or_default() {
        "CustomResourceDefinition" => Phase::Crds,
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => Phase::Webhooks,
        "Deployment" => Phase::Operator,
        "Namespace" => Phase::Never,
        _ => Phase::Rest,
    }
}

fn refuse_to_strand(kubectl: &Kubectl, description: &Description, stays: impl Fn(&str) -> bool) -> Result<()> {
    for finalizer in description
        .finalizers
        .iter()
        .filter(|finalizer| stays(&finalizer.resource))
    {
        let list = kubectl.json(&["get", &finalizer.resource, "--all-namespaces"])?;
        let metadata = list["items"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|item| &item["metadata"]);
        let held: Vec<String> = metadata
            .filter(|metadata| {
                metadata["finalizers"]
                    .as_array()
                    .is_some_and(|names| names.contains(&json!(finalizer.name)))
            })
            .map(|metadata| {
                ["namespace", "name"]
                    .iter()
                    .filter_map(|field| metadata[field].as_str())
                    .collect::<Vec<_>>()
                    .join("/")
            })
            .collect();
        ensure!(
            held.is_empty(),
            "nothing was removed: {} {} hold the finalizer {}, such as {}, and could not be deleted without the operator. \
             Delete them first, or pass --delete-crds or --leave-finalizers",
            held.len(),
            finalizer.resource,
            finalizer.name,
            held[0],
        );
    }
    Ok(())
}

/// Without its webhook such a version fails every request, which stalls the garbage collector and namespace deletion.
fn stop_serving_converted_versions(kubectl: &Kubectl, description: &Description, installed: &[&str]) -> Result<()> {
    let converted = description
        .crds
        .iter()
        .filter(|crd| is_converted(crd))
        .filter_map(|crd| crd.metadata.name.as_deref());
    for name in converted.filter(|name| installed.contains(name)) {
        let crd = kubectl.json(&["get", "customresourcedefinition", name])?;
        let versions = crd["spec"]["versions"].as_array().into_iter().flatten().enumerate();
        let edits = versions.map(|(index, version)| json!({"op": "replace", "path": format!("/spec/versions/{index}/served"), "value": version["storage"]}));
        kubectl
            .command(&[
                "patch",
                "customresourcedefinition",
                name,
                "--type=json",
                "--patch",
                &edits.collect::<Value>().to_string(),
            ])
            .read()?;
        eprintln!("{name} serves only its storage version until the operator is deployed again");
        if crd["status"]["storedVersions"][1].is_string() {
            eprintln!(
                "warning: {name} may have objects stored in older versions, which cannot be read without the operator"
            );
        }
    }
    Ok(())
}
