//! What released install files expect of whoever applies them.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use kube::api::{Patch, PatchParams};
use kubewright::{ManifestOptions, ManifestSet, Manifests, Setup, Stage};
use kubewright_test::{Result, Running};
use serde_json::{Value, json};

use crate::bench::*;
use crate::kit::simulated_bench;
use crate::sets::installer;

/// The webhooks have no rules, so nothing is ever called.
const WEBHOOKS: &str = "
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: SANDBOX}, webhooks: [
 {name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore, timeoutSeconds: 5,
  namespaceSelector: {matchLabels: {a: a}}, clientConfig: {service: {name: s}, caBundle: Cg==}},
 {name: b.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: s}}}]}";

fn job(name: &str, image: &str, hook: Option<&str>) -> String {
    let pod = json!({"restartPolicy": "OnFailure", "containers": [{"name": "main", "image": image}]});
    let metadata = json!({"name": name, "annotations": {"helm.sh/hook": hook}});
    let spec = json!({"ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}).to_string()
}

const SERVER: &str =
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: server}, spec: {selector: {matchLabels: {a: a}},
 template: {metadata: {labels: {a: a}}, spec: {containers: [{name: main, image: 'server:1'}]}}}}";

/// Installs the documents for the Widget `a`. `change` gets its `n`.
async fn install(
    bench: &Bench,
    documents: &[&str],
    change: fn(&mut ManifestSet, u32) -> kubewright::Result<()>,
) -> Result<Running> {
    let yaml = documents.join("\n---\n").replace("SANDBOX", bench.name());
    let declare = |setup: &mut Setup<_>| {
        setup.status::<WidgetStatus>();
        setup.manifests(&[("install.yaml", yaml.as_bytes())])
    };
    let started = bench.start(declare, move |manifests: &Manifests, widget, pass| {
        Box::pin(async move {
            let mut set = manifests.set();
            set.namespace(pass.key().namespace().unwrap());
            change(&mut set, widget.spec.n)?;
            manifests.apply(pass, set).await
        })
    });
    let operator = started.await?;
    bench.set("a", json!({})).await?;
    Ok(operator)
}

async fn webhooks(bench: &Bench) -> Result<Value> {
    let found = bench
        .wait_for(bench.name(), |_: &ValidatingWebhookConfiguration| true)
        .await?;
    Ok(json!(found.webhooks))
}

