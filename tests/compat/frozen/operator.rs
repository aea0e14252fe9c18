//! The operator that stored `stored/0.1.0.json`. Edit it as the upgrade steps say, but keep what it declares.

use std::time::Duration;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentStatus};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::{CustomResource, ResourceExt};
use kubewright::axum::{Router, routing::get};
use kubewright::prometheus_client::metrics::counter::Counter;
use kubewright::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{from_value, json};

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "frozen.example.com",
    version = "v1",
    kind = "Site",
    namespaced,
    status = "SiteStatus"
)]
#[kube(schema = "disabled", derive = "JsonSchema")]
pub struct SiteSpec {
    image: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct SiteStatus {
    #[serde(default)]
    pods: i32,
    #[serde(flatten)]
    standard: StandardStatus,
}

mod old {
    use super::*;

    #[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
    #[kube(
        group = "frozen.example.com",
        version = "v1alpha1",
        kind = "Site",
        namespaced,
        status = "SiteStatus"
    )]
    #[kube(schema = "disabled", derive = "JsonSchema")]
    pub struct SiteSpec {
        container: String,
    }

    impl From<Site> for super::Site {
        fn from(Site { metadata, spec, status }: Site) -> Self {
            Self {
                metadata,
                spec: super::SiteSpec { image: spec.container },
                status,
            }
        }
    }

    impl From<super::Site> for Site {
        fn from(super::Site { metadata, spec, status }: super::Site) -> Self {
            Self {
                metadata,
                spec: SiteSpec { container: spec.image },
                status,
            }
        }
    }
}

#[derive(clap::Args)]
struct Flags {
    #[arg(long, default_value = "hello")]
    greeting: String,
}

struct Sites {
    deployments: Owned<Deployment>,
    passwords: Owned<Secret>,
    listings: Owned<ConfigMap>,
    accounts: Watched<ServiceAccount>,
    account_fields: Fields<ServiceAccount>,
    own_fields: Fields<Site>,
    status: Status<SiteStatus>,
    actions: Actions,
    flags: Shared<Flags>,
    workflow: Workflow<Self>,
}

impl Sites {
    fn new(setup: &mut Setup<Self>, flags: Shared<Flags>) -> Self {
        let backoff = Backoff::exponential(Duration::from_millis(50), Duration::from_secs(5));
        setup
            .workers(2)
            .backoff(backoff)
            .timestamp_metrics()
            .finalizer("farewell", Self::farewell);
        let steps = [
            Step::new("settings", Self::settings),
            Step::new("pods", Self::pods).requires(["settings"]),
        ];
        Self {
            deployments: setup.owns(),
            passwords: setup.owns_with(OwnedOptions::default().retain(true)),
            listings: setup.owns_with(OwnedOptions::default().other_namespaces()),
            accounts: setup.watches(),
            account_fields: setup.fields(WatchOptions::default()),
            own_fields: setup.target_fields(),
            status: setup.status(),
            actions: setup.actions(ActionOptions::default()),
            flags,
            workflow: setup.workflow("site", steps),
        }
    }

    async fn settings(&self, site: &Site, pass: &Pass<Site>) -> Result<Outcome> {
        let (name, greeting) = (site.name_any(), self.flags.get().await.greeting.clone());
        let Some(account) = self.accounts.get(pass, "site")? else {
            return Ok(Outcome::waiting("NoAccount", "create the ServiceAccount `site`"));
        };
        self.account_fields
            .apply(pass, &account, json!({"metadata": {"labels": {&name: "user"}}}))
            .await?;
        self.own_fields
            .apply(pass, site, json!({"metadata": {"annotations": {"greeting": greeting}}}))
            .await?;
        let password = json!({"metadata": {"name": name}, "stringData": {"password": site.uid()}});
        self.passwords.ensure(pass, from_value(password)?).await?;
        let listing = json!({"metadata": {"name": name, "namespace": "default"}, "data": {"image": site.spec.image}});
        self.listings.apply(pass, from_value(listing)?).await?;
        Ok(Outcome::done())
    }

    async fn pods(&self, site: &Site, pass: &Pass<Site>) -> Result<Outcome> {
        let labels = json!({"site": site.name_any()});
        let container = json!({"name": "web", "image": site.spec.image, "resources": {"limits": {"cpu": "1000m"}}});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        let deployment = from_value(json!({"metadata": {"name": site.name_any()}, "spec": spec}))?;
        let rollout: DeploymentStatus = self.deployments.apply(pass, deployment).await?.status()?;
        self.status
            .update(pass, |status| status.pods = rollout.ready_replicas.unwrap_or(0));
        self.status
            .set_condition(pass, "Serving", rollout.ready_replicas.is_some(), "Counted", "");
        Ok(Outcome::done())
    }

    async fn farewell(&self, _: &Site, pass: &Pass<Site>) -> Result<Outcome> {
        pass.event("Farewell", "the site is going");
        Ok(Outcome::done())
    }
}

impl Reconciler for Sites {
    type Target = Site;

    async fn reconcile(&self, site: &Site, pass: &Pass<Site>) -> Result<Outcome> {
        if self.actions.declare(pass, "warm-up", WarmUp) == ActionState::TimedOut {
            return Err(Error::terminal("it stayed cold").reason("Cold"));
        }
        self.workflow.run(self, site, pass).await
    }
}

struct WarmUp;

impl Action for WarmUp {
    async fn run(&self) -> Result<()> {
        Ok(())
    }
}

struct Tagged;

impl Mutator for Tagged {
    type Object = Site;

    async fn mutate(&self, site: &mut Site, review: &Review<Site>) -> Result<(), Denial> {
        if review.operation() == Operation::Create && !site.spec.image.contains(':') {
            site.spec.image += ":1";
        }
        Ok(())
    }
}

impl Validator for Tagged {
    type Object = Site;

    fn options(&self) -> HookOptions {
        HookOptions::default()
            .timeout(Duration::from_secs(20))
            .object_selector("!unchecked")
    }

    async fn validate(&self, site: &Site, _: &Review<Site>) -> Result<(), Denial> {
        let image = &site.spec.image;
        Denial::all(
            image
                .ends_with(":latest")
                .then(|| Denial::invalid("spec.image", image, "pin it")),
        )
    }
}

/// Auto traits are promised too, and no signature shows them.
const _: () = {
    const fn shared<T: Send + Sync>() {}
    shared::<(
        Sites,
        Pass<Site>,
        Child<Secret>,
        Index<Secret>,
        Direct<Secret>,
        Cached<Secret>,
        ConfigFile<u8>,
    )>();
    shared::<(
        Trigger,
        Monitor,
        Key,
        Outcome,
        Error,
        ApiError,
        RuntimeError,
        OperatorError,
        Denial,
        Review<Site>,
    )>();
    const fn sent<T: Send>() {}
    sent::<(Operator, Runtime)>();
};

fn main() -> std::process::ExitCode {
    let mut operator = Operator::new("frozen", "frozen.example.com");
    let flags = operator.flags::<Flags>();
    operator
        .crd::<Site>()
        .conversion::<old::Site, Site>()
        .controller("site", |setup| Sites::new(setup, flags))
        .mutator(Tagged)
        .validator(Tagged)
        .metric("frozen_visits", "Visits.", Counter::<u64>::default())
        .routes(Router::new().route("/hello", get(async || "hello")))
        .readiness_check("always", || async { Ok::<_, String>(()) })
        .leader_task("idle", std::future::pending)
        .main()
}
