//! `Explore` finds a planted bug for each of its rules, and passes an operator that has none.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::ResourceExt;
use kube::api::{ListParams, Patch};
use kubewright::{Direct, Error, Operator, Outcome, Owned, OwnedOptions, Pass, Setup};
use kubewright_test::{Cluster, Explore, Result};
use serde_json::json;

use crate::bench::*;

mod loss;
mod pods;
mod readme;
mod releases;

const SAMPLE: &str = "{apiVersion: test.example.com/v1, kind: Widget, metadata: {name: a}, spec: {'n': 1}}";

struct Handles {
    usual: Usual,
    secrets: Owned<Secret>,
    deployments: Owned<Deployment>,
    direct: Direct<ConfigMap>,
    has_started: AtomicBool,
    bug: &'static str,
}

fn deployment() -> Deployment {
    let labels = json!({"app": "a"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "i:1"}]}});
    from(
        json!({"metadata": {"name": "d"}, "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": pod}}),
    )
}

fn reconcile<'a>(handles: &'a Handles, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    let Handles { usual, bug, .. } = handles;
    Box::pin(async move {
        let note = widget.status.as_ref().and_then(|status| status.note.as_deref());
        if widget.spec.mode == "bad" || note == Some("broken") {
            if *bug == "stays broken" {
                usual.status.update(pass, |status| status.note = Some("broken".into()));
            }
            return Err(Error::terminal("bad mode"));
        }
        let stored = usual.maps.get(pass, "c")?.map(|map| map.object()).transpose()?;
        let stored = stored.and_then(|map| map.data?.get("n")?.parse().ok());
        let n = match *bug {
            "never shrinks" => widget.spec.n.max(stored.unwrap_or(0)),
            "counts" => stored.unwrap_or(0) + 1,
            _ => widget.spec.n,
        };
        usual.maps.apply(pass, config_map("c", n)).await?;
        let password = json!({"metadata": {"name": "s"}, "stringData": {"p": format!("hunter{}", fastrand::u64(..))}});
        let secret = match *bug {
            "new password" => handles.secrets.apply(pass, from(password)).await?,
            _ => handles.secrets.ensure(pass, from(password)).await?,
        };
        let password = String::from_utf8(
            secret
                .object()?
                .data
                .unwrap_or_default()
                .into_values()
                .flat_map(|it| it.0)
                .collect(),
        )?;
        // The runtime masks this, so it breaks no rule.
        pass.event("Connected", &password);
        if *bug == "copies the password" {
            let map = json!({"metadata": {"name": "url"}, "data": {"url": format!("pg://u:{password}@db")}});
            usual.maps.apply(pass, from(map)).await?;
        }
        handles.deployments.apply(pass, deployment()).await?;

        let maps = handles.direct.namespaced(pass, &widget.namespace().unwrap());
        if *bug == "trusts labels" {
            let labelled = ListParams::default().labels(&format!("{DOMAIN}/managed-by"));
            for stray in maps.list(&labelled).await?.iter().filter(|it| it.name_any() != "c") {
                maps.delete(&stray.name_any(), &Default::default()).await?;
            }
        }
        if *bug == "writes at its start" && !handles.has_started.swap(true, Ordering::Relaxed) {
            maps.patch("c", &Default::default(), &Patch::Merge(json!({}))).await?;
        }
        Ok(match *bug {
            "counts" => Outcome::done().recheck_after(std::time::Duration::from_secs(3600)),
            _ => Outcome::done(),
        })
    })
}

fn explorer(cluster: &Cluster, bug: &'static str) -> Explore {
    let declare = move |setup: &mut Setup<_>| Handles {
        usual: usual(setup),
        secrets: setup.owns(),
        deployments: match bug {
            "is always ready" => setup.owns_with(OwnedOptions::default().ready_when(|_| true)),
            _ => setup.owns(),
        },
        direct: setup.direct(["delete", "list", "patch"]),
        has_started: AtomicBool::new(false),
        bug,
    };
    let operator = move || script(Operator::new("planted", DOMAIN).crd::<Widget>(), declare, reconcile);
    Explore::new(cluster, operator).sample(SAMPLE)
}

