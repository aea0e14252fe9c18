//! `Ready` is True only on evidence, and says what it waits for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::discovery::Scope;
use kube::{CustomResource, ResourceExt};
use kubewright::{Denial, HookOptions, ManifestOptions, Mutator, Operator, Outcome, Owned, Pass, Review, Setup};
use kubewright_test::{Harness, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::admission::only_in;
use crate::bench::*;
use crate::sets::installer;

/// A CRD for `kind`, with this schema of its status.
pub(crate) fn foreign(group: &str, kind: &str, status: Value, has_subresource: bool) -> (ApiResource, Value) {
    let api = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    let subresources = if has_subresource {
        json!({"status": {}})
    } else {
        json!({})
    };
    let properties = if status.is_null() {
        json!({})
    } else {
        json!({"status": status})
    };
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": subresources,
        "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}}});
    let names = json!({"kind": kind, "plural": api.plural});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{group}", api.plural)},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}});
    (api, crd)
}

pub(crate) fn with_a_phase() -> Value {
    json!({"type": "object", "properties": {"phase": {"type": "string"}}})
}

pub(crate) type Foreign = (Vec<(ApiResource, Owned<DynamicObject>)>, Usual);

pub(crate) fn owning(kinds: Vec<ApiResource>) -> impl Fn(&mut Setup<Script<Foreign>>) -> Foreign + Clone {
    move |setup| {
        let own = |kind: &ApiResource| {
            (
                kind.clone(),
                setup.owns_dynamic(kind.clone(), Scope::Namespaced, Default::default()),
            )
        };
        (kinds.iter().map(own).collect(), usual(setup))
    }
}

/// Declares one child of each kind in `spec.children`, with the Widget's name.
pub(crate) fn declare<'a>((handles, _): &'a Foreign, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        for (kind, handle) in handles
            .iter()
            .filter(|(kind, _)| widget.spec.children.contains(&kind.kind))
        {
            handle.apply(pass, DynamicObject::new(&widget.name_any(), kind)).await?;
        }
        Ok(Outcome::done())
    })
}

#[tokio::test]
async fn another_projects_child_is_ready_only_once_it_reports_success() -> Result<()> {
    let bench = Bench::new().await?;
    let group = format!("{}.example.org", bench.name());
    let (kinds, crds): (Vec<_>, Vec<_>) = [
        foreign(&group, "Backup", with_a_phase(), true),
        // As with Velero, its status is no subresource.
        foreign(&group, "Restore", with_a_phase(), false),
        foreign(&group, "Monitor", Value::Null, false),
        foreign(&group, "Scaffold", json!({"type": "object"}), true),
    ]
    .into_iter()
    .unzip();
    bench.cluster.install_crds(crds.into_iter().map(from)).await?;
    let _operator = bench.start(owning(kinds.clone()), declare).await?;
    bench
        .reach("silent", json!({"children": ["Monitor", "Scaffold"]}), "True")
        .await?;
    for kind in &kinds[..2] {
        let name = kind.kind.to_lowercase();
        bench.set(&name, json!({"children": [kind.kind]})).await?;
        let widget = bench.wait_for(&name, |it: &Widget| it.status.is_some()).await?;
        let awaited = message(&widget, "Ready");
        assert!(
            awaited.contains("has not written its status") && awaited.contains("`ready_when`"),
            "{name}: {awaited}"
        );
        let api = Api::<DynamicObject>::namespaced_with(bench.cluster.client(), bench.name(), kind);
        for (phase, ready) in [
            ("Failed", "ChildFailed"),
            ("running", "ChildNotReady"),
            ("Completed", "True"),
        ] {
            let patch = Patch::Merge(json!({"status": {"phase": phase}}));
            match kind.kind.as_str() {
                "Backup" => api.patch_status(&name, &Default::default(), &patch).await?,
                _ => api.patch(&name, &Default::default(), &patch).await?,
            };
            bench.wait_condition::<Widget>(&name, "Ready", ready).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_api_service_that_is_not_available_is_not_ready() -> Result<()> {
    // While it is there, no namespace can be deleted and discovery has a gap.
    let cluster = kubewright_test::Cluster::start().await?;
    cluster
        .install_crds([<Widget as kube::CustomResourceExt>::crd()])
        .await?;
    let bench = Bench::on(cluster).await?;
    let yaml = "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.metrics.example.org}, spec: {
        group: metrics.example.org, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: SANDBOX, name: absent}}}";
    let _operator = bench
        .launch(installer(&bench, yaml, ManifestOptions::default()))
        .start()
        .await?;
    bench.set("a", json!({})).await?;
    let has_a_verdict = |it: &Widget| {
        let ready = it.status.as_ref().and_then(|status| status.standard.condition("Ready"));
        ready.is_some_and(|ready| ready.status == "True" || ready.message.contains("service/absent"))
    };
    assert!(message(&bench.wait_for("a", has_a_verdict).await?, "Ready").starts_with("APIService v1.metrics"));
    Ok(())
}

/// While it is switched on, it removes a mark that ends in the ConfigMap's name.
struct Strip(HookOptions, Arc<AtomicBool>);

