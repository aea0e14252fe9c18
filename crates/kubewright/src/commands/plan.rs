//! `<operator> plan`: one dry pass for each object, and what it would write.

use std::fmt;
use std::time::Duration;

use kubewright_internal::json::{Difference, differences, drop_nulls, entries};
use kubewright_runtime::Runtime;
use kubewright_runtime::stage::{Effect, Record, Staging};
use serde::Serialize;
use serde_json::{Value, json};

const START_TIMEOUT: Duration = Duration::from_secs(300);
const SKIPPED: &str = "it uses Shared state or an outside source; `setup.allow_plan()` opts in";

#[derive(Default, Serialize)]
pub(super) struct Plan {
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
    result: &'static str,
    message: String,
    changes: Vec<Change>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    /// `create`, `change`, `delete`, `request` or `action`.
    action: &'static str,
    kind: String,
    name: String,
    restarts_pods: bool,
    fields: Vec<Difference>,
    /// What would be created.
    object: Value,
}

pub(super) async fn run(runtime: Runtime, client: kube::Client, domain: &str) -> Result<Plan, String> {
    let mut stage = runtime.stage(client, Staging::DryRun).map_err(|error| error.to_string())?;
    let ready = tokio::time::timeout(START_TIMEOUT, stage.ready()).await;
    ready.map_err(|_| "the caches and config files were not ready in time")?.map_err(|error| error.to_string())?;
    let mut plan = Plan::default();
    for entry in stage.entries() {
        let mut skipped = entry.skipped;
        for key in entry.keys.iter().filter(|_| !entry.skipped) {
            let Some(Record { result, message, effects, .. }) = stage.pass(&entry.controller, key).await else {
                continue;
            };
            skipped |= result == "skipped";
            plan.checked += usize::from(result != "skipped");
            let mut changes: Vec<Change> = effects.into_iter().filter_map(|effect| change(effect, domain)).collect();
            mark_replacements(&mut changes);
            if !changes.is_empty() || ["failed", "paused", "stalled", "waiting"].contains(&result) {
                let (controller, kind) = (entry.controller.clone(), entry.kind.kind.clone());
                plan.objects.push(Entry { controller, kind, name: key.to_string(), result, message, changes });
            }
        }
        plan.skipped.extend(skipped.then_some(Skipped { controller: entry.controller, reason: SKIPPED }));
    }
    Ok(plan)
}

fn runs_pods(kind: &str) -> bool {
    ["DaemonSet", "Deployment", "Job", "Pod", "ReplicaSet", "StatefulSet"].contains(&kind)
}

fn mark_replacements(changes: &mut [Change]) {
    for index in 1..changes.len() {
        let [before, after] = [&changes[index - 1], &changes[index]];
        if (before.action, after.action) == ("delete", "create")
            && (&before.kind, &before.name) == (&after.kind, &after.name)
        {
            changes[index].restarts_pods = runs_pods(&before.kind);
        }
    }
}

fn change(effect: Effect, domain: &str) -> Option<Change> {
    let (kind, key, mut before, mut after) = match effect {
        Effect::Write { kind, key, before, after } => (kind, key, tidy(before, domain), tidy(after, domain)),
        Effect::Request(name) => return Some(Change { action: "request", name, ..Change::default() }),
        Effect::Action(name) => return Some(Change { action: "action", name, ..Change::default() }),
        Effect::Event { .. } => return None,
    };
    if kind.kind == "Secret" && kind.group.is_empty() {
        mask(&mut before, &mut after);
    }
    let named = Change { kind: kind.kind, name: key.to_string(), ..Change::default() };
    if before.is_null() {
        return Some(Change { action: "create", object: after, ..named });
    }
    if after.is_null() {
        return Some(Change { action: "delete", ..named });
    }
    let fields = differences(&before, &after);
    let rolls = ["DaemonSet", "Deployment", "StatefulSet"].contains(&&*named.kind)
        && after["spec"]["updateStrategy"]["type"] != "OnDelete";
    let restarts = |field: &Difference| match &*named.kind {
        "Pod" => field.path.ends_with(".image"),
        _ => rolls && field.path.starts_with("spec.template"),
    };
    let restarts_pods = fields.iter().any(restarts);
    (!fields.is_empty()).then_some(Change { action: "change", restarts_pods, fields, ..named })
}

