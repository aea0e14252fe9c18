//! Metrics that belong to no one controller: requests, the Lease and the caches.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::encoding::EncodeMetric;

use super::scrape::{Scrape, count};
use crate::host::assemble::Started;
use crate::transport::LinkState;

/// The sums over the caches of one kind.
#[derive(Default)]
struct Totals {
    objects: usize,
    bytes: usize,
    unsynced: usize,
}

pub(super) fn encode(scrape: &mut Scrape<'_, '_>, started: &Started, is_leader: bool) -> fmt::Result {
    encode_traffic(scrape, started)?;
    let leading = started
        .lease
        .iter()
        .map(|name| (vec![("name", name.clone())], count(is_leader.into())));
    scrape.family(
        "leader_election_master_status",
        "1 while this replica holds the Lease.",
        leading.collect(),
    )?;

    let slots = started
        .share
        .iter()
        .map(|share| (Vec::new(), count(share.open_slots())));
    scrape.family(
        "kubewright_slots",
        "How many of the 64 slots this replica works in.",
        slots.collect(),
    )?;

    encode_sites(scrape, started)?;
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

fn encode_traffic(scrape: &mut Scrape<'_, '_>, started: &Started) -> fmt::Result {
    let traffic = &started.cluster.transport.wire.traffic;
    let families: [(&str, &str, &dyn EncodeMetric); 5] = [
        ("requests", "Requests to the API server.", &traffic.requests),
        ("request_retries", "Requests that were sent again.", &traffic.retries),
        (
            "request_duration_seconds",
            "How long requests take.",
            &traffic.durations,
        ),
        ("request_size_bytes", "The size of requests.", &traffic.request_sizes),
        (
            "response_size_bytes",
            "The size of answers, but for watches.",
            &traffic.response_sizes,
        ),
    ];
    for (name, help, family) in families {
        let name = format!("rest_client_{name}");
        family.encode(
            scrape
                .encoder
                .encode_descriptor(&name, help, None, family.metric_type())?,
        )?;
    }
    Ok(())
}

fn encode_sites(scrape: &mut Scrape<'_, '_>, started: &Started) -> fmt::Result {
    let mut series = Vec::new();
    for controller in &started.controllers {
        for site in &controller.context.definition.handles.sites {
            let connections = site.pool.connections();
            let conditions = connections.iter().map(|connection| connection.look().0);
            let down = conditions.filter(|it| matches!(it, LinkState::Down(_))).count();
            for (state, number) in [("up", connections.len() - down), ("down", down)] {
                let labels = vec![
                    ("controller", controller.name().to_owned()),
                    ("site", site.pool.name.name.to_string()),
                    ("state", state.to_owned()),
                ];
                series.push((labels, count(number)));
            }
        }
    }
    scrape.family("kubewright_site_connections", "Credentials in use for a site.", series)
}
