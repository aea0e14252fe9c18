//! Work that outlives a pass. Like children, actions are declared by each pass, and end when they no longer are.

pub(crate) mod action;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::action::{Action, ActionOptions, ActionState, Repeat};
use crate::cache::Object;
use crate::controller::pass::PassState;
use crate::controller::schedule::Cause;
use crate::stage::Effect;
use crate::{Key, Pass, Result};

/// Runs a Target's long work in the background, without holding a worker.
///
/// Each has a name, and one name never runs twice at once for a Target. An action that a pass does not declare is
/// cancelled and forgotten when the pass returns `Outcome::done()`. Its end wakes the Target.
///
/// ```
/// # use kubewright_runtime::*;
/// struct Export;
///
/// impl Action for Export {
///     async fn run(&self) -> Result<()> {
///         Ok(()) // This may take minutes.
///     }
/// }
///
/// fn export<T>(actions: &Actions, pass: &Pass<T>) -> Result<Outcome> {
///     match actions.declare(pass, "export", Export) {
///         ActionState::Running => Ok(Outcome::waiting("Exporting", "the export is under way")),
///         ActionState::Succeeded => Ok(Outcome::done()),
///         _ => Err(Error::terminal("the export did not finish")),
///     }
/// }
/// ```
pub struct Actions(pub(crate) ActionOptions);

impl Actions {
    /// Starts `action`, unless one of this name is running or has ended, and says how far that one is. Put whatever
    /// should start it afresh, such as a version, into the name.
    pub fn declare<T>(&self, pass: &Pass<T>, name: &str, action: impl Action) -> ActionState {
        declare(&pass.state, name, action, self.0.clone())
    }

    /// Forgets how an action ended, so that the next `declare` starts it again.
    pub fn forget<T>(&self, pass: &Pass<T>, name: &str) {
        let ended = |other: &str, entry: &Entry| other == name && entry.state != ActionState::Running;
        pass.state.controller.actions.cancel_where(&pass.state.me.key, ended);
    }

    /// Calls `tick` now, and again `period` after each call ends, for as long as passes declare it.
    pub fn timer<T, Work>(
        &self,
        pass: &Pass<T>,
        name: &str,
        period: Duration,
        tick: impl Fn() -> Work + Send + Sync + 'static,
    ) where
        Work: Future<Output = Result<()>> + Send,
    {
        declare(&pass.state, name, Repeat(tick), ActionOptions { retry_period: period, timeout: Duration::MAX });
    }

    /// Keeps `daemon` running for as long as passes declare it. If it ends, it starts again after the retry period.
    pub fn daemon<T, Work>(&self, pass: &Pass<T>, name: &str, daemon: impl Fn() -> Work + Send + Sync + 'static)
    where
        Work: Future<Output = Result<()>> + Send,
    {
        self.timer(pass, name, self.0.retry_period, daemon);
    }
}

pub(crate) struct Entry {
    /// The Target's uid, and whether it was terminating, as a cleanup can have actions too.
    epoch: (Box<str>, bool),
    state: ActionState,
    cancel: CancellationToken,
}

/// One controller's actions. A cancelled one stays until its final step has ended, which keeps its name taken.
#[derive(Default)]
pub(crate) struct Register {
    entries: Mutex<HashMap<Key, BTreeMap<String, Entry>>>,
    pub(crate) running: watch::Sender<usize>,
}

fn declare(pass: &PassState, name: &str, action: impl Action, options: ActionOptions) -> ActionState {
    let (controller, key, name) = (pass.controller.clone(), pass.me.key.clone(), name.to_owned());
    pass.progress.lock().actions.insert(name.clone());
    if let Some(journal) = pass.core.stack.journal() {
        journal.0.lock().push(Effect::Action(name));
        return ActionState::Running;
    }
    let mut entries = pass.controller.actions.entries.lock();
    if let Some(entry) = entries.get(&key).and_then(|entries| entries.get(&name)) {
        return entry.state;
    }
    // A pass can get this far after the lead was lost and everything was cancelled.
    if !pass.core.leadership.may_write() {
        return ActionState::Running;
    }
    let (epoch, cancel) = ((pass.target.uid.clone(), pass.target.terminating), CancellationToken::new());
    entries
        .entry(key.clone())
        .or_default()
        .insert(name.clone(), Entry { epoch, state: ActionState::Running, cancel: cancel.clone() });
    controller.actions.running.send_modify(|running| *running += 1);
    let span = tracing::error_span!(parent: None, "action", controller = controller.name, object = %key, action = name);
    span.follows_from(tracing::Span::current());
    let task = async move {
        let ending = action::live(action, options, cancel).await;
        controller.stats.count_action(ending);
        controller.actions.end(&key, &name, ending);
        controller.queue.wake(&key, Cause::Action(Arc::from(name)));
    };
    tokio::spawn(task.instrument(span));
    ActionState::Running
}

impl Register {
    fn end(&self, key: &Key, name: &str, ending: ActionState) {
        self.edit(key, |other, entry| {
            if other == name {
                entry.state = ending;
            }
        });
        self.running.send_modify(|running| *running -= 1);
    }

    /// Edits a Target's entries, and drops those that are both cancelled and over.
    fn edit(&self, key: &Key, edit: impl Fn(&str, &mut Entry)) {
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

    pub(crate) fn cancel_where(&self, key: &Key, doomed: impl Fn(&str, &Entry) -> bool) {
        self.edit(key, |name, entry| {
            if doomed(name, entry) {
                entry.cancel.cancel();
            }
        });
    }

    /// Cancels the actions of a Target that has since gone, been replaced, or begun to terminate.
    pub(crate) fn cancel_outdated(&self, key: &Key, target: Option<&Object>) {
        self.cancel_where(key, |_, entry| {
            target.is_none_or(|target| (&target.uid, target.terminating) != (&entry.epoch.0, entry.epoch.1))
        });
    }

    pub(crate) fn cancel_all(&self) {
        let keys: Vec<Key> = self.entries.lock().keys().cloned().collect();
        keys.iter().for_each(|key| self.cancel_outdated(key, None));
    }

    pub(crate) async fn idle(&self) {
        let _ = self.running.subscribe().wait_for(|running| *running == 0).await;
    }
}