fn edit(spec: serde_json::Value) -> String {
    format!(
        "{}\n",
        json!({"do": "edit", "object": "Widget a", "patch": {"spec": spec}})
    )
}

fn message(result: Result<()>) -> String {
    format!("{:#}", result.expect_err("the bug was not found"))
}

#[tokio::test]
async fn each_rule_is_broken_by_its_bug_and_by_no_correct_operator() -> Result<()> {
    let cluster = Cluster::start().await?;
    let copy = r#"{"do": "copy", "object": "ConfigMap c", "to": "ConfigMap c-copy"}"#.to_owned() + "\n";
    let bad = edit(json!({"mode": "bad"}));
    explorer(&cluster, "none").replay(&format!("{copy}{bad}")).await?;
    for (bug, steps, expected) in [
        ("counts", "", "ConfigMap c.data.n changes with each retry or recheck"),
        ("stays broken", &bad, "a good spec recovers from a bad one"),
        ("is always ready", "", "Deployment d.status has not rolled out"),
        ("trusts labels", &copy, "ConfigMap c-copy was deleted"),
        ("writes at its start", "", "ConfigMap c was written"),
        ("new password", "", "Secret s"),
        (
            "copies the password",
            "",
            "ConfigMap url has the value of Secret s.data.p",
        ),
    ] {
        let message = message(explorer(&cluster, bug).replay(steps).await);
        // `aHVudGVy` is the start of the password in base64.
        let shows_the_password = message.contains("hunter") || message.contains("aHVudGVy");
        assert!(message.contains(expected) && !shows_the_password, "{bug}: {message}");
    }
    Ok(())
}

#[tokio::test]
async fn an_invariant_sees_a_state_that_passes_and_the_outside_must_be_left_clean() -> Result<()> {
    let cluster = Cluster::start().await?;
    let there_and_back = edit(json!({"n": 7})) + &edit(json!({"n": 1}));
    let guarded = explorer(&cluster, "none").invariant("n is never 7", |snapshot| {
        let maps = snapshot.all::<ConfigMap>()?;
        Ok(ensure!(maps.iter().all(|map| json!(map.data)["n"] != "7"), "it is"))
    });
    assert!(message(guarded.replay(&there_and_back).await).contains("n is never 7:\n    it is"));

    // It is empty only the first time that it is asked about a namespace.
    let asked = RefCell::new(BTreeSet::new());
    let leaking = explorer(&cluster, "none").outside(move |it| json!(!asked.borrow_mut().insert(it.to_owned())));
    assert!(message(leaking.replay("").await).contains("deletion leaves nothing:\n    outside is true"));
    Ok(())
}

#[tokio::test]
async fn a_failure_is_shrunk_and_printed_as_a_test_that_replays_it() -> Result<()> {
    let cluster = Cluster::start().await?;
    let explorer =
        || explorer(&cluster, "never shrinks").edits(|widget: &mut Widget, n| widget.spec.n = (n % 2) as u32);
    let printed = message(explorer().seeds(0..40).steps(4).run().await);
    assert!(printed.contains("ConfigMap c.data.n is"), "{printed}");
    let steps = printed.split_once("r#\"").unwrap().1.split_once("\"#").unwrap().0;
    assert_eq!(steps.trim().lines().count(), 1, "{printed}");
    assert!(message(explorer().replay(steps).await).contains("the result equals a fresh install"));
    explorer().ignore("ConfigMap c.data.n").replay(steps).await
}

#[tokio::test]
async fn histories_run_on_real_rollouts_too() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.simulate_pods().await?;
    let saw_a_pod = Arc::new(AtomicBool::new(false));
    let noted = saw_a_pod.clone();
    let explorer = explorer(&cluster, "none").invariant("pods can be seen", move |snapshot| {
        noted.fetch_or(!snapshot.all::<Pod>()?.is_empty(), Ordering::Relaxed);
        Ok(())
    });
    explorer.seeds(0..4).run().await?;
    Ok(assert!(saw_a_pod.load(Ordering::Relaxed)))
}

