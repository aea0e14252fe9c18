//! Keeps the certificate in a Secret that replicas share, and its CA in the objects that call us.

use std::future::ready;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, Client};
use kubewright_api::Grant;
use kubewright_internal::LogOnce;
use kubewright_internal::description::{Description, Names, is_converted};
use kubewright_internal::watch::list_and_watch;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::rotation::{Material, Policy};
use super::{Certificate, issue};

type Failure = Box<dyn std::error::Error + Send + Sync>;

const RETRY: Duration = Duration::from_secs(2);

/// A certificate that the operator makes, shares and rotates by itself. Every replica runs this, with no leader.
#[derive(Clone, Debug)]
#[must_use]
pub struct ManagedCertificate {
    operator: String,
    /// The objects that hold a `caBundle` for us.
    callers: Vec<(ApiResource, String)>,
}

impl ManagedCertificate {
    /// For the webhooks and conversions that `description` has.
    pub fn new(description: &Description) -> Self {
        let name = description.names().webhook_configuration();
        let has = |mutating| description.webhooks.iter().any(|webhook| webhook.mutating == mutating);
        let mut callers = Vec::new();
        callers.extend(has(true).then(|| (ApiResource::erase::<MutatingWebhookConfiguration>(&()), name.clone())));
        callers.extend(has(false).then(|| (ApiResource::erase::<ValidatingWebhookConfiguration>(&()), name.clone())));
        let crds = description
            .crds
            .iter()
            .filter(|crd| is_converted(crd))
            .filter_map(|crd| crd.metadata.name.clone());
        callers.extend(crds.map(|name| (ApiResource::erase::<CustomResourceDefinition>(&()), name)));
        Self {
            operator: description.name.clone(),
            callers,
        }
    }

    /// For an install beside another, whose names end in `suffix`. The first one converts the CRDs' versions.
    pub fn beside_another(mut self, suffix: &str) -> Self {
        self.callers.retain(|(kind, _)| kind.kind != "CustomResourceDefinition");
        for (_, name) in &mut self.callers {
            name.push_str(suffix);
        }
        self
    }

    /// The RBAC rules that this needs. Each is limited to one name; so is `create`, since it happens through an apply.
    pub fn grants(&self) -> Vec<Grant> {
        let verbs = ["get", "list", "watch", "patch"];
        let secret = Grant::of::<Secret>(verbs.into_iter().chain(["create", "delete"]));
        let secret = secret
            .named([Names(&self.operator).certificate_secret()])
            .in_own_namespace();
        let callers = self
            .callers
            .iter()
            .map(|(kind, name)| Grant::new(&kind.group, &kind.plural, verbs).named([name]));
        callers.map(Grant::cluster_wide).chain([secret]).collect()
    }

