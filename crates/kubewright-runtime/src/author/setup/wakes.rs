//! Which Targets are watched, and what wakes them beside what their passes own and read.

use tokio::sync::mpsc;

use super::{Awaited, Setup};
use crate::author::Reconciler;
use crate::author::handles::{Trigger, WatchOptions};
use crate::controller::{Subscription, relay};
use crate::model::{Key, Kind, KindInfo};

/// # Which Targets run, and when
impl<R: Reconciler> Setup<R> {
    /// Narrows or widens the watch of the Targets. One that stops matching is left as it is. Call it before `owns`.
    pub fn target_options(&mut self, options: WatchOptions) -> &mut Self {
        let source = self
            .declarations
            .source(self.targets.kind.clone(), &options.or_whole_objects());
        let has_kind = self.origin.is_cluster() && self.awaited != Some(Awaited::TargetKind);
        // Children are watched wherever their Targets are, so the handles that exist already would be left behind.
        let is_too_late = source.coverage != self.targets.coverage && !self.handles.children.is_empty();
        if !has_kind || is_too_late {
            self.problem(
                "`target_options` is for a Target in the cluster, and comes after `target_kind` and before `owns`",
            );
        }
        self.targets = source;
        self
    }

    /// Runs a pass for a change to a Target only if `passes(old, new)` holds. Its creation, its deletion, and changes to
    /// its finalizers, its pause annotations and those of your domain always get one.
    pub fn target_filter(
        &mut self,
        passes: impl Fn(&R::Target, &R::Target) -> bool + Send + Sync + 'static,
    ) -> &mut Self {
        self.target_filter = Some(Box::new(move |old, new| Some(passes(&old.part()?, &new.part()?))));
        self
    }

    /// Wakes the Targets that `keys(old, new)` names when an object of the kind `K` is created, changed or deleted.
    ///
    /// A pass that reads through [`Watched`](crate::Watched) needs none of this. Even Secrets come whole, unless
    /// `options` say otherwise, so narrow that watch with a selector.
    pub fn wake_on<K: Kind>(
        &mut self,
        options: WatchOptions,
        keys: impl Fn(Option<&K>, Option<&K>) -> Vec<Key> + Send + Sync + 'static,
    ) -> &mut Self {
        self.require_home("wake_on");
        let source = self
            .declarations
            .source(KindInfo::of::<K>(), &options.or_whole_objects());
        let source = self.declarations.watch(source, &[]);
        let (sender, changes) = mpsc::unbounded_channel();
        self.declarations
            .spawn(relay::map(changes, keys, source.kind.clone(), self.wakeups.clone()));
        self.subscriptions.push(Subscription::Mapped {
            source,
            changes: sender,
        });
        self
    }

    /// A handle for waking Targets from outside a pass.
    pub fn trigger(&self) -> Trigger {
        Trigger(self.wakeups.clone())
    }
}
