//! Secrets and ConfigMaps that a spec names, and generated passwords.

use k8s_openapi::api::core::v1::{ConfigMap, PodTemplate, Secret};
use kube::ResourceExt;
use kubewright::kit::{Component, ConfigMapKey, ConfigMaps, ContainerExt, GeneratedSecrets, SecretKey, container};
use kubewright::{Outcome, Owned, Setup};
use kubewright_test::{Result, Running};
use serde_json::{Value, json};

use crate::bench::*;

async fn start(bench: &Bench) -> Result<Running> {
    type Handles = (GeneratedSecrets, ConfigMaps, Owned<PodTemplate>, Usual);
    let declare = |setup: &mut Setup<_>| {
        (
            GeneratedSecrets::new(setup),
            ConfigMaps::new(setup),
            setup.owns(),
            usual(setup),
        )
    };
    let started = bench.start(declare, |(secrets, maps, templates, usual): &Handles, widget, pass| {
        Box::pin(async move {
            let part = Component::new(widget, "db");
            if widget.spec.mode == "generate" {
                secrets.generate(pass, &part, widget.spec.n).await?;
                return Ok(Outcome::done());
            }
            let (secret, map) = (SecretKey::new("s", "k"), ConfigMapKey::new("m", "k"));
            let pod = part.pod([container("main", "db:1")
                .with_secret_env("S", &secret)
                .with_config_env("M", &map)]);
            let pod = secrets.restart_on_change(pass, &part, pod).await?;
            let template = Some(maps.restart_on_change(pass, &part, pod).await?);
            let metadata = part.metadata();
            templates.apply(pass, PodTemplate { metadata, template }).await?;
            let lengths = (
                secrets.read(pass, &secret).await?.len(),
                maps.read(pass, &map).await?.len(),
            );
            usual
                .status
                .update(pass, |status| status.note = Some(format!("{lengths:?}")));
            Ok(Outcome::done())
        })
    });
    started.await
}

fn checksums(template: &PodTemplate) -> Value {
    json!(template.template)["metadata"]["annotations"].clone()
}

#[tokio::test]
async fn what_is_missing_is_named_and_only_a_used_key_restarts_pods() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = start(&bench).await?;
    let says = async |text: &str| {
        bench
            .wait_for("a", |widget: &Widget| json!(widget.status).to_string().contains(text))
            .await
    };
    let set_secret = async |data| {
        bench
            .apply::<Secret>(&from(json!({"metadata": {"name": "s"}, "stringData": data})))
            .await
    };
    bench.reach("a", json!({}), "SecretMissing").await?;
    says("there is no Secret s in this namespace; create it with the key k").await?;
    set_secret(json!({"other": "1"})).await?;
    says("the Secret s has no key k").await?;
    set_secret(json!({"k": "weak"})).await?;
    bench.wait_condition::<Widget>("a", "Ready", "ConfigMapMissing").await?;
    bench
        .apply::<ConfigMap>(&from(json!({"metadata": {"name": "m"}, "data": {"k": "1"}})))
        .await?;
    says("(4, 1)").await?;
    bench.reach("b", json!({}), "True").await?;
    let of = async |name| anyhow::Ok(checksums(&bench.get(name).await?.unwrap()));
    let first = of("a").await?;
    // If a later release had another checksum for the same data, it would restart the pods.
    assert_eq!(
        first["checksum/config-maps"],
        "f94e1fbaa0340d2a08eacc2b7b4f552ef0bf8e34dca535f8d1eed0d86114249b"
    );
    assert_ne!(
        first["checksum/secrets"],
        of("b").await?["checksum/secrets"],
        "the checksum has no key"
    );

    // A restore gives the Secret a new uid and version.
    bench.delete::<Secret>("s").await?;
    set_secret(json!({"k": "weak", "other": "2"})).await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(of("a").await?, first);

    let reads = || {
        operator
            .requests()
            .unwrap()
            .iter()
            .filter(|it| it.verb() == "get" && it.name() == "s")
            .count()
    };
    let before = reads();
    set_secret(json!({"k": "strong"})).await?;
    bench.patch::<ConfigMap>("m", json!({"data": {"k": "22"}})).await?;
    says("(6, 2)").await?;
    bench.wait_until_idle(&operator).await?;
    let second = of("a").await?;
    for checksum in ["checksum/secrets", "checksum/config-maps"] {
        assert_ne!(second[checksum], first[checksum]);
    }
    assert_eq!(reads() - before, 1, "two Targets and their passes share one read");
    Ok(())
}

#[tokio::test]
async fn a_password_rotates_once_for_each_higher_number_and_outlives_its_target() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = start(&bench).await?;
    let at = async |rotation: u32| {
        bench
            .reach("a", json!({"mode": "generate", "n": rotation}), "True")
            .await?;
        anyhow::Ok(bench.get::<Secret>("a").await?.unwrap().data.unwrap())
    };
    let first = at(1).await?;
    assert_eq!(first["password"].0.len(), 48);
    let second = at(3).await?;
    assert!(second["previous"] == first["password"] && second["password"] != first["password"]);
    assert!(at(2).await? == second && at(3).await? == second);
    bench.wait_event("a", "is at rotation 3").await?;

    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    bench
        .patch::<Secret>("a", json!({"metadata": {"labels": null}}))
        .await?;
    assert!(at(3).await? == second);
    assert!(!bench.get::<Secret>("a").await?.unwrap().labels().is_empty());
    Ok(())
}
