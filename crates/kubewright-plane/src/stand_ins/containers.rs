use std::fmt;
use std::sync::Arc;

type Handler<T> = Option<Arc<dyn Fn(&ContainerCall) -> T + Send + Sync>>;

/// What simulated containers answer to `exec` and `logs`.
///
/// ```
/// # use kubewright_plane::stand_ins::containers::Containers;
/// let containers = Containers::default()
///     .exec(|call| match call.command() {
///         [program, ..] if program == "pg_isready" => Ok("accepting connections".to_owned()),
///         _ => Err("not found".to_owned()),
///     })
///     .logs(|call| format!("{} has started", call.pod()));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Containers {
    pub(super) exec: Handler<Result<String, String>>,
    pub(super) logs: Handler<String>,
}

impl Containers {
    /// `Ok` is the standard output of a command that succeeds, and `Err` the standard error of one that exits with 1.
    /// Standard input is not read.
    pub fn exec(mut self, run: impl Fn(&ContainerCall) -> Result<String, String> + Send + Sync + 'static) -> Self {
        self.exec = Some(Arc::new(run));
        self
    }

    /// The whole log. Without this it is empty.
    pub fn logs(mut self, log: impl Fn(&ContainerCall) -> String + Send + Sync + 'static) -> Self {
        self.logs = Some(Arc::new(log));
        self
    }
}

impl fmt::Debug for Containers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Containers").finish_non_exhaustive()
    }
}

/// A request to a simulated container.
#[derive(Clone, Debug)]
pub struct ContainerCall {
    pub(super) namespace: String,
    pub(super) pod: String,
    pub(super) pod_uid: String,
    pub(super) container: String,
    pub(super) command: Vec<String>,
}

impl ContainerCall {
    /// The pod's namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The pod's name.
    pub fn pod(&self) -> &str {
        &self.pod
    }

    /// The pod's uid, by which a fake can tell that a pod has been replaced. In a `Harness` it is empty.
    pub fn pod_uid(&self) -> &str {
        &self.pod_uid
    }

    /// The container's name.
    pub fn container(&self) -> &str {
        &self.container
    }

    /// The program and its arguments. It is empty for `logs`.
    pub fn command(&self) -> &[String] {
        &self.command
    }
}
