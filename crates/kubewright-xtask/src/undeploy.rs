//! `cargo xtask undeploy`: objects go while the operator can still clean up after them, then the webhooks while it can
//! still answer them, then the operator, and its rights last.

use std::process::Command;

use anyhow::{Context, Result, bail};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use kubewright_install::protection;
use kubewright_internal::description::{Description, is_converted};
use kubewright_internal::json::items;
use serde_json::{Value, json};

use crate::consent;
use crate::deploy::{Rendered, Rendering, inventory, render};
use crate::project::Project;
use crate::session::{Destination, Session, Timeout, name_of, reference};
use crate::shell::{Run, step};

#[derive(clap::Args)]
pub(crate) struct UndeployArgs {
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
    /// How long to wait for each step, such as 90s or 5m
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    timeout: Timeout,
}

pub(crate) async fn run(project: &Project, args: &UndeployArgs) -> Result<()> {
    let session = Session::open(&args.destination).await?;
    let operator = project.build()?;
    let description = project.description_of(&operator)?;
    let rendering = Rendering {
        overlay: args.overlay.clone(),
        image: None,
        flags: Vec::new(),
    };
    let rendered = render(project, &rendering).await?;
    let namespace = &rendered.namespace;
    let crds = description.crds.iter().map(ResourceExt::name_any);
    let doomed: Vec<String> = crds.filter(|_| args.delete_crds).collect();
    if !args.leave_finalizers {
        refuse_to_strand(&session, &description, &doomed).await?;
    }
    let installed = installed(&session, &description, &rendered, args.delete_crds).await?;
    let mut users_objects = Vec::new();
    for crd in &doomed {
        users_objects.extend(session.list(crd, None, "").await?);
    }
    consent::to_delete(&session, &[&users_objects[..], &installed].concat()).context("nothing was removed")?;
    step(format!(
        "Removing {} from the namespace {namespace} in {session}",
        rendered.name
    ));

    let background = DeleteParams::background();
    let foreground = DeleteParams::foreground();
    let deleted = session.delete(&users_objects, &foreground, args.timeout).await;
    deleted.context("some objects have not gone, so the operator stays; their Ready condition says why")?;

    let in_phase = |wanted: Phase| Vec::from_iter(installed.iter().filter(|it| phase(it) == wanted).cloned());
    if args.delete_crds {
        let no_finalizer = json!({"finalizers": null});
        session.patch_metadata(&in_phase(Phase::Policy), no_finalizer).await?;
    } else {
        let mut command = Command::new(operator);
        args.destination.pass_to(command.arg("migrate"));
        migrate(&session, &description, command).await?;
        stop_serving_converted_versions(&session, &description).await?;
    }
    for (phase, how) in [
        (Phase::Crds, &background),
        (Phase::Webhooks, &background),
        (Phase::Operator, &foreground),
        (Phase::Rest, &background),
        (Phase::Policy, &background),
    ] {
        let objects = in_phase(phase);
        session.unprotect(&objects).await?;
        session.delete(&objects, how, args.timeout).await?;
    }

    let kept = if args.delete_crds {
        format!("`kubectl delete namespace {namespace}` deletes it.")
    } else {
        "So are the CRDs and their objects, which --delete-crds deletes.".to_owned()
    };
    step(format!(
        "Done. The namespace {namespace} is kept, as it may hold other things. {kept}"
    ));
    Ok(())
}

/// The operator's own objects that are in the cluster, and are to go.
async fn installed(
    session: &Session,
    description: &Description,
    rendered: &Rendered,
    deletes_crds: bool,
) -> Result<Vec<Value>> {
    let namespace = Some(rendered.namespace.as_str());
    let made_later = [
        reference("v1", "Secret", namespace, &description.names().certificate_secret()),
        reference("coordination.k8s.io/v1", "Lease", namespace, &description.name),
        inventory::map_of(rendered),
    ];
    let mut installed = Vec::new();
    for object in rendered.objects.iter().chain(&made_later) {
        let goes = match phase(object) {
            Phase::Never => false,
            Phase::Crds | Phase::Policy => deletes_crds,
            Phase::Webhooks | Phase::Operator | Phase::Rest => true,
        };
        if goes && !session.get(object).await?.is_null() {
            installed.push(object.clone());
        }
    }
    Ok(installed)
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Crds,
    Webhooks,
    Operator,
    Rest,
    /// The admission policy that keeps the CRDs and the Namespace.
    Policy,
    Never,
}

fn phase(object: &Value) -> Phase {
    match object["kind"].as_str().unwrap_or_default() {
        _ if protection::is_protection_policy(object) => Phase::Policy,
        "CustomResourceDefinition" => Phase::Crds,
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => Phase::Webhooks,
        "Deployment" => Phase::Operator,
        "Namespace" => Phase::Never,
        _ => Phase::Rest,
    }
}

/// The objects of the `doomed` resources are about to be deleted, so their finalizers do not count.
async fn refuse_to_strand(session: &Session, description: &Description, doomed: &[String]) -> Result<()> {
    for finalizer in description
        .finalizers
        .iter()
        .filter(|it| !doomed.contains(&it.resource))
    {
        let mut held = session.list(&finalizer.resource, None, "").await?;
        held.retain(|object| items(&object["metadata"]["finalizers"]).any(|name| *name == finalizer.name));
        if let Some(first) = held.first() {
            let namespace = first["metadata"]["namespace"].as_str().map(|it| format!("{it}/"));
            bail!(
                "nothing was removed: {} {} hold the finalizer {}, such as {}{}, and could not be deleted without the \
                 operator. Delete them first, or pass --delete-crds or --leave-finalizers",
                held.len(),
                finalizer.resource,
                finalizer.name,
                namespace.unwrap_or_default(),
                name_of(first),
            );
        }
    }
    Ok(())
}

/// Only the webhook can read an object that is stored in an older version, so this is the last chance to store it anew.
async fn migrate(session: &Session, description: &Description, mut command: Command) -> Result<()> {
    let crds = Api::<CustomResourceDefinition>::all(session.client.clone());
    for crd in description.crds.iter().filter(|crd| is_converted(crd)) {
        let live = crds.get_opt(&crd.name_any()).await?;
        let stored = live.and_then(|crd| crd.status?.stored_versions).unwrap_or_default();
        if stored.len() > 1 {
            // An operator that is broken must still be removable.
            if let Err(error) = command.run() {
                eprintln!("warning: {error}, so some objects cannot be read until the operator is deployed again");
            }
            break;
        }
    }
    Ok(())
}

/// Without its webhook such a version fails every request, which stalls the garbage collector and namespace deletion.
async fn stop_serving_converted_versions(session: &Session, description: &Description) -> Result<()> {
    let crds = Api::<CustomResourceDefinition>::all(session.client.clone());
    for name in description
        .crds
        .iter()
        .filter(|crd| is_converted(crd))
        .map(ResourceExt::name_any)
    {
        let Some(mut crd) = crds.get_opt(&name).await? else {
            continue;
        };
        for version in &mut crd.spec.versions {
            version.served = version.storage;
        }
        let metadata = json!({"resourceVersion": crd.resource_version()});
        let patch = Patch::Merge(json!({"metadata": metadata, "spec": {"versions": crd.spec.versions}}));
        crds.patch(&name, &PatchParams::default(), &patch).await?;
        eprintln!("{name} serves only its storage version until the operator is deployed again");
    }
    Ok(())
}