    /// Keeps `certificate` current, for the operator's Service in `namespace`. This never completes.
    pub async fn run(self, certificate: Certificate, client: Client, namespace: String, validity: Duration) {
        let names = Names(&self.operator);
        let secrets = Api::namespaced_with(client.clone(), &namespace, &ApiResource::erase::<Secret>(&()));
        let callers = self
            .callers
            .iter()
            .map(|(kind, name)| (Api::all_with(client.clone(), kind), name.clone()));
        let mut keeper = Keeper {
            operator: self.operator.clone(),
            policy: Policy {
                host: format!("{}.{namespace}.svc", names.webhook_service()),
                validity,
            },
            secret: (secrets, names.certificate_secret()),
            callers: callers.collect(),
            certificate,
            material: None,
            trusted: None,
        };
        let watches = keeper.callers.iter().chain([&keeper.secret]).map(|(api, name)| {
            let fields = format!("metadata.name={name}");
            let api = api.clone();
            // After a failure it starts again with a list, since the cluster may have been restored meanwhile.
            let until_failure = move || {
                let events = list_and_watch(api.clone(), &fields);
                events
                    .map(|event| event.is_ok())
                    .chain(sleep(RETRY).map(|()| false).into_stream())
            };
            let changes = futures::stream::repeat_with(until_failure).flatten();
            changes.filter(|is_change| ready(*is_change)).boxed()
        });
        let mut changes = futures::stream::select_all(watches).ready_chunks(64);
        let mut log = LogOnce::default();
        loop {
            let pause = match keeper.step().await {
                Ok(quiet) => {
                    log.recover();
                    // The wall clock can jump, so look at it now and then.
                    quiet.clamp(Duration::from_millis(200), Duration::from_secs(3600))
                }
                Err(failure) => {
                    let message = match failure.downcast_ref() {
                        // Another replica was faster. The runtime reports an outage.
                        Some(kube::Error::Api(status)) if status.code == 409 => None,
                        Some(kube::Error::Service(_)) => None,
                        Some(kube::Error::Api(status)) => Some(status.message.clone()),
                        _ => Some(failure.to_string()),
                    };
                    if let Some(message) = message
                        && log.is_new(message.clone())
                    {
                        let fix = "Install the operator's manifests with `cargo xtask deploy`. Retrying until it works";
                        tracing::error!("cannot keep the webhook certificate: {message}. {fix}");
                    }
                    RETRY
                }
            };
            let _ = tokio::time::timeout(pause, changes.next()).await;
        }
    }
}

type Named = (Api<DynamicObject>, String);

struct Keeper {
    operator: String,
    policy: Policy,
    secret: Named,
    callers: Vec<Named>,
    certificate: Certificate,
    material: Option<Material>,
    /// A bundle that every caller has, and since when.
    trusted: Option<(String, Instant)>,
}

impl Keeper {
    async fn step(&mut self) -> Result<Duration, Failure> {
        // Callers are read before the Secret and patched by version, so an old bundle can never replace a newer one.
        let mut callers = Vec::new();
        for (api, name) in &self.callers {
            callers.push(api.get_opt(name).await);
        }
        let material = self.settle_secret().await?;
        let injected = self.inject(callers, &material.bundle).await;
        match injected {
            Ok(false) if self.trusted_for(&material.bundle) > Duration::ZERO => {}
            Ok(_) => self.trusted = Some((material.bundle.clone(), Instant::now())),
            Err(_) => self.trusted = None,
        }
        // Loading makes the pod ready, so it comes after the first try at injecting.
        if self
            .material
            .as_ref()
            .is_none_or(|known| known.current != material.current)
        {
            self.certificate.load(&material.current)?;
            tracing::info!(secret = self.secret.1, "serving the webhook certificate");
        }
        let quiet = self
            .policy
            .quiet_time(&material, self.trusted_for(&material.bundle), issue::now());
        self.material = Some(material);
        injected.map(|_| quiet)
    }

    fn trusted_for(&self, bundle: &str) -> Duration {
        self.trusted
            .as_ref()
            .filter(|(trusted, _)| trusted == bundle)
            .map_or(Duration::ZERO, |(_, since)| since.elapsed())
    }

    async fn settle_secret(&self) -> Result<Material, Failure> {
        let (api, name) = &self.secret;
        let secret = api.get_opt(name).await?;
        let data = secret
            .as_ref()
            .and_then(|secret| serde_json::from_value(secret.data["data"].clone()).ok());
        let stored = data.as_ref().and_then(Material::from_data);
        let wanted = self.policy.plan(
            stored.iter().chain(&self.material),
            |bundle| self.trusted_for(bundle),
            issue::now(),
        )?;
        if stored.as_ref() == Some(&wanted) {
            return Ok(wanted);
        }
        let verified = match &stored {
            Some(stored) => self.policy.verify(stored, issue::now()),
            None => Err("it lacks ca.crt, tls.crt or tls.key".to_owned()),
        };
        let version = secret.and_then(|secret| secret.metadata.resource_version);
        let fault = verified.err().filter(|_| version.is_some());
        self.store(&wanted, version).await?;
        if let Some(fault) = fault {
            tracing::warn!(secret = name, "replaced the webhook certificate: {fault}");
        }
        Ok(wanted)
    }

