//! Work that outlives a pass. Like children, actions are declared by each pass, and end when they no longer are.

mod action;
mod counts;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub(crate) use self::action::Repeat;
pub use self::action::{Action, ActionOptions, ActionState};
use self::counts::ActionStats;
use crate::assignment::Assignment;
use crate::model::{Cause, Effect, Key, Object};
use crate::pass::decide::steps::Declarer;
use crate::store::Wake;
use crate::transport::Policy;

/// The stretch of a Target's life that an action belongs to. A cleanup can have actions too, so the Target's deletion
/// begins a new one.
#[derive(PartialEq, Eq)]
struct Life {
    uid: Box<str>,
    terminating: bool,
}

impl Life {
    fn of(target: &Object) -> Self {
        Self {
            uid: target.uid.clone(),
            terminating: target.terminating,
        }
    }
}

struct ActionEntry {
    life: Life,
    declarer: Declarer,
    state: ActionState,
    cancel: CancellationToken,
}

/// One controller's actions. A cancelled one stays until its final step has ended, which keeps its name taken.
pub(crate) struct ActionRegistry {
    controller: String,
    policy: Policy,
    waker: Arc<dyn Wake>,
    /// By Target and name.
    entries: Mutex<HashMap<Key, BTreeMap<String, ActionEntry>>>,
    running: watch::Sender<usize>,
    /// Set at shutdown, from when on no action starts.
    is_closed: AtomicBool,
    pub(crate) stats: ActionStats,
}

impl ActionRegistry {
    pub(crate) fn new(controller: String, policy: Policy, waker: Arc<dyn Wake>) -> Self {
        Self {
            controller,
            policy,
            waker,
            entries: Mutex::default(),
            running: watch::Sender::new(0),
            is_closed: AtomicBool::new(false),
            stats: ActionStats::default(),
        }
    }

    /// Starts `action` unless the Target has one of this name, and says how far that one is.
    pub(crate) fn start(
        self: &Arc<Self>,
        (target, assignment): (&Object, &Assignment),
        name: &str,
        declarer: Declarer,
        action: impl Action,
        options: ActionOptions,
    ) -> ActionState {
        if let Some(journal) = &self.policy.journal {
            journal.note(Effect::Action(name.to_owned()));
            return ActionState::Running;
        }
        let key = target.key.clone();
        let assignment = assignment.clone();
        let cancel = assignment.cancellation();
        {
            let mut entries = self.entries.lock();
            if let Some(entry) = entries.get_mut(&key).and_then(|entries| entries.get_mut(name)) {
                entry.declarer = declarer;
                return entry.state;
            }
            // A pass can get this far after its Target was lost to another replica and every action was cancelled.
            if !self.policy.fence.may_write() || cancel.is_cancelled() || self.is_closed.load(Ordering::Relaxed) {
                return ActionState::Running;
            }
            let entry = ActionEntry {
                life: Life::of(target),
                declarer,
                state: ActionState::Running,
                cancel: cancel.clone(),
            };
            entries.entry(key.clone()).or_default().insert(name.to_owned(), entry);
            self.running.send_modify(|running| *running += 1);
        }
        let span =
            tracing::error_span!(parent: None, "action", controller = self.controller, object = %key, action = name);
        span.follows_from(tracing::Span::current());
        let register = self.clone();
        let name: Arc<str> = name.into();
        let task = async move {
            let ending = tokio::select! {
                ending = action::run_to_its_end(action, options, cancel) => ending,
                () = assignment.nearly_over() => ActionState::Cancelled,
            };
            register.end(&key, &name, ending);
            // The Target may go to another replica only now.
            drop(assignment);
        };
        tokio::spawn(task.instrument(span));
        ActionState::Running
    }

    fn end(&self, key: &Key, name: &Arc<str>, ending: ActionState) {
        self.stats.count(ending);
        self.edit(key, |other, entry| {
            if other == &**name {
                entry.state = ending;
            }
        });
        self.running.send_modify(|running| *running -= 1);
        self.waker.wake(key, Cause::Action(name.clone()));
    }

    /// Edits a Target's entries, and drops those that are both cancelled and over.
    fn edit(&self, key: &Key, edit: impl Fn(&str, &mut ActionEntry)) {
        let mut all = self.entries.lock();
        let Some(entries) = all.get_mut(key) else { return };
        entries.retain(|name, entry| {
            edit(name, entry);
            entry.state == ActionState::Running || !entry.cancel.is_cancelled()
        });
        if entries.is_empty() {
            all.remove(key);
        }
    }

    fn cancel(&self, key: &Key, is_doomed: impl Fn(&str, &ActionEntry) -> bool) {
        self.edit(key, |name, entry| {
            if is_doomed(name, entry) {
                entry.cancel.cancel();
            }
        });
    }

    /// Forgets how an action ended, so that it can start again. One that is still running stays.
    pub(crate) fn forget(&self, key: &Key, name: &str) {
        self.cancel(key, |other, entry| other == name && entry.state != ActionState::Running);
    }

    /// Cancels a Target's actions by their names, and by what declared them.
    pub(crate) fn cancel_where(&self, key: &Key, is_doomed: impl Fn(&str, &Declarer) -> bool) {
        self.cancel(key, |name, entry| is_doomed(name, &entry.declarer));
    }

    pub(crate) fn cancel_all_of(&self, key: &Key) {
        self.cancel(key, |_, _| true);
    }

    /// Cancels the actions of a Target that has since gone, been replaced, or begun to terminate.
    pub(crate) fn cancel_outdated(&self, key: &Key, target: Option<&Object>) {
        self.cancel(key, |_, entry| {
            target.is_none_or(|target| entry.life != Life::of(target))
        });
    }

    pub(crate) fn cancel_all(&self) {
        let keys: Vec<Key> = self.entries.lock().keys().cloned().collect();
        for key in keys {
            self.cancel_all_of(&key);
        }
    }

    /// Has every action begin its final step, and lets no other start. Passes that are still running see those that have ended.
    pub(crate) fn close(&self) {
        let entries = self.entries.lock();
        self.is_closed.store(true, Ordering::Relaxed);
        let all = entries.values().flat_map(BTreeMap::values);
        for entry in all.filter(|entry| entry.state == ActionState::Running) {
            entry.cancel.cancel();
        }
    }

    pub(crate) fn running(&self) -> usize {
        *self.running.borrow()
    }

    /// Completes when no action is running.
    pub(crate) async fn idle(&self) {
        // The sender is `self`'s, so the channel cannot close.
        let _ = self.running.subscribe().wait_for(|running| *running == 0).await;
    }
}
