use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use kube::core::{ApiResource, DynamicObject};
use kube::discovery::Scope;

use super::usual_fields;
use crate::model::{Kind, KindInfo, Object, Readiness, qualify};
use crate::pass::state::{ChildOptions, ReadinessRule};

/// Options for [`Setup::manifests_with`](crate::Setup::manifests_with).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ManifestOptions {
    pub(in crate::author) kinds: Vec<KindInfo>,
    pub(in crate::author) retired: Vec<KindInfo>,
    /// Groups and resources.
    pub(in crate::author) discoverable: Vec<(String, String)>,
    pub(in crate::author) common: ChildOptions,
    /// Those that are handed over, and that no usual kind has.
    pub(in crate::author) unusual_fields: Vec<String>,
    pub(in crate::author) readiness: RulesByKind,
}

/// The key is the kind with its group.
#[derive(Clone, Default)]
pub(in crate::author) struct RulesByKind(pub(in crate::author) BTreeMap<String, ReadinessRule>);

impl fmt::Debug for RulesByKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl ManifestOptions {
    /// Declares a kind that a pass adds to the set, or one in the files that is neither built in nor defined there.
    pub fn kind<K: Kind>(mut self) -> Self {
        self.kinds.push(KindInfo::of::<K>());
        self
    }

    /// Like [`kind`](Self::kind), for one that has no Rust type.
    pub fn kind_dynamic(mut self, kind: ApiResource, scope: Scope) -> Self {
        self.kinds.push(KindInfo::dynamic(kind, &scope));
        self
    }

    /// Declares a kind that an earlier release shipped, so that its objects are still found and pruned.
    pub fn retired<K: Kind>(mut self) -> Self {
        self.retired.push(KindInfo::of::<K>());
        self
    }

    /// Like [`retired`](Self::retired), for a kind that has no Rust type.
    pub fn retired_dynamic(mut self, kind: ApiResource, scope: Scope) -> Self {
        self.retired.push(KindInfo::dynamic(kind, &scope));
        self
    }

    /// Grants the set a resource that is known only at run time, and is found by discovery. The group or the resource
    /// can be `*`. Whoever can put objects into the set then has these rights, so use it at a
    /// [`service_account`](crate::Setup::service_account) for YAML from a Target.
    pub fn discover(mut self, group: &str, resource: &str) -> Self {
        self.discoverable.push((group.to_owned(), resource.to_owned()));
        self
    }

    /// Allows objects outside the Target's namespace, and discovered kinds that have none.
    pub fn other_namespaces(mut self) -> Self {
        self.common.other_namespaces = true;
        self
    }

    /// See [`OwnedOptions::adopt`](crate::OwnedOptions::adopt). Use it to take over what kubectl or Helm has installed.
    pub fn adopt(mut self) -> Self {
        self.common.adopt = true;
        self
    }

    /// See [`OwnedOptions::recreate`](crate::OwnedOptions::recreate).
    pub fn recreate(mut self) -> Self {
        self.common.recreate = true;
        self
    }

    /// Replaces the built-in readiness rule for one kind, as [`OwnedOptions::ready_when`](crate::OwnedOptions::ready_when) does.
    ///
    /// ```
    /// # use kubewright_runtime::ManifestOptions;
    /// let options = ManifestOptions::default().ready_when("networking.k8s.io", "Ingress", |_| true);
    /// ```
    pub fn ready_when(
        mut self,
        group: &str,
        kind: &str,
        rule: impl Fn(&DynamicObject) -> bool + Send + Sync + 'static,
    ) -> Self {
        let rule = move |child: &Object| match child.part() {
            Some(child) if rule(&child) => Readiness::Ready,
            _ => Readiness::Progressing("it is not ready".into()),
        };
        self.readiness.0.insert(qualify(kind, group), Arc::new(rule));
        self
    }

    /// See [`OwnedOptions::hand_over`](crate::OwnedOptions::hand_over).
    pub fn hand_over(mut self, field: impl Into<String>) -> Self {
        let field = field.into();
        // It is asked here, so that only an operator which calls this links those kinds' decoders.
        if !usual_fields::has(&field) {
            self.unusual_fields.push(field.clone());
        }
        self.common.handed_over.push(field);
        self
    }
}