/// Without what changes with every write.
fn tidy(mut object: Value, domain: &str) -> Value {
    if object["metadata"].is_object() {
        object["status"] = Value::Null;
        for field in ["creationTimestamp", "generation", "resourceVersion", "uid"] {
            object["metadata"][field] = Value::Null;
        }
        // The second is a copy of the whole object, a Secret's values included.
        for name in [&format!("{domain}/applied-hash"), "kubectl.kubernetes.io/last-applied-configuration"] {
            object["metadata"]["annotations"][name] = Value::Null;
        }
        drop_nulls(&mut object);
    }
    object
}

fn mask(before: &mut Value, after: &mut Value) {
    let masked = |own: &Value, other: &Value, changed: &str| -> Value {
        let each = entries(&own["data"]).map(|(name, value)| {
            (name.clone(), json!(if other["data"].get(name).is_some_and(|it| it != value) { changed } else { "***" }))
        });
        each.collect()
    };
    let both = [masked(before, after, "*** (before)"), masked(after, before, "*** (after)")];
    for (secret, data) in [before, after].into_iter().zip(both).filter(|(secret, _)| secret["data"].is_object()) {
        secret["data"] = data;
    }
}

impl Plan {
    fn failures(&self) -> usize {
        self.objects.iter().filter(|entry| ["failed", "stalled"].contains(&entry.result)).count()
    }

    fn changes(&self) -> impl Iterator<Item = &Change> {
        self.objects.iter().flat_map(|entry| &entry.changes)
    }

    /// A pass declares its actions every time, so they are no difference.
    pub(super) fn exit_status(&self) -> u8 {
        if self.failures() > 0 { 2 } else { self.changes().any(|change| change.action != "action").into() }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Entry { controller, kind, name, result, message, changes } in &self.objects {
            writeln!(f, "{kind} {name} (controller {controller})")?;
            changes.iter().try_for_each(|change| write!(f, "{change}"))?;
            match *result {
                "failed" | "stalled" => writeln!(f, "  ! it would fail: {message}")?,
                "waiting" | "paused" => writeln!(f, "  . it would wait, so later changes are not shown: {message}")?,
                _ => {}
            }
            writeln!(f)?;
        }
        self.skipped
            .iter()
            .try_for_each(|it| writeln!(f, "The controller {} was skipped: {}.", it.controller, it.reason))?;
        let [create, change, delete] =
            ["create", "change", "delete"].map(|action| self.changes().filter(|it| it.action == action).count());
        let (restarts, failed) = (self.changes().filter(|change| change.restarts_pods).count(), self.failures());
        writeln!(
            f,
            "Objects: {}. Create: {create}, change: {change}, delete: {delete}. Pod restarts: {restarts}. Failures: {failed}.",
            self.checked
        )
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { action, kind, name, restarts_pods, fields, object } = self;
        let sign = match *action {
            "request" => return writeln!(f, "  > {name}"),
            "action" => return writeln!(f, "  > in the background: {name}"),
            "create" => '+',
            "delete" => '-',
            _ => '~',
        };
        writeln!(f, "  {sign} {kind} {name}{}", if *restarts_pods { " (restarts pods)" } else { "" })?;
        if !object.is_null() {
            serde_saphyr::to_string(object)
                .map_err(|_| fmt::Error)?
                .lines()
                .try_for_each(|line| writeln!(f, "      {line}"))?;
        }
        fields.iter().try_for_each(|Difference { path, old, new }| match (old, new) {
            (Value::Null, _) => writeln!(f, "      + {path}: {new}"),
            (_, Value::Null) => writeln!(f, "      - {path}: {old}"),
            _ => writeln!(f, "      ~ {path}: {old} -> {new}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use kube::core::ApiResource;

    use super::*;

    #[test]
    fn a_secrets_values_never_show() {
        let secret = |data: Value| json!({"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": data.to_string()}}, "data": data});
        let (old, new) = (
            secret(json!({"a": "hunter1", "b": "hunter2", "c": "hunter3"})),
            secret(json!({"a": "hunter1", "b": "hunter4"})),
        );
        let shown = |before: &Value, after: &Value| {
            let (kind, key) = (ApiResource::erase::<Secret>(&()), crate::Key::new(None, "s"));
            let change =
                change(Effect::Write { kind, key, before: before.clone(), after: after.clone() }, "a.b").unwrap();
            assert!(!json!(change).to_string().contains("hunter"));
            change.to_string()
        };
        assert_eq!(
            shown(&old, &new),
            "  ~ Secret s\n      ~ data.b: \"*** (before)\" -> \"*** (after)\"\n      - data.c: \"***\"\n"
        );
        assert!(shown(&Value::Null, &new).contains("b: ") && shown(&old, &Value::Null) == "  - Secret s\n");
    }
}
