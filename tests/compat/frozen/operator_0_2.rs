//! The operator that stored `stored/0.2.0.json`. Edit it as the upgrade steps say, but keep what it declares.

use std::time::Duration;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{ApiResource, GroupVersionKind, PropagationPolicy};
use kube::discovery::Scope;
use kube::{CustomResource, ResourceExt};
use kubewright::kit::*;
use kubewright::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{from_value, json};

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "frozen.example.com",
    version = "v1",
    kind = "Store",
    namespaced,
    status = "StandardStatus"
)]
#[kube(schema = "disabled", derive = "JsonSchema")]
pub struct StoreSpec {
    image: String,
    size: Quantity,
    licence: Option<SecretKey>,
    settings: Option<ConfigMapKey>,
    backups: Option<Schedule>,
    #[serde(default)]
    pod: PodOverrides,
    /// A pod to promote.
    promote: Option<String>,
    /// A pod to evict.
    evict: Option<String>,
}

struct Stores {
    sets: StatefulSets,
    pods: Pods,
    labels: PodLabels,
    commands: PodExec,
    evictions: Evictions,
    jobs: Jobs,
    secrets: GeneratedSecrets,
    config_maps: ConfigMaps,
    services: Owned<Service>,
    budgets: Owned<PodDisruptionBudget>,
    notes: Notes,
}

impl Stores {
    fn new(setup: &mut Setup<Self>) -> Self {
        setup.status::<StandardStatus>();
        Self {
            sets: StatefulSets::new(setup),
            pods: Pods::new(setup, "store"),
            labels: PodLabels::new(setup, "store"),
            commands: PodExec::new(setup),
            evictions: Evictions::new(setup),
            jobs: Jobs::new(setup),
            secrets: GeneratedSecrets::new(setup),
            config_maps: ConfigMaps::new(setup),
            services: setup.owns(),
            budgets: setup.owns(),
            notes: setup.notes(),
        }
    }
}

impl Reconciler for Stores {
    type Target = Store;

    async fn reconcile(&self, store: &Store, pass: &Pass<Store>) -> Result<Outcome> {
        let spec = &store.spec;
        let servers = Component::new(store, "store").inherit_labels(store);
        if self.notes.get(pass, "since").is_none() {
            self.notes.set(pass, "since", Some(&pass.now().to_string())).await?;
        }
        let password = self.secrets.generate(pass, &servers.part("password"), 0).await?;
        let mut server = container("server", &spec.image)
            .with_command(["serve"])
            .with_env("QUOTA", Amount::of(&spec.size)?.percent(90).whole())
            .with_secret_env("PASSWORD", &password.current())
            .with_secret_env("PREVIOUS", &password.previous())
            .with_port("store", 7000)
            .with_mount("data", "/data")
            .with_memory(&Amount::of(&spec.size)?.percent(25).quantity())
            .with_readiness_command(["ping"]);
        if let Some(licence) = &spec.licence
            && self.secrets.read(pass, licence).await?.is_empty()
        {
            return Err(Error::waiting(
                "NoLicence",
                format!("fill in {} of {}", licence.key(), licence.name()),
            ));
        }
        if let Some(settings) = &spec.settings
            && !self.config_maps.read(pass, settings).await?.is_empty()
        {
            server = server.with_config_env("SETTINGS", settings);
        }
        let pod = servers.pod([server]).with_overrides(&spec.pod)?;
        let pod = self.secrets.restart_on_change(pass, &servers, pod).await?;
        let pod = self.config_maps.restart_on_change(pass, &servers, pod).await?;
        let set = servers.stateful_set(1, pod, [volume_claim("data", &spec.size)]);
        let (set, mut outcome) = self.sets.apply(pass, set).await?;
        let ports = [("store", 7000)];
        let services = [
            servers.service(ports).with_selector("role", "primary"),
            servers.headless_service(ports),
        ];
        self.services.apply_all(pass, services).await;
        self.budgets.apply(pass, servers.disruption_budget(1)).await?;

        let members = self.pods.list(pass, &servers)?;
        for member in &members {
            let is_named = |name: &Option<String>| name.as_deref() == Some(member.name());
            if is_named(&spec.promote) && member.is_running("server") && member.label("role").is_none() {
                let token = pass.fencing_token().unwrap_or(0).to_string();
                self.commands.exec(pass, member, "server", &["promote", &token]).await?;
                self.labels.label(pass, member, &[("role", "primary")]).await?;
            }
            if is_named(&spec.evict) && member.is_ready() && member.revision().is_some() {
                outcome = outcome.and(self.evictions.evict(pass, member).await?);
            }
        }
        outcome = outcome.and(
            self.evictions
                .roll(pass, &set, &members, |_| async { Ok(Outcome::done()) })
                .await?,
        );

        let job = |name: &str| {
            let part = servers.part(name);
            part.job(
                part.pod([container(name, &spec.image)])
                    .with_claim("archive", "archive"),
            )
        };
        let prepared = self.jobs.run_once(pass, job("prepare")).await?;
        if !prepared.is_done() {
            return Ok(outcome.and(Outcome::not_ready("Preparing", "the first Job is running")));
        }
        if let Some(schedule) = &spec.backups {
            outcome = outcome.and(self.jobs.run_on_schedule(pass, schedule, job("backup")).await?);
        }
        Ok(outcome)
    }
}

