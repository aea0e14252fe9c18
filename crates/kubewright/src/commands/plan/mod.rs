//! `<operator> plan`: one dry pass for each object, and what it would write.

mod change;

use std::fmt;
use std::time::Duration;

use kubewright_internal::explanation::PassEnd;
use kubewright_internal::json::items;
use kubewright_internal::restarts::UPDATING;
use kubewright_runtime::Runtime;
use kubewright_runtime::internal::{ControllerInfo, Effect, OnDemand, OnDemandWrites};
use serde::Serialize;

pub(super) use self::change::as_shown;
use self::change::{Action, Change};

const START_TIMEOUT: Duration = Duration::from_secs(300);
pub(super) const SKIPPED: &str = "it has a finalizer, Shared state or an outside source, so it may act outside the cluster; \
    put its own writes inside `pass.effect`, and call `setup.allow_plan()`";

pub(super) const CAVEAT: &str = "Only writes through the operator's handles are held back. What a reconciler does by itself, \
    such as calling a database, really happens unless it is inside `pass.effect`.";

#[derive(Default, Serialize)]
pub(crate) struct Plan {
    /// How many Targets had a pass.
    checked: usize,
    skipped: Vec<Skipped>,
    /// Only those with something to say.
    objects: Vec<Entry>,
    /// The Targets whose restarts would be paced, in the order of their turns.
    #[serde(rename = "restartOrder")]
    restart_order: Vec<String>,
    #[serde(rename = "restartBudget")]
    restart_budget: Option<usize>,
    #[serde(skip)]
    ranked: Vec<(u8, String)>,
}

#[derive(Serialize)]
struct Skipped {
    controller: String,
    reason: &'static str,
}

#[derive(Serialize)]
struct Entry {
    controller: String,
    kind: String,
    name: String,
    result: PassEnd,
    message: String,
    changes: Vec<Change>,
    /// What `Ready` would say, if it is True now and would not be.
    #[serde(rename = "stopsBeingReady")]
    stops_being_ready: Option<String>,
}

/// Returns once passes can be run, each of them dry.
pub(super) async fn start(runtime: Runtime, client: kube::Client) -> Result<OnDemand, String> {
    let mut stage = OnDemand::start(runtime, client, OnDemandWrites::DryRun).map_err(|error| error.to_string())?;
    let ready = tokio::time::timeout(START_TIMEOUT, stage.ready()).await;
    ready
        .map_err(|_| "the caches and config files were not ready in time")?
        .map_err(|error| error.to_string())?;
    Ok(stage)
}

pub(crate) async fn run(runtime: Runtime, client: kube::Client, domain: &str) -> Result<Plan, String> {
    let stage = start(runtime, client).await?;
    let mut plan = Plan::default();
    for controller in stage.controllers() {
        if controller.skipped || !plan.add_passes(&stage, &controller, domain).await {
            plan.skipped.push(Skipped {
                controller: controller.name,
                reason: SKIPPED,
            });
        }
    }
    plan.ranked.sort_by_key(|(rank, _)| *rank);
    plan.restart_order = plan.ranked.drain(..).map(|(_, name)| name).collect();
    plan.restart_budget = stage.restart_budget();
    Ok(plan)
}

impl Plan {
    /// Runs a pass for each of the controller's Targets. Returns false if any had to be skipped.
    async fn add_passes(&mut self, stage: &OnDemand, controller: &ControllerInfo, domain: &str) -> bool {
        let mut all_ran = true;
        for key in &controller.targets {
            let Some(pass) = stage.pass(&controller.name, key).await else {
                continue;
            };
            if pass.result == PassEnd::Skipped {
                all_ran = false;
                continue;
            }
            self.checked += 1;
            self.ranked.extend(
                pass.restart_rank
                    .map(|rank| (rank, format!("{} {key}", controller.kind.kind))),
            );
            let fall = pass.effects.iter().find_map(fall_of_ready);
            let changes = Change::all(pass.effects, domain);
            // No Target is ready while its pods restart, and the plan shows the restart itself.
            let is_restarting = changes.iter().any(|change| change.restarts_pods);
            let is_for_the_restart = is_restarting && ["ChildNotReady", UPDATING].contains(&&*pass.reason);
            let stops_being_ready = fall.filter(|_| !is_for_the_restart);
            let is_cut_short = pass.result.is_failure() || pass.result.is_wait() || pass.result == PassEnd::Paused;
            if !changes.is_empty() || stops_being_ready.is_some() || is_cut_short {
                self.objects.push(Entry {
                    controller: controller.name.clone(),
                    kind: controller.kind.kind.clone(),
                    name: key.to_string(),
                    result: pass.result,
                    message: pass.message,
                    changes,
                    stops_being_ready,
                });
            }
        }
        all_ran
    }

