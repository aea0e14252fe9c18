//! Whether a kind's Rust type and the API server agree about its values.

use anyhow::{Context, ensure};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, PostParams};
use kubewright::Version;
use kubewright_schema::{cases, random};
use serde_json::{Value, json};

use crate::{Result, Sandbox};

const RANDOM_CASES: u64 = 60;
/// A pod template has thousands of extremes, so only this many are sent.
const EXTREME_CASES: usize = 300;

impl Sandbox {
    /// Asserts that the API server keeps generated values of `K` unchanged, and accepts nothing that `K` cannot read.
    ///
    /// The specs are the schema's extremes, random values, and damaged copies of those. They are sent as dry runs, so
    /// nothing is stored. The CRD must be installed, and its webhooks should not be.
    pub async fn assert_storable<K: Version>(&self) -> Result<()> {
        let crd = kubewright_api::crd::<K>()?.spec;
        let resource = ApiResource::erase::<K>(&());
        let schema = json!(crd.versions)[0]["schema"]["openAPIV3Schema"].take();
        let api: Api<DynamicObject> = match &*crd.scope {
            "Cluster" => Api::all_with(self.client(), &resource),
            _ => Api::namespaced_with(self.client(), self.name(), &resource),
        };
        let dry_run = PostParams {
            dry_run: true,
            field_manager: None,
        };
        let store = async |spec: &Value| {
            let object = DynamicObject::new("generated", &resource).data(json!({"spec": spec}));
            api.create(&dry_run, &object)
                .await
                .map(|mut stored| stored.data["spec"].take())
        };
        let read = |spec: &Value| {
            let object: K = serde_path_to_error::deserialize(json!({"metadata": {}, "spec": spec}))?;
            anyhow::Ok(serde_json::to_value(object)?["spec"].take())
        };
        let mut kept = 0;
        let mut refusal = None;
        for (origin, sent) in specs(&schema["properties"]["spec"]) {
            let Ok(stored) = store(&sent).await.map_err(|error| refusal = Some(error)) else {
                continue;
            };
            let value = read(&stored).with_context(|| format!("{origin}: the API server accepts {stored:#}"))?;
            let back = store(&value).await;
            let back = back.with_context(|| format!("{origin}: the API server refuses {value:#}"))?;
            // A type may round what it reads, as kube's Duration does, so both sides are read as often.
            ensure!(
                read(&back)? == read(&value)?,
                "{origin}: {value:#}\ncomes back as {back:#}"
            );
            kept += 1;
        }
        ensure!(
            kept >= RANDOM_CASES / 10,
            "nearly every generated value was refused, as in: {refusal:?}"
        );
        Ok(())
    }
}

/// Each with a word on where it came from.
fn specs(schema: &Value) -> Vec<(String, Value)> {
    let mut extremes = cases(schema);
    fastrand::Rng::with_seed(0).shuffle(&mut extremes);
    extremes.truncate(EXTREME_CASES);
    let mut all: Vec<_> = extremes
        .into_iter()
        .map(|(path, spec)| (format!("an extreme of spec.{path}"), spec))
        .collect();
    for seed in 0..RANDOM_CASES {
        let mut source = fastrand::Rng::with_seed(seed);
        let spec = random::value(schema, &mut source);
        all.push((format!("seed {seed}"), random::damaged(spec.clone(), &mut source)));
        all.push((format!("seed {seed}"), spec));
    }
    all
}
