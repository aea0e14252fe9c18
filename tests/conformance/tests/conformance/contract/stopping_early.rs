//! A pass that stops early, or whose writes fail, deletes nothing that it did not get to.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::Role;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::Api;
use kube::ResourceExt;
use kubewright::kit::{Component, Evictions, Jobs, Pods, StatefulSets, container, volume_claim};
use kubewright::{Outcome, Owned, Pass, Reconciler, Setup, Workflow};
use kubewright_test::Result;
use serde_json::json;

use super::scene::*;
use crate::bench::*;

#[tokio::test]
async fn no_outcome_but_done_prunes() -> Result<()> {
    let bench = Bench::new().await?;
    let declare = |setup: &mut Setup<_>| {
        (
            usual(setup),
            Jobs::new(setup),
            Pods::new(setup, "db"),
            Evictions::new(setup),
        )
    };
    let started = bench.start(
        declare,
        |(usual, jobs, pods, evictions): &(Usual, Jobs, Pods, Evictions), widget, pass| {
            Box::pin(async move {
                let part = Component::new(widget, "db");
                match widget.spec.mode.as_str() {
                    "not ready" => Ok(Outcome::not_ready("Lagging", "a replica is behind")),
                    "joined" => Ok(Outcome::done().and(Outcome::not_ready("Lagging", "a replica is behind"))),
                    "ended" => Ok(Outcome::done().end_pass()),
                    "job" => {
                        jobs.run_once(pass, part.job(part.pod([container("main", "db:1")])))
                            .await
                    }
                    "eviction" => match pods.list(pass, &part)?.first() {
                        Some(member) => evictions.evict(pass, member).await,
                        None => Ok(Outcome::waiting("NoPod", "there is none")),
                    },
                    _ => declare_children(usual, widget, pass).await,
                }
            })
        },
    );
    let operator = started.await?;
    bench.reach("a", json!({"children": ["kept"]}), "True").await?;
    let labels = Component::new(&Widget::new("a", from(json!({}))), "db").selector();
    let metadata = json!({"name": "a-0", "generateName": "a-", "labels": labels});
    let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "main", "image": "db:1"}]}});
    bench
        .create_as("them", &with(&object("Pod", "a-0", json!({})), pod))
        .await?;
    for (n, mode) in (1..).zip(["not ready", "joined", "ended", "job", "eviction"]) {
        bench.set("a", json!({"mode": mode, "n": n})).await?;
        bench.wait_passes("a", |seen| seen.contains(&n)).await?;
        bench.wait_until_idle(&operator).await?;
        assert!(bench.has_map("kept").await?, "the outcome `{mode}` pruned");
    }
    bench.wait_gone::<Pod>("a-0").await
}

struct Release {
    workflow: Workflow<Self>,
    usual: Usual,
}

impl Release {
    async fn migrate(&self, _: &Widget, _: &Pass<Widget>) -> kubewright::Result<Outcome> {
        Ok(Outcome::not_ready("JobRunning", "the migration has not ended"))
    }

    async fn serve(&self, _: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        self.usual.maps.apply(pass, config_map("server", 0)).await?;
        Ok(Outcome::done())
    }
}

impl Reconciler for Release {
    type Target = Widget;

    async fn reconcile(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        self.workflow.run(self, widget, pass).await
    }
}

#[tokio::test]
async fn a_step_that_is_not_ready_holds_those_that_require_it() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.operator().controller("widget", |setup: &mut Setup<Release>| {
        let steps = [
            kubewright::Step::new("migrate", Release::migrate),
            kubewright::Step::new("serve", Release::serve).requires(["migrate"]),
        ];
        Release {
            workflow: setup.workflow("release", steps),
            usual: usual(setup),
        }
    });
    let _operator = bench.launch(operator).start().await?;
    bench.reach("a", json!({}), "JobRunning").await?;
    assert!(!bench.has_map("server").await?);
    Ok(())
}

#[tokio::test]
async fn a_declared_child_whose_write_is_refused_in_a_batch_is_not_pruned() -> Result<()> {
    let bench = Bench::new().await?;
    let widget = bench.set("a", json!({})).await?;
    let reference = json!({"apiVersion": "test.example.com/v1", "kind": "Widget", "name": "a",
        "uid": widget.uid(), "controller": true});
    let metadata = json!({"name": "read:all?", "ownerReferences": [reference]});
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let roles = Api::<Role>::namespaced(bench.cluster.client(), bench.name());
    let params = kube::api::PostParams {
        field_manager: Some("earlier".into()),
        dry_run: false,
    };
    // It has the marks that a takeover gives.
    let stamp = json!({"controller": format!("{}/widget", bench.name()), "kind": "Widget.test.example.com",
        "namespace": bench.name(), "name": "a", "uid": widget.uid()});
    let marks = json!({"labels": {"test.example.com/managed-by": bench.name()}, "annotations": {
        "test.example.com/owner": stamp.to_string(),
        "test.example.com/child": format!("Role {}/read:all?", bench.name()),
    }});
    let role = json!({"metadata": with(&metadata, marks), "rules": rules});
    roles.create(&params, &from(role)).await?;

    let declare = |setup: &mut Setup<_>| (setup.owns(), usual(setup));
    let started = bench.start(declare, |(roles, _): &(Owned<Role>, Usual), _, pass| {
        Box::pin(async move {
            roles
                .apply_all(
                    pass,
                    [from(
                        json!({"metadata": {"name": "read:all?"}, "rules": [{"verbs": []}]}),
                    )],
                )
                .await;
            Ok(Outcome::done())
        })
    });
    let operator = started.await?;
    bench.wait_passes("a", |seen| !seen.is_empty()).await?;
    bench.wait_until_idle(&operator).await?;
    let deletions = operator.requests()?.into_iter().filter(|it| it.verb() == "delete");
    assert_eq!(deletions.count(), 0);
    Ok(())
}

