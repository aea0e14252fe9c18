use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;

use crate::cluster::events::Severity;
use crate::model::{Key, WithMetadata};
use crate::pass::decide::steps::Declarer;
use crate::pass::state::PassContext;

/// One run of a reconciler for one object. Handles take it, to know whose children and reads they deal with.
pub struct Pass<T> {
    pub(super) context: Arc<PassContext>,
    pub(super) declarer: Declarer,
    target: PhantomData<fn() -> T>,
}

impl<T> Pass<T> {
    pub(super) fn new(context: Arc<PassContext>) -> Self {
        Self {
            declarer: context.definition().handles.outside_steps(),
            context,
            target: PhantomData,
        }
    }

    pub(super) fn in_step(&self, step: &str) -> Self {
        Self {
            declarer: Declarer::Step(step.into()),
            ..Self::new(self.context.clone())
        }
    }

    /// The Target's namespace and name.
    pub fn key(&self) -> &Key {
        self.context.key()
    }

    /// The Target's metadata, as the pass found it. It is for code that does not know the Target's type.
    pub fn metadata(&self) -> ObjectMeta {
        let object = self.context.target.part::<WithMetadata<ObjectMeta>>();
        object.map(|object| object.metadata).unwrap_or_default()
    }

    /// The time of day. Unlike the machine's clock, a test can set and advance it.
    pub fn now(&self) -> Timestamp {
        self.context.cluster().environment.clock.now()
    }

    /// Whether this is `<operator> plan`. Handles then store nothing, and no [`effect`](Self::effect) is made.
    pub fn is_dry_run(&self) -> bool {
        self.context.cluster().is_dry_run()
    }

    /// With `--auto-shard`, a number that rises whenever the Target goes to another replica. Send it with each write to an
    /// outside system, and have that refuse a lower one than it has seen for this Target. A replica that was frozen
    /// then cannot undo its successor's work.
    pub fn fencing_token(&self) -> Option<u64> {
        self.context.assignment.fencing_token()
    }

    /// Records a Normal Event on the Target. Repeats are counted, floods are dropped, and the pass never waits for it.
    pub fn event(&self, reason: &str, note: impl Into<String>) {
        self.context.event(Severity::Normal, reason, &note.into());
    }

    /// Records a Warning Event on the Target. A failed pass gets one without this.
    pub fn warning(&self, reason: &str, note: impl Into<String>) {
        self.context.event(Severity::Warning, reason, &note.into());
    }
}

impl<T> fmt::Debug for Pass<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pass")
            .field("object", &format_args!("{}", self.key()))
            .finish_non_exhaustive()
    }
}
