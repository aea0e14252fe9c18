//! Metrics about the queues. As in controller-runtime, each has the controller's name in the label `name` too.

use std::fmt;

use prometheus_client::encoding::EncodeMetric;
use prometheus_client::metrics::counter::ConstCounter;

use super::scrape::{Scrape, count, labels, running, seconds};
use crate::controller::Controller;

/// controller-runtime's priority for a change.
const CHANGE_PRIORITY: &str = "0";
/// controller-runtime's priority for the first list and for a resync.
const BACKGROUND_PRIORITY: &str = "-100";

pub(super) fn encode(scrape: &mut Scrape<'_, '_>) -> fmt::Result {
    let mut depths = Vec::new();
    for controller in scrape.controllers {
        let depth = controller.queue.with(|schedule, _| schedule.depth());
        for (priority, keys) in [
            (CHANGE_PRIORITY, depth.changes),
            (BACKGROUND_PRIORITY, depth.background),
        ] {
            depths.push((
                labels(controller, &[("name", controller.name()), ("priority", priority)]),
                count(keys),
            ));
        }
    }
    scrape.family("workqueue_depth", "Objects that wait for a worker.", depths)?;
    per_queue(scrape, "workqueue_adds", "Objects that were queued.", |it| {
        ConstCounter::new(it.queue.with(|schedule, _| schedule.adds))
    })?;
    per_queue(scrape, "workqueue_retries", "Retries that were scheduled.", |it| {
        it.stats.retries.clone()
    })?;
    per_queue(
        scrape,
        "workqueue_queue_duration_seconds",
        "How long objects wait for a worker.",
        |it| it.stats.queue_time.clone(),
    )?;
    per_queue(
        scrape,
        "workqueue_work_duration_seconds",
        "How long passes take.",
        |it| it.stats.pass_time.clone(),
    )?;
    per_queue(
        scrape,
        "workqueue_unfinished_work_seconds",
        "The summed age of the running passes.",
        |it| seconds(running(it).into_iter().sum()),
    )?;
    per_queue(
        scrape,
        "workqueue_longest_running_processor_seconds",
        "The age of the oldest running pass.",
        |it| seconds(running(it).into_iter().max().unwrap_or_default()),
    )
}

fn per_queue<M: EncodeMetric>(
    scrape: &mut Scrape<'_, '_>,
    name: &str,
    help: &str,
    metric: impl Fn(&Controller) -> M,
) -> fmt::Result {
    let series = scrape
        .controllers
        .iter()
        .map(|it| (labels(it, &[("name", it.name())]), metric(it)));
    scrape.family(name, help, series.collect())
}
