//! What `cargo xtask preview` shows of a controller with steps, passwords and work outside the cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::ConfigMap;
use kubewright::kit::GeneratedSecrets;
use kubewright::prelude::*;
use kubewright::{Step, Workflow};
use serde_json::{Value, json};

use crate::bench::{DOMAIN, Widget, config_map};

#[derive(Handles)]
struct Installs {
    secrets: GeneratedSecrets,
    jobs: Owned<Job>,
    maps: Owned<ConfigMap>,
    settings: Watched<ConfigMap>,
    #[handle(setup.workflow("install", [Step::new("migration", Self::migration), Step::new("server", Self::server).requires(["migration"])]))]
    steps: Workflow<Self>,
    #[given]
    has_called_out: Arc<AtomicBool>,
}

impl Installs {
    async fn migration(&self, widget: &Widget, pass: &Pass<Widget>) -> Result<Outcome> {
        let db = Component::new(widget, "db");
        self.secrets.generate(pass, &db, 0).await?;
        self.jobs
            .apply(
                pass,
                db.job(db.pod([container("main", "db:1")]).with_config_map("files", "settings")),
            )
            .await?;
        Ok(Outcome::done())
    }

    async fn server(&self, _: &Widget, pass: &Pass<Widget>) -> Result<Outcome> {
        if self.settings.get(pass, "settings")?.is_none() {
            return Ok(Outcome::waiting("NoSettings", "create them"));
        }
        self.maps.apply(pass, config_map("server", 1)).await?;
        let call = async {
            self.has_called_out.store(true, Ordering::Relaxed);
            Ok::<_, Error>(())
        };
        pass.effect("register it", call).await?;
        Ok(Outcome::done())
    }
}

impl Reconciler for Installs {
    type Target = Widget;

    async fn reconcile(&self, widget: &Widget, pass: &Pass<Widget>) -> Result<Outcome> {
        self.steps.run(self, widget, pass).await
    }
}

#[tokio::test]
async fn a_preview_goes_through_every_step_shows_no_password_and_calls_nothing_outside() {
    let has_called_out = Arc::<AtomicBool>::default();
    let preview = async |objects: &[&Value]| {
        let new = |setup: &mut Setup<Installs>| Installs::new(setup, has_called_out.clone());
        let operator = Operator::new("preview", DOMAIN)
            .crd::<Widget>()
            .controller("widget", new);
        let objects = objects.iter().copied().cloned().collect();
        kubewright::internal::preview(operator, objects).await.unwrap()
    };
    let widget = json!(Widget::new("a", Default::default()));
    let whole = preview(&[&widget, &json!(config_map("settings", 0))]).await;
    assert_eq!(whole.gaps, [""; 0]);
    let of_kind = |kind: &str| whole.children.iter().find(|it| it["kind"] == kind).expect(kind);
    assert_eq!(of_kind("Secret")["data"]["password"], "***");
    assert_eq!(
        of_kind("Job")["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"],
        "settings"
    );
    assert_eq!(of_kind("ConfigMap")["data"]["n"], "1");
    assert!(!has_called_out.load(Ordering::Relaxed));

    let partial = preview(&[&widget]).await;
    assert_eq!(partial.children.len(), 2);
    assert!(
        partial.gaps.concat().contains("NoSettings: step server: create them"),
        "{:?}",
        partial.gaps
    );
}
