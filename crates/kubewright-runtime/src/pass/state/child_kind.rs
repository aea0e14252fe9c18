//! One `Owned` handle, or one kind of a set of manifests, without its Rust type.

use std::sync::{Arc, LazyLock};

use super::seen_specs::SeenSpecs;
use crate::cluster::Cluster;
use crate::model::{Key, KindInfo, Meta, Object, Owner, OwnerAnnotation, Ownership, Readiness, Stage, StatusSchema};
use crate::pass::decide::drift::FirstValue;
use crate::store::Source;

pub(crate) type ReadinessRule = Arc<dyn Fn(&Object) -> Readiness + Send + Sync>;

/// What `OwnedOptions` and `ManifestOptions` have in common. Their methods say what each means.
#[derive(Clone, Debug, Default)]
pub(crate) struct ChildOptions {
    /// `None` unless the author has chosen.
    pub(crate) retain: Option<bool>,
    pub(crate) adopt: bool,
    pub(crate) recreate: bool,
    pub(crate) other_namespaces: bool,
    pub(crate) handed_over: Vec<String>,
    pub(crate) first_values: Vec<FirstValue>,
}

impl ChildOptions {
    pub(crate) fn add_first_value(&mut self, first: FirstValue) {
        // When it gives way, the stored value must stay.
        self.handed_over.push(first.field.clone());
        self.first_values.push(first);
    }
}

#[derive(Clone)]
pub(crate) struct ChildKind {
    pub(crate) source: Arc<Source>,
    pub(crate) options: ChildOptions,
    pub(crate) readiness: Option<ReadinessRule>,
    /// Whether the kind's Rust type has a status, if that is known.
    pub(crate) type_has_a_status: Option<bool>,
    /// Set for a kind in a set of manifests.
    pub(crate) stage: Option<Stage>,
    /// Whether the children must outlast others, so that the garbage collector must not know of them.
    pub(crate) is_deleted_in_order: bool,
    /// Whether all Targets have the same children of this kind. Those are retained too.
    pub(crate) is_shared: bool,
    pub(crate) seen_specs: Arc<SeenSpecs>,
}

/// A handle as one pass used it, for whatever looks at its children after that pass.
#[derive(Clone)]
pub(crate) struct ChildLocation {
    pub(crate) handle: Arc<ChildKind>,
    pub(crate) cluster: Arc<Cluster>,
    /// See [`Owner::origin`].
    pub(crate) origin: Option<String>,
}

static EVERY_TARGET: LazyLock<Key> = LazyLock::new(|| Key::new(None, OwnerAnnotation::EVERY_TARGET));

impl ChildKind {
    pub(crate) fn new(source: Arc<Source>, options: ChildOptions) -> Self {
        Self {
            source,
            options,
            readiness: None,
            type_has_a_status: None,
            stage: None,
            is_deleted_in_order: false,
            is_shared: false,
            seen_specs: Arc::default(),
        }
    }

    pub(crate) fn kind(&self) -> &KindInfo {
        &self.source.kind
    }

    /// Whether every child outlives the Target.
    pub(crate) fn retains_all(&self) -> bool {
        self.options.retain.unwrap_or_else(|| self.kind().holds_data())
    }

    /// Whether it can make Secrets once. Those may be the only way into the data on a claim.
    pub(crate) fn guards_secrets(&self) -> bool {
        self.kind().is_secret() && self.options.retain != Some(false)
    }

    /// Whether its children are claims whose data matters.
    pub(crate) fn guards_claims(&self) -> bool {
        self.kind().is_claim() && self.retains_all()
    }

    /// The Target as this handle's children name it, from its plain form and the origin that it has at the handle's site.
    pub(crate) fn owner_with<'a>(&self, plain: Owner<'a>, origin: Option<&'a str>) -> Owner<'a> {
        Owner {
            key: if self.is_shared { &EVERY_TARGET } else { plain.key },
            origin,
            withholds_references: self.is_deleted_in_order || self.kind().site.is_some(),
            ..plain
        }
    }

    /// Whether the handle allows a child of `owner` to have this key.
    pub(crate) fn allows(&self, owner: Owner<'_>, child: &Key) -> bool {
        match (owner.object.key.namespace(), child.namespace()) {
            (Some(home), Some(namespace)) => self.options.other_namespaces || home == namespace,
            _ => true,
        }
    }

    pub(crate) fn ownership(&self, owner: Owner<'_>, child: &Object, meta: &Meta) -> Ownership {
        if self.allows(owner, &child.key) {
            owner.ownership(self.kind(), child, meta)
        } else {
            Ownership::Unowned
        }
    }

    /// A remark about a child, with its name in front.
    pub(crate) fn name_with(&self, child: &Object, remark: &str) -> String {
        let kind = self.kind();
        format!("{kind} {}{}: {remark}", child.key.name(), kind.site_suffix())
    }

    /// Whether its children are judged with the help of their kind's schema.
    pub(crate) fn needs_a_schema(&self) -> bool {
        self.readiness.is_none() && !self.kind().is_built_in()
    }

    /// What `cluster` has said of the kind's status. A Rust type may leave a status out, so it is believed only in the harness.
    pub(crate) fn status_schema(&self, cluster: &Cluster) -> StatusSchema {
        if !self.needs_a_schema() {
            return StatusSchema::Unknown;
        }
        let is_simulated = cluster.is_on_demand() && !cluster.is_dry_run();
        match cluster.status_schema(self.kind()) {
            StatusSchema::Unknown if is_simulated && self.type_has_a_status == Some(false) => StatusSchema::NoStatus,
            StatusSchema::Unknown if is_simulated => StatusSchema::OPEN,
            schema => schema,
        }
    }

    pub(crate) fn readiness_of(&self, child: &Object, schema: StatusSchema) -> Readiness {
        match &self.readiness {
            Some(rule) if !child.terminating => rule(child),
            _ => Readiness::of(self.kind(), schema, child, self.seen_specs.first_with_spec_of(child)),
        }
    }
}
