//! Lists and watches one store's objects.
//!
//! kube's watcher hides the versions of lists and bookmarks, holds three copies of each page, and decodes each object
//! once more than we need. Lists come in pages: streaming one costs the API server twice the CPU, and takes longer.

mod lists;

use std::io::BufRead;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT_ENCODING, HeaderValue};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::params::{ListParams, WatchParams};
use kube::core::{ObjectMeta, Status};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::Cluster;
use crate::model::{ApiError, ErrorClass, Object, Packer, SlotEpochs, Version};
use crate::store::{Cache, Change, Partition, SlotFilter, WatchStore};
use crate::transport::{Access, Listing, Pager, describe_failure};

/// The server ends each watch after some time in this range, so that they do not all start again together.
const WATCH_SECONDS: Range<u32> = 50..75;
/// HTTP/1 has no pings. The only sign of a dead connection is that a watch does not end when it should.
const UNPINGED_WATCH_SECONDS: Range<u32> = 25..38;
const GRACE: Duration = Duration::from_secs(5);
/// A watch that has lasted this long works.
const PROBATION: Duration = Duration::from_secs(1);
/// How often a kind that cannot be watched is listed.
const POLL: Duration = Duration::from_secs(10);

pub(super) struct Reflector<'a> {
    cluster: &'a Cluster,
    cache: &'a Cache,
    partition: &'a Partition,
    /// It limits how many of the cache's stores are listed at once.
    list_permits: &'a Semaphore,
    packer: Packer,
    /// Where the next watch starts. `None` until a list is complete.
    position: Option<Version>,
    /// Whether a watch broke off since the server last showed that it has got as far as `position`.
    has_broken_off: bool,
    /// How many outages there had been when the last watch started.
    outages: u64,
    /// In a divided cache, the slots that the latest list was for.
    slots: Option<Arc<SlotEpochs>>,
    /// Whether it has to list for other slots, while its store is current for those that stay.
    has_a_handover: bool,
    /// After a handover: the slots that stayed, and the version up to which the store has their events already.
    replay: Option<(Arc<SlotEpochs>, Version)>,
}

