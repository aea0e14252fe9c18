//! Whose a child is, and when it goes.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Service};
use kube::ResourceExt;
use kubewright::{Outcome, Owned, OwnedOptions, Pass, Setup};
use kubewright_test::Result;
use serde_json::json;

use crate::bench::*;

#[tokio::test]
async fn only_a_complete_pass_prunes() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench
        .start(usual, |handles, widget, pass| {
            Box::pin(async move {
                let illegal = || config_map("Not A Name", 0);
                match widget.spec.mode.as_str() {
                    "wait" => return Ok(Outcome::waiting("Waiting", "")),
                    "fail" => return Err("no".into()),
                    "ignore a failure" => drop(handles.maps.apply(pass, illegal()).await),
                    "cancel" => drop(futures::FutureExt::now_or_never(
                        handles.maps.apply(pass, config_map("maybe", 0)),
                    )),
                    "keep" => {
                        for child in handles.maps.list(pass)?.iter() {
                            handles.maps.keep(pass, child);
                        }
                    }
                    "all" => drop(handles.maps.apply_all(pass, [illegal(), config_map("new", 0)]).await),
                    _ => return declare_children(handles, widget, pass).await,
                }
                Ok(Outcome::done())
            })
        })
        .await?;
    bench.reach("a", json!({"children": ["old"]}), "True").await?;
    for (mode, ready) in [
        ("wait", "False"),
        ("fail", "False"),
        ("ignore a failure", "False"),
        ("cancel", "False"),
        ("keep", "True"),
    ] {
        bench.reach("a", json!({"mode": mode}), ready).await?;
        assert!(bench.has_map("old").await?, "{mode}");
    }
    let partly = bench.reach("a", json!({"mode": "all"}), "False").await?;
    assert!(message(&partly, "Ready").contains("Not A Name"));
    assert!(!bench.has_map("old").await? && bench.has_map("new").await?);
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<ConfigMap>("new").await
}

#[tokio::test]
async fn a_strangers_object_is_left_alone_until_it_goes() -> Result<()> {
    let bench = Bench::new().await?;
    let theirs = bench.apply(&config_map("c", 7)).await?;
    let _operator = bench.start(usual, declare_children).await?;
    let widget = bench.reach("a", json!({"children": ["c"]}), "NotOwned").await?;
    assert!(message(&widget, "Ready").contains("/c already exists"));
    assert_eq!(
        bench.get::<ConfigMap>("c").await?.unwrap().resource_version(),
        theirs.resource_version()
    );
    bench.delete::<ConfigMap>("c").await?;
    bench.wait_ready::<Widget>("a").await?;
    let rival = bench.reach("b", json!({"children": ["c"]}), "NotOwned").await?;
    assert!(message(&rival, "Ready").contains("belongs to Widget a"));
    Ok(())
}

#[tokio::test]
async fn a_child_that_a_stranger_replaced_unseen_is_neither_written_nor_deleted() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({"children": ["written"]}), "True").await?;
    bench.reach("b", json!({"children": ["pruned"]}), "True").await?;
    bench.faults.hold("configmaps");
    for name in ["written", "pruned"] {
        bench.delete::<ConfigMap>(name).await?;
        bench.apply(&config_map(name, 7)).await?;
    }
    bench
        .reach("a", json!({"children": ["written"], "n": 1}), "NotOwned")
        .await?;
    bench.reach("b", json!({}), "True").await?;
    for name in ["written", "pruned"] {
        assert_eq!(bench.get::<ConfigMap>(name).await?.unwrap().data.unwrap()["n"], "7");
    }
    Ok(())
}

#[tokio::test]
async fn labels_select_but_do_not_own() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({"children": ["c"]}), "True").await?;
    let ours = bench.get::<ConfigMap>("c").await?.unwrap();
    let mut copy = config_map("copy", 0);
    copy.metadata.labels = ours.metadata.labels.clone();
    copy.metadata.annotations = ours.metadata.annotations.clone();
    bench.apply(&copy).await?;

    bench
        .patch::<ConfigMap>("c", json!({"metadata": {"labels": null}, "data": {"n": "drift"}}))
        .await?;
    let repaired = bench
        .wait_for("c", |map: &ConfigMap| {
            map.labels() == ours.labels() && map.data == ours.data
        })
        .await?;
    assert_eq!(repaired.uid(), ours.uid());
    bench.reach("a", json!({}), "True").await?;
    assert!(!bench.has_map("c").await? && bench.has_map("copy").await?);
    Ok(())
}

