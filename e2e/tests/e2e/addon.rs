//! A real add-on as a set of manifests. It is the reference operator, which makes a certificate, puts the CA into its own webhook
//! configurations and CRD, and converts between versions.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kubewright::{ManifestOptions, Manifests, Outcome, Pass, Reconciler, Runtime, Setup, WatchOptions};
use kubewright_test::{Cluster, Result, eventually};
use kubewright_tools::Tool;
use serde_json::json;
use webapp_api::v1::WebApp;

use crate::install::undeploy;
use crate::{image, kubectl, operator_namespace, ready_webapp, run, xtask};

const TARGET: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: add-on, labels: {example.com/add-on: 'true'}}}";

/// It installs the add-on for as long as the ConfigMap is there, and says how far it has got in an Event.
struct Installer(Manifests);

impl Reconciler for Installer {
    type Target = ConfigMap;

    async fn reconcile(&self, _: &ConfigMap, pass: &Pass<ConfigMap>) -> kubewright::Result<Outcome> {
        let outcome = self.0.apply(pass, self.0.set()).await?;
        if outcome.is_done() {
            pass.event("Installed", "every stage is applied");
        }
        Ok(outcome)
    }
}

/// The chart as its users would render it, with a placeholder for the CA as many published files have.
async fn install_file() -> Result<String> {
    let (namespace, image) = (operator_namespace(), image());
    let tag = image.rsplit(':').next().unwrap();
    let line = format!("template it deploy/chart -n {namespace} --set image.tag={tag}");
    let mut file = String::new();
    for line in run(Tool::HELM.path().await?, &line).await?.lines() {
        file += &format!("{line}\n");
        if let Some(start) = line.strip_suffix("clientConfig:") {
            file += &format!("{}  caBundle: Cg==\n", start.replace('-', " "));
        }
    }
    assert!(file.contains("Cg=="));
    Ok(format!(
        "{file}\n---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}"
    ))
}

#[tokio::test]
#[ignore = "needs `cargo xtask e2e`"]
async fn an_add_on_that_sets_up_its_own_webhooks_is_installed_and_removed() -> Result<()> {
    let cluster = Cluster::e2e().await?;
    undeploy("--delete-crds").await?;
    let (home, file) = (cluster.sandbox().await?, install_file().await?);
    let installer = Runtime::new("installer", "example.com").controller("add-on", |setup: &mut Setup<Installer>| {
        setup.target_options(WatchOptions::default().labels("example.com/add-on"));
        let options = ManifestOptions::default().other_namespaces().adopt();
        Installer(setup.manifests_with(&[("chart.yaml", file.as_bytes())], options))
    });
    let running = tokio::spawn(installer.run(cluster.client(), std::future::pending()));
    home.apply_yaml(TARGET).await?;
    eventually(async || {
        let events = json!(home.events("add-on").await?).to_string();
        anyhow::ensure!(events.contains("Installed"), "{events}");
        Ok(())
    })
    .await?;

    let tenant = eventually(async || ready_webapp(&cluster).await).await?;
    let refusal = tenant
        .patch::<WebApp>("web", json!({"spec": {"image": "web"}}))
        .await
        .unwrap_err();
    assert!(format!("{refusal:#}").contains("denied the request"), "{refusal:#}");
    assert!(tenant.get::<webapp_api::v1alpha1::WebApp>("web").await?.is_some());
    let policies = kubectl("get validatingwebhookconfigurations -o jsonpath={..failurePolicy}").await?;
    assert!(policies.contains("Fail") && !policies.contains("Ignore"), "{policies}");
    assert!(!json!(home.events("add-on").await?).to_string().contains("RewriteLoop"));

    home.delete::<ConfigMap>("add-on").await?;
    home.wait_gone::<ConfigMap>("add-on").await?;
    let served = kubectl("get crd webapps.demo.example.com -o jsonpath={.spec.versions[*].served}").await?;
    assert!(served.contains("false"), "{served}");
    tenant.delete::<Namespace>(tenant.name()).await?;
    tenant.wait_gone::<Namespace>(tenant.name()).await?;
    running.abort();
    kubectl("delete crd webapps.demo.example.com").await?;
    xtask(&format!("deploy --image {}", image())).await.map(drop)
}