async fn edit_webhook(bench: &Bench, manager: &str, mut change: Value) -> Result<()> {
    change["name"] = "a.example.com".into();
    let params = PatchParams {
        field_manager: Some(manager.into()),
        ..PatchParams::default()
    };
    let api = Api::<ValidatingWebhookConfiguration>::all(bench.cluster.client());
    api.patch(bench.name(), &params, &Patch::Strategic(json!({"webhooks": [change]})))
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_job_gets_the_webhook_configuration_which_fails_open_until_then_and_runs_once_for_each_version() -> Result<()>
{
    let bench = simulated_bench().await?;
    bench.hold_jobs()?;
    let new_version = |set: &mut ManifestSet, n| set.image("certs", &format!("certs:{n}")).map(drop);
    let operator = install(&bench, &[WEBHOOKS, &job("certs", "certs:0", None)], new_version).await?;
    assert_eq!(webhooks(&bench).await?[1]["failurePolicy"], "Ignore");
    edit_webhook(&bench, "certs", json!({"clientConfig": {"caBundle": "Y2E="}})).await?;
    bench.succeed_job("certs").await?;
    bench.wait_ready::<Widget>("a").await?;
    let stored = webhooks(&bench).await?;
    assert!(
        stored[1]["failurePolicy"] == "Fail" && stored[0]["clientConfig"]["caBundle"] == "Y2E=",
        "{stored}"
    );

    bench.set("a", json!({"n": 1})).await?;
    bench
        .wait_for("certs", |it: &Job| json!(it.spec).to_string().contains("certs:1"))
        .await?;
    bench.succeed_job("certs").await?;
    bench.wait_ready::<Widget>("a").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(
        writes(&operator, "jobs")
            .iter()
            .filter(|it| it.ends_with("201"))
            .count(),
        2
    );
    Ok(())
}

#[tokio::test]
async fn a_hook_that_is_only_for_an_install_does_not_run_for_a_new_version() -> Result<()> {
    let bench = simulated_bench().await?;
    let hooks = [
        job("seed", "tool:0", Some("post-install")),
        job("migrate", "tool:0", Some("post-install,post-upgrade")),
    ];
    let new_version = |set: &mut ManifestSet, n| set.image("tool", &format!("tool:{n}")).map(drop);
    let _operator = install(&bench, &[&hooks[0], &hooks[1]], new_version).await?;
    bench.wait_ready::<Widget>("a").await?;
    bench.reach("a", json!({"n": 1}), "True").await?;
    for (name, image) in [("seed", "tool:0"), ("migrate", "tool:1")] {
        let job = json!(bench.get::<Job>(name).await?);
        assert_eq!(job["spec"]["template"]["spec"]["containers"][0]["image"], image);
    }
    Ok(())
}

#[tokio::test]
async fn what_the_add_on_fills_in_stays_and_other_edits_are_undone() -> Result<()> {
    let bench = Bench::new().await?;
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: tls}, stringData: {tls.crt: '', fixed: a}}";
    let relabel = |set: &mut ManifestSet, n: u32| {
        set.label("n", &n.to_string());
        Ok(())
    };
    let mut operator = install(&bench, &[WEBHOOKS, secret], relabel).await?;
    bench.wait_ready::<Widget>("a").await?;
    let filled = json!({"failurePolicy": "Fail", "namespaceSelector": {"matchLabels": {"a": "b"}}, "clientConfig": {"caBundle": "Y2E="}});
    edit_webhook(&bench, "the-add-on", filled).await?;
    edit_webhook(&bench, "the-add-on", json!({"timeoutSeconds": 9})).await?;
    bench
        .patch::<Secret>("tls", json!({"stringData": {"tls.crt": "made", "fixed": "b"}}))
        .await?;
    bench
        .wait_for("tls", |it: &Secret| json!(it.data)["fixed"] == "YQ==")
        .await?;
    bench.reach("a", json!({"n": 1}), "True").await?;
    operator.stop().await?;

    let operator = install(&bench, &[WEBHOOKS, secret], relabel).await?;
    bench.wait_ready::<Widget>("a").await?;
    bench.wait_until_idle(&operator).await?;
    let stored = &webhooks(&bench).await?[0];
    let found = json!([
        stored["failurePolicy"],
        stored["clientConfig"]["caBundle"],
        stored["namespaceSelector"]["matchLabels"]["a"],
        stored["timeoutSeconds"],
        json!(bench.get::<Secret>("tls").await?)["data"]["tls.crt"],
    ]);
    assert_eq!(found, json!(["Fail", "Y2E=", "b", 5, "bWFkZQ=="]));
    assert_eq!(writes(&operator, "secrets").len(), 1, "only the label has changed");

    edit_webhook(
        &bench,
        "kubectl-edit",
        json!({"namespaceSelector": {"matchLabels": {"a": "c"}}}),
    )
    .await?;
    let is_undone =
        |it: &ValidatingWebhookConfiguration| json!(it.webhooks)[0]["namespaceSelector"]["matchLabels"]["a"] == "a";
    bench.wait_for(bench.name(), is_undone).await.map(drop)
}

