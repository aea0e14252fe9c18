//! Lists and watches one view's objects.
//!
//! kube's watcher hides the versions of lists and bookmarks, holds three copies of each page, and decodes each object
//! once more than we need. Lists come in pages: streaming one costs the API server twice the CPU, and takes longer.

use std::io::BufRead;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT_ENCODING, HeaderValue};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::params::{ListParams, WatchParams};
use kube::core::{ObjectMeta, Status};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::cluster::Cluster;
use crate::model::{ApiError, Class, Object, Packer, Version};
use crate::store::{Cache, Change, Partition, View};
use crate::transport::{Access, Page, Pager, describe_failure};

/// The server ends each watch after this long. If it does not, the connection is dead, and we end it `GRACE` later.
const WATCH_SECONDS: u32 = 75;
const GRACE: Duration = Duration::from_secs(5);
/// A server that ends each watch at once is not asked more often than this.
const PACE: Duration = Duration::from_millis(250);

pub(super) struct Feed<'a> {
    cluster: &'a Cluster,
    cache: &'a Cache,
    partition: &'a Partition,
    packer: Packer,
    /// Where the next watch starts. `None` until a list is complete.
    position: Option<Version>,
}

impl<'a> Feed<'a> {
    pub(super) fn new(cluster: &'a Cluster, cache: &'a Cache, partition: &'a Partition) -> Self {
        Self {
            cluster,
            cache,
            partition,
            packer: Packer::default(),
            position: None,
        }
    }

    /// Follows one watch to its end, after a list if one is needed. `working` is called once the view is current.
    pub(super) async fn follow(&mut self, working: impl FnOnce()) -> Result<(), ApiError> {
        let start = match self.position.clone() {
            Some(position) => position,
            None => self.list().await?,
        };
        let result = self.watch(&start, working).await;
        // If the version has expired or is unknown, or the kind has gone, no watch can go on from where this one was.
        if let Err(error) = &result
            && matches!(error.class, Class::Refused(404 | 410 | 504) | Class::Unreadable)
        {
            self.position = None;
        }
        result
    }

    async fn list(&mut self) -> Result<Version, ApiError> {
        let mut pager = Pager::new(ListParams {
            label_selector: self.selector(),
            ..ListParams::default()
        });
        let requests = self.cache.kind().requests(self.partition.as_deref());
        self.edit(View::begin_list);
        loop {
            let request = if self.cache.source.metadata_only {
                requests.list_metadata(&pager.params)
            } else {
                requests.list(&pager.params)
            };
            let text = self
                .cluster
                .transport
                .text(request, Access::AnyReplica)
                .await
                .map_err(|error| self.failure("list", error))?;
            let page = Page::parse(&text).ok_or_else(|| self.unreadable())?;
            for item in &page.items {
                if let Some(object) = self.object(item) {
                    self.edit(|view| view.listed(object));
                }
            }
            if !pager.turn(&page) {
                self.cache.set_served(true);
                self.update(View::end_list);
                self.advance(page.version.clone());
                return Ok(page.version);
            }
        }
    }

    fn advance(&mut self, version: Version) {
        self.update(|view| view.resumed(version.clone()));
        self.position = Some(version);
    }

    async fn watch(&mut self, start: &Version, working: impl FnOnce()) -> Result<(), ApiError> {
        let started = Instant::now();
        let mut body = self.open(start).await.map_err(|error| self.failure("watch", error))?;
        working();
        let deadline = started + Duration::from_secs(WATCH_SECONDS.into()) + GRACE;
        timeout_at(deadline, self.read_events(&mut body))
            .await
            .unwrap_or(Ok(()))?;
        sleep_until(started + PACE).await;
        Ok(())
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

    async fn open(&self, start: &Version) -> kube::Result<Body> {
        let params = WatchParams {
            label_selector: self.selector(),
            timeout: Some(WATCH_SECONDS),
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
        self.cluster.transport.body(request, Access::AnyReplica).await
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
                    self.position = Some(object.version.clone());
                    self.update(|view| view.watched(object, r#type == "DELETED"));
                }
            }
        }
        Ok(())
    }

    /// Nothing of it is decoded but the metadata, so no stored value can fail a list.
    fn object(&mut self, json: &RawValue) -> Option<Arc<Object>> {
        let object = match Object::parse(json.get(), &self.cluster.identity) {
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
        Some(self.cache.index(object.packed(&mut self.packer)))
    }

    fn selector(&self) -> Option<String> {
        let selector = &self.cache.selector;
        if selector.selects_all() {
            None
        } else {
            Some(selector.to_string())
        }
    }

    fn update(&self, edit: impl FnOnce(&mut View) -> Vec<Change>) {
        self.cache.update(self.partition, edit);
    }

    /// An edit that readers cannot see yet.
    fn edit(&self, edit: impl FnOnce(&mut View)) {
        self.update(|view| {
            edit(view);
            Vec::new()
        });
    }

    fn failure(&self, verb: &str, error: kube::Error) -> ApiError {
        describe_failure(verb, self.cache.kind(), self.partition.as_deref(), error)
    }

    /// What was sent is not quoted, as it may hold a Secret.
    fn unreadable(&self) -> ApiError {
        ApiError::new(
            Class::Unreadable,
            format!("the list or watch of {} is not in the API's format", self.cache.kind()),
        )
    }
}

#[cfg(test)]
#[path = "feed_tests.rs"]
mod tests;
