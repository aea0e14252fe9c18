//! `cargo xtask churn`: the reference operator under a steady stream of creations, changes, drift and deletions.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use kubewright_test::{Cluster, eventually};
use serde_json::{Value, json};

use crate::checkout::{cargo, repository, run as check, target_directory};

const POPULATION: usize = 200;
const STEP: Duration = Duration::from_millis(50);
const SAMPLES: u32 = 30;
/// How much the last third's median memory may exceed the middle third's.
const GROWTH: f64 = 1.05;

/// Fails unless the operator's memory is flat, and every object has converged at the end.
pub async fn run(minutes: u16) -> Result<()> {
    check(cargo(repository()).args(["build", "--workspace", "--bin=webapp-operator"]))?;
    let cluster = Cluster::start().await?;
    let operator = cluster
        .launch_program(target_directory().join("debug/webapp-operator"))
        .start()
        .await?;
    let api = |group: &str, kind: &str| -> Api<DynamicObject> {
        Api::namespaced_with(
            cluster.client(),
            "default",
            &ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)),
        )
    };
    let apps = api("demo.example.com", "WebApp");
    let deployments = api("apps", "Deployment");
    let mut images = BTreeMap::<String, String>::new();
    let mut memory = Vec::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut pace = tokio::time::interval(STEP);
    let mut steps = 0_u64;
    let started = Instant::now();
    for sample in 1..=SAMPLES {
        while started.elapsed() < Duration::from_secs(60 * u64::from(minutes)) * sample / SAMPLES {
            pace.tick().await;
            steps += 1;
            // No name is used again, so whatever is kept for a deleted object adds up.
            let known = if images.len() < POPULATION {
                None
            } else {
                random.choice(images.keys()).cloned()
            };
            match (known, random.u8(..3)) {
                (Some(name), 0) => {
                    images.remove(&name);
                    apps.delete(&name, &DeleteParams::background()).await?;
                }
                // The operator may not have made it yet.
                (Some(name), 1) => drop(deployments.delete(&name, &DeleteParams::background()).await),
                (known, _) => {
                    let name = known.unwrap_or(format!("app-{steps}"));
                    let image = format!("web:{steps}");
                    let spec = json!({"image": image, "replicas": 0, "config": {"STEP": steps.to_string()}});
                    let app = json!({"apiVersion": "demo.example.com/v1", "kind": "WebApp", "metadata": {"name": name}, "spec": spec});
                    apps.patch(&name, &PatchParams::apply("churn"), &Patch::Apply(app))
                        .await?;
                    images.insert(name, image);
                }
            }
        }
        let resident = operator.metric("process_resident_memory_bytes", &[]).await? / f64::from(1 << 20);
        eprintln!("{sample:2}/{SAMPLES}: {steps} changes, {resident:.1} MiB");
        memory.push(resident);
    }

    eventually(async || {
        let image = |it: &DynamicObject| it.data["spec"]["template"]["spec"]["containers"][0]["image"].clone();
        let found: Value = deployments
            .list(&ListParams::default())
            .await?
            .iter()
            .map(|it| (it.name_any(), image(it)))
            .collect();
        ensure!(found == json!(images), "the Deployments differ from the WebApps");
        for app in apps.list(&ListParams::default()).await? {
            let status = &app.data["status"];
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            let is_ready = conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
            ensure!(
                is_ready && status["observedGeneration"] == json!(app.metadata.generation),
                "{}: {status}",
                app.name_any()
            );
        }
        Ok(())
    })
    .await?;
    let medians = memory.chunks_mut(SAMPLES as usize / 3).map(|third| {
        third.sort_by(f64::total_cmp);
        third[third.len() / 2]
    });
    let medians: Vec<f64> = medians.collect();
    println!(
        "All {} objects converged after {steps} changes. Median MiB by thirds: {medians:.1?}",
        images.len()
    );
    ensure!(
        medians[2] <= medians[1] * GROWTH,
        "the operator's memory is still growing"
    );
    Ok(())
}
