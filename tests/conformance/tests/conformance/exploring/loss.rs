//! `Explore` sees each way in which a naive reconciler loses data, and none in a database that is built from the kit.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::Patch;
use kube::{Resource, ResourceExt};
use kubewright::kit::{Component, ContainerExt, GeneratedSecrets, Jobs, StatefulSets, container, volume_claim};
use kubewright::{Direct, Operator, Outcome, Owned, Pass, Setup};
use kubewright_test::{Cluster, Explore, Result};
use parking_lot::Mutex;
use serde_json::json;

use super::{SAMPLE, edit, message};
use crate::bench::*;

const DELETE_PASSWORD: &str = r#"{"do":"delete","object":"Secret a-password"}"#;
const REPLACE: &str = r#"{"do":"replace","force":false,"object":"Widget a"}"#;
const COPY: &str = r#"{"do":"copy","object":"Widget a","to":"Widget a-copy"}"#;
const VELERO: &str = r#"{"do":"velero-restore","running":true}"#;

/// An outside system: the ID of each thing in it, and what it is known by, for each namespace and name.
type Cloud = Arc<Mutex<BTreeMap<(String, String), (u64, String)>>>;

struct Naive {
    usual: Usual,
    claims: Owned<PersistentVolumeClaim>,
    live_claims: Direct<PersistentVolumeClaim>,
    secrets: Owned<Secret>,
    jobs: Direct<Job>,
    widgets: Direct<Widget>,
    cloud: Cloud,
    bug: &'static str,
}

fn claim(widget: &Widget) -> PersistentVolumeClaim {
    volume_claim(&widget.name_any(), &Quantity("1Gi".into()))
}

/// Kubernetes deletes it once it has ended.
fn load(widget: &Widget) -> Job {
    let part = Component::new(widget, "db").part("load");
    let mut job = part.job(part.pod([container("main", "db:1")]));
    job.spec.get_or_insert_default().ttl_seconds_after_finished = Some(0);
    job
}

