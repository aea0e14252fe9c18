//! Feeds one view from kube's watcher. Each watch has its own backoff, so a failing one delays no other.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use kube::client::Body;
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, ObjectMeta};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Cache, Object, Partition, Version, View};
use crate::Backoff;
use crate::client::{Access, Stack, describe_failure};
use crate::error::{ApiError, Class};
use crate::identity::Identity;

/// The server ends each watch after this long, and kube reconnects 5 s later if it hears nothing.
const WATCH_SECONDS: u32 = 75;
const PAGE_SIZE: u32 = 500;

/// The failure that was last logged, and how many there have been in a row.
#[derive(Default)]
struct Trouble {
    logged: Option<Class>,
    failures: u32,
}

pub(super) async fn run(cache: Arc<Cache>, partition: Partition, stack: Arc<Stack>, identity: Arc<Identity>) {
    let trouble = Arc::new(Mutex::new(Trouble::default()));
    let (client, mut offline) = (tapped(&cache, &partition, stack.clone(), &trouble), stack.offline.subscribe());
    let start = || match cache.source.metadata_only {
        true => stream::<true>(client.clone(), &cache, &partition).map_ok(|event| convert(event, &identity)).boxed(),
        false => stream::<false>(client.clone(), &cache, &partition).map_ok(|event| convert(event, &identity)).boxed(),
    };
    let mut events = start();
    while let Some(event) = events.next().await {
        match event {
            Ok(Some(event)) => record(&cache, &partition, event),
            Ok(None) => {}
            Err(error) => {
                let error = describe(&cache, &partition, error);
                // The kind is not served. If it comes back, that is no continuation of this watch.
                if error.code() == Some(404) {
                    events = start();
                    if cache.source.optional {
                        set_served(&cache, false);
                        cache.update(&partition, View::clear);
                    }
                }
                let (pause, was_offline) = (report(&cache, &trouble, &error), *offline.borrow_and_update());
                cache.state.lock().trouble = Some(error);
                // Whichever request first finds the API server back ends everyone's pause.
                tokio::select! {
                    () = tokio::time::sleep(pause) => {}
                    _ = offline.changed(), if was_offline => {}
                }
            }
        }
    }
}

fn record(cache: &Cache, partition: &Partition, event: Event<Arc<Object>>) {
    if matches!(event, Event::InitDone) {
        set_served(cache, true);
    }
    cache.update(partition, |view| match event {
        Event::Init => {
            view.begin_list();
            Vec::new()
        }
        Event::InitApply(object) => {
            view.listed(object);
            Vec::new()
        }
        Event::InitDone => view.end_list(),
        Event::Apply(object) => view.watched(object, false),
        Event::Delete(object) => view.watched(object, true),
    });
}

fn set_served(cache: &Cache, served: bool) {
    if cache.set_served(served) {
        tracing::info!(
            "the cluster {} the optional kind {}",
            if served { "now serves" } else { "does not serve" },
            cache.kind()
        );
    }
}

fn stream<const METADATA: bool>(
    client: Client,
    cache: &Cache,
    partition: &Partition,
) -> impl futures::Stream<Item = watcher::Result<Event<Raw<METADATA>>>> + Send + use<METADATA> {
    let api = match partition {
        Some(namespace) => Api::namespaced_with(client, namespace, &cache.kind().api),
        None => Api::all_with(client, &cache.kind().api),
    };
    let mut config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE_SIZE);
    if !cache.source.selector.selects_all() {
        config = config.labels_from(&cache.source.selector);
    }
    watcher::watcher(api, config)
}

