use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::author::Pass;
use crate::model::Result;
use crate::pass::actions::{Action, ActionOptions, ActionState, Repeat};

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
pub struct Actions(pub(in crate::author) ActionOptions);

impl Actions {
    /// Starts `action`, unless one of this name is running or has ended, and says how far that one is. Put whatever
    /// should start it afresh, such as a version, into the name.
    pub fn declare<T>(&self, pass: &Pass<T>, name: &str, action: impl Action) -> ActionState {
        declare(pass, name, action, self.0.clone())
    }

    /// Forgets how an action ended, so that the next `declare` starts it again.
    pub fn forget<T>(&self, pass: &Pass<T>, name: &str) {
        pass.context.controller.actions.forget(pass.key(), name);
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
        declare(
            pass,
            name,
            Repeat(tick),
            ActionOptions {
                retry_period: period,
                timeout: Duration::MAX,
            },
        );
    }

    /// Keeps `daemon` running for as long as passes declare it. If it ends, it starts again after the retry period.
    pub fn daemon<T, Work>(&self, pass: &Pass<T>, name: &str, daemon: impl Fn() -> Work + Send + Sync + 'static)
    where
        Work: Future<Output = Result<()>> + Send,
    {
        self.timer(pass, name, self.0.retry_period, daemon);
    }
}

fn declare<T>(pass: &Pass<T>, name: &str, action: impl Action, options: ActionOptions) -> ActionState {
    // A count in the status may be the record of an action, and so must not wait to be stored.
    pass.context.has_waited.store(true, Ordering::Relaxed);
    let context = &pass.context;
    context.ledger.declare_action(name);
    let actions = &context.controller.actions;
    actions.start(
        (&context.target, &context.assignment),
        name,
        pass.declarer.clone(),
        action,
        options,
    )
}