#[tokio::test]
async fn an_ensured_child_gets_a_lost_place_annotation_back() -> Result<()> {
    let steps = r#"
        {"do":"remove","field":["metadata","annotations","test.example.com/child"],"object":"Secret s"}
    "#;
    explorer(&Cluster::start().await?, "none").replay(steps).await
}

#[tokio::test]
async fn a_test_that_could_not_fail_is_refused() -> Result<()> {
    let cluster = Cluster::start().await?;
    for (steps, expected) in [
        (
            r#"{"do": "delete", "object": "ConfigMap renamed"}"#,
            "correct it or leave it out",
        ),
        (
            r#"{"do": "orphan", "object": "ConfigMap c"}"#,
            "ConfigMap c is no Target",
        ),
    ] {
        let message = message(explorer(&cluster, "none").replay(steps).await);
        assert!(message.contains(expected), "{message}");
    }
    let operator = || script(Operator::new("idle", DOMAIN).crd::<Widget>(), usual, declare_children);
    Ok(assert!(
        message(Explore::new(&cluster, operator).run().await).contains("give `sample` a Target")
    ))
}

#[tokio::test]
async fn a_field_that_changes_with_each_poll_can_be_ignored() -> Result<()> {
    fn poll<'a>(handles: &'a Usual, _: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
        handles
            .status
            .update(pass, |status| status.note = Some(pass.now().to_string()));
        Box::pin(async { Ok(Outcome::done().recheck_after(std::time::Duration::from_secs(3600))) })
    }
    let cluster = Cluster::start().await?;
    let operator = || script(Operator::new("poller", DOMAIN).crd::<Widget>(), usual, poll);
    Explore::new(&cluster, operator)
        .sample(SAMPLE)
        .ignore("status.note")
        .replay("")
        .await
}

#[tokio::test]
async fn a_kind_without_a_spec_is_edited_but_never_in_its_address() -> Result<()> {
    use kube::api::{ApiResource, GroupVersionKind};
    use kubewright::{Dynamic, Reconciler};
    use parking_lot::Mutex;

    #[derive(Default)]
    struct Seen {
        texts: BTreeSet<String>,
        addresses: BTreeSet<String>,
    }
    struct Memos(Arc<Mutex<Seen>>);
    impl Reconciler for Memos {
        type Target = Dynamic;

        async fn reconcile(&self, memo: &Dynamic, _: &Pass<Dynamic>) -> kubewright::Result<Outcome> {
            let (memo, mut seen) = (json!(**memo), self.0.lock());
            seen.texts.insert(memo["text"].to_string());
            seen.addresses.insert(format!("{} {}", memo["primary"], memo["listen"]));
            Ok(Outcome::done())
        }
    }

    let cluster = Cluster::start().await?;
    let fields = json!({"text": {"type": "string"}, "primary": {"type": "string"}, "listen": {"type": "integer"}});
    let version = json!({"name": "v1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "properties": fields}}});
    let names = json!({"kind": "Memo", "plural": "memos"});
    let spec = json!({"group": DOMAIN, "scope": "Namespaced", "names": names, "versions": [version]});
    let crd = json!({"metadata": {"name": format!("memos.{DOMAIN}")}, "spec": spec});
    cluster.install_crds([from(crd)]).await?;
    let seen = Arc::<Mutex<Seen>>::default();
    let shared = seen.clone();
    let operator = move || {
        Operator::new("memos", DOMAIN).controller("memo", |setup: &mut Setup<Memos>| {
            let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(DOMAIN, "v1", "Memo"));
            setup.target_kind(kind, kube::discovery::Scope::Namespaced);
            Memos(shared.clone())
        })
    };
    let sample = format!(
        "{{apiVersion: {DOMAIN}/v1, kind: Memo, metadata: {{name: m}}, text: a, primary: 127.0.0.1, listen: 5432}}"
    );
    Explore::new(&cluster, operator)
        .sample(&sample)
        .seeds(0..4)
        .run()
        .await?;
    let seen = seen.lock();
    assert!(seen.texts.len() > 1);
    assert_eq!(seen.addresses, [r#""127.0.0.1" 5432"#.to_owned()].into());
    Ok(())
}
