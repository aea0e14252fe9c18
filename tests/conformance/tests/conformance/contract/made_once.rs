//! A Secret, a claim or a Job that was made once is not made again.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kubewright::kit::{Component, ContainerExt, GeneratedSecrets, StatefulSets, container, volume_claim};
use kubewright::{Manifests, Outcome, Owned, Pass, Reconciler, Setup, Singleton};
use kubewright_test::{Result, Running};
use serde_json::{Value, json};

use super::scene::*;
use crate::bench::*;
use crate::kit::simulated_bench;

fn creations(operator: &Running, resource: &str) -> usize {
    writes(operator, resource)
        .iter()
        .filter(|it| it.ends_with("201"))
        .count()
}

#[tokio::test]
async fn a_lost_secret_is_waited_for_until_it_is_back_or_a_new_one_is_asked_for() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start_plain().await?;
    let key = object("Secret", "key", json!({"stringData": {"key": "1"}}));
    bench.declare("a", &[&key]).await?;
    let saved = exported(&bench.live(&key).await?);
    let lose = async || {
        bench.delete::<Secret>("key").await?;
        bench.wait_passes("a", |_| true).await?;
        bench.wait_until_idle(&operator).await?;
        assert_eq!(creations(&operator, "secrets"), 1);
        bench.wait_condition::<Widget>("a", "Ready", "SecretLost").await
    };
    lose().await?;
    bench.create_as("velero", &saved).await?;
    bench.wait_ready::<Widget>("a").await?;

    let said = message(&lose().await?, "Ready");
    let note = format!("{DOMAIN}/note.made.key");
    let command = format!("kubectl annotate -n {} widgets.{DOMAIN} 'a' {note}-", bench.name());
    assert!(said.contains(&command), "{said}");
    bench
        .patch::<Widget>("a", json!({"metadata": {"annotations": {note: null}}}))
        .await?;
    bench.wait_for("key", |_: &Secret| true).await?;
    bench.wait_ready::<Widget>("a").await.map(drop)
}

#[tokio::test]
async fn a_lost_claim_is_not_made_again_until_a_person_asks() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start_plain().await?;
    bench.declare("a", &[&claim("data")]).await?;
    let unprotected = json!({"metadata": {"finalizers": null}});
    bench
        .patch::<PersistentVolumeClaim>("data", unprotected.clone())
        .await?;
    bench.delete::<PersistentVolumeClaim>("data").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(creations(&operator, "persistentvolumeclaims"), 1);

    let said = message(&bench.wait_condition("a", "Ready", "ClaimLost").await?, "Ready");
    let note = format!("{DOMAIN}/note.claim.data");
    assert!(said.contains(&format!("'a' {note}-")), "{said}");
    let removal = json!({"metadata": {"annotations": {note: null}}});
    bench.patch::<Widget>("a", removal).await?;
    bench.wait_ready::<Widget>("a").await?;
    assert_eq!(creations(&operator, "persistentvolumeclaims"), 2);

    // One that went while it was not declared is no loss, even if the first try to make it again fails.
    bench.declare("a", &[]).await?;
    bench.patch::<PersistentVolumeClaim>("data", unprotected).await?;
    bench.delete::<PersistentVolumeClaim>("data").await?;
    bench.wait_until_idle(&operator).await?;
    let refused = with(&claim("data"), json!({"spec": {"accessModes": null}}));
    bench.reach("a", spec(&[&refused]), "False").await?;
    bench.declare("a", &[&claim("data")]).await.map(drop)
}

struct Installer(Owned<Secret>, String);

impl Reconciler for Installer {
    type Target = Singleton;

