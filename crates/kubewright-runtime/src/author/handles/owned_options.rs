use crate::pass::decide::drift::{FirstValue, Yields};
use crate::pass::state::ChildOptions;

type TypedRule<K> = dyn Fn(&K) -> bool + Send + Sync;

/// Options for [`Setup::owns_with`](crate::Setup::owns_with).
#[must_use]
pub struct OwnedOptions<K> {
    pub(in crate::author) common: ChildOptions,
    pub(in crate::author) optional: bool,
    pub(in crate::author) ready: Option<Box<TypedRule<K>>>,
}

impl<K> Default for OwnedOptions<K> {
    fn default() -> Self {
        Self {
            common: ChildOptions::default(),
            optional: false,
            ready: None,
        }
    }
}

impl<K> OwnedOptions<K> {
    /// Retained children are never pruned and outlive their owner. A new owner of the same name takes them up again.
    ///
    /// By default, claims, volumes, their snapshots, Namespaces, CRDs and Secrets from `ensure` are retained, and a child
    /// that owns a claim is not pruned. `false` says that the children hold nothing of value: they are all pruned, and
    /// `ensure` replaces a lost Secret.
    pub fn retain(mut self, retain: bool) -> Self {
        self.common.retain = Some(retain);
        self
    }

    /// Lets `apply` and `ensure` take over an existing object that nobody controls, such as one made by hand. A child
    /// that was restored or orphaned is taken back without this.
    ///
    /// Whoever can create a Target can then make the operator overwrite and delete objects of the same name.
    pub fn adopt(mut self) -> Self {
        self.common.adopt = true;
        self
    }

    /// Deletes and creates a child again when an immutable field changes. Otherwise the Target stalls, naming the field.
    ///
    /// A dry run first shows that the new child would be accepted. A workload keeps what others have added to it, and a
    /// StatefulSet is replaced under its running pods. If
    /// that cannot work, or the child is a claim, a volume, a snapshot, a Namespace or a CRD, or owns a claim, the
    /// Target stalls.
    pub fn recreate(mut self) -> Self {
        self.common.recreate = true;
        self
    }

    /// Allows children outside the Target's namespace. The Target gets a finalizer, which deletes them.
    pub fn other_namespaces(mut self) -> Self {
        self.common.other_namespaces = true;
        self
    }

    /// The cluster may lack the kind: ask [`Owned::is_served`](crate::Owned::is_served) before applying. Its CRD's arrival wakes the Target.
    pub fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    /// Leaves a field as it is when a pass stops declaring it, so that another controller can go on from that value.
    /// Without this it is removed. `spec.replicas` is always handed over.
    ///
    /// `field` is a path such as `spec.paused`, or `spec.template.spec.containers[db].resources` for a part of the
    /// list item that has that name.
    pub fn hand_over(mut self, field: impl Into<String>) -> Self {
        self.common.handed_over.push(field.into());
        self
    }

    /// Declares only the first value of a field, which is written as for [`hand_over`](Self::hand_over). Once the child has a
    /// value there, neither a new declaration nor a repair changes it.
    pub fn first_value(mut self, field: impl Into<String>) -> Self {
        self.common.add_first_value(FirstValue {
            field: field.into(),
            yields: Yields::Always,
        });
        self
    }

    /// Replaces the built-in readiness rule. That waits for a kind that has a status until the status says that it is ready.
    /// For a kind whose status nobody writes, give `|_| true`.
    pub fn ready_when(mut self, rule: impl Fn(&K) -> bool + Send + Sync + 'static) -> Self {
        self.ready = Some(Box::new(rule));
        self
    }
}
