//! A list and then a watch, for the few objects that are not in the runtime's caches, such as a Lease.

use std::fmt::Debug;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

/// The server ends each watch after this long.
const SECONDS: u32 = 75;
/// One that has been silent for longer has lost its connection.
const SILENCE: Duration = Duration::from_secs(SECONDS as u64 + 5);

pub enum Seen<K> {
    /// It comes first, and once.
    Listed(Vec<K>),
    Changed(K),
    Deleted(K),
}

/// The objects that match this field selector. When the server ends a watch, the next goes on from its last version.
///
/// An error is the last item, so that the caller starts again with a list: the cluster may have been restored.
pub fn list_and_watch<K>(api: Api<K>, fields: &str) -> BoxStream<'static, kube::Result<Seen<K>>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let watch = Watch {
        api,
        fields: Some(fields.to_owned()).filter(|fields| !fields.is_empty()),
        version: None,
        events: None,
    };
    let step = |mut watch: Watch<K>| async move { watch.next().await.map(|seen| Some((seen, watch))) };
    stream::try_unfold(watch, step).boxed()
}

struct Watch<K> {
    api: Api<K>,
    fields: Option<String>,
    /// `None` until the list has come.
    version: Option<String>,
    events: Option<BoxStream<'static, kube::Result<WatchEvent<K>>>>,
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> Watch<K> {
    async fn next(&mut self) -> kube::Result<Seen<K>> {
        loop {
            let Some(version) = &self.version else {
                let params = ListParams {
                    field_selector: self.fields.clone(),
                    ..ListParams::default()
                };
                let list = self.api.list(&params).await?;
                self.version = Some(list.metadata.resource_version.unwrap_or_default());
                return Ok(Seen::Listed(list.items));
            };
            let Some(events) = &mut self.events else {
                let params = WatchParams {
                    field_selector: self.fields.clone(),
                    ..WatchParams::default().timeout(SECONDS)
                };
                self.events = Some(self.api.watch(&params, version).await?.boxed());
                continue;
            };
            match tokio::time::timeout(SILENCE, events.try_next())
                .await
                .unwrap_or(Ok(None))?
            {
                None => self.events = None,
                Some(WatchEvent::Bookmark(bookmark)) => self.version = Some(bookmark.metadata.resource_version),
                Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                    return Ok(Seen::Changed(self.after(object)));
                }
                Some(WatchEvent::Deleted(object)) => return Ok(Seen::Deleted(self.after(object))),
                Some(WatchEvent::Error(status)) => return Err(kube::Error::Api(status)),
            }
        }
    }

    fn after(&mut self, object: K) -> K {
        self.version = object.resource_version().or(self.version.take());
        object
    }
}

/// Whether a watch was not allowed, as opposed to having broken off or expired.
pub fn is_a_refusal(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if [401, 403, 404].contains(&status.code))
}
