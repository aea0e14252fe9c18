use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::gauge::ConstGauge;

use super::{ACTION_RESULTS, RESULTS, STEP_RESULTS, Stats, objects};
use crate::Monitor;
use crate::controller::Controller;
use crate::monitor::Attached;

pub(super) type Labels = Vec<(&'static str, String)>;

/// Reads the runtime's state at each scrape, so that every series exists from the start and none outlives its object.
#[derive(Debug)]
pub(crate) struct Exporter(pub(crate) Monitor);

impl Collector for Exporter {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Some(attached) = self.0.attached() else { return Ok(()) };
        let controllers: Vec<&Controller> = attached.controllers.iter().map(AsRef::as_ref).collect();
        passes(&mut encoder, &controllers)?;
        queues(&mut encoder, &controllers)?;
        steps_and_actions(&mut encoder, &controllers)?;
        objects::encode(&mut encoder, &controllers)?;
        process_wide(&mut encoder, &attached)
    }
}

pub(super) fn family<M: EncodeMetric>(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Labels, M)>,
) -> fmt::Result {
    let mut series = series.into_iter().peekable();
    let Some((_, first)) = series.peek() else { return Ok(()) };
    let mut family = encoder.encode_descriptor(name, help, None, first.metric_type())?;
    series.try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
}

