//! The rules that every history is judged by. Each returns what breaks it. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use kubewright_internal::json::{differences, items};
use serde_json::{Value, json};

use super::field::Field;
use super::id::{Id, Objects, is_terminating, meta};
use super::ownership::Ownership;
use super::record::Record;
use kubewright_internal::rollouts;

pub(super) const QUIET: &str = "the operator goes quiet";
pub(super) const SURVIVES: &str = "data survives";
pub(super) const NO_LEAK: &str = "a Secret's value goes nowhere else";
pub(super) const FRESH: &str = "the result equals a fresh install";
pub(super) const RECOVERS: &str = "a good spec recovers from a bad one";
pub(super) const TRUTH: &str = "Ready tells the truth";
pub(super) const KEPT: &str = "nothing foreign or retained is deleted";
pub(super) const REPLACEABLE: &str = "no pod is stopped that cannot be replaced";
pub(super) const RESTART: &str = "a restart writes nothing";
pub(super) const NOTHING_LEFT: &str = "deletion leaves nothing";

/// A history broke a rule. Any other error is the test's own trouble.
#[derive(Debug)]
pub(super) struct Violation {
    pub(super) rule: String,
    pub(super) details: Vec<String>,
}

impl Violation {
    pub(super) fn of(rule: &str, detail: impl ToString) -> anyhow::Error {
        let rule = rule.to_owned();
        let details = vec![detail.to_string()];
        Self { rule, details }.into()
    }

    pub(super) fn unless_empty(rule: &str, problems: &[Problem]) -> anyhow::Result<()> {
        if problems.is_empty() {
            return Ok(());
        }
        let rule = rule.to_owned();
        let details = problems.iter().map(|it| format!("{} {}", it.path, it.what)).collect();
        Err(Self { rule, details }.into())
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "breaks the rule that {}:", self.rule)?;
        self.details.iter().take(10).try_for_each(|it| write!(f, "\n    {it}"))
    }
}

impl std::error::Error for Violation {}

#[derive(Clone)]
pub(super) struct Problem {
    /// The object, and the field if it is about one. `Explore::ignore` looks at this.
    pub(super) path: String,
    pub(super) what: String,
}

pub(super) fn problem(path: impl ToString, what: impl ToString) -> Problem {
    let path = path.to_string();
    let what = what.to_string();
    Problem { path, what }
}

/// A history at a moment when the operator was quiet.
#[derive(Clone)]
pub(super) struct ClusterState<'a> {
    pub(super) ownership: &'a Ownership,
    pub(super) objects: Objects,
    /// The generation since which each object has had its present spec.
    pub(super) spec_since: BTreeMap<Id, i64>,
    pub(super) targets: Vec<Id>,
    pub(super) record: Record,
    pub(super) ended_jobs: BTreeSet<Id>,
    /// Set while an earlier release runs. It cannot look after these kinds.
    pub(super) newer_kinds: Option<&'a BTreeSet<String>>,
}