    async fn reconcile(&self, _: &Singleton, pass: &Pass<Singleton>) -> kubewright::Result<Outcome> {
        let ensure = |name| {
            self.0
                .ensure(pass, from(json!({"metadata": {"namespace": self.1, "name": name}})))
        };
        // Neither note may take the other's place.
        tokio::try_join!(ensure("key"), ensure("other"))?;
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn a_singletons_lost_secret_is_not_made_again() -> Result<()> {
    let bench = Bench::new().await?;
    let start = async || {
        let new = |setup: &mut Setup<Installer>| Installer(setup.owns(), bench.name().to_owned());
        bench
            .launch(bench.operator().controller("installer", new))
            .start()
            .await
    };
    let mut first = start().await?;
    bench.wait_for("key", |_: &Secret| true).await?;
    bench.wait_until_idle(&first).await?;
    first.stop().await?;
    for name in ["key", "other"] {
        bench.delete::<Secret>(name).await?;
    }
    let second = start().await?;
    crate::signs::wait_for_metric(&second, "controller_runtime_reconcile_total", &[], |n| n > 0.0).await?;
    assert_eq!(creations(&second, "secrets"), 0);
    Ok(())
}

#[tokio::test]
async fn old_claims_get_no_new_password_unless_it_is_rotated() -> Result<()> {
    let bench = simulated_bench().await?;
    let declare = |setup: &mut Setup<_>| (GeneratedSecrets::new(setup), StatefulSets::new(setup), usual(setup));
    let started = bench.start(
        declare,
        |(secrets, sets, _): &(GeneratedSecrets, StatefulSets, Usual), widget, pass| {
            Box::pin(async move {
                let db = Component::new(widget, "db");
                let password = secrets.generate(pass, &db.part("password"), widget.spec.n).await?;
                let pod = db.pod([container("main", "db:1").with_secret_env("PASSWORD", &password.current())]);
                let claims = [volume_claim("data", &Quantity("1Gi".into()))];
                Ok(sets.apply(pass, db.stateful_set(1, pod, claims)).await?.1)
            })
        },
    );
    let operator = started.await?;
    bench.reach("a", json!({"n": 1}), "True").await?;
    bench.delete::<Secret>("a-password").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(creations(&operator, "secrets"), 1);
    bench.wait_condition::<Widget>("a", "Ready", "SecretLost").await?;
    bench.reach("a", json!({"n": 2}), "True").await?;
    assert_eq!(creations(&operator, "secrets"), 2);

    // A Target that comes from Git again has no notes, and only the claim remembers.
    let claim = bench.get::<PersistentVolumeClaim>("data-a-0").await?.unwrap();
    assert_eq!(
        claim.annotations()["argocd.argoproj.io/sync-options"],
        "Prune=false,Delete=false"
    );
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<k8s_openapi::api::apps::v1::StatefulSet>("a").await?;
    bench.delete::<Secret>("a-password").await?;
    bench.wait_until_idle(&operator).await?;
    let said = message(&bench.reach("a", json!({"n": 2}), "SecretLost").await?, "Ready");
    assert!(said.contains("data-a-0"), "{said}");
    bench.delete::<PersistentVolumeClaim>("data-a-0").await?;
    bench.wait_ready::<Widget>("a").await.map(drop)
}

fn job(name: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "migrate:1"}]});
    object(
        "Job",
        name,
        json!({"spec": {"ttlSecondsAfterFinished": 0, "template": {"spec": pod}}}),
    )
}

#[tokio::test]
async fn a_job_runs_once_however_it_is_declared() -> Result<()> {
    let bench = simulated_bench().await?;
    bench.hold_jobs()?;
    let declare = |setup: &mut Setup<_>| {
        let shipped = setup.manifests(&[("job.yaml", job("shipped").to_string().as_bytes())]);
        (setup.owns(), shipped, usual(setup))
    };
    let started = bench.start(
        declare,
        |(jobs, shipped, _): &(Owned<Job>, Manifests, Usual), _, pass| {
            Box::pin(async move {
                jobs.apply(pass, from(job("applied"))).await?;
                jobs.ensure(pass, from(job("ensured"))).await?;
                shipped.apply(pass, shipped.set()).await
            })
        },
    );
    let operator = started.await?;
    bench.set("a", json!({})).await?;
    let names = ["applied", "ensured", "shipped"];
    for name in names {
        let stored: Job = bench.wait_for(name, |_| true).await?;
        assert!(json!(stored)["spec"]["ttlSecondsAfterFinished"].is_null(), "{name}");
        bench.succeed_job(name).await?;
    }
    bench.wait_ready::<Widget>("a").await?;
    // A restore leaves finished Jobs out, and people tidy them away.
    for name in names {
        bench.delete::<Job>(name).await?;
    }
    bench.reach("a", json!({"n": 1}), "True").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(creations(&operator, "jobs"), 3);

    let note = format!("{DOMAIN}/note.job.applied");
    bench
        .patch::<Widget>("a", json!({"metadata": {"annotations": {note: null}}}))
        .await?;
    bench.wait_for("applied", |_: &Job| true).await?;
    bench.wait_until_idle(&operator).await?;
    bench.delete::<Job>("applied").await?;
    bench.wait_condition::<Widget>("a", "Ready", "JobLost").await?;
    assert_eq!(creations(&operator, "jobs"), 4);
    Ok(())
}

#[tokio::test]
async fn a_target_that_is_created_again_makes_no_new_secret_for_its_old_claim() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start_plain().await?;
    let key = |name| object("Secret", name, json!({"stringData": {"key": "1"}}));
    let (kept, lost, data) = (key("kept"), key("lost"), claim("data"));
    bench.declare("a", &[&kept, &lost, &data]).await?;
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    bench.wait_until_idle(&operator).await?;
    bench.delete::<Secret>("lost").await?;
    // The API server keeps times to the second.
    let made: PersistentVolumeClaim = bench.get("data").await?.unwrap();
    let second = |time: k8s_openapi::jiff::Timestamp| time.as_second();
    let is_later = || second(k8s_openapi::jiff::Timestamp::now()) > second(made.creation_timestamp().unwrap().0);
    kubewright_test::eventually(async || Ok(anyhow::ensure!(is_later()))).await?;

    let said = message(
        &bench.reach("a", spec(&[&kept, &lost, &data]), "SecretLost").await?,
        "Ready",
    );
    let note = format!("{DOMAIN}/note.made.lost");
    assert!(
        said.contains("PersistentVolumeClaim") && said.contains(&format!("{note}=new")),
        "{said}"
    );
    assert_eq!(creations(&operator, "secrets"), 2);
    bench
        .patch::<Widget>("a", json!({"metadata": {"annotations": {note: "new"}}}))
        .await?;
    bench.wait_ready::<Widget>("a").await?;
    // A Secret that a later spec or release adds has never opened anything.
    bench
        .declare("a", &[&kept, &lost, &data, &key("added")])
        .await
        .map(drop)
}