    /// A pass that is paused or would wait has not shown all that the build would do. With no Target, the scope may be wrong.
    fn is_complete(&self) -> bool {
        let is_cut_short = |entry: &Entry| entry.result.is_wait() || entry.result == PassEnd::Paused;
        self.checked > 0 && self.skipped.is_empty() && !self.objects.iter().any(is_cut_short)
    }

    fn failures(&self) -> usize {
        self.objects.iter().filter(|entry| entry.result.is_failure()).count()
    }

    fn count(&self, counts: impl Fn(&Change) -> bool) -> usize {
        self.objects
            .iter()
            .flat_map(|entry| &entry.changes)
            .filter(|change| counts(change))
            .count()
    }

    pub(super) fn exit_status(&self) -> u8 {
        if self.failures() > 0 || !self.is_complete() {
            return 2;
        }
        // A pass declares its background actions every time, so they are no difference.
        let has_changes = self.count(|change| change.action != Action::Background) > 0;
        u8::from(has_changes || self.objects.iter().any(|entry| entry.stops_being_ready.is_some()))
    }
}

/// The message of a `Ready` that this write takes from True to something else.
fn fall_of_ready(effect: &Effect) -> Option<String> {
    let Effect::Write { before, after, .. } = effect else {
        return None;
    };
    let [before, after] = [before.as_ref()?, after.as_ref()?]
        .map(|object| items(&object["status"]["conditions"]).find(|it| it["type"] == "Ready"));
    let falls = before?["status"] == "True" && after?["status"] != "True";
    Some(after?["message"].as_str().unwrap_or_default().to_owned()).filter(|_| falls)
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Entry {
            controller,
            kind,
            name,
            result,
            message,
            changes,
            stops_being_ready,
        } in &self.objects
        {
            writeln!(f, "{kind} {name} (controller {controller})")?;
            for change in changes {
                write!(f, "{change}")?;
            }
            if let Some(why) = stops_being_ready {
                writeln!(f, "  ! it would stop being ready: {why}")?;
            }
            if result.is_failure() {
                writeln!(f, "  ! it would fail: {message}")?;
            } else if result.is_wait() {
                writeln!(f, "  . it would wait, so later changes are not shown: {message}")?;
            } else if *result == PassEnd::Paused {
                writeln!(f, "  . it is paused, so its changes are not shown")?;
            }
            writeln!(f)?;
        }
        if let Some(budget) = self.restart_budget.filter(|_| !self.restart_order.is_empty()) {
            let (left, all) = (self.restart_order.len(), self.checked);
            writeln!(
                f,
                "{left} of {all} objects have yet to restart for this build, {budget} at a time, in this order:"
            )?;
            for (place, name) in self.restart_order.iter().enumerate() {
                writeln!(f, "  {}. {name}", place + 1)?;
            }
            writeln!(f)?;
        }
        for Skipped { controller, reason } in &self.skipped {
            writeln!(f, "The controller {controller} was skipped: {reason}.")?;
        }
        if self.checked == 0 && self.skipped.is_empty() {
            writeln!(
                f,
                "No object was found; check the context, the namespaces and the selectors."
            )?;
        }
        if !self.is_complete() {
            write!(f, "This plan is incomplete. ")?;
        }
        let outside = self.count(|change| change.action == Action::Outside);
        if outside > 0 {
            write!(f, "Writes outside the cluster: {outside}. ")?;
        }
        writeln!(
            f,
            "Objects: {}. Create: {}, change: {}, delete: {}. Pod restarts: {}. Failures: {}.",
            self.checked,
            self.count(|change| change.action == Action::Create),
            self.count(|change| change.action == Action::Change),
            self.count(Change::is_a_deletion),
            self.count(|change| change.restarts_pods),
            self.failures(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_plan_with_no_change_exits_with_zero() {
        let status = |checked, result, stops_being_ready: Option<&str>, is_skipped: bool| {
            let entry = Entry {
                controller: String::new(),
                kind: String::new(),
                name: String::new(),
                result,
                message: String::new(),
                changes: Vec::new(),
                stops_being_ready: stops_being_ready.map(str::to_owned),
            };
            let controller = String::new();
            let skipped = Vec::from_iter(is_skipped.then_some(Skipped {
                controller,
                reason: SKIPPED,
            }));
            Plan {
                checked,
                skipped,
                objects: vec![entry],
                ..Plan::default()
            }
            .exit_status()
        };
        assert_eq!(status(1, PassEnd::Done, None, false), 0);
        assert_eq!(status(1, PassEnd::Done, Some("why"), false), 1);
        assert_eq!(status(1, PassEnd::Done, None, true), 2);
        assert_eq!(status(1, PassEnd::Waiting, None, false), 2);
        assert_eq!(status(0, PassEnd::Done, None, false), 2);
    }
}
