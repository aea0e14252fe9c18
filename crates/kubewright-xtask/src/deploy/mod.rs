//! `cargo xtask render` and `cargo xtask deploy`.

mod breaks;
pub(crate) mod inventory;
mod monitors;
mod nodes;
mod overlay;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kubewright_internal::json::items;
use serde_json::Value;

pub(crate) use self::inventory::Inventory;
use self::overlay::runs_operator;
pub(crate) use self::overlay::{Rendered, Rendering, render};
use crate::project::Project;
use crate::session::{Destination, Session, Timeout, title};
use crate::shell::step;
use crate::{consent, manifests};

/// How long a CRD that has just been applied gets to be served.
const NEW_KIND: Timeout = Timeout(Duration::from_secs(15));

#[derive(clap::Args)]
pub(crate) struct DeployArgs {
    #[command(flatten)]
    rendering: Rendering,
    #[command(flatten)]
    destination: Destination,
    /// How long to wait for the rollout, such as 90s or 5m
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    timeout: Timeout,
    /// Once the operator is ready, delete what an earlier deploy applied and this one does not. CRDs and Namespaces stay.
    /// Without --context it asks first
    #[arg(long)]
    prune: bool,
    /// Go on although no node can run the image, as when the cluster will add one that can
    #[arg(long)]
    any_platform: bool,
}

pub(crate) async fn print(project: &Project, rendering: &Rendering) -> Result<()> {
    manifests::require_current(project).await?;
    crate::shell::print(render(project, rendering).await?.documents.join("---\n"))
}

pub(crate) async fn run(project: &Project, args: &DeployArgs) -> Result<()> {
    let session = Session::open(&args.destination).await?;
    manifests::require_current(project).await?;
    let rendered = render(project, &args.rendering).await?;
    if !args.any_platform {
        nodes::refuse_an_image_for_others(&session, project, &rendered).await?;
    }
    breaks::refuse_unaccepted(&session, project, &rendered).await?;
    let inventory = Inventory::read(&session, &rendered).await?;
    let mut doomed = Vec::new();
    if args.prune {
        doomed = inventory.prunable(&session).await?;
        consent::to_delete(&session, &doomed).context("nothing was deployed")?;
    }
    install(&session, &rendered, &inventory, args.timeout).await?;
    if args.prune {
        return inventory.prune(&session, &doomed, args.timeout).await;
    }
    for object in &inventory.leftovers {
        eprintln!(
            "the {} is no longer in the manifests; --prune deletes it",
            title(object)
        );
    }
    Ok(())
}

pub(crate) async fn install(
    session: &Session,
    rendered: &Rendered,
    inventory: &Inventory,
    timeout: Timeout,
) -> Result<()> {
    let Rendered {
        objects,
        documents,
        name,
        namespace,
    } = rendered;
    step(format!("Deploying {name} to the namespace {namespace} in {session}"));
    let (namespaces, rest): (Vec<_>, Vec<_>) = objects
        .iter()
        .zip(documents)
        .partition(|(it, _)| it["kind"] == "Namespace");
    for (object, text) in namespaces {
        session.apply(object, text).await?;
    }
    // This comes first, so that a deploy which is cut short leaves nothing unrecorded.
    inventory.store(session).await?;
    for (object, text) in rest {
        if objects.iter().any(|crd| crd["spec"]["names"]["kind"] == object["kind"]) {
            let is_unserved =
                async || {
                    Ok((!session.serves(object).await?)
                        .then(|| format!("the kind of the {} is not served", title(object))))
                };
            NEW_KIND.wait(is_unserved).await?;
        }
        session.apply(object, text).await?;
        eprintln!("applied {}", title(object));
    }
    monitors::advise(session, rendered).await;
    for deployment in objects.iter().filter(|object| runs_operator(object)) {
        step(format!("Waiting for the {}", title(deployment)));
        let rollout = timeout.wait(async || unfinished(&session.get(deployment).await?)).await;
        rollout.with_context(|| {
            format!("the operator is not ready; can the cluster pull its image? See `kubectl describe pods --namespace {namespace}`")
        })?;
    }
    Ok(())
}

/// What a Deployment's rollout still lacks.
fn unfinished(deployment: &Value) -> Result<Option<String>> {
    let status = &deployment["status"];
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    if Some(count("observedGeneration")) < deployment["metadata"]["generation"].as_i64() {
        return Ok(Some("its rollout has not begun".to_owned()));
    }
    if items(&status["conditions"]).any(|condition| condition["reason"] == "ProgressDeadlineExceeded") {
        bail!("its rollout has passed its deadline");
    }
    let wanted = deployment["spec"]["replicas"].as_i64().unwrap_or(1);
    let [all, new, available] = ["replicas", "updatedReplicas", "availableReplicas"].map(count);
    let is_done = [all, new, available] == [wanted; 3];
    Ok((!is_done).then(|| format!("of {all} pods, {new} are new and {available} are available")))
}
