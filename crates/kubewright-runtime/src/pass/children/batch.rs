//! Runs many writes of one pass side by side.
//!
//! Each batch has one place of its own, and borrows more from a store that all passes share. So the requests under way stay few
//! enough for the API server's queues, and no batch waits for another.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::cluster::BatchPlaces;
use crate::pass::state::PassContext;

/// A write that takes this long gives its place to the next.
const SLOW: Duration = Duration::from_secs(1);
/// With the slow ones. It is less than there are places for those, so that one batch cannot take them all.
const MOST_AT_ONCE: usize = 96;

/// Returns the results in the order of the jobs.
pub(crate) async fn run<F: Future>(pass: &PassContext, jobs: Vec<F>) -> Vec<F::Output> {
    let mut results = Vec::with_capacity(jobs.len());
    // A plan and the harness list the writes, which are to be in the same order each time.
    if jobs.len() < 2 || pass.cluster().is_on_demand() {
        for job in jobs {
            results.push(job.await);
        }
        return results;
    }
    let own_place = Semaphore::new(1);
    let mut running = FuturesUnordered::new();
    let mut numbered = Vec::with_capacity(jobs.len());
    for (number, job) in jobs.into_iter().enumerate() {
        if running.len() == MOST_AT_ONCE {
            numbered.extend(running.next().await);
        }
        running.push(in_a_place(&own_place, &pass.cluster().batch_places, number, job));
    }
    while let Some(result) = running.next().await {
        numbered.push(result);
    }
    numbered.sort_by_key(|(number, _)| *number);
    results.extend(numbered.into_iter().map(|(_, result)| result));
    results
}

async fn in_a_place<F: Future>(own: &Semaphore, shared: &BatchPlaces, number: usize, job: F) -> (usize, F::Output) {
    let place = take_either(own, &shared.prompt).await;
    let mut job = pin!(job);
    let turns_out_slow = async {
        tokio::time::sleep(SLOW).await;
        shared.slow.acquire().await
    };
    let _slow_place = tokio::select! {
        biased;
        result = &mut job => return (number, result),
        slow_place = turns_out_slow => slow_place,
    };
    drop(place);
    (number, job.await)
}

async fn take_either<'a>(own: &'a Semaphore, shared: &'a Semaphore) -> Option<SemaphorePermit<'a>> {
    // Most children need no write. Unlike `acquire`, this never makes their pass wait.
    if let Ok(place) = own.try_acquire() {
        return Some(place);
    }
    tokio::select! {
        biased;
        place = own.acquire() => place.ok(),
        place = shared.acquire() => place.ok(),
    }
}
