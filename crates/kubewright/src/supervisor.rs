//! Runs the operator's long-lived tasks, and remembers those that died.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinSet;

/// How long the process lives on after a death. In a pod the liveness probe ends it first, and says why in an Event.
const AFTERLIFE: Duration = Duration::from_secs(45);

#[derive(Default)]
pub(crate) struct Supervisor {
    /// These are cancelled at the end.
    background: JoinSet<()>,
    /// These end by themselves after a shutdown.
    graceful: JoinSet<()>,
    death: Arc<watch::Sender<Option<String>>>,
}

impl Supervisor {
    pub(crate) fn background(&mut self, name: &str, task: impl Future<Output = Result<(), String>> + Send + 'static) {
        self.background.spawn(self.watch(name, task));
    }

    pub(crate) fn graceful(&mut self, name: &str, task: impl Future<Output = Result<(), String>> + Send + 'static) {
        self.graceful.spawn(self.watch(name, task));
    }

    fn watch<F: Future<Output = Result<(), String>>>(&self, name: &str, task: F) -> impl Future<Output = ()> + use<F> {
        let name = name.to_owned();
        let death = self.death.clone();
        AssertUnwindSafe(task).catch_unwind().map(move |ended| {
            if let Err(cause) = ended.unwrap_or_else(|_| Err("it panicked".to_owned())) {
                let message = format!("the task `{name}` died: {cause}");
                tracing::error!("{message}");
                death.send_modify(|death| *death = death.take().or(Some(message)));
            }
        })
    }

    /// A check that fails once a task has died.
    pub(crate) fn liveness(&self) -> impl Fn() -> Result<(), String> + use<> {
        let death = self.death.clone();
        move || death.borrow().clone().map_or(Ok(()), Err)
    }

    /// Completes some time after a task has died.
    pub(crate) async fn given_up(&self) {
        let _ = self.death.subscribe().wait_for(Option::is_some).await;
        tokio::time::sleep(AFTERLIFE).await;
    }

    pub(crate) async fn finish(mut self) -> Result<(), String> {
        while self.graceful.join_next().await.is_some() {}
        self.liveness()()
    }
}
