//! Metrics about passes, workflow steps and actions.

use std::fmt;

use prometheus_client::metrics::counter::ConstCounter;

use super::scrape::{Scrape, count, labels, running, seconds};

pub(super) fn encode(scrape: &mut Scrape<'_, '_>) -> fmt::Result {
    let mut results = Vec::new();
    for controller in scrape.controllers {
        for (result, counter) in controller.stats.results() {
            results.push((labels(controller, &[("result", result)]), counter.clone()));
        }
    }
    scrape.family("controller_runtime_reconcile", "Passes, by result.", results)?;
    scrape.per_controller("controller_runtime_reconcile_errors", "Passes that failed.", |it| {
        it.stats.failed.clone()
    })?;
    scrape.per_controller(
        "controller_runtime_terminal_reconcile_errors",
        "Passes that stalled.",
        |it| it.stats.stalled.clone(),
    )?;
    scrape.per_controller("controller_runtime_reconcile_panics", "Passes that panicked.", |it| {
        it.context.stats.panics.clone()
    })?;
    scrape.per_controller(
        "controller_runtime_reconcile_timeouts",
        "Passes that timed out.",
        |it| it.context.stats.timeouts.clone(),
    )?;
    scrape.per_controller(
        "kubewright_unreadable_targets",
        "Passes whose Target could not be decoded.",
        |it| it.context.stats.unreadable_targets.clone(),
    )?;
    scrape.per_controller("kubewright_applies_skipped", "Applies that needed no request.", |it| {
        it.context.stats.applies_skipped.clone()
    })?;
    encode_fights(scrape)?;
    scrape.per_controller(
        "controller_runtime_reconcile_time_seconds",
        "How long passes take.",
        |it| it.stats.pass_time.clone(),
    )?;
    scrape.per_controller("controller_runtime_max_concurrent_reconciles", "Workers.", |it| {
        count(it.pacing.workers.working)
    })?;
    scrape.per_controller(
        "controller_runtime_active_workers",
        "Workers that are running a pass.",
        |it| count(running(it).len()),
    )?;
    let help = "Time since a pass succeeded, or since the start.";
    scrape.per_controller("kubewright_last_success_age_seconds", help, |it| {
        seconds(it.stats.last_success.lock().elapsed())
    })
}

fn encode_fights(scrape: &mut Scrape<'_, '_>) -> fmt::Result {
    // Others choose these names, and the encoder does not escape label values.
    let escaped = |text: &str| text.replace(['"', '\\', '\n'], "_");
    let mut series = Vec::new();
    for controller in scrape.controllers {
        for (dispute, writes) in &controller.context.fights.lock().writes {
            let about = [
                ("kind", &*dispute.kind),
                ("field", &escaped(&dispute.field)),
                ("manager", &escaped(&dispute.manager)),
            ];
            series.push((labels(controller, &about), ConstCounter::new(*writes)));
        }
    }
    scrape.family(
        "kubewright_rewrite_loops",
        "Writes that were part of a fight or a loop.",
        series,
    )
}

pub(super) fn encode_steps_and_actions(scrape: &mut Scrape<'_, '_>) -> fmt::Result {
    let mut step_results = Vec::new();
    let mut step_times = Vec::new();
    let mut action_results = Vec::new();
    for controller in scrape.controllers {
        for step in &controller.context.definition.handles.steps {
            for (result, counter) in step.results() {
                step_results.push((
                    labels(controller, &[("step", &step.name), ("result", result)]),
                    counter.clone(),
                ));
            }
            step_times.push((labels(controller, &[("step", &step.name)]), step.time.clone()));
        }
        for (result, counter) in controller.context.actions.stats.results() {
            action_results.push((labels(controller, &[("result", result)]), counter.clone()));
        }
    }
    scrape.family("kubewright_steps", "Workflow steps, by result.", step_results)?;
    scrape.family(
        "kubewright_step_time_seconds",
        "How long workflow steps take.",
        step_times,
    )?;
    scrape.family(
        "kubewright_actions",
        "Background actions that ended, by result.",
        action_results,
    )?;
    let help = "Background actions, timers and daemons.";
    scrape.per_controller("kubewright_actions_running", help, |it| {
        count(it.context.actions.running())
    })
}
