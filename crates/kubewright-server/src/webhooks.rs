use std::any::TypeId;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::post;
use k8s_openapi::ClusterResourceScope;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Resource;
use kube::core::ApiResource;
use kubewright_api::Grant;
use kubewright_internal::description::{CONVERT_PATH, Description, Webhook};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::admission::client::LateClient;
use crate::admission::hook::{Hook, Mutating, Validating};
use crate::admission::{Endpoint, HookEntry};
use crate::body::{Common, Refusal};
use crate::conversion::{self, Conversions, Version};
use crate::kinds::OwnKinds;
use crate::{HookOptions, Mutator, Validator};

/// A set of admission hooks and conversions.
#[derive(Clone, Default)]
#[must_use]
pub struct Webhooks {
    endpoints: Vec<Endpoint>,
    conversions: Conversions,
    kinds: OwnKinds,
}

impl Webhooks {
    /// Adds a validator at `/validate-<group>-<version>-<kind>`. Validators of one kind run in this order.
    pub fn validator<V: Validator>(self, validator: V) -> Self {
        self.add(
            false,
            kind_of::<V::Object>(),
            validator.options(),
            Arc::new(Validating(validator)),
        )
    }

    /// Adds a mutator at `/mutate-<group>-<version>-<kind>`. Mutators of one kind run in this order.
    pub fn mutator<M: Mutator>(self, mutator: M) -> Self {
        self.add(
            true,
            kind_of::<M::Object>(),
            mutator.options(),
            Arc::new(Mutating(mutator)),
        )
    }

    /// Converts between the version `V` and the storage version `S` at `/convert`, by `From` or `TryFrom` both ways.
    pub fn conversion<V, S>(mut self) -> Self
    where
        V: Version + TryFrom<S, Error: Display>,
        S: Version + TryFrom<V, Error: Display>,
    {
        self.conversions.add::<V, S>();
        self
    }

    pub(crate) fn add_kind<K: Version>(&mut self, is_hub: bool) {
        let (kind, is_namespaced) = kind_of::<K>();
        self.kinds
            .add(kind, is_namespaced, is_hub, kubewright_api::internal::references::<K>);
    }

    /// A hook whose options differ from the previous one's needs an entry of its own, whose path gets a number.
    fn add(
        mut self,
        mutating: bool,
        (kind, is_namespaced): (ApiResource, bool),
        options: HookOptions,
        hook: Arc<dyn Hook>,
    ) -> Self {
        let HookOptions {
            operations,
            mut delivery,
            allows_scale,
        } = options;
        delivery.check_against(&kind);
        let entry = HookEntry {
            operations,
            allows_scale,
            hook,
        };
        let subject = delivery.subject(&kind);
        let mut earlier: Vec<_> = self
            .endpoints
            .iter_mut()
            .filter(|e| e.mutating == mutating && e.delivery.subject(&e.kind) == subject)
            .collect();
        let number = earlier.len() + 1;
        if let Some(last) = earlier
            .pop()
            .filter(|last| last.delivery == delivery && last.kind == kind)
        {
            last.hooks.push(entry);
            return self;
        }
        let verb = if mutating { "mutate" } else { "validate" };
        let suffix = if number > 1 {
            format!("-{number}")
        } else {
            String::new()
        };
        let path = format!("/{verb}-{}{suffix}", subject.in_path());
        self.endpoints.push(Endpoint {
            mutating,
            path,
            kind,
            is_namespaced,
            delivery,
            hooks: vec![entry],
            client: None,
        });
        self
    }

    /// The entries of the webhook configurations, or what is wrong with the hooks' options.
    pub(crate) fn describe(&self) -> Result<Vec<Webhook>, String> {
        if let Some((path, problem)) = self
            .endpoints
            .iter()
            .find_map(|it| Some((&it.path, it.delivery.problem.as_ref()?)))
        {
            return Err(format!("the hook at {path}: {problem}"));
        }
        let all: Vec<Webhook> = self.endpoints.iter().map(Endpoint::describe).collect();
        for (
            index,
            Webhook {
                path,
                timeout_seconds,
                operations,
                ..
            },
        ) in all.iter().enumerate()
        {
            if !(1..=30).contains(timeout_seconds) || operations.is_empty() {
                return Err(format!(
                    "the hook at {path} needs an operation, and a timeout from 1 to 30 seconds"
                ));
            }
            if all[..index].iter().any(|other| other.path == *path) {
                return Err(format!("two kinds would both be served at {path}; rename one group"));
            }
        }
        Ok(all)
    }

