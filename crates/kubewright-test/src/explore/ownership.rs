//! Whose a child is, by its labels, annotations and references. This reads the stored formats itself, so that a fault in the runtime cannot hide from it.

use kubewright_internal::description::{
    first_values_annotation, hash_annotation, outline_annotation, place_annotation, spec_annotation,
};
use kubewright_internal::json::{entries, items};
use serde_json::Value;

use super::field::Field;
use super::id::meta;

pub(super) struct Ownership {
    pub(super) operator: String,
    label: String,
    owner: String,
    child: String,
    declared: String,
    hash: String,
    domain: String,
}

impl Ownership {
    pub(super) fn new(operator: &str, domain: &str) -> Self {
        Self {
            operator: operator.to_owned(),
            label: format!("{domain}/managed-by"),
            owner: format!("{domain}/owner"),
            child: place_annotation(domain),
            declared: outline_annotation(domain),
            hash: hash_annotation(domain),
            domain: domain.to_owned(),
        }
    }

    fn owner_annotation(&self, child: &Value) -> Value {
        let text = annotation(child, &self.owner).unwrap_or_default();
        serde_json::from_str(text).unwrap_or_default()
    }

    /// The name and the uid of the Target that `child` names. Each is empty if it does not say.
    pub(super) fn owner(&self, child: &Value) -> (String, String) {
        let annotation = self.owner_annotation(child);
        let owner = Some(&annotation).filter(|it| it.is_object()).or(controller(child));
        let text = |field: &str| owner.and_then(|it| it[field].as_str()).unwrap_or_default().to_owned();
        (text("name"), text("uid"))
    }

    /// Whether its metadata proves that `child` is this very Target's. Only then may it be pruned.
    pub(super) fn prove(&self, child: &Value, target: &Value) -> bool {
        child["metadata"]["labels"][&self.label] == self.operator
            && annotation(child, &self.child).is_some()
            && self.owner_annotation(child)["uid"] == meta(target, "uid")
    }

    /// A retained child names its Target without a uid.
    pub(super) fn retain(&self, child: &Value, target: &Value) -> bool {
        let owner_annotation = self.owner_annotation(child);
        owner_annotation["uid"].is_null() && owner_annotation["name"] == meta(target, "name")
    }

    /// Whether the operator would know the child even without its references.
    pub(super) fn has_an_annotation(&self, child: &Value) -> bool {
        annotation(child, &self.owner)
            .or(annotation(child, &self.child))
            .is_some()
    }

    /// Without these annotations or a controller reference, a child is unowned, and the operator must leave it alone.
    pub(super) fn has_any(&self, child: &Value) -> bool {
        self.has_an_annotation(child) || controller(child).is_some()
    }

    pub(super) fn lists_declared_fields(&self, child: &Value) -> bool {
        annotation(child, &self.declared).is_some_and(|text| text.parse::<Value>().is_ok())
    }

    /// Whether this is the second copy of a Target's notes, which is no child.
    pub(super) fn is_a_backup_of_notes(&self, object: &Value) -> bool {
        object["kind"] == "ControllerRevision"
            && object["metadata"]["labels"][format!("{}/notes", self.domain)].is_string()
    }

    /// The annotations that note a Job whose result is not known.
    pub(super) fn notes_of_lost_jobs(&self, target: &Value) -> Vec<String> {
        let prefixes = ["job", "runs"].map(|sort| format!("{}/note.{sort}.", self.domain));
        let is_lost = |(name, value): &(&String, &Value)| {
            let mut words = value.as_str().unwrap_or_default().split(' ');
            prefixes.iter().any(|it| name.starts_with(it)) && words.any(|word| word == "started" || word == "lost")
        };
        let lost = entries(&target["metadata"]["annotations"]).filter(is_lost);
        lost.map(|(name, _)| name.clone()).collect()
    }

    /// Whether another value in this field would make the child someone else's.
    pub(super) fn is_about_ownership(&self, field: &Field) -> bool {
        field.starts_with(&["metadata", "ownerReferences"]) || is_annotation(field, &[&self.owner, &self.child])
    }

    /// Whether the operator declares only the first value of this field, so that any other may stay.
    pub(super) fn has_only_a_first_value(&self, field: &Field, child: &Value) -> bool {
        let mut named = annotation(child, &first_values_annotation(&self.domain))
            .unwrap_or_default()
            .split_whitespace();
        let field = field.to_string();
        named.any(|name| {
            field[1..]
                .strip_prefix(name)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        })
    }

    /// Whether the field is an annotation of the runtime's that `child` may lack. Release 0.1.0 wrote neither `declared` nor
    /// `child`, so a child without both gets them only with its next change.
    pub(super) fn is_bookkeeping(&self, field: &Field, child: &Value) -> bool {
        is_annotation(field, &[&self.hash, &self.declared, &spec_annotation(&self.domain)])
            || (is_annotation(field, &[&self.child]) && !self.lists_declared_fields(child))
    }
}

pub(super) fn controller(child: &Value) -> Option<&Value> {
    items(&child["metadata"]["ownerReferences"]).find(|reference| reference["controller"] == true)
}

fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str()
}

fn is_annotation(field: &Field, names: &[&str]) -> bool {
    names
        .iter()
        .any(|name| field.starts_with(&["metadata", "annotations", name]))
}
