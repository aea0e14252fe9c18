//! The reference operator's users: they create, edit and delete WebApps, and delete their Deployments.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use kubewright_test::Cluster;
use serde_json::{Value, json};

use crate::objects::{Objects, name_of};
use crate::workload::Workload;

const POPULATION: usize = 200;

pub(crate) struct WebApps {
    apps: Objects,
    deployments: Objects,
    images: BTreeMap<String, String>,
}

impl WebApps {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        Self {
            apps: Objects::new(cluster, "demo.example.com", "WebApp", "default"),
            deployments: Objects::new(cluster, "apps", "Deployment", "default"),
            images: BTreeMap::new(),
        }
    }
}

impl Workload for WebApps {
    const PROGRAM: &str = "webapp-operator";
    const PACE: Duration = Duration::from_millis(400);

    async fn step(&mut self, number: u64, random: &mut Rng) -> Result<()> {
        let known = random.choice(self.images.keys()).cloned();
        match (known.filter(|_| self.images.len() >= POPULATION), random.u8(..3)) {
            (Some(name), 0) => {
                self.images.remove(&name);
                self.apps.delete(&name).await
            }
            (Some(name), 1) => self.deployments.delete(&name).await,
            (known, _) => {
                let (name, image) = (known.unwrap_or(format!("app-{number}")), format!("web:{number}"));
                let spec = json!({"image": image, "replicas": 0, "config": {"STEP": number.to_string()}});
                self.images.insert(name.clone(), image);
                self.apps.apply(&name, json!({"spec": spec})).await
            }
        }
    }

    async fn check(&mut self) -> Result<usize> {
        let image = |it: &Value| it["spec"]["template"]["spec"]["containers"][0]["image"].clone();
        let deployments = self.deployments.list().await?;
        let found: Value = deployments.iter().map(|it| (name_of(it), image(it))).collect();
        ensure!(found == json!(self.images), "the Deployments differ from the WebApps");
        self.apps.require_ready(self.images.len()).await?;
        Ok(self.images.len())
    }
}
