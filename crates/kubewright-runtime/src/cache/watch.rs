//! Keeps one feed going. Each has its own backoff, so a failing one delays no other.

use std::sync::Arc;
use std::time::Duration;

use super::feed::Feed;
use super::{Cache, Partition, View};
use crate::Backoff;
use crate::client::Stack;
use crate::error::{ApiError, Class};
use crate::identity::Identity;

/// The failure that was last logged, and how many there have been in a row.
#[derive(Default)]
struct Trouble {
    logged: Option<Class>,
    failures: u32,
}

pub(super) async fn run(cache: Arc<Cache>, partition: Partition, stack: Arc<Stack>, identity: Arc<Identity>) {
    let (mut trouble, mut offline) = (Trouble::default(), stack.offline.subscribe());
    let mut feed = Feed::new(cache.clone(), partition.clone(), stack, identity);
    loop {
        let working = || {
            if std::mem::take(&mut trouble).logged.is_some() {
                tracing::info!("watching {} again", cache.kind());
            }
        };
        let Err(error) = feed.follow(working).await else { continue };
        if error.code() == Some(404) && cache.source.optional {
            cache.set_served(false);
            cache.update(&partition, View::clear);
        }
        let (pause, was_offline) = (report(&cache, &mut trouble, &error), *offline.borrow_and_update());
        cache.state.lock().trouble = Some(error);
        // Whichever request first finds the API server back ends everyone's pause.
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            _ = offline.changed(), if was_offline => {}
        }
    }
}

/// Logs a failure unless it is the one that was last logged, and returns the pause before the next try.
fn report(cache: &Cache, trouble: &mut Trouble, error: &ApiError) -> Duration {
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