/// A client that reports what the watcher keeps to itself: the version that each watch starts from, which is the only
/// way to learn a list's version, and that a watch was accepted.
fn tapped(cache: &Arc<Cache>, partition: &Partition, stack: Arc<Stack>, trouble: &Arc<Mutex<Trouble>>) -> Client {
    let shared = (cache.clone(), partition.clone(), stack, trouble.clone());
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (cache, partition, stack, trouble) = shared.clone();
        async move {
            let mut query = request.uri().query().unwrap_or_default().split('&');
            let start = query.find_map(|pair| pair.strip_prefix("resourceVersion=")).map(Version::new);
            if let Some(start) = &start {
                cache.update(&partition, |view| view.resumed(start.clone()));
            }
            let response = stack.send(request, Access::Anyone).await?;
            if start.is_some() && response.status().is_success() {
                let Trouble { logged, .. } = std::mem::take(&mut *trouble.lock());
                if logged.is_some() {
                    tracing::info!("watching {} again", cache.kind());
                }
            }
            Ok::<_, ApiError>(response)
        }
    });
    Client::new(service, "default")
}

fn describe(cache: &Cache, partition: &Partition, error: watcher::Error) -> ApiError {
    let (verb, error) = match error {
        watcher::Error::InitialListFailed(error) => ("list", error),
        watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => ("watch", error),
        watcher::Error::WatchError(status) => ("watch", kube::Error::Api(status)),
        other => ("watch", kube::Error::Service(other.into())),
    };
    describe_failure(verb, cache.kind(), partition.as_deref(), error)
}

/// Logs a failure unless it is the one that was last logged, and returns the pause before the next try.
fn report(cache: &Cache, trouble: &Mutex<Trouble>, error: &ApiError) -> Duration {
    let mut trouble = trouble.lock();
    trouble.failures = trouble.failures.saturating_add(1);
    // An expired watch is routine, and the stack reports an outage once for everyone.
    if matches!(error.class, Class::Refused(410) | Class::Unreachable) || !cache.is_served() {
        tracing::debug!("{error}");
    } else if trouble.logged.replace(error.class) != Some(error.class) {
        tracing::error!("{error}. Retrying until it works");
    }
    let cap = Duration::from_secs(if error.class == Class::Unreachable { 1 } else { 5 });
    Backoff::exponential(Duration::from_millis(100), cap).delay(trouble.failures)
}

fn convert<const METADATA: bool>(event: Event<Raw<METADATA>>, identity: &Identity) -> Option<Event<Arc<Object>>> {
    let parse = |raw: Raw<METADATA>| match Object::parse(raw.json.get(), identity) {
        Ok(object) if METADATA => Some(Arc::new(object.metadata_only())),
        Ok(object) => Some(Arc::new(object)),
        Err(error) => {
            tracing::error!("the API server sent an object without usable metadata ({:?})", error.classify());
            None
        }
    };
    match event {
        Event::Init => Some(Event::Init),
        Event::InitDone => Some(Event::InitDone),
        Event::InitApply(raw) => parse(raw).map(Event::InitApply),
        Event::Apply(raw) => parse(raw).map(Event::Apply),
        Event::Delete(raw) => parse(raw).map(Event::Delete),
    }
}

/// An object that is not decoded, so that no stored value can fail a list or reach kube's log.
#[derive(Clone)]
struct Raw<const METADATA: bool> {
    /// Holds only the version, which the watcher resumes from.
    meta: Box<ObjectMeta>,
    json: Box<RawValue>,
}

impl<'de, const METADATA: bool> Deserialize<'de> for Raw<METADATA> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Outer {
            metadata: Inner,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Inner {
            resource_version: String,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let resource_version = serde_json::from_str::<Outer>(json.get()).ok().map(|o| o.metadata.resource_version);
        Ok(Self { meta: Box::new(ObjectMeta { resource_version, ..ObjectMeta::default() }), json })
    }
}

impl<const METADATA: bool> fmt::Debug for Raw<METADATA> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Raw").finish_non_exhaustive()
    }
}

impl<const METADATA: bool> Resource for Raw<METADATA> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(api: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(api)
    }

    fn group(api: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(api)
    }

    fn version(api: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(api)
    }

    fn plural(api: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(api)
    }

    fn metadata_api() -> bool {
        METADATA
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