#[tokio::test]
async fn a_first_value_is_only_that() -> Result<()> {
    let bench = Bench::new().await?;
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}";
    let change = |set: &mut ManifestSet, n: u32| {
        set.edit("c", |it: &mut ConfigMap| {
            it.data = from(json!({"seed": n.to_string(), "n": n.to_string()}))
        })?;
        set.first_value("ConfigMap", "c", if n == 9 { "data.sed" } else { "data.seed" })
            .map(drop)
    };
    let _operator = install(&bench, &[map], change).await?;
    let data = async || anyhow::Ok(json!(bench.get::<ConfigMap>("c").await?.unwrap().data));
    bench.wait_ready::<Widget>("a").await?;
    bench.reach("a", json!({"n": 1}), "True").await?;
    assert_eq!(data().await?, json!({"seed": "0", "n": "1"}));
    bench.patch::<ConfigMap>("c", json!({"data": {"seed": "mine"}})).await?;
    bench.reach("a", json!({"n": 2}), "True").await?;
    assert_eq!(data().await?, json!({"seed": "mine", "n": "2"}));
    let typo = bench.reach("a", json!({"n": 9}), "Misconfigured").await?;
    assert!(message(&typo, "Ready").contains("has no field data.sed"));
    Ok(())
}

#[tokio::test]
async fn hooks_and_moved_objects_come_in_their_turn() -> Result<()> {
    let bench = simulated_bench().await?;
    bench.hold_jobs()?;
    let jobs = [
        job("wipe", "j:1", Some("pre-delete")),
        job("last", "j:1", None),
        job("migrate", "j:1", Some("pre-install, pre-upgrade")),
    ];
    let documents = [SERVER, &jobs[0], &jobs[1], &jobs[2]];
    let operator = install(&bench, &documents, |set, _| {
        set.stage("Job.batch", "last", Stage::Instances).map(drop)
    })
    .await?;
    bench.wait_condition::<Widget>("a", "Ready", "ChildNotReady").await?;
    assert!(bench.get::<Deployment>("server").await?.is_none());
    bench.succeed_job("migrate").await?;
    bench.succeed_job("last").await?;
    bench.wait_ready::<Widget>("a").await?;
    let mut created = operator.requests()?;
    created.retain(|it| it.code() == 201 && ["jobs", "deployments"].contains(&it.resource()));
    assert_eq!(
        Vec::from_iter(created.iter().map(|it| it.name())),
        ["migrate", "server", "last"]
    );
    Ok(())
}

const CONVERTED: &str = "
- {apiVersion: v1, kind: Service, metadata: {name: converter}, spec: {ports: [{port: 443}]}}
- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.SANDBOX.example.com},
   spec: {group: SANDBOX.example.com, scope: Namespaced, names: {kind: Thing, plural: things},
   conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
     clientConfig: {caBundle: Cg==, service: {name: converter, namespace: SANDBOX}}}},
   versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}},
              {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}]}}
";

#[tokio::test]
async fn a_kept_crd_holds_up_no_namespace_after_an_uninstall() -> Result<()> {
    let bench = simulated_bench().await?;
    let _operator = bench
        .launch(installer(&bench, CONVERTED, ManifestOptions::default()))
        .start()
        .await?;
    let group = format!("{}.example.com", bench.name());
    let served = async || {
        let crd = bench
            .get::<CustomResourceDefinition>(&format!("things.{group}"))
            .await?
            .unwrap();
        anyhow::Ok(Vec::from_iter(crd.spec.versions.iter().map(|it| it.served)))
    };
    bench.reach("a", json!({}), "True").await?;
    let tenant = bench.cluster.sandbox().await?;
    tenant
        .apply_yaml(&format!(
            "{{apiVersion: {group}/v1, kind: Thing, metadata: {{name: t}}}}"
        ))
        .await?;
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    assert_eq!(served().await?, [true, false]);
    tenant.delete::<Namespace>(tenant.name()).await?;
    tenant.wait_gone::<Namespace>(tenant.name()).await?;

    bench.reach("a", json!({}), "True").await?;
    assert_eq!(served().await?, [true, true]);
    Ok(())
}