impl ClusterState<'_> {
    fn among<'i>(&self, ids: impl IntoIterator<Item = &'i Id>) -> impl Iterator<Item = (&'i Id, &Value)> {
        ids.into_iter().filter_map(|id| Some((id, &**self.objects.get(id)?)))
    }

    pub(super) fn children_of<'s>(&'s self, target: &'s Value) -> impl Iterator<Item = (&'s Id, &'s Value)> {
        self.among(&self.record.children)
            .filter(|(id, child)| self.knows_kind_of(id) && self.ownership.prove(child, target))
    }

    fn knows_kind_of(&self, id: &Id) -> bool {
        self.newer_kinds.is_none_or(|kinds| !kinds.contains(id.kind()))
    }

    pub(super) fn proven_children(&self) -> impl Iterator<Item = (&Id, &Value)> {
        self.among(&self.targets)
            .flat_map(|(_, target)| self.children_of(target))
    }

    /// Why not everything is ready.
    pub(super) fn unready(&self) -> Vec<Problem> {
        let status_written = self.among(&self.record.status_written);
        let conditions = status_written.filter_map(|(id, object)| Some((id, ready_condition(object)?)));
        conditions
            .filter(|(_, ready)| ready["status"] != "True")
            .map(|(id, ready)| problem(id, format!("is not Ready: {}", ready["message"])))
            .collect()
    }

    /// An annotation raises a Deployment's generation too, so a status counts from the last change of the spec.
    fn has_rolled_out(&self, id: &Id, workload: &Value) -> bool {
        let observed = workload["status"]["observedGeneration"].as_i64().unwrap_or(0);
        let mut as_observed = workload.clone();
        as_observed["metadata"]["generation"] = observed.into();
        self.spec_since.get(id).is_some_and(|since| observed >= *since)
            && rollouts::is_finished(id.kind(), &as_observed)
    }

    pub(super) fn false_readiness(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (id, target) in self.among(&self.targets).filter(|(_, it)| !is_terminating(it)) {
            let Some(ready) = ready_condition(target).filter(|ready| ready["status"] == "True") else {
                continue;
            };
            let observed = ready.get("observedGeneration");
            if observed.is_some_and(|observed| *observed != target["metadata"]["generation"]) {
                problems.push(problem(id, "is Ready only for an earlier generation"));
            }
            for (child_id, child) in self.children_of(target) {
                if rollouts::runs_pods_for_good(child_id.kind()) && !self.has_rolled_out(child_id, child) {
                    problems.push(problem(
                        format!("{child_id}.status"),
                        format!("has not rolled out, but {id} is Ready"),
                    ));
                }
                let applied = self.record.last_applied.get(child_id);
                if let Some(applied) = applied.filter(|_| !self.ended_jobs.contains(child_id)) {
                    let mut fields = Field::applied_by(&self.ownership.operator, applied);
                    // The child may have been taken back by a new Target since, which takes no apply.
                    fields.retain(|field| !self.ownership.is_about_ownership(field));
                    let source = format!("as declared, and {id} is Ready");
                    problems.extend(self.unequal(child_id, &fields, child, applied, &source));
                }
            }
        }
        problems
    }

    /// What others own or added, and what is retained, that is no longer there.
    pub(super) fn foreign_deletions(&self) -> Vec<Problem> {
        let Record {
            protected,
            deleted_by_test,
            additions,
            ..
        } = &self.record;
        let live = |id: &Id, uid: &str| self.objects.get(id).filter(|it| meta(it, "uid") == uid);
        let mut problems = Vec::new();
        for (uid, id) in protected.iter().filter(|(uid, _)| !deleted_by_test.contains(*uid)) {
            if live(id, uid).is_none_or(|object| is_terminating(object)) {
                problems.push(problem(id, "was deleted"));
            }
        }
        for (id, (uid, added)) in additions {
            let Some(child) = live(id, uid) else { continue };
            let lost = added.iter().map(|it| it.field()).filter(|it| it.get(child).is_none());
            problems.extend(lost.map(|field| problem(format!("{id}{field}"), "was added by another, and is gone")));
        }
        problems
    }

    /// How this differs from a fresh install of the same specs.
    pub(super) fn differences_from(&self, fresh: &Self) -> Vec<Problem> {
        let found = self.without_uids();
        let expected = fresh.without_uids();
        let ever = &self.record.ever_declared;
        let ensured = &fresh.record.ensured;
        let declared = fresh.record.ever_declared.keys().chain(ensured);
        // A Job that has run is not made again or mended, whatever has become of it.
        let declared = declared.filter(|id| !self.ended_jobs.contains(id));
        let mut problems = Vec::new();
        for (id, expected) in declared.filter_map(|id| expected.get_key_value(id)) {
            let Some(found) = found.get(id) else {
                problems.push(problem(id, "is missing"));
                continue;
            };
            let mut fields = Field::applied_by(&self.ownership.operator, expected);
            fields.extend(ever.get(id).into_iter().flatten().cloned());
            fields.retain(|field| !ensured.contains(id) || self.ownership.is_about_ownership(field));
            // The kit makes this with a random key, so no two installs have the same.
            fields.retain(|field| {
                !field.starts_with(&["spec", "template", "metadata", "annotations", "checksum/secrets"])
            });
            problems.extend(self.unequal(id, &fields, found, expected, "after a fresh install"));
        }
        // A schedule has had runs here, and none since a fresh install.
        let is_scheduled = |id: &Id| self.record.has_moved_the_clock && id.kind() == "Job";
        let extras = self
            .proven_children()
            .filter(|(id, _)| !expected.contains_key(id) && !is_scheduled(id));
        problems.extend(extras.map(|(id, _)| problem(id, "is there, and a fresh install does not have it")));
        for id in &fresh.record.status_written {
            let [mut found, expected] = [&found, &expected].map(|all| all.get(id).map_or(Value::Null, |it| status(it)));
            if self.newer_kinds.is_some() {
                drop_unknown(&mut found, &expected);
            }
            for difference in differences(&found, &expected) {
                let what = format!("is {}, and {} after a fresh install", difference.old, difference.new);
                problems.push(problem(format!("{id}.status.{}", difference.path), what));
            }
        }
        problems
    }

    /// What is left of the Targets that `before` had.
    pub(super) fn leftovers(&self, before: &Self) -> Vec<Problem> {
        let owned = before.proven_children().map(|(id, _)| id).chain(&before.targets);
        let mut left: Vec<Problem> = self.among(owned).map(|(id, _)| problem(id, "is left")).collect();
        for (id, object) in self.among(self.record.ever_declared.keys()) {
            let fields = Field::applied_by(&self.ownership.operator, object);
            if let Some(field) = fields
                .first()
                .filter(|_| !self.record.children.contains(id) && self.knows_kind_of(id))
            {
                left.push(problem(format!("{id}{field}"), "is left"));
            }
        }
        left
    }

    fn unequal(
        &self,
        id: &Id,
        fields: &BTreeSet<Field>,
        found: &Value,
        expected: &Value,
        source: &str,
    ) -> Vec<Problem> {
        let show = |value: Option<&Value>| match value {
            None => "absent".to_owned(),
            Some(_) if id.kind() == "Secret" => "a value that is not shown".to_owned(),
            Some(value) => format!("{:.200}", value.to_string()),
        };
        let mut problems = Vec::new();
        for field in fields
            .iter()
            .filter(|field| !self.ownership.is_bookkeeping(field, found))
            .filter(|field| !self.ownership.has_only_a_first_value(field, expected))
        {
            let found = field.get(found);
            let expected = field.get(expected);
            // Others may fill a struct that is declared empty, and an empty one means no more than an absent one.
            let is_empty = |value: Option<&Value>| value.is_some_and(|it| *it == json!({}));
            let differs = match field.is_a_container(fields) {
                _ if is_empty(expected) || (is_empty(found) && expected.is_none()) => false,
                true => found.is_some() != expected.is_some(),
                false => found != expected,
            };
            if differs {
                let what = format!("is {}, but {} {source}", show(found), show(expected));
                problems.push(problem(format!("{id}{field}"), what));
            }
        }
        problems
    }

    /// The objects, with each uid of one of them replaced by its name. A uid that is out of date stays, and so differs.
    fn without_uids(&self) -> Objects {
        let Record {
            children,
            status_written,
            ..
        } = &self.record;
        let named = children.iter().chain(&self.targets);
        let names: Vec<_> = self
            .among(named)
            .map(|(id, it)| (meta(it, "uid"), id.to_string()))
            .collect();
        let relevant = children
            .iter()
            .chain(status_written)
            .chain(self.record.ever_declared.keys());
        let relevant: BTreeSet<&Id> = relevant.collect();
        let rename = |(id, object): (&Id, &Value)| {
            let text = names
                .iter()
                .fold(object.to_string(), |text, (uid, name)| text.replace(uid, name));
            let renamed = serde_json::from_str(&text).unwrap_or_else(|_| object.clone());
            (id.clone(), Arc::new(renamed))
        };
        self.among(relevant).map(rename).collect()
    }
}