impl Naive {
    /// It goes around `Owned`, which would not let the Job run twice.
    async fn start_job(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<()> {
        let mut job = load(widget);
        job.owner_references_mut().extend(widget.controller_owner_ref(&()));
        let jobs = self.jobs.namespaced(pass, &widget.namespace().unwrap());
        Ok(jobs.create(&Default::default(), &job).await.map(drop)?)
    }

    async fn reconcile(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        let (namespace, name) = (widget.namespace().unwrap(), widget.name_any());
        self.claims.ensure(pass, claim(widget)).await?;
        match self.bug {
            "makes a missing password" => {
                let stored = self
                    .secrets
                    .get(pass, "a-password")?
                    .map(|it| it.object())
                    .transpose()?;
                let fresh = ByteString(format!("hunter{}", fastrand::u64(..)).into());
                let data = stored.and_then(|it| it.data).unwrap_or([("p".into(), fresh)].into());
                let secret = json!({"metadata": {"name": "a-password"}, "data": data});
                self.secrets.apply(pass, from(secret)).await?;
            }
            "makes its claim again for a new spec" => {
                let spec = Some(widget.spec.n.to_string());
                let last = widget.status.as_ref().and_then(|status| status.note.clone());
                if last.is_some() && last != spec {
                    let claims = self.live_claims.namespaced(pass, &namespace);
                    claims.delete(&name, &Default::default()).await?;
                }
                self.usual.status.update(pass, |status| status.note = spec);
            }
            "notes its Job in the status" if widget.status.as_ref().is_none_or(|status| status.note.is_none()) => {
                self.start_job(widget, pass).await?;
                self.usual
                    .status
                    .update(pass, |status| status.note = Some("run".into()));
            }
            "notes its Job in an annotation" => {
                let widgets = self.widgets.namespaced(pass, &namespace);
                if !widgets.get(&name).await?.annotations().contains_key("loaded") {
                    self.start_job(widget, pass).await?;
                    let note = Patch::Merge(json!({"metadata": {"annotations": {"loaded": "yes"}}}));
                    widgets.patch(&name, &Default::default(), &note).await?;
                }
            }
            "knows its bucket by uid" | "knows its bucket by spec" => {
                let mark = match self.bug {
                    "knows its bucket by uid" => widget.uid().unwrap(),
                    _ => widget.spec.n.to_string(),
                };
                let mut cloud = self.cloud.lock();
                let key = (namespace, name);
                if cloud.get(&key).is_none_or(|(_, known_by)| *known_by != mark) {
                    cloud.insert(key, (fastrand::u64(..), mark));
                }
            }
            _ => {}
        }
        Ok(Outcome::done())
    }
}

async fn cleanup(script: &Script<Naive>, widget: &Widget, _: &Pass<Widget>) -> kubewright::Result<Outcome> {
    let key = (widget.namespace().unwrap(), widget.name_any());
    script.handles.cloud.lock().remove(&key);
    Ok(Outcome::done())
}

fn naive(cluster: &Cluster, bug: &'static str) -> Explore {
    let cloud = Cloud::default();
    let observed = cloud.clone();
    let operator = move || {
        let declare = |setup: &mut Setup<_>| Naive {
            usual: usual(setup.finalizer("cloud", cleanup)),
            claims: setup.owns(),
            live_claims: setup.direct(["delete"]),
            secrets: setup.owns(),
            jobs: setup.direct(["create"]),
            widgets: setup.direct(["get", "patch"]),
            cloud: cloud.clone(),
            bug,
        };
        let operator = Operator::new("naive", DOMAIN).crd::<Widget>();
        script(operator, declare, |it, widget, pass| {
            Box::pin(it.reconcile(widget, pass))
        })
    };
    let held = move |namespace: &str| {
        let cloud = observed.lock();
        let here = cloud.iter().filter(|((of, _), _)| of == namespace);
        here.map(|((_, name), (id, _))| (name.clone(), json!({"id": id})))
            .collect()
    };
    Explore::new(cluster, operator).sample(SAMPLE).outside(held)
}

async fn assert_loses(cluster: &Cluster, bug: &'static str, steps: &str, expected: &str) {
    // What excuses a difference from a fresh install excuses no loss.
    let message = message(naive(cluster, bug).ignore(expected).replay(steps).await);
    let expected = format!("breaks the rule that data survives:\n    {expected}");
    // `aHVudGVy` is the start of the password in base64.
    let shows_the_password = message.contains("hunter") || message.contains("aHVudGVy");
    assert!(message.contains(&expected) && !shows_the_password, "{bug}: {message}");
}

#[tokio::test]
async fn a_password_or_a_claim_that_is_made_anew_is_found() -> Result<()> {
    let cluster = Cluster::start().await?;
    let bug = "makes a missing password";
    assert_loses(&cluster, bug, DELETE_PASSWORD, "Secret a-password.data.p").await;
    let edited = edit(json!({"n": 2}));
    assert_loses(
        &cluster,
        "makes its claim again for a new spec",
        &edited,
        "PersistentVolumeClaim a",
    )
    .await;
    let disposable = naive(&cluster, bug).disposable("Secret a-password");
    disposable
        .ignore("Secret a-password.data")
        .replay(DELETE_PASSWORD)
        .await
}

#[tokio::test]
async fn a_job_that_runs_again_or_is_skipped_by_a_copy_is_found() -> Result<()> {
    let cluster = Cluster::start().await?;
    assert_loses(&cluster, "notes its Job in the status", VELERO, "Job a-load").await;
    assert_loses(&cluster, "notes its Job in an annotation", REPLACE, "Job a-load").await;
    let skipped = message(naive(&cluster, "notes its Job in an annotation").replay(COPY).await);
    assert!(skipped.contains("Widget a-copy has run 0 Jobs"), "{skipped}");
    Ok(())
}

#[tokio::test]
async fn an_outside_resource_that_is_replaced_is_found() -> Result<()> {
    let cluster = Cluster::start().await?;
    assert_loses(&cluster, "knows its bucket by uid", VELERO, "outside.a.id").await;
    assert_loses(
        &cluster,
        "knows its bucket by spec",
        &edit(json!({"n": 2})),
        "outside.a.id",
    )
    .await;
    Ok(())
}

struct Database {
    secrets: GeneratedSecrets,
    jobs: Jobs,
    sets: StatefulSets,
}

impl Database {
    /// It is loaded once, and migrated before each version, which is `n`.
    async fn reconcile(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        let servers = Component::new(widget, "db");
        let image = format!("db:{}", widget.spec.n);
        let migration = servers.part(&format!("migrate-{}", widget.spec.n));
        let migration = migration.job(migration.pod([container("main", &image)]));
        let loaded = self.jobs.run_once(pass, load(widget)).await?;
        let prepared = loaded.and(self.jobs.run_once(pass, migration).await?);
        if !prepared.is_done() {
            return Ok(prepared);
        }
        let rotation = u32::try_from(widget.spec.children.len())?;
        let password = self.secrets.generate(pass, &servers.part("password"), rotation).await?;
        let server = container("main", &image).with_secret_env("PASSWORD", &password.current());
        let set = servers.stateful_set(1, servers.pod([server]), [claim(widget)]);
        Ok(self.sets.apply(pass, set).await?.1)
    }
}

fn database(cluster: &Cluster) -> Explore {
    let declare = |setup: &mut Setup<_>| {
        setup.status::<WidgetStatus>();
        Database {
            secrets: GeneratedSecrets::new(setup),
            jobs: Jobs::new(setup),
            sets: StatefulSets::new(setup),
        }
    };
    let operator = move || {
        let operator = Operator::new("database", DOMAIN).crd::<Widget>();
        script(operator, declare, |it, widget, pass| {
            Box::pin(it.reconcile(widget, pass))
        })
    };
    let edit = |widget: &mut Widget, random: u64| match random % 2 {
        0 => widget.spec.n += 1,
        _ => widget.spec.children.push("rotation".into()),
    };
    Explore::new(cluster, operator).sample(SAMPLE).edits(edit)
}

#[tokio::test]
async fn a_database_of_the_kit_loses_nothing_at_the_steps_that_catch_the_naive() -> Result<()> {
    let upgrade = edit(json!({"n": 2}));
    let rotate = edit(json!({"children": ["rotation"]}));
    let steps = [REPLACE, COPY, &upgrade, &rotate, VELERO, REPLACE, DELETE_PASSWORD];
    database(&Cluster::start().await?).replay(&steps.join("\n")).await
}

#[tokio::test]
async fn explore_a_database_of_the_kit() -> Result<()> {
    database(&Cluster::start().await?).seeds(0..12).run().await
}