impl Mutator for Strip {
    type Object = ConfigMap;

    fn options(&self) -> HookOptions {
        self.0.clone()
    }

    async fn mutate(&self, map: &mut ConfigMap, _: &Review<ConfigMap>) -> Result<(), Denial> {
        if self.1.load(Ordering::SeqCst) {
            let mark = format!("{DOMAIN}/{}", map.name_any());
            map.labels_mut().remove(&mark);
            map.annotations_mut().remove(&mark);
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_mark_that_a_webhook_drops_is_named_until_it_stays() -> Result<()> {
    let bench = Bench::new().await?;
    let is_on = Arc::new(AtomicBool::new(true));
    let operator = bench
        .scripted(usual, declare_children)
        .mutator(Strip(only_in(&bench), is_on.clone()));
    let _operator = bench.launch(operator).start().await?;
    kubewright_test::eventually(async || {
        let probe = json!({"metadata": {"name": "probe", "labels": {format!("{DOMAIN}/probe"): "1"}}});
        let stored = bench.apply::<ConfigMap>(&from(probe)).await?;
        Ok(anyhow::ensure!(
            stored.labels().is_empty(),
            "the webhook is not called yet"
        ))
    })
    .await?;
    for (name, sort) in [("managed-by", "label"), ("owner", "annotation")] {
        bench.set(name, json!({"children": [name]})).await?;
        let widget = bench.wait_for(name, |it: &Widget| it.status.is_some()).await?;
        let why = message(&widget, "Ready");
        assert!(
            why.contains(&format!("its {sort} {DOMAIN}/{name} is removed")),
            "{name}: {why}"
        );
    }
    is_on.store(false, Ordering::SeqCst);
    for name in ["managed-by", "owner"] {
        bench.wait_ready::<Widget>(name).await?;
    }
    Ok(())
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.org", version = "v1", kind = "Monitor", namespaced)]
struct MonitorSpec {}

#[tokio::test]
async fn the_harness_knows_of_a_status_from_the_rust_type_or_the_crd() -> Result<()> {
    let (backup, _) = foreign("example.org", "Backup", with_a_phase(), true);
    let (rule, rule_crd) = foreign("example.org", "Rule", Value::Null, false);
    let own = |setup: &mut Setup<_>| {
        let untyped = [&backup, &rule].map(|kind| {
            (
                kind.clone(),
                setup.owns_dynamic(kind.clone(), Scope::Namespaced, Default::default()),
            )
        });
        (setup.owns::<Monitor>(), (Vec::from(untyped), usual(setup)))
    };
    let operator = script(Operator::new("op", DOMAIN), own, |(monitors, untyped), widget, pass| {
        Box::pin(async move {
            monitors.apply(pass, Monitor::new("m", MonitorSpec {})).await?;
            declare(untyped, widget, pass).await
        })
    });
    let harness = Harness::new(operator).await?;
    harness.given_yaml(&rule_crd.to_string())?;
    harness.given(&Widget::new("a", from(json!({"children": ["Backup", "Rule"]}))))?;
    let awaited = async || {
        assert!(harness.pass::<Widget>("a").await?.is_done());
        anyhow::Ok(message(&harness.get("a")?.unwrap(), "Ready"))
    };
    assert!(
        awaited()
            .await?
            .starts_with("Backup a: its controller has not written its status")
    );
    let mut reported = harness.get_dynamic(&backup, "a")?.unwrap();
    reported.data["status"] = json!({"phase": "Completed"});
    harness.given_yaml(&json!(reported).to_string())?;
    Ok(assert_eq!(awaited().await?, ""))
}

#[tokio::test]
async fn a_set_waits_for_every_kind_unless_a_rule_or_a_stand_in_says_otherwise() -> Result<()> {
    let bench = Bench::new().await?;
    let group = format!("{}.example.org", bench.name());
    let (class, class_crd) = foreign(&group, "GatewayClass", with_a_phase(), true);
    let (_, own_crd) = foreign(&group, "Rule", with_a_phase(), true);
    bench.cluster.install_crds([from(class_crd)]).await?;
    let yaml = format!(
        "- {{apiVersion: {group}/v1, kind: GatewayClass, metadata: {{name: a}}}}\n\
         - {{apiVersion: v1, kind: ConfigMap, metadata: {{name: later}}}}\n\
         - {{apiVersion: {group}/v1, kind: Rule, metadata: {{name: a}}}}\n- {own_crd}"
    );
    let options = ManifestOptions::default().kind_dynamic(class.clone(), Scope::Namespaced);
    let options = options.ready_when(&group, "Rule", |rule| rule.name_any() == "a");
    let _operator = bench.launch(installer(&bench, &yaml, options)).start().await?;
    bench.set("a", json!({})).await?;
    // The class holds up no stage, as its controller may be in a later one.
    bench.wait_for("later", |_: &ConfigMap| true).await?;
    let waits = |it: &Widget| it.status.is_some() && message(it, "Ready").starts_with("GatewayClass a: its controller");
    bench.wait_for("a", waits).await?;
    bench.cluster.simulate_controller_dynamic(&class).await?;
    bench.wait_ready::<Widget>("a").await.map(drop)
}