/// A kind that an earlier operator had, with that one's finalizer and status.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "frozen.example.com",
    version = "v1",
    kind = "Front",
    namespaced,
    status = "FrontStatus"
)]
#[kube(schema = "disabled", derive = "JsonSchema")]
pub struct FrontSpec {
    image: String,
    replicas: Option<i32>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct FrontStatus {
    phase: String,
    seen: Option<i64>,
    conditions: Vec<Condition>,
}

struct Fronts {
    deployments: Owned<Deployment>,
    keys: Owned<Secret>,
    accounts: Watched<ServiceAccount>,
    account_fields: Fields<ServiceAccount>,
}

impl Fronts {
    fn new(setup: &mut Setup<Self>) -> Self {
        setup
            .take_over_from(["earlier"])
            .finalizer_named("example.com/front", Self::clean_up)
            .without_default_pause();
        setup.status_from_ending(|status: &Status<FrontStatus>, pass, ending: &PassEnding| {
            let phases = [
                ("Paused", ending.reason() == "Paused"),
                ("Stuck", ending.is_stalled()),
                ("Failed", ending.is_failed()),
            ];
            let phase = phases
                .iter()
                .find(|(_, holds)| *holds)
                .map_or("Running", |(phase, _)| phase);
            status.update(pass, |status| {
                (status.phase, status.seen) = (phase.to_owned(), ending.generation())
            });
            status.set_condition(pass, "Ready", ending.is_ready(), ending.reason(), ending.message());
        });
        Self {
            deployments: setup.owns_with(OwnedOptions::default().hand_over("spec.replicas")),
            keys: setup.owns(),
            accounts: setup.watches(),
            account_fields: setup.fields_with(WatchOptions::default(), FieldsOptions::default().force().retain(true)),
        }
    }

    async fn clean_up(&self, _: &Front, pass: &Pass<Front>) -> Result<Outcome> {
        for deployment in self.deployments.list(pass)? {
            if !self
                .deployments
                .delete_with(pass, &deployment, PropagationPolicy::Foreground)
                .await?
            {
                return Ok(Outcome::waiting("Draining", "its pods are ending"));
            }
        }
        Ok(Outcome::done())
    }
}

impl Reconciler for Fronts {
    type Target = Front;

    async fn reconcile(&self, front: &Front, pass: &Pass<Front>) -> Result<Outcome> {
        let web = Component::new(front, "front");
        let key = json!({"metadata": web.metadata(), "stringData": {"key": front.uid()}});
        self.keys
            .ensure_with(pass, web.name(), async { Ok(from_value(key)?) })
            .await?;
        if let Some(account) = self.accounts.get(pass, "tenant")? {
            self.account_fields
                .apply(pass, &account, json!({"metadata": {"labels": {"front": web.name()}}}))
                .await?;
        }
        let deployment = web.deployment(front.spec.replicas, web.pod([container("web", &front.spec.image)]));
        if self.deployments.update(pass, deployment.clone()).await?.is_none() {
            self.deployments.apply(pass, deployment).await?;
        }
        Ok(Outcome::done())
    }
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "frozen.example.com",
    version = "v1",
    kind = "Bundle",
    namespaced,
    status = "StandardStatus"
)]
#[kube(schema = "disabled", derive = "JsonSchema")]
pub struct BundleSpec {
    image: String,
}