    /// `version` is that of the Secret, if there is one.
    async fn store(&self, material: &Material, version: Option<String>) -> kube::Result<()> {
        let (api, name) = &self.secret;
        let stored = match self.apply(material, version.as_deref()).await {
            // Someone has made it immutable, or given it a type that needs other keys.
            Err(kube::Error::Api(status)) if status.code == 422 && version.is_some() => {
                let this_version = Preconditions {
                    resource_version: version,
                    uid: None,
                };
                api.delete(name, &DeleteParams::default().preconditions(this_version))
                    .await?;
                self.apply(material, None).await?
            }
            applied => applied?,
        };
        // An apply leaves keys that someone else has set.
        if !material.to_data().contains_key("next.crt") && stored.data["data"]["next.crt"].is_string() {
            let metadata = json!({"resourceVersion": stored.metadata.resource_version});
            let patch = json!({"metadata": metadata, "data": {"next.crt": null, "next.key": null}});
            api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        }
        Ok(())
    }

    async fn apply(&self, material: &Material, version: Option<&str>) -> kube::Result<DynamicObject> {
        let (api, name) = &self.secret;
        let labels = json!({"app.kubernetes.io/name": self.operator});
        // No stored object has version 1, so of several replicas only one creates the Secret.
        let metadata = json!({"name": name, "resourceVersion": version.unwrap_or("1"), "labels": labels});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": material.to_data()});
        api.patch(
            name,
            &PatchParams::apply(&self.manager()).force(),
            &Patch::Apply(secret),
        )
        .await
    }

    /// Returns whether anything had to change. One caller's failure does not keep the bundle from the others.
    async fn inject(&self, callers: Vec<kube::Result<Option<DynamicObject>>>, bundle: &str) -> Result<bool, Failure> {
        let bundle = STANDARD.encode(bundle);
        let mut result = Ok(false);
        let params = PatchParams {
            field_manager: Some(self.manager()),
            ..PatchParams::default()
        };
        for ((api, name), caller) in self.callers.iter().zip(callers) {
            let patched = async {
                // One that is not installed calls nobody, and its arrival will be seen.
                let Some(patch) = caller?.and_then(|caller| injection(&caller, &bundle)) else {
                    return Ok(false);
                };
                api.patch(name, &params, &patch).await.map(|_| true)
            };
            let patched = patched.await;
            result = result.and_then(|changed| Ok(patched? || changed));
        }
        result
    }

    fn manager(&self) -> String {
        format!("{}-certificates", self.operator)
    }
}

fn injection(caller: &DynamicObject, bundle: &str) -> Option<Patch<Value>> {
    let metadata = json!({"resourceVersion": caller.metadata.resource_version});
    let client = json!({"caBundle": bundle});
    let is_stale =
        |webhook: &&Value| webhook["clientConfig"].is_object() && webhook["clientConfig"]["caBundle"] != bundle;
    if let Some(webhooks) = caller.data["webhooks"].as_array() {
        let stale = webhooks
            .iter()
            .filter(is_stale)
            .map(|webhook| json!({"name": webhook["name"], "clientConfig": client}));
        let stale: Vec<Value> = stale.collect();
        // A strategic merge would otherwise move the patched entries, and mutators run in order.
        let order: Vec<Value> = webhooks
            .iter()
            .map(|webhook| json!({"name": webhook["name"]}))
            .collect();
        let patch = json!({"metadata": metadata, "$setElementOrder/webhooks": order, "webhooks": stale});
        return (!stale.is_empty()).then_some(Patch::Strategic(patch));
    }
    is_stale(&&caller.data["spec"]["conversion"]["webhook"]).then(|| {
        Patch::Merge(json!({"metadata": metadata, "spec": {"conversion": {"webhook": {"clientConfig": client}}}}))
    })
}
