//! The handles for a controller's own steps, state and background work.

use std::path::PathBuf;

use serde::de::DeserializeOwned;

use super::Setup;
use crate::author::handles::{Actions, ConfigFile, Notes, Shared};
use crate::author::workflow::Teardown;
use crate::author::{Reconciler, Step, Workflow};
use crate::model::{Result, panics};
use crate::pass::actions::ActionOptions;

/// # Steps, state and background work
impl<R: Reconciler> Setup<R> {
    /// A handle for small facts that are kept on the Target, and that outlive a restore.
    pub fn notes(&mut self) -> Notes {
        self.keeps_notes = true;
        Notes::new()
    }

    /// Named steps for `reconcile` to run. If any has a `delete`, the Target gets a finalizer with this name.
    pub fn workflow(&mut self, name: &str, steps: impl IntoIterator<Item = Step<R>>) -> Workflow<R> {
        let (workflow, problem) = Workflow::new(steps.into_iter().collect());
        if let Some(problem) = problem {
            self.problem(problem);
        }
        self.handles.steps.extend(workflow.steps.stats.iter().cloned());
        if workflow.steps.have_deletes() {
            self.finalizer(name, Teardown(workflow.steps.clone()));
        }
        workflow
    }

    /// A handle for background work.
    pub fn actions(&mut self, options: ActionOptions) -> Actions {
        Actions(options)
    }

    /// State that `build` makes when the operator starts. This controller's passes wait for it. After five failed
    /// attempts, or one terminal error, the operator ends with the cause.
    pub fn shared<T, F>(&mut self, name: &str, build: impl Fn() -> F + Send + Sync + 'static) -> Shared<T>
    where
        T: Send + Sync + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let shared = self.declarations.shared(name, build);
        let awaited = shared.clone();
        self.reaches_outside = true;
        self.start_after(async move { drop(awaited.get().await) });
        shared
    }

    /// A YAML or JSON file of settings. `path` is a future, so that it can come from a flag.
    pub fn config_file<T>(&mut self, path: impl Future<Output = PathBuf> + Send + 'static) -> ConfigFile<T>
    where
        T: DeserializeOwned + Send + Sync + 'static,
    {
        let file = ConfigFile::new();
        let followed = file.clone();
        let awaited = file.clone();
        let trigger = self.trigger();
        self.declarations.spawn(async move {
            match panics::catch_async(path).await {
                Ok(path) => followed.follow(path, trigger).await,
                Err(panic) => tracing::error!("the path of a config file {panic}, so its controller cannot start"),
            }
        });
        self.start_after(async move { drop(awaited.get().await) });
        file
    }
}