#[tokio::test]
async fn a_child_from_an_older_api_version_still_wakes_its_owner() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({"children": ["c"]}), "True").await?;
    let mut references = bench
        .get::<ConfigMap>("c")
        .await?
        .unwrap()
        .metadata
        .owner_references
        .unwrap();
    references[0].api_version = "test.example.com/v1alpha1".into();
    bench
        .patch::<ConfigMap>("c", json!({"metadata": {"ownerReferences": references}}))
        .await?;
    bench
        .wait_for("c", |map: &ConfigMap| {
            map.owner_references()[0].api_version == "test.example.com/v1"
        })
        .await
        .map(drop)
}

fn with_options(setup: &mut Setup<Script<Usual>>, options: OwnedOptions<ConfigMap>) -> Usual {
    Usual {
        maps: setup.owns_with(options),
        status: setup.status(),
    }
}

#[tokio::test]
async fn adoption_takes_only_what_nobody_controls() -> Result<()> {
    let bench = Bench::new().await?;
    bench.apply(&config_map("c", 7)).await?;
    let _operator = bench
        .start(
            |setup| with_options(setup, OwnedOptions::default().adopt()),
            declare_children,
        )
        .await?;
    bench.reach("a", json!({"children": ["c"]}), "True").await?;
    bench.reach("b", json!({"children": ["c"]}), "NotOwned").await.map(drop)
}

#[tokio::test]
async fn a_claim_outlives_its_owner_and_is_taken_up_by_the_next_of_that_name() -> Result<()> {
    let bench = Bench::new().await?;
    let declare = |setup: &mut Setup<_>| {
        (
            setup.owns_with(OwnedOptions::default().ready_when(|_| true)),
            usual(setup),
        )
    };
    let operator = bench
        .start(
            declare,
            |(claims, _): &(Owned<PersistentVolumeClaim>, _), widget, pass| {
                Box::pin(async move {
                    let spec =
                        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}});
                    for name in &widget.spec.children {
                        claims
                            .apply(pass, from(json!({"metadata": {"name": name}, "spec": spec})))
                            .await?;
                    }
                    Ok(Outcome::done())
                })
            },
        )
        .await?;
    bench.reach("a", json!({"children": ["data"]}), "True").await?;
    bench.reach("a", json!({}), "True").await?;
    assert!(
        bench
            .get::<PersistentVolumeClaim>("data")
            .await?
            .unwrap()
            .owner_references()
            .is_empty()
    );
    bench.delete::<Widget>("a").await?;
    bench.reach("a", json!({"children": ["data"]}), "True").await?;
    bench.reach("b", json!({"children": ["data"]}), "NotOwned").await?;
    assert_eq!(
        writes(&operator, "persistentvolumeclaims"),
        ["patch persistentvolumeclaims 201"]
    );
    Ok(())
}

fn in_the_modes_namespace<'a>(handles: &'a Usual, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        let mut map = config_map("far", 0);
        map.metadata.namespace = Some(widget.spec.mode.clone());
        handles.maps.apply(pass, map).await?;
        Ok(Outcome::done())
    })
}

#[tokio::test]
async fn a_child_in_another_namespace_needs_the_option_and_goes_by_a_finalizer() -> Result<()> {
    let bench = Bench::new().await?;
    let far = bench.cluster.sandbox().await?;
    let operator = bench.start(usual, in_the_modes_namespace).await?;
    let refused = bench.reach("a", json!({"mode": far.name()}), "Misconfigured").await?;
    assert!(message(&refused, "Stalled").contains("other_namespaces"));
    drop(operator);
    let _operator = bench
        .start(
            |setup| with_options(setup, OwnedOptions::default().other_namespaces()),
            in_the_modes_namespace,
        )
        .await?;
    bench.wait_ready::<Widget>("a").await?;
    let hold = json!({"metadata": {"finalizers": ["other.io/hold"]}});
    let child = bench.patch::<ConfigMap>(&format!("{}/far", far.name()), hold).await?;
    assert!(child.owner_references().is_empty());
    bench.delete::<Widget>("a").await?;
    bench.wait_condition::<Widget>("a", "Ready", "Terminating").await?;
    far.patch::<ConfigMap>("far", json!({"metadata": {"finalizers": null}}))
        .await?;
    bench.wait_gone::<Widget>("a").await?;
    assert!(far.get::<ConfigMap>("far").await?.is_none());
    Ok(())
}

