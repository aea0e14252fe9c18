//! Metrics about the Targets themselves, read from the cache.

use std::fmt;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use prometheus_client::metrics::gauge::ConstGauge;

use super::scrape::{Labels, Scrape, count, labels};
use crate::controller::Controller;
use crate::model::{Meta, Object, PAUSED, READY, RECONCILING, STALLED};
use crate::pass::state::StatusRole;

/// The list is fixed, so that no object can add a label value.
const CONDITIONS: [(&str, &str); 5] = [
    (READY, "True"),
    (READY, "False"),
    (RECONCILING, "True"),
    (STALLED, "True"),
    (PAUSED, "True"),
];

pub(super) fn encode(scrape: &mut Scrape<'_, '_>, now: Timestamp) -> fmt::Result {
    let mut conditions = Vec::new();
    let mut deletion_ages = Vec::new();
    let mut created = Vec::new();
    let mut deleted = Vec::new();
    for controller in scrape.controllers {
        let objects = subjects(controller);
        if controller.context.definition.handles.status == StatusRole::Owner {
            conditions.extend(by_condition(controller, &objects));
        }
        deletion_ages.push((
            labels(controller, &[]),
            ConstGauge::new(oldest_deletion_age(&objects, now)),
        ));
        if controller.timestamp_metrics {
            created.extend(timestamps(controller, &objects, |meta| meta.creation_timestamp));
            deleted.extend(timestamps(controller, &objects, |meta| meta.deletion_timestamp));
        }
    }
    let mut restarts = Vec::new();
    for controller in scrape.controllers {
        let counts = controller
            .context
            .pacer
            .iter()
            .flat_map(|it| it.counts(controller.name()));
        let states = ["waiting", "restarting", "failed"].into_iter().zip(counts);
        restarts.extend(states.map(|(state, targets)| (labels(controller, &[("state", state)]), count(targets))));
    }
    scrape.family(
        "kubewright_paced_restarts",
        "Targets whose pods a new build restarts, by state.",
        restarts,
    )?;
    scrape.family("kubewright_objects", "Targets, by condition.", conditions)?;
    let help = "The longest that a Target has been terminating.";
    scrape.family("kubewright_oldest_deletion_age_seconds", help, deletion_ages)?;
    scrape.family(
        "kubewright_object_creation_timestamp_seconds",
        "When a Target was created.",
        created,
    )?;
    scrape.family(
        "kubewright_object_deletion_timestamp_seconds",
        "When a Target was deleted.",
        deleted,
    )
}

/// The Targets, or a Singleton's status object.
fn subjects(controller: &Controller) -> Vec<Arc<Object>> {
    let context = &controller.context;
    let Some(status_object) = context.definition.origin.status_object() else {
        return context.targets.all();
    };
    // Every replica caches that object, and only the one with the Singleton's slot is to count it.
    let is_ours = |target: &Arc<Object>| controller.assigner.assign(&target.key).is_some();
    if !context.targets.all().iter().any(is_ours) {
        return Vec::new();
    }
    let cache = context.cluster.caches.get(&status_object.source).ok();
    cache
        .and_then(|cache| cache.peek(&status_object.key))
        .into_iter()
        .collect()
}

fn by_condition(controller: &Controller, objects: &[Arc<Object>]) -> Vec<(Labels, ConstGauge<f64>)> {
    let mut counts = [0; CONDITIONS.len()];
    for found in objects.iter().filter_map(|object| object.conditions()).flatten() {
        if let Some(place) = CONDITIONS
            .iter()
            .position(|known| *known == (&*found.type_, &*found.status))
        {
            counts[place] += 1;
        }
    }
    let series = CONDITIONS.iter().zip(counts).map(|((condition, status), objects)| {
        (
            labels(controller, &[("condition", condition), ("status", status)]),
            count(objects),
        )
    });
    series.collect()
}

/// In seconds. It is 0 if nothing is terminating.
fn oldest_deletion_age(objects: &[Arc<Object>], now: Timestamp) -> i64 {
    let deletions = objects
        .iter()
        .filter(|object| object.terminating)
        .filter_map(|it| it.meta().deletion_timestamp);
    deletions
        .map(|time| now.as_second() - time.0.as_second())
        .fold(0, i64::max)
}

fn timestamps(
    controller: &Controller,
    objects: &[Arc<Object>],
    pick: fn(Meta) -> Option<Time>,
) -> Vec<(Labels, ConstGauge<i64>)> {
    let series = objects.iter().filter_map(|object| {
        let time = pick(object.meta())?;
        let names = [
            ("namespace", object.key.namespace().unwrap_or_default()),
            ("name", object.key.name()),
        ];
        Some((labels(controller, &names), ConstGauge::new(time.0.as_second())))
    });
    series.collect()
}