pub(super) fn labels(controller: &Controller, more: &[(&'static str, &str)]) -> Labels {
    let all = [("controller", controller.name.as_str())].into_iter().chain(more.iter().copied());
    all.map(|(name, value)| (name, value.to_owned())).collect()
}

pub(super) fn count(count: usize) -> ConstGauge<f64> {
    ConstGauge::new(count as f64)
}

fn seconds(duration: Duration) -> ConstGauge<f64> {
    ConstGauge::new(duration.as_secs_f64())
}

fn running(controller: &Controller) -> Vec<Duration> {
    controller.queue.with(|schedule, now| schedule.running(now))
}

fn passes(encoder: &mut DescriptorEncoder<'_>, controllers: &[&Controller]) -> fmt::Result {
    let each = || controllers.iter().map(|controller| (labels(controller, &[]), *controller));
    let results = controllers.iter().flat_map(|controller| {
        let results = RESULTS.iter().zip(&controller.stats.results);
        results.map(|(result, counter)| (labels(controller, &[("result", result)]), counter.clone()))
    });
    family(encoder, "controller_runtime_reconcile", "Passes, by result.", results)?;
    type Pick = fn(&Stats) -> &Counter;
    let counters: [(&str, &str, Pick); 6] = [
        ("controller_runtime_reconcile_errors", "Passes that failed.", |stats| &stats.results[3]),
        ("controller_runtime_terminal_reconcile_errors", "Passes that stalled.", |stats| &stats.terminal_errors),
        ("controller_runtime_reconcile_panics", "Passes that panicked.", |stats| &stats.panics),
        ("controller_runtime_reconcile_timeouts", "Passes that timed out.", |stats| &stats.timeouts),
        ("kubewright_unreadable_targets", "Passes whose Target could not be decoded.", |stats| &stats.unreadable),
        ("kubewright_applies_skipped", "Applies that needed no request.", |stats| &stats.applies_skipped),
    ];
    for (name, help, pick) in counters {
        family(encoder, name, help, each().map(|(labels, c)| (labels, pick(&c.stats).clone())))?;
    }
    let fights = controllers.iter().flat_map(|c| {
        c.fights.lock().counts.clone().into_iter().map(|([kind, field, manager], count)| {
            // The encoder does not escape.
            let [field, manager] = [field, manager].map(|text| text.replace(['"', '\\', '\n'], "_"));
            (labels(c, &[("kind", &kind), ("field", &field), ("manager", &manager)]), ConstCounter::new(count))
        })
    });
    family(encoder, "kubewright_rewrite_loops", "Writes that were part of a fight or a loop.", fights)?;
    let times = each().map(|(labels, c)| (labels, c.stats.pass_time.clone()));
    family(encoder, "controller_runtime_reconcile_time_seconds", "How long passes take.", times)?;
    let workers = each().map(|(labels, c)| (labels, count(c.settings.workers)));
    family(encoder, "controller_runtime_max_concurrent_reconciles", "Workers.", workers)?;
    let active = each().map(|(labels, c)| (labels, count(running(c).len())));
    family(encoder, "controller_runtime_active_workers", "Workers that are running a pass.", active)?;
    let ages = each().map(|(labels, c)| (labels, seconds(c.stats.last_success.lock().elapsed())));
    family(encoder, "kubewright_last_success_age_seconds", "Time since a pass succeeded, or since the start.", ages)
}

fn queues(encoder: &mut DescriptorEncoder<'_>, controllers: &[&Controller]) -> fmt::Result {
    let each = || controllers.iter().map(|controller| (labels(controller, &[("name", &controller.name)]), *controller));
    let depths = controllers.iter().flat_map(|c| {
        // controller-runtime's numbers for a change and for the initial list.
        let depths = ["0", "-100"].into_iter().zip(c.queue.with(|schedule, _| schedule.depth()));
        depths.map(|(priority, depth)| (labels(c, &[("name", &c.name), ("priority", priority)]), count(depth)))
    });
    family(encoder, "workqueue_depth", "Objects that wait for a worker.", depths)?;
    let adds = each().map(|(labels, c)| (labels, ConstCounter::new(c.queue.with(|schedule, _| schedule.adds))));
    family(encoder, "workqueue_adds", "Objects that were queued.", adds)?;
    let retries = each().map(|(labels, c)| (labels, c.stats.retries.clone()));
    family(encoder, "workqueue_retries", "Retries that were scheduled.", retries)?;
    let waits = each().map(|(labels, c)| (labels, c.stats.queue_time.clone()));
    family(encoder, "workqueue_queue_duration_seconds", "How long objects wait for a worker.", waits)?;
    let work = each().map(|(labels, c)| (labels, c.stats.pass_time.clone()));
    family(encoder, "workqueue_work_duration_seconds", "How long passes take.", work)?;
    let unfinished = each().map(|(labels, c)| (labels, seconds(running(c).into_iter().sum())));
    family(encoder, "workqueue_unfinished_work_seconds", "The summed age of the running passes.", unfinished)?;
    let longest = each().map(|(labels, c)| (labels, seconds(running(c).into_iter().max().unwrap_or_default())));
    family(encoder, "workqueue_longest_running_processor_seconds", "The age of the oldest running pass.", longest)
}

fn steps_and_actions(encoder: &mut DescriptorEncoder<'_>, controllers: &[&Controller]) -> fmt::Result {
    let steps = || controllers.iter().flat_map(|c| c.settings.steps.iter().map(move |step| (*c, step)));
    let results = steps().flat_map(|(c, step)| {
        let results = STEP_RESULTS.iter().zip(&step.results);
        results.map(move |(result, counter)| (labels(c, &[("step", &step.name), ("result", result)]), counter.clone()))
    });
    family(encoder, "kubewright_steps", "Workflow steps, by result.", results)?;
    let times = steps().map(|(c, step)| (labels(c, &[("step", &step.name)]), step.time.clone()));
    family(encoder, "kubewright_step_time_seconds", "How long workflow steps take.", times)?;
    let ended = controllers.iter().flat_map(|c| {
        ACTION_RESULTS
            .iter()
            .zip(&c.stats.actions)
            .map(|(result, counter)| (labels(c, &[("result", result)]), counter.clone()))
    });
    family(encoder, "kubewright_actions", "Background actions that ended, by result.", ended)?;
    let running = controllers.iter().map(|c| (labels(c, &[]), count(*c.actions.running.borrow())));
    family(encoder, "kubewright_actions_running", "Background actions, timers and daemons.", running)
}

fn process_wide(encoder: &mut DescriptorEncoder<'_>, attached: &Attached) -> fmt::Result {
    let Attached { core, lease, .. } = attached;
    let requests = &core.stack.requests;
    let help = "Requests to the API server.";
    requests.encode(encoder.encode_descriptor("rest_client_requests", help, None, requests.metric_type())?)?;
    let leading = lease.iter().map(|name| (vec![("name", name.clone())], count(core.leadership.may_write().into())));
    family(encoder, "leader_election_master_status", "1 while this replica holds the Lease.", leading)?;

    // Objects, bytes and unsynced caches.
    let mut kinds: BTreeMap<String, [usize; 3]> = BTreeMap::new();
    for cache in core.caches.iter() {
        let [objects, bytes, unsynced] = kinds.entry(cache.kind().qualified()).or_default();
        let all = cache.all();
        *objects += all.len();
        *bytes += all.iter().map(|object| object.bytes()).sum::<usize>();
        *unsynced += usize::from(!cache.is_synced());
    }
    let gauges = [
        ("kubewright_cache_objects", "Objects in the caches."),
        ("kubewright_cache_bytes", "The size of the cached objects, compressed."),
        ("kubewright_caches_unsynced", "Caches whose first list has not arrived."),
    ];
    gauges.into_iter().enumerate().try_for_each(|(index, (name, help))| {
        family(
            encoder,
            name,
            help,
            kinds.iter().map(|(kind, sizes)| (vec![("kind", kind.clone())], count(sizes[index]))),
        )
    })
}
