//! Signs that an operator has dealt with everything so far.
//!
//! A test that something does not happen must know that it would have happened by now. Silence does not show that, as
//! a slow machine is silent too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use kube::Client;
use kubewright_test::{Result, Running, eventually};
use parking_lot::Mutex;
use serde_json::Value;

/// How far each of an operator's watches has got. The key is the request of a list of the same objects.
#[derive(Clone, Default)]
pub(crate) struct Positions(Arc<Mutex<BTreeMap<String, String>>>);

impl Positions {
    /// Forgets the watches of an earlier launch.
    pub(crate) fn reset(&self) {
        self.0.lock().clear();
    }

    /// For a watch that is starting. Returns the function to call with each piece that the operator is given.
    pub(crate) fn follow(&self, watch: &http::Uri) -> impl FnMut(&[u8]) + use<> {
        let pairs = || watch.query().unwrap_or_default().split('&');
        let selectors: Vec<&str> = pairs().filter(|pair| pair.contains("Selector=")).collect();
        let list = format!("{}?{}", watch.path(), selectors.join("&"));
        if let Some(start) = pairs().find_map(|pair| pair.strip_prefix("resourceVersion=")) {
            self.0.lock().insert(list.clone(), start.to_owned());
        }
        let positions = self.0.clone();
        let mut unread = Vec::new();
        move |piece| {
            unread.extend_from_slice(piece);
            while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                let event: Value = serde_json::from_slice(&unread[..end]).unwrap();
                unread.drain(..=end);
                if let Some(version) = event["object"]["metadata"]["resourceVersion"].as_str() {
                    positions.lock().insert(list.clone(), version.to_owned());
                }
            }
        }
    }

    /// Fails unless what each watch covers is the same now as at the watch's position. Returns those versions.
    async fn caught_up(&self, admin: &Client) -> Result<BTreeSet<String>> {
        let versions = async |uri: String| {
            let list: Value = admin.request(http::Request::get(uri).body(Vec::new())?).await?;
            let items = list["items"].as_array().into_iter().flatten();
            anyhow::Ok(
                items
                    .map(|item| item["metadata"]["resourceVersion"].to_string())
                    .collect::<BTreeSet<_>>(),
            )
        };
        let positions = self.0.lock().clone();
        ensure!(!positions.is_empty(), "the operator has no watch yet");
        let mut all = BTreeSet::new();
        for (list, position) in positions {
            let seen = versions(format!("{list}&resourceVersion={position}&resourceVersionMatch=Exact")).await?;
            ensure!(seen == versions(list.clone()).await?, "the watch of {list} is behind");
            all.extend(seen);
        }
        Ok(all)
    }

    /// Waits until the operator has been given every change, and has no pass queued or running.
    pub(crate) async fn wait_until_idle(&self, admin: &Client, operator: &Running) -> Result<()> {
        eventually(async || {
            // While a cache is not current, a pass that is owed waits outside the queue.
            ensure!(
                operator.metric("kubewright_caches_unsynced", &[]).await? == 0.0,
                "a cache is not current"
            );
            let before = self.caught_up(admin).await?;
            // A key goes from the queue to a worker and never back without being added again, so this order and the
            // unchanged count leave no gap in which one could hide.
            let adds = operator.metric("workqueue_adds_total", &[]).await?;
            ensure!(
                operator.metric("workqueue_depth", &[]).await? == 0.0,
                "a pass is queued"
            );
            ensure!(
                operator.metric("controller_runtime_active_workers", &[]).await? == 0.0,
                "a pass is running"
            );
            ensure!(
                operator.metric("workqueue_adds_total", &[]).await? == adds,
                "passes keep coming"
            );
            ensure!(self.caught_up(admin).await? == before, "objects keep changing");
            Ok(())
        })
        .await
    }
}

/// Waits until the sum of a metric's series with these labels has a value that `holds`.
pub(crate) async fn wait_for_metric(
    operator: &Running,
    name: &str,
    labels: &[&str],
    holds: impl Fn(f64) -> bool,
) -> Result<()> {
    eventually(async || {
        let value = operator.metric(name, labels).await?;
        ensure!(holds(value), "{name} is {value}");
        Ok(())
    })
    .await
}

/// Moves tokio's clock on at once. An operator in this process shares that clock, so its timers run out too.
pub(crate) async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}
