//! Keeps one feed going. Each has its own backoff, so a failing one delays no other.

use std::sync::Arc;
use std::time::Duration;

use kubewright_internal::LogOnce;

use super::feed::Feed;
use crate::cluster::Cluster;
use crate::model::{ApiError, Backoff, Class};
use crate::store::{Cache, Partition, View};

/// The failures since the watch last worked.
#[derive(Default)]
struct Trouble {
    log: LogOnce<Class>,
    failures: u32,
}

pub(super) async fn keep_watching(cluster: Arc<Cluster>, cache: Arc<Cache>, partition: Partition) {
    let mut trouble = Trouble::default();
    let mut offline = cluster.transport.health.offline();
    let mut feed = Feed::new(&cluster, &cache, &partition);
    loop {
        let Err(error) = feed.follow(|| trouble.end(&cache)).await else {
            continue;
        };
        if error.code() == Some(404) && cache.source.optional {
            cache.set_served(false);
            cache.update(&partition, View::clear);
        }
        trouble.add(&cache, &error);
        let cap = Duration::from_secs(if error.class == Class::Unreachable { 1 } else { 5 });
        let backoff = Backoff::exponential(Duration::from_millis(100), cap);
        let pause = backoff.delay(trouble.failures, &cluster.environment.random);
        cache.set_trouble(error);
        // Whichever request first finds the API server back ends everyone's pause.
        let was_offline = *offline.borrow_and_update();
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            _ = offline.changed(), if was_offline => {}
        }
    }
}

impl Trouble {
    fn add(&mut self, cache: &Cache, error: &ApiError) {
        self.failures = self.failures.saturating_add(1);
        // An expired watch is routine, and the transport reports an outage once for everyone.
        if matches!(error.class, Class::Refused(410) | Class::Unreachable) || !cache.is_served() {
            tracing::debug!("{error}");
        } else if self.log.is_new(error.class) {
            tracing::error!("{error}. Retrying until it works");
        }
    }

    fn end(&mut self, cache: &Cache) {
        self.failures = 0;
        if self.log.recover() {
            tracing::info!("watching {} again", cache.kind());
        }
    }
}
