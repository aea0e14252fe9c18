use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::DeleteParams;
use kube::{Api, ResourceExt};
use kubewright_test::{Cluster, Explore, Result, Running, Sandbox, Sweep};
use serde_json::json;

use super::*;

const SAMPLE: &str = include_str!("sample.yaml");
const CRD: &str = "greetings.greeter.example.com";

#[resource(group = "greeter.example.com", version = "v1", no_status)]
struct GreetingSpec {
    text: String,
}

fn first_release() -> Operator {
    let new = |setup: &mut Setup<Installer>| {
        let addon = setup.manifests(&[GREETER, ("release-1.yaml", include_bytes!("release-1.yaml"))]);
        Installer { addon }
    };
    Operator::new("addon", "example.com")
        .crd::<Greeter>()
        .controller("greeter", new)
}

/// The resources of the operator's writes with this verb, but for those about its own Targets.
fn written(operator: &Running, verb: &str) -> Result<Vec<String>> {
    let mut requests = operator.requests()?;
    requests.retain(|it| it.verb() == verb && it.group() != "example.com" && it.resource() != "events");
    Ok(requests.iter().map(|it| it.resource().to_owned()).collect())
}

#[tokio::test]
async fn addon_is_installed_in_stages_upgraded_and_removed_in_reverse() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (a, b) = (cluster.sandbox().await?, cluster.sandbox().await?);
    let webhooks = format!("greeter-{}", a.name());
    let mut first = cluster.run(first_release()).await?;
    a.apply_yaml(SAMPLE).await?;
    a.wait_for::<Deployment>("greeter", |_| true).await?;
    a.wait_condition::<Greeter>("greeter", "Ready", "ChildNotReady").await?;
    let policy = async || {
        let stored = json!(a.get::<ValidatingWebhookConfiguration>(&webhooks).await?);
        anyhow::Ok(stored["webhooks"][0]["failurePolicy"].clone())
    };
    a.wait_for::<ValidatingWebhookConfiguration>(&webhooks, |_| true)
        .await?;
    assert_eq!(
        policy().await?,
        "Ignore",
        "it must refuse nothing before its server runs"
    );
    cluster.simulate_pods().await?;
    a.wait_ready::<Greeter>("greeter").await?;
    assert_eq!(policy().await?, "Fail");
    let mut applied = written(&first, "patch")?;
    applied.dedup();
    let stages = "customresourcedefinitions roles serviceaccounts services rolebindings deployments daemonsets \
                  validatingwebhookconfigurations greetings";
    // The first is the backup of the Target's notes.
    assert_eq!(applied.join(" "), format!("controllerrevisions {stages}"));

    first.stop().await?;
    let second = cluster.run(operator()).await?;
    a.wait_gone::<DaemonSet>("greeter-agent").await?;
    assert_eq!(written(&second, "patch")?, [""; 0], "what has not changed is not sent");
    b.apply_yaml(SAMPLE).await?;
    b.wait_ready::<Greeter>("greeter").await?;

    // An edit in a late stage is undone even while an earlier one is not ready.
    let pods = Api::<k8s_openapi::api::core::v1::Pod>::namespaced(cluster.client(), a.name());
    let pod = pods
        .list(&kube::api::ListParams::default().labels("app=greeter"))
        .await?
        .items
        .remove(0);
    a.set_pod_ready(&pod.name_any(), false).await?;
    a.wait_condition::<Greeter>("greeter", "Ready", "ChildNotReady").await?;
    let edit = json!({"metadata": {"finalizers": ["greeter.example.com/goodbye"]}, "spec": {"text": "Edited"}});
    a.patch::<Greeting>("default", edit).await?;
    a.wait_for("default", |it: &Greeting| it.spec.text == "Hello").await?;
    let unlabel = json!({"metadata": {"labels": {"example.com/managed-by": null}}});
    a.patch::<CustomResourceDefinition>(CRD, unlabel).await?;
    let is_marked = |it: &CustomResourceDefinition| it.labels().contains_key("example.com/managed-by");
    a.wait_for(CRD, is_marked).await?;

    // Argo CD deletes in the foreground. The instance's finalizer still needs the add-on then.
    let greeters = Api::<Greeter>::namespaced(cluster.client(), a.name());
    greeters.delete("greeter", &DeleteParams::foreground()).await?;
    a.wait_condition::<Greeter>("greeter", "Ready", "Terminating").await?;
    let workload = a.get::<Deployment>("greeter").await?;
    assert!(workload.is_some_and(|it| it.metadata.deletion_timestamp.is_none()));
    a.patch::<Greeting>("default", json!({"metadata": {"finalizers": null}}))
        .await?;
    a.wait_gone::<Greeter>("greeter").await?;
    let mut deleted = written(&second, "delete")?;
    // These three are one stage, so they go together.
    deleted[4..7].sort();
    assert_eq!(
        deleted.join(" "),
        "daemonsets greetings validatingwebhookconfigurations deployments rolebindings serviceaccounts services roles"
    );
    assert!(a.get::<Service>("greeter").await?.is_none());
    assert!(b.get::<Greeting>("default").await?.is_some());
    Ok(())
}

async fn install(sandbox: &Sandbox) -> Result<()> {
    sandbox.apply_yaml(SAMPLE).await?;
    sandbox.wait_ready::<Greeter>("greeter").await.map(drop)
}

#[tokio::test]
#[ignore = "it has 198 runs, one at a time; use `cargo test --example addon -- --ignored`"]
async fn addon_ends_the_same_after_any_fault() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.simulate_pods().await?;
    Sweep::new(&cluster, operator).run(install).await
}

#[tokio::test]
async fn explore_addon() -> Result<()> {
    let cluster = Cluster::start().await?;
    Explore::new(&cluster, operator).sample(SAMPLE).seeds(0..2).run().await
}