/// The places at which the objects differ, leaving out what changes with every write.
pub(super) fn changes(before: &Objects, after: &Objects) -> Vec<String> {
    let incidental = [
        "metadata.generation",
        "metadata.managedFields",
        "metadata.resourceVersion",
    ];
    let ids: BTreeSet<&Id> = before.keys().chain(after.keys()).collect();
    let mut paths = Vec::new();
    for id in ids {
        let [old, new] = [before, after].map(|all| all.get(id).map_or(&Value::Null, |object| object));
        let mut found = differences(old, new);
        found.retain(|it| !incidental.iter().any(|start| it.path.starts_with(start)));
        paths.extend(found.iter().map(|it| format!("{id}.{}", it.path)));
    }
    paths
}

fn ready_condition(object: &Value) -> Option<&Value> {
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == "Ready")
}

/// Removes the fields and conditions that `expected` lacks. A release keeps those that it does not know.
fn drop_unknown(found: &mut Value, expected: &Value) {
    match found {
        Value::Object(fields) => fields.retain(|name, value| {
            if let Some(conditions) = value.as_array_mut().filter(|_| name == "conditions") {
                conditions.retain(|it| items(&expected[name]).any(|known| known["type"] == it["type"]));
            }
            drop_unknown(value, &expected[name]);
            expected.get(name).is_some()
        }),
        Value::Array(list) => list
            .iter_mut()
            .zip(items(expected))
            .for_each(|(it, known)| drop_unknown(it, known)),
        _ => {}
    }
}

/// The status, without what counts changes or tells their time or order.
fn status(object: &Value) -> Value {
    let mut status = object["status"].clone();
    let incidental = json!({"observedGeneration": null, "lastTransitionTime": null});
    json_patch::merge(&mut status, &incidental);
    if let Some(conditions) = status.get_mut("conditions").and_then(Value::as_array_mut) {
        conditions.sort_by_key(|condition| condition["type"].to_string());
        for condition in conditions {
            json_patch::merge(condition, &incidental);
        }
    }
    status
}