const BUNDLE: &[u8] = b"
{apiVersion: v1, kind: ConfigMap, metadata: {name: bundle}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: unwanted}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: bundle}
spec:
  selector: {matchLabels: {app: bundle}}
  template: {metadata: {labels: {app: bundle}}, spec: {containers: [{name: main, image: bundle}]}}
";

struct Bundles {
    files: Manifests,
    tenant: Site,
    tenant_files: Manifests,
}

impl Bundles {
    fn new(setup: &mut Setup<Self>) -> Self {
        setup.status::<StandardStatus>();
        let kind = |kind| ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", kind));
        let options = ManifestOptions::default()
            .kind::<ServiceAccount>()
            .kind_dynamic(kind("LimitRange"), Scope::Namespaced);
        let options = options
            .retired::<DaemonSet>()
            .retired_dynamic(kind("PodTemplate"), Scope::Namespaced);
        let options = options.adopt().recreate().hand_over("spec.replicas");
        let tenant = setup.service_account("tenant");
        setup.abandon_site_after(&tenant, Duration::from_secs(60));
        let discovered = ManifestOptions::default().discover("", "configmaps");
        Self {
            files: setup.manifests_with(&[("bundle.yaml", BUNDLE)], options),
            tenant_files: setup.at(&tenant, |setup| setup.manifests_with(&[], discovered)),
            tenant,
        }
    }
}

impl Reconciler for Bundles {
    type Target = Bundle;

    async fn reconcile(&self, bundle: &Bundle, pass: &Pass<Bundle>) -> Result<Outcome> {
        let mut set: ManifestSet = self.files.set();
        set.add(&from_value::<ServiceAccount>(json!({"metadata": {"name": "bundle"}}))?)?;
        set.remove::<ConfigMap>("unwanted")?
            .image("bundle", &bundle.spec.image)?;
        set.edit("bundle", |map: &mut ConfigMap| {
            map.data = Some([("a".to_owned(), "b".to_owned())].into())
        })?;
        set.edit_dynamic(&ApiResource::erase::<Deployment>(&()), "bundle", |deployment| {
            deployment.data["spec"]["replicas"] = 1.into()
        })?;
        set.namespace(pass.key().namespace().unwrap_or_default())
            .label("bundle", pass.key().name());
        let outcome = self.files.apply(pass, set).await?;

        self.tenant.connect(pass, "tenant").await?;
        let mut set = self.tenant_files.set();
        set.read(
            "spec",
            b"{apiVersion: v1, kind: ConfigMap, metadata: {name: of-the-tenant}}",
        )?;
        Ok(outcome.and(self.tenant_files.apply(pass, set).await?))
    }
}

struct NoShells;

impl Validator for NoShells {
    type Object = ConnectOptions;

    fn options(&self) -> HookOptions {
        HookOptions::default().subresource_of::<Pod>("exec")
    }

    async fn validate(&self, exec: &ConnectOptions, review: &Review<ConnectOptions>) -> Result<(), Denial> {
        let is_a_shell = review.operation() == Operation::Connect && exec.has_stdin() && exec.has_tty();
        let why = format!("{:?} of {} takes no shell", review.subresource(), review.name());
        Denial::all(is_a_shell.then(|| Denial::invalid(exec.container().unwrap_or(""), exec.command().join(" "), why)))
    }
}

/// Auto traits are promised too, and no signature shows them.
const _: () = {
    const fn shared<T: Send + Sync>() {}
    shared::<(
        Stores,
        Fronts,
        Bundles,
        Component,
        Member,
        Password,
        Amount,
        ManifestOptions,
        PassEnding,
    )>();
};

fn main() -> std::process::ExitCode {
    Operator::new("frozen", "frozen.example.com")
        .crd::<Store>()
        .crd::<Front>()
        .crd::<Bundle>()
        .controller("store", Stores::new)
        .controller("front", Fronts::new)
        .controller("bundle", Bundles::new)
        .validator(NoShells)
        .main()
}
