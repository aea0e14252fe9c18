//! One line of a plan: what a pass would do to one object.

use std::fmt;

use kubewright_internal::description::{
    hash_annotation, outline_annotation, owner_annotation, place_annotation, spec_annotation,
};
use kubewright_internal::json::{Difference, differences, drop_nulls, entries};
use kubewright_internal::restarts::restarts_pods;
use kubewright_runtime::internal::{Effect, MASK, is_a_copy, mask_json};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Action {
    Create,
    Change,
    Delete,
    /// A request through `Direct`.
    Request,
    /// A write to a system outside the cluster.
    Outside,
    #[serde(rename = "action")]
    Background,
    Cleanup,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Change {
    pub(super) action: Action,
    kind: String,
    name: String,
    pub(super) restarts_pods: bool,
    /// Whether it is a request that deletes or evicts.
    deletes: bool,
    fields: Vec<Difference>,
    /// What would be created.
    object: Option<Value>,
    /// The path among `fields` of the annotation that names the Target, if it is new. The text sums it up, as its value is long.
    #[serde(skip)]
    mark: Option<String>,
}

impl Change {
    fn new(action: Action, kind: String, name: String) -> Self {
        Self {
            action,
            kind,
            name,
            restarts_pods: false,
            deletes: false,
            fields: Vec::new(),
            object: None,
            mark: None,
        }
    }

    /// The changes of one pass.
    pub(super) fn all(effects: Vec<Effect>, domain: &str) -> Vec<Self> {
        let mut changes: Vec<Self> = Vec::new();
        for mut change in folded(effects)
            .into_iter()
            .filter_map(|effect| Self::of(effect, domain))
        {
            if changes.last().is_some_and(|previous| change.recreates(previous)) {
                change.restarts_pods = runs_pods(&change.kind);
            }
            changes.push(change);
        }
        changes
    }

    fn request(line: String, verb: &str, resource: &str) -> Self {
        let is_an_eviction = resource == "pods/eviction";
        let deletes = is_an_eviction || matches!(verb, "delete" | "deletecollection");
        Self {
            deletes,
            restarts_pods: is_an_eviction || (deletes && resource == "pods"),
            ..Self::new(Action::Request, String::new(), line)
        }
    }

    pub(super) fn is_a_deletion(&self) -> bool {
        self.action == Action::Delete || self.deletes
    }

    fn recreates(&self, previous: &Self) -> bool {
        let is_same_object = self.kind == previous.kind && self.name == previous.name;
        is_same_object && previous.action == Action::Delete && self.action == Action::Create
    }

    fn of(effect: Effect, domain: &str) -> Option<Self> {
        let (kind, name, before, after) = match effect {
            Effect::Write {
                kind,
                key,
                site_suffix,
                before,
                after,
            } => (kind, format!("{key}{site_suffix}"), before, after),
            Effect::Request { line, verb, resource } => return Some(Self::request(line, verb, &resource)),
            Effect::Outside { description, deletes } => {
                let change = Self::new(Action::Outside, String::new(), description);
                return Some(Self { deletes, ..change });
            }
            Effect::Action(name) => return Some(Self::new(Action::Background, String::new(), name)),
            Effect::Cleanup(name) => return Some(Self::new(Action::Cleanup, String::new(), name)),
            Effect::Event { .. } => return None,
        };
        let mut before = before.map(|object| without_bookkeeping(object, domain));
        let mut after = after.map(|object| without_bookkeeping(object, domain));
        if kind.kind == "Secret" && kind.group.is_empty() {
            hide_data(before.as_mut(), after.as_mut());
        }
        let new = |action| Self::new(action, kind.kind.clone(), name.clone());
        match (before, after) {
            (None, None) => None,
            (None, Some(mut object)) => {
                mask_json(&mut object);
                Some(Self {
                    object: Some(object),
                    ..new(Action::Create)
                })
            }
            (Some(_), None) => Some(new(Action::Delete)),
            (Some(before), Some(after)) => {
                let mut fields = differences(&before, &after);
                // The items of a list of a built-in kind come without these, but a write's response has them.
                fields.retain(|field| field.path != "apiVersion" && field.path != "kind");
                fields.iter_mut().for_each(mask_difference);
                let restarts_pods = fields
                    .iter()
                    .any(|field| restarts_pods(&kind.group, &kind.kind, &field.path));
                let mark = format!("metadata.annotations.{}", owner_annotation(domain));
                let is_marked = fields.iter().any(|field| field.path == mark && field.old.is_null());
                (!fields.is_empty()).then(|| Self {
                    restarts_pods,
                    mark: is_marked.then_some(mark),
                    fields,
                    ..new(Action::Change)
                })
            }
        }
    }
}

/// A new object as a plan shows it: without our bookkeeping, and without any Secret's values.
pub(in crate::commands) fn as_shown(object: Value, domain: &str) -> Value {
    let mut object = without_bookkeeping(object, domain);
    if object["kind"] == "Secret" && object["apiVersion"] == "v1" {
        hide_data(None, Some(&mut object));
    }
    mask_json(&mut object);
    object
}

/// Makes one effect of each run of writes to an object that existed throughout, such as taking a child back and then
/// changing it.
fn folded(effects: Vec<Effect>) -> Vec<Effect> {
    let mut all: Vec<Effect> = Vec::new();
    for mut effect in effects {
        if let Effect::Write {
            kind,
            key,
            site_suffix,
            before: before @ Some(_),
            ..
        } = &mut effect
        {
            let is_earlier_write = |earlier: &Effect| {
                matches!(earlier, Effect::Write { kind: its_kind, key: its_key, site_suffix: its_site, after: Some(_), .. }
                    if its_kind == kind && its_key == key && its_site == site_suffix)
            };
            if let Some(Effect::Write { before: first, .. }) =
                all.iter().rposition(is_earlier_write).map(|at| all.remove(at))
            {
                *before = first;
            }
        }
        all.push(effect);
    }
    all
}

fn runs_pods(kind: &str) -> bool {
    ["DaemonSet", "Deployment", "Job", "Pod", "ReplicaSet", "StatefulSet"].contains(&kind)
}

/// Leaves out what changes with every write.
fn without_bookkeeping(mut object: Value, domain: &str) -> Value {
    if object["metadata"].is_object() {
        object["status"] = Value::Null;
        for field in ["creationTimestamp", "generation", "resourceVersion", "uid"] {
            object["metadata"][field] = Value::Null;
        }
        let ours = [
            hash_annotation(domain),
            outline_annotation(domain),
            place_annotation(domain),
            format!("{domain}/notes"),
            spec_annotation(domain),
        ];
        if let Value::Object(annotations) = &mut object["metadata"]["annotations"] {
            annotations.retain(|name, _| !ours.contains(name) && !is_a_copy(name));
        } else {
            object["metadata"]["annotations"] = json!({});
        }
        drop_nulls(&mut object);
    }
    object
}

/// Where one side has a Secret's value, the other is likely to have an earlier or a later one, which no pass has seen.
fn mask_difference(Difference { old, new, .. }: &mut Difference) {
    let [is_old_masked, is_new_masked] = [&mut *old, &mut *new].map(mask_json);
    for (side, is_masked) in [(old, is_old_masked), (new, is_new_masked)] {
        if (is_old_masked || is_new_masked) && !is_masked && !side.is_null() {
            *side = MASK.into();
        }
    }
}

/// Hides a Secret's values, in such a way that the two sides still differ where the values do.
fn hide_data(before: Option<&mut Value>, after: Option<&mut Value>) {
    let data = |secret: &Option<&mut Value>| secret.as_ref().map_or(Value::Null, |secret| secret["data"].clone());
    let old = data(&before);
    let new = data(&after);
    for (secret, own, other, changed) in [(before, &old, &new, "*** (before)"), (after, &new, &old, "*** (after)")] {
        let Some(secret) = secret else { continue };
        for (name, value) in entries(own) {
            let differs = other.get(name).is_some_and(|other| other != value);
            secret["data"][name] = json!(if differs { changed } else { "***" });
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            action,
            kind,
            name,
            restarts_pods,
            fields,
            object,
            mark,
            ..
        } = self;
        let restarts = if *restarts_pods { " (restarts pods)" } else { "" };
        let sign = match action {
            Action::Request => return writeln!(f, "  > {name}{restarts}"),
            Action::Outside => return writeln!(f, "  > outside: {}", name.replace('\n', "\n      ")),
            Action::Background => return writeln!(f, "  > in the background: {name}"),
            Action::Cleanup => return writeln!(f, "  > its cleanup {name} would run, which a plan does not try"),
            Action::Create => '+',
            Action::Delete => '-',
            Action::Change => '~',
        };
        let marked = if mark.is_some() {
            " (is marked as its child)"
        } else {
            ""
        };
        writeln!(f, "  {sign} {kind} {name}{restarts}{marked}")?;
        if let Some(object) = object {
            for line in serde_saphyr::to_string(object).map_err(|_| fmt::Error)?.lines() {
                writeln!(f, "      {line}")?;
            }
        }
        for Difference { path, old, new } in fields.iter().filter(|field| Some(&field.path) != mark.as_ref()) {
            match (old, new) {
                (Value::Null, _) => writeln!(f, "      + {path}: {new}")?,
                (_, Value::Null) => writeln!(f, "      - {path}: {old}")?,
                _ => writeln!(f, "      ~ {path}: {old} -> {new}")?,
            }
        }
        Ok(())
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
        let old = secret(json!({"a": "hunter1", "b": "hunter2", "c": "hunter3"}));
        let new = secret(json!({"a": "hunter1", "b": "hunter4"}));
        let shown = |before: Option<&Value>, after: Option<&Value>| {
            let kind = ApiResource::erase::<Secret>(&());
            let key = kubewright_runtime::Key::new(None, "s");
            let change = Change::of(
                Effect::Write {
                    site_suffix: String::new(),
                    kind,
                    key,
                    before: before.cloned(),
                    after: after.cloned(),
                },
                "a.b",
            )
            .unwrap();
            assert!(!json!(change).to_string().contains("hunter"));
            change.to_string()
        };
        assert_eq!(
            shown(Some(&old), Some(&new)),
            "  ~ Secret s\n      ~ data.b: \"*** (before)\" -> \"*** (after)\"\n      - data.c: \"***\"\n"
        );
        assert!(shown(None, Some(&new)).contains("b: ") && shown(Some(&old), None) == "  - Secret s\n");
    }
}