impl<'a> Reflector<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        cache: &'a Cache,
        partition: &'a Partition,
        list_permits: &'a Semaphore,
    ) -> Self {
        Self {
            cluster,
            cache,
            partition,
            list_permits,
            packer: Packer::default(),
            position: None,
            has_broken_off: false,
            outages: 0,
            slots: None,
            has_a_handover: false,
            replay: None,
        }
    }

    /// Has the next round start with a list.
    pub(super) fn forget_position(&mut self) {
        self.position = None;
    }

    /// Has the next round list for a change of slots, or for a new leader.
    pub(super) fn list_again(&mut self) {
        match self.slots {
            Some(_) => self.has_a_handover = true,
            None => self.forget_position(),
        }
    }

    /// Follows one watch to its end, after a list if one is needed. `working` is called once the store is current.
    pub(super) async fn follow(&mut self, mut working: impl FnMut()) -> Result<(), ApiError> {
        self.check_position().await?;
        if self.position.is_none() {
            self.list().await?;
        }
        let result = match self.position.clone() {
            // Boxing keeps this rare and large future out of every other watch.
            Some(_) if self.has_a_handover => Box::pin(self.list_while_watching(&mut working)).await,
            Some(start) => self.watch(&start, &mut working).await,
            None => Err(ApiError::new(ErrorClass::Refused(405), "its list has no version")),
        };
        let Err(error) = result else { return Ok(()) };
        self.has_broken_off = true;
        match error.class {
            ErrorClass::Refused(405 | 501) => {
                self.forget_position();
                working();
                sleep(POLL).await;
                return Ok(());
            }
            // If the version has expired or is unknown, or the kind has gone, no watch can go on from where this was.
            ErrorClass::Refused(404 | 410 | 504) | ErrorClass::Unreadable => self.forget_position(),
            _ => {}
        }
        Err(error)
    }

    /// A server accepts a watch from a version that it has not reached, and then says nothing. So after a break, it is
    /// asked how far it has got.
    async fn check_position(&mut self) -> Result<(), ApiError> {
        let Some(position) = &self.position else {
            return Ok(());
        };
        if !self.has_broken_off {
            return Ok(());
        }
        let mut pager = Pager::new(ListParams::default().limit(1));
        let permit = self.list_permits.acquire().await;
        self.cluster
            .transport
            .list_page(self.listing(), &mut pager, |_| ())
            .await?;
        drop(permit);
        if pager.version.is_some_and(|now| now < *position) {
            self.forget_position();
            self.cluster.relist_everything(self.cache.kind());
        } else if self.outages != self.cluster.transport.health.outages() {
            // A restored server may have got past our position again by now.
            self.forget_position();
        } else {
            self.mark_synced();
        }
        Ok(())
    }

    fn listing(&self) -> Listing<'a> {
        Listing {
            kind: self.cache.kind(),
            namespace: self.partition.as_deref(),
            metadata_only: self.cache.source.metadata_only,
        }
    }

    fn mark_synced(&mut self) {
        self.has_broken_off = false;
        self.cache
            .edit_watch_status(self.partition, |watch_status| watch_status.may_be_stale = false);
        self.cluster.relist_signals.mark_synced();
    }

    fn advance(&mut self, version: Version) {
        self.update(|store| store.resumed(version.clone()));
        self.position = Some(version);
    }

    async fn watch(&mut self, start: &Version, working: &mut impl FnMut()) -> Result<(), ApiError> {
        let seconds = self.watch_seconds();
        let planned = Duration::from_secs(seconds.into());
        self.outages = self.cluster.transport.health.outages();
        let mut body = self
            .open(start, seconds)
            .await
            .map_err(|error| self.failure("watch", error))?;
        let started = Instant::now();
        let probation = async {
            sleep(PROBATION).await;
            working();
            std::future::pending().await
        };
        let ended = tokio::select! {
            biased;
            never = probation => never,
            ended = timeout(planned + GRACE, self.read_events(&mut body)) => ended,
        };
        let lasted = started.elapsed();
        match ended {
            Ok(Err(error)) => return Err(error),
            Ok(Ok(())) if lasted < PROBATION => {
                let message = format!("the watch of {} ends as soon as it has started", self.cache.kind());
                return Err(ApiError::new(ErrorClass::Unanswered, message));
            }
            Ok(Ok(())) if lasted + PROBATION >= planned => {}
            // A proxy has cut it short, the server is stopping, or the connection is dead.
            Ok(Ok(())) | Err(_) => {
                self.has_broken_off = true;
                self.cache
                    .edit_watch_status(self.partition, |watch_status| watch_status.may_be_stale = true);
            }
        }
        Ok(())
    }

    fn watch_seconds(&self) -> u32 {
        let range = if self.cluster.transport.wire.is_http2() {
            WATCH_SECONDS
        } else {
            UNPINGED_WATCH_SECONDS
        };
        self.cluster.environment.random.within(range)
    }

    /// Each event is a line. The frames of the body can end anywhere in one.
    async fn read_events(&mut self, body: &mut Body) -> Result<(), ApiError> {
        let mut line = Vec::new();
        while let Some(frame) = body.frame().await {
            let data = frame
                .map_err(|error| self.failure("watch", error))?
                .into_data()
                .unwrap_or_default();
            let mut rest = &data[..];
            while rest.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
                // Taking the line lets go of the memory that one large object needed.
                self.event(&std::mem::take(&mut line))?;
            }
        }
        Ok(())
    }

    async fn open(&self, start: &Version, seconds: u32) -> kube::Result<Body> {
        let params = WatchParams {
            label_selector: self.selector(),
            timeout: Some(seconds),
            ..WatchParams::default()
        };
        let requests = self.cache.kind().requests(self.partition.as_deref());
        let start = start.as_str();
        let mut request = if self.cache.source.metadata_only {
            requests.watch_metadata(&params, start)
        } else {
            requests.watch(&params, start)
        };
        // kube's optional gzip support stops after a watch's first event.
        if let Ok(request) = &mut request {
            request
                .headers_mut()
                .insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        Ok(self
            .cluster
            .transport
            .stream(request, Access::AnyReplica)
            .await?
            .into_body())
    }

    fn event(&mut self, line: &[u8]) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        #[derive(Deserialize)]
        struct Bookmark {
            metadata: ObjectMeta,
        }
        let Event { r#type, object } = serde_json::from_slice(line).map_err(|_| self.unreadable())?;
        match r#type {
            "ERROR" => {
                let status: Status = serde_json::from_str(object.get()).map_err(|_| self.unreadable())?;
                return Err(self.failure("watch", kube::Error::Api(status.boxed())));
            }
            "BOOKMARK" => {
                let Bookmark { metadata } = serde_json::from_str(object.get()).map_err(|_| self.unreadable())?;
                self.advance(Version::new(
                    &metadata.resource_version.ok_or_else(|| self.unreadable())?,
                ));
            }
            _ => {
                if let Some(object) = self.object(object) {
                    let mut goes_backwards = false;
                    self.edit(|store| goes_backwards = store.has_seen_later(&object));
                    if self.is_a_replay(&object, goes_backwards) {
                        self.advance(object.version);
                        return Ok(());
                    }
                    if goes_backwards {
                        self.forget_position();
                        return Err(self.cluster.relist_everything(self.cache.kind()));
                    }
                    self.position = Some(object.version.clone());
                    let is_gone = r#type == "DELETED" || !self.keeps(&object);
                    let object = if is_gone { Arc::new(object) } else { self.stored(object) };
                    self.update(|store| store.watched(object, is_gone));
                }
            }
        }
        Ok(())
    }

    /// Nothing of it is decoded but the metadata, so no stored value can fail a list.
    fn object(&self, json: &RawValue) -> Option<Object> {
        let mut object = match Object::parse(json.get(), &self.cluster.identity) {
            Ok(object) if self.cache.source.metadata_only => object.metadata_only(),
            Ok(object) => object,
            Err(error) => {
                tracing::error!(
                    "the API server sent an object without usable metadata ({:?})",
                    error.classify()
                );
                return None;
            }
        };
        if object.version.as_str().is_empty() {
            object.version = Version::of_content(json.get());
        }
        Some(object)
    }

    fn stored(&mut self, object: Object) -> Arc<Object> {
        self.cache.index(object.packed(&mut self.packer))
    }

    fn slot_filter(&self) -> Option<(&SlotFilter, &SlotEpochs)> {
        self.cache.slot_filter.as_ref().zip(self.slots.as_deref())
    }

    fn keeps(&self, object: &Object) -> bool {
        self.slot_filter()
            .is_none_or(|(slot_filter, slots)| slot_filter.keeps(object, slots))
    }

    fn selector(&self) -> Option<String> {
        let mut selector = self.cache.selector.clone();
        selector.extend(
            self.slot_filter()
                .and_then(|(slot_filter, slots)| slot_filter.requirement(slots)),
        );
        if selector.selects_all() {
            None
        } else {
            Some(selector.to_string())
        }
    }

    fn update(&self, edit: impl FnOnce(&mut WatchStore) -> Vec<Change>) {
        self.cache.update(self.partition, edit);
    }

    /// An edit that readers cannot see yet.
    fn edit(&self, edit: impl FnOnce(&mut WatchStore)) {
        self.update(|store| {
            edit(store);
            Vec::new()
        });
    }

    fn failure(&self, verb: &str, error: kube::Error) -> ApiError {
        describe_failure(verb, self.cache.kind(), self.partition.as_deref(), error)
    }

    /// What was sent is not quoted, as it may hold a Secret.
    fn unreadable(&self) -> ApiError {
        ApiError::new(
            ErrorClass::Unreadable,
            format!("the watch of {} is not in the API's format", self.cache.kind()),
        )
    }
}

#[cfg(test)]
mod tests;