#[tokio::test]
async fn ensure_creates_once() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench
        .start(usual, |handles, widget, pass| {
            Box::pin(async move {
                Ok(handles
                    .maps
                    .ensure(pass, config_map("c", widget.spec.n))
                    .await
                    .map(|_| Outcome::done())?)
            })
        })
        .await?;
    bench.reach("a", json!({"n": 1}), "True").await?;
    bench
        .patch::<ConfigMap>("c", json!({"metadata": {"labels": null}}))
        .await?;
    bench.reach("a", json!({"n": 2}), "True").await?;
    assert_eq!(
        bench
            .wait_for("c", |map: &ConfigMap| !map.labels().is_empty())
            .await?
            .data
            .unwrap()["n"],
        "1"
    );
    Ok(())
}

type Rigid = (
    Owned<Job>,
    Owned<Deployment>,
    Owned<Service>,
    Owned<PersistentVolumeClaim>,
    Usual,
);

fn rigid(setup: &mut Setup<Script<Rigid>>, recreate: bool) -> Rigid {
    fn options<K>(recreate: bool) -> OwnedOptions<K> {
        let options = OwnedOptions::default().ready_when(|_| true);
        if recreate { options.recreate() } else { options }
    }
    let jobs = setup.owns_with(options(recreate));
    let deployments = setup.owns_with(options(recreate));
    (
        jobs,
        deployments,
        setup.owns_with(options(recreate)),
        setup.owns_with(options(recreate)),
        usual(setup),
    )
}

/// Puts `spec.n` into an immutable field of the kind that the Widget is named after.
fn change_immutably<'a>(
    (jobs, deployments, services, claims, _): &'a Rigid,
    widget: &'a Widget,
    pass: &'a Pass<Widget>,
) -> Step<'a> {
    Box::pin(async move {
        let n = widget.spec.n;
        let labels = json!({"n": n.to_string()});
        let child = |spec| json!({"metadata": {"name": widget.name_any()}, "spec": spec});
        let pod = |restart| {
            let container =
                json!({"name": "c", "image": format!("image:{n}"), "env": [{"name": "P", "value": "hunter2"}]});
            json!({"metadata": {"labels": labels}, "spec": {"restartPolicy": restart, "containers": [container]}})
        };
        let claim = json!({"storageClassName": format!("c{n}"), "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}});
        match widget.name_any().as_str() {
            "job" => jobs
                .apply(pass, from(child(json!({"template": pod("Never")}))))
                .await
                .map(drop),
            "deployment" => deployments
                .apply(
                    pass,
                    from(child(
                        json!({"selector": {"matchLabels": labels}, "template": pod("Always")}),
                    )),
                )
                .await
                .map(drop),
            "service" => services
                .apply(
                    pass,
                    from(child(
                        json!({"clusterIP": format!("10.96.0.{n}"), "ports": [{"port": 80}]}),
                    )),
                )
                .await
                .map(drop),
            _ => claims.apply(pass, from(child(claim))).await.map(drop),
        }?;
        Ok(Outcome::done())
    })
}

#[tokio::test]
async fn the_other_wordings_of_an_immutable_field_are_known_too() -> Result<()> {
    use k8s_openapi::api::scheduling::v1::PriorityClass;
    use k8s_openapi::api::storage::v1::StorageClass;
    type Classes = (Owned<StorageClass>, Owned<PriorityClass>, Usual);
    fn apply<'a>((storage, priority, _): &'a Classes, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
        Box::pin(async move {
            let metadata = json!({"name": widget.namespace()});
            let n = widget.spec.n;
            storage
                .apply(
                    pass,
                    from(json!({"metadata": metadata, "provisioner": format!("p{n}")})),
                )
                .await?;
            priority
                .apply(pass, from(json!({"metadata": metadata, "value": n})))
                .await?;
            Ok(Outcome::done())
        })
    }
    let declare = |setup: &mut Setup<Script<Classes>>| {
        let storage = setup.owns_with(OwnedOptions::default().recreate());
        (
            storage,
            setup.owns_with(OwnedOptions::default().recreate()),
            usual(setup),
        )
    };
    let bench = Bench::new().await?;
    let _operator = bench.start(declare, apply).await?;
    bench.reach("a", json!({"n": 1}), "True").await?;
    bench.reach("a", json!({"n": 2}), "True").await?;
    assert_eq!(json!(bench.get::<PriorityClass>(bench.name()).await?)["value"], 2);
    Ok(())
}

