//! `cargo xtask undeploy`: objects go while the operator can still clean up after them, then the webhooks while it can
//! still answer them, then the operator, and its rights last.

use anyhow::{Context, Result, bail};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use kubewright_internal::description::{Description, is_converted};
use kubewright_internal::json::items;
use serde_json::{Value, json};

use crate::deploy::{Rendering, inventory, render};
use crate::project::Project;
use crate::session::{Destination, Session, Timeout, name_of, reference};
use crate::shell::step;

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
    /// How long to wait for each step, such as 90s or 5m
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    timeout: Timeout,
}

pub(crate) async fn run(project: &Project, args: &Args) -> Result<()> {
    let session = Session::open(&args.destination).await?;
    let description = project.describe()?;
    let rendering = Rendering {
        overlay: args.overlay.clone(),
        image: None,
    };
    let rendered = render(project, &rendering).await?;
    let namespace = &rendered.namespace;
    step(format!(
        "Removing {} from the namespace {namespace} in {session}",
        rendered.name
    ));

    let crds = description.crds.iter().map(ResourceExt::name_any);
    let doomed: Vec<String> = crds.filter(|_| args.delete_crds).collect();
    if !args.leave_finalizers {
        refuse_to_strand(&session, &description, &doomed).await?;
    }
    let background = DeleteParams::background();
    let foreground = DeleteParams::foreground();
    for crd in &doomed {
        let deleted = session
            .delete(&session.list(crd, None, "").await?, &foreground, args.timeout)
            .await;
        deleted.with_context(|| {
            format!("some {crd} have not gone, so the operator stays; their Ready condition says why")
        })?;
    }

    let in_phase = |wanted: Phase| Vec::from_iter(rendered.objects.iter().filter(|it| phase(it) == wanted).cloned());
    if args.delete_crds {
        session
            .delete(&in_phase(Phase::Crds), &background, args.timeout)
            .await?;
    } else {
        stop_serving_converted_versions(&session, &description).await?;
    }
    session
        .delete(&in_phase(Phase::Webhooks), &background, args.timeout)
        .await?;
    session
        .delete(&in_phase(Phase::Operator), &foreground, args.timeout)
        .await?;
    let mut rest = in_phase(Phase::Rest);
    rest.extend([
        reference(
            "v1",
            "Secret",
            Some(namespace),
            &description.names().certificate_secret(),
        ),
        reference("coordination.k8s.io/v1", "Lease", Some(namespace), &description.name),
        inventory::map_of(&rendered),
    ]);
    session.delete(&rest, &background, args.timeout).await?;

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
        if crd
            .status
            .and_then(|status| status.stored_versions)
            .is_some_and(|stored| stored.len() > 1)
        {
            eprintln!(
                "warning: {name} may have objects stored in older versions, which cannot be read without the operator"
            );
        }
    }
    Ok(())
}