    /// Adds what follows from the CRDs' whole text and types: the entries for `scale` with their rights, and the references.
    pub(crate) fn complete(&self, mut description: Description) -> Description {
        for endpoint in &self.endpoints {
            if let Some((webhook, grants)) = endpoint.describe_scale(&description.crds) {
                description.webhooks.push(webhook);
                description.rules.extend(grants.into_iter().map(Into::into));
            }
        }
        description.references = self.kinds.references();
        description
    }

    /// Lets the hooks ask the cluster. Returns the most that they could ask for.
    pub(crate) fn connect(&mut self, domain: &str, client: &LateClient) -> Vec<Grant> {
        let mut grants = Vec::from_iter(self.endpoints.iter().flat_map(Endpoint::possible_grants));
        for endpoint in &mut self.endpoints {
            endpoint.client = Some(client.clone());
        }
        self.conversions.connect(client);
        let checks = self.kinds.endpoints(domain, client);
        grants.extend((!checks.is_empty()).then(|| Grant::of::<SubjectAccessReview>(["create"]).cluster_wide()));
        self.endpoints.extend(checks);
        grants
    }

    /// The routes, with their metrics added to `registry`. They share one budget of memory.
    pub fn router(self, registry: &mut Registry) -> Router {
        let metrics = Metrics::register(registry);
        let mut router = Router::new();
        for endpoint in self.endpoints.into_iter().map(Arc::new) {
            router = metrics.route(router, &endpoint.path.clone(), move |body, common| {
                endpoint.clone().answer(body, common)
            });
        }
        if self.conversions.is_empty() {
            return router;
        }
        let conversions = Arc::new(self.conversions);
        metrics.route(router, CONVERT_PATH, move |body, common| {
            conversion::review::answer(conversions.clone(), body, common)
        })
    }
}

/// A kind, and whether it is namespaced.
fn kind_of<K: Resource<DynamicType = ()> + 'static>() -> (ApiResource, bool) {
    let is_namespaced = TypeId::of::<K::Scope>() != TypeId::of::<ClusterResourceScope>();
    (ApiResource::erase::<K>(&()), is_namespaced)
}

type Labels = Vec<(&'static str, String)>;

struct Metrics {
    requests: Family<Labels, Counter>,
    in_flight: Family<Labels, Gauge>,
    latency: Family<Labels, Histogram>,
    common: Arc<Common>,
}

impl Metrics {
    fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            requests: Family::default(),
            in_flight: Family::default(),
            latency: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.0005, 2.5, 13))),
            common: Arc::default(),
        };
        let registry = registry.sub_registry_with_prefix("controller_runtime_webhook");
        registry.register("requests", "Webhook calls, by HTTP status", metrics.requests.clone());
        registry.register(
            "requests_in_flight",
            "Webhook calls that are being answered",
            metrics.in_flight.clone(),
        );
        registry.register(
            "latency_seconds",
            "How long webhook calls take",
            metrics.latency.clone(),
        );
        registry.register(
            "panics",
            "Hooks and conversions that panicked",
            metrics.common.panics.clone(),
        );
        metrics
    }

    fn route<F>(
        &self,
        router: Router,
        path: &str,
        answer: impl Fn(Body, Arc<Common>) -> F + Clone + Send + Sync + 'static,
    ) -> Router
    where
        F: Future<Output = Result<Body, Refusal>> + Send + 'static,
    {
        let labels: Labels = vec![("webhook", path.to_owned())];
        let in_flight = self.in_flight.get_or_create_owned(&labels);
        let latency = self.latency.get_or_create_owned(&labels);
        let requests = self.requests.clone();
        let common = self.common.clone();
        let count =
            move |code: &str| requests.get_or_create_owned(&[labels.clone(), vec![("code", code.to_owned())]].concat());
        count("200");
        let handler = async move |body: Body| {
            let started = Instant::now();
            let _in_flight = InFlight::new(in_flight);
            let response = answer(body, common)
                .await
                .map(|json| ([(header::CONTENT_TYPE, "application/json")], json))
                .into_response();
            count(response.status().as_str()).inc();
            latency.observe(started.elapsed().as_secs_f64());
            response
        };
        router.route(path, post(handler))
    }
}

/// Counts down also when the caller hangs up.
struct InFlight(Gauge);

impl InFlight {
    fn new(gauge: Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.dec();
    }
}