#[tokio::test]
async fn an_immutable_field_stalls_with_its_name_or_recreates_the_child() -> Result<()> {
    let bench = Bench::new().await?;
    let fields = [
        ("job", "spec.template"),
        ("deployment", "spec.selector"),
        ("service", "spec.clusterIPs[0]"),
        ("claim", "spec"),
    ];
    let operator = bench.start(|setup| rigid(setup, false), change_immutably).await?;
    for (name, field) in fields {
        bench.reach(name, json!({"n": 101}), "True").await?;
        let text = message(
            &bench.reach(name, json!({"n": 102}), "ImmutableField").await?,
            "Stalled",
        );
        assert!(
            text.contains(&format!(": {field}")) && !text.contains("hunter2"),
            "{text}"
        );
    }
    bench.wait_until_idle(&operator).await?;
    drop(operator);
    let _operator = bench.start(|setup| rigid(setup, true), change_immutably).await?;
    for name in ["job", "deployment", "service"] {
        bench.wait_ready::<Widget>(name).await?;
    }
    let says_why = |widget: &Widget| message(widget, "Stalled").contains("never recreated");
    bench.wait_for("claim", says_why).await?;
    assert_eq!(
        bench
            .get::<Service>("service")
            .await?
            .unwrap()
            .spec
            .unwrap()
            .cluster_ip
            .unwrap(),
        "10.96.0.102"
    );
    Ok(())
}

#[tokio::test]
async fn a_binding_to_a_wider_role_names_the_grant_that_it_needs() -> Result<()> {
    use k8s_openapi::api::rbac::v1::{ClusterRole, RoleBinding};
    type Bindings = (Owned<RoleBinding>, Usual);
    fn bind<'a>((bindings, _): &'a Bindings, _: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
        Box::pin(async move {
            let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
            bindings
                .apply(pass, from(json!({"metadata": {"name": "admins"}, "roleRef": role})))
                .await?;
            Ok(Outcome::done())
        })
    }
    let bench = Bench::new().await?;
    let operator = bench.start(|setup| (setup.owns(), usual(setup)), bind).await?;
    let text = message(&bench.reach("a", json!({}), "False").await?, "Ready");
    assert!(text.contains("Grant::of::<ClusterRole>([\"bind\"])"), "{text}");
    drop(operator);

    let declare = |setup: &mut Setup<Script<Bindings>>| {
        setup.grant(kubewright::Grant::of::<ClusterRole>(["bind"]).named(["cluster-admin"]));
        (setup.owns(), usual(setup))
    };
    let _operator = bench.start(declare, bind).await?;
    bench.wait_ready::<Widget>("a").await.map(drop)
}

#[tokio::test]
async fn any_name_that_the_api_server_takes_can_be_a_childs() -> Result<()> {
    use k8s_openapi::api::rbac::v1::Role;

    let bench = Bench::new().await?;
    let declare = |setup: &mut kubewright::Setup<_>| (usual(setup), setup.owns::<Role>());
    let started = bench.start(declare, |(_, roles), widget, pass| {
        Box::pin(async move {
            for name in &widget.spec.children {
                let metadata = json!({"name": name, "labels": {"n": widget.spec.n.to_string()}});
                roles.apply(pass, from(json!({"metadata": metadata}))).await?;
            }
            Ok(kubewright::Outcome::done())
        })
    });
    let _operator = started.await?;
    let roles = kube::Api::<Role>::namespaced(bench.cluster.client(), bench.name());
    let names = ["a?dryRun=All", "night shift", "team#1", "é+&"];
    for (n, names) in [(1, &names[..]), (2, &names), (3, &[])] {
        bench.reach("a", json!({"n": n, "children": names}), "True").await?;
        let found = roles.list(&kube::api::ListParams::default().labels("n")).await?;
        assert!(
            found
                .iter()
                .all(|it| json!(it.metadata.labels)["n"] == json!(n.to_string()))
        );
        assert_eq!(
            Vec::from_iter(found.iter().filter_map(|it| it.metadata.name.as_deref())),
            names
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_advice_for_a_stranger_says_what_follows_and_spares_the_default_account() -> Result<()> {
    use k8s_openapi::api::core::v1::ServiceAccount;

    let bench = Bench::new().await?;
    let declare = |setup: &mut kubewright::Setup<_>| (usual(setup), setup.owns::<ServiceAccount>());
    let started = bench.start(declare, |(_, accounts), widget, pass| {
        Box::pin(async move {
            let account = json!({"metadata": {"name": widget.spec.mode}});
            accounts.apply(pass, from(account)).await?;
            Ok(kubewright::Outcome::done())
        })
    });
    let _operator = started.await?;
    for (name, is_offered) in [("default", false), ("theirs", true)] {
        bench
            .apply::<ServiceAccount>(&from(json!({"metadata": {"name": name}})))
            .await?;
        let said = message(&bench.reach(name, json!({"mode": name}), "NotOwned").await?, "Ready");
        assert_eq!(
            [said.contains("kubectl annotate"), said.contains("deleted with it")],
            [is_offered; 2],
            "{said}"
        );
    }
    Ok(())
}