#[tokio::test]
async fn a_stateful_set_stays_although_its_error_is_ignored() -> Result<()> {
    let bench = Bench::new().await?;
    let declare = |setup: &mut Setup<_>| (StatefulSets::new(setup), usual(setup));
    let started = bench.start(declare, |(sets, _): &(StatefulSets, Usual), widget, pass| {
        Box::pin(async move {
            let part = Component::new(widget, "db");
            let claims = [volume_claim("data", &Quantity(widget.spec.mode.clone()))];
            let set = part.stateful_set(0, part.pod([container("main", "db:1")]), claims);
            if let Err(error) = sets.apply(pass, set).await {
                pass.warning("Ignored", error.to_string());
            }
            Ok(Outcome::done())
        })
    });
    let operator = started.await?;
    bench.reach("a", json!({"mode": "1Gi"}), "True").await?;
    bench.set("a", json!({"mode": "lots"})).await?;
    bench.wait_event("a", "lots").await?;
    bench.wait_until_idle(&operator).await?;
    assert!(bench.get::<StatefulSet>("a").await?.is_some());
    Ok(())
}

#[tokio::test]
async fn a_child_that_is_declared_twice_with_two_values_is_named() -> Result<()> {
    let bench = Bench::new().await?;
    let started = bench.start(usual, |handles, widget, pass| {
        Box::pin(async move {
            let (first, second) = (config_map(&widget.name_any(), 1), config_map(&widget.name_any(), 2));
            match widget.spec.mode.as_str() {
                "batch" => drop(handles.maps.apply_all(pass, [first, second]).await),
                "same" => drop(handles.maps.apply_all(pass, [first.clone(), first]).await),
                "ensure" => drop(futures::join!(
                    handles.maps.apply(pass, first),
                    handles.maps.ensure(pass, second)
                )),
                _ => {
                    let child = handles.maps.apply(pass, first).await?;
                    handles.maps.delete(pass, &child).await?;
                    handles.maps.apply(pass, second).await?;
                }
            }
            Ok(Outcome::done())
        })
    });
    let operator = started.await?;
    for mode in ["batch", "ensure"] {
        bench.set(mode, json!({"mode": mode})).await?;
        bench.wait_passes(mode, |seen| !seen.is_empty()).await?;
        bench.wait_until_idle(&operator).await?;
        let said = message(&bench.get(mode).await?.unwrap(), "Ready");
        assert!(said.contains(&format!("/{mode} is declared twice")), "{said}");
        // A later pass takes the shortcut for an unchanged child.
        let said = message(
            &bench
                .reach(mode, json!({"mode": mode, "n": 1}), "Misconfigured")
                .await?,
            "Ready",
        );
        assert!(said.contains("is declared twice"), "{said}");
    }
    assert_eq!(writes(&operator, "configmaps").len(), 2);
    bench.reach("same", json!({"mode": "same"}), "True").await?;
    bench.reach("replaced", json!({}), "True").await.map(drop)
}

#[tokio::test]
async fn a_read_that_failed_prunes_nothing_although_its_error_is_ignored() -> Result<()> {
    let bench = Bench::new().await?;
    let declare = |setup: &mut Setup<_>| (usual(setup), setup.watches::<Role>());
    let started = bench.start(declare, |(usual, roles), widget, pass| {
        Box::pin(async move {
            let namespace = if widget.spec.n == 0 {
                widget.namespace().unwrap()
            } else {
                "unwatched".to_owned()
            };
            if roles.list_in(pass, &namespace).is_ok() {
                usual.maps.apply(pass, config_map("c", 0)).await?;
            }
            Ok(Outcome::done())
        })
    });
    let operator = started.await?;
    bench.reach("a", json!({}), "True").await?;
    bench.set("a", json!({"n": 1})).await?;
    bench.wait_passes("a", |seen| seen.contains(&1)).await?;
    bench.wait_until_idle(&operator).await?;
    assert!(bench.has_map("c").await?);
    Ok(())
}
