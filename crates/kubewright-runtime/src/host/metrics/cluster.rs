//! Metrics that belong to no one controller: requests, the Lease and the caches.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::encoding::EncodeMetric;

use super::{Scrape, count};
use crate::host::monitor::Started;

/// The sums over the caches of one kind.
#[derive(Default)]
struct Totals {
    objects: usize,
    bytes: usize,
    unsynced: usize,
}

pub(super) fn encode(scrape: &mut Scrape<'_, '_>, started: &Started, is_leader: bool) -> fmt::Result {
    let requests = &started.cluster.transport.wire.requests;
    let help = "Requests to the API server.";
    requests.encode(
        scrape
            .encoder
            .encode_descriptor("rest_client_requests", help, None, requests.metric_type())?,
    )?;

    let leading = started
        .lease
        .iter()
        .map(|name| (vec![("name", name.clone())], count(is_leader.into())));
    scrape.family(
        "leader_election_master_status",
        "1 while this replica holds the Lease.",
        leading.collect(),
    )?;

    let mut kinds: BTreeMap<&str, Totals> = BTreeMap::new();
    for cache in started.cluster.caches.iter() {
        let totals = kinds.entry(&cache.kind().qualified).or_default();
        let objects = cache.all();
        totals.objects += objects.len();
        totals.bytes += objects.iter().map(|object| object.bytes()).sum::<usize>();
        totals.unsynced += usize::from(cache.staleness(None).is_some());
    }
    let per_kind = |pick: fn(&Totals) -> usize| {
        kinds
            .iter()
            .map(|(kind, totals)| (vec![("kind", (*kind).to_owned())], count(pick(totals))))
            .collect()
    };
    scrape.family(
        "kubewright_cache_objects",
        "Objects in the caches.",
        per_kind(|it| it.objects),
    )?;
    scrape.family(
        "kubewright_cache_bytes",
        "The size of the cached objects, compressed.",
        per_kind(|it| it.bytes),
    )?;
    scrape.family(
        "kubewright_caches_unsynced",
        "Caches that are not current: their first list has not arrived, or their watch is failing.",
        per_kind(|it| it.unsynced),
    )
}
