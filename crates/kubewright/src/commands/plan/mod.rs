//! `<operator> plan`: one dry pass for each object, and what it would write.

mod change;

use std::fmt;
use std::time::Duration;

use kubewright_internal::explanation::PassEnd;
use kubewright_runtime::Runtime;
use kubewright_runtime::internal::{ControllerInfo, OnDemand, OnDemandWrites};
use serde::Serialize;

use self::change::{Action, Change};

const START_TIMEOUT: Duration = Duration::from_secs(300);
const SKIPPED: &str = "it uses Shared state or an outside source; `setup.allow_plan()` opts in";

pub(super) const CAVEAT: &str = "Only writes through the operator's handles are held back. What a reconciler does by itself, \
    such as calling a database, really happens unless it asks `pass.is_dry_run()`.";

#[derive(Default, Serialize)]
pub(crate) struct Plan {
    /// How many Targets had a pass.
    checked: usize,
    skipped: Vec<Skipped>,
    /// Only those with something to say.
    objects: Vec<Entry>,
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
}

pub(crate) async fn run(runtime: Runtime, client: kube::Client, domain: &str) -> Result<Plan, String> {
    let mut stage = OnDemand::start(runtime, client, OnDemandWrites::DryRun).map_err(|error| error.to_string())?;
    let ready = tokio::time::timeout(START_TIMEOUT, stage.ready()).await;
    ready
        .map_err(|_| "the caches and config files were not ready in time")?
        .map_err(|error| error.to_string())?;
    let mut plan = Plan::default();
    for controller in stage.controllers() {
        if controller.skipped || !plan.add_passes(&stage, &controller, domain).await {
            plan.skipped.push(Skipped {
                controller: controller.name,
                reason: SKIPPED,
            });
        }
    }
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
            let changes = Change::all(pass.effects, domain);
            if !changes.is_empty() || pass.result.is_failure() || pass.result.is_wait() {
                self.objects.push(Entry {
                    controller: controller.name.clone(),
                    kind: controller.kind.kind.clone(),
                    name: key.to_string(),
                    result: pass.result,
                    message: pass.message,
                    changes,
                });
            }
        }
        all_ran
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
        if self.failures() > 0 {
            return 2;
        }
        // A pass declares its background actions every time, so they are no difference.
        u8::from(self.count(|change| change.action != Action::Background) > 0)
    }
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
        } in &self.objects
        {
            writeln!(f, "{kind} {name} (controller {controller})")?;
            for change in changes {
                write!(f, "{change}")?;
            }
            if result.is_failure() {
                writeln!(f, "  ! it would fail: {message}")?;
            } else if result.is_wait() {
                writeln!(f, "  . it would wait, so later changes are not shown: {message}")?;
            }
            writeln!(f)?;
        }
        for Skipped { controller, reason } in &self.skipped {
            writeln!(f, "The controller {controller} was skipped: {reason}.")?;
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
