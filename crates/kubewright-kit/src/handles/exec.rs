//! Runs one command in a container, and collects what it prints.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::AttachParams;
use kubewright_runtime::{Direct, Error, Handle, Pass, Reconciler, Result, Setup};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::pods::Member;

/// A node that has died answers nothing, and must not hold the pass until its timeout.
const PATIENCE: Duration = Duration::from_secs(10);
const OUTPUT_LIMIT: u64 = 1 << 20;

/// Runs commands in the pods that [`Pods`](crate::Pods) lists.
///
/// It brings the right to exec. RBAC cannot limit that by label, so it holds for every pod of the namespaces that are watched.
///
/// ```
/// # use kubewright_kit::*;
/// # use kubewright_runtime::{Pass, Result};
/// async fn may_stop<T>(commands: &PodExec, pass: &Pass<T>, member: &Member) -> Result<bool> {
///     Ok(commands.exec(pass, member, "db", &["db", "may-stop"]).await?.trim() == "yes")
/// }
/// ```
pub struct PodExec {
    live: Direct<Pod>,
}

impl<R: Reconciler> Handle<R> for PodExec {
    fn declare(setup: &mut Setup<R>) -> Self {
        Self::new(setup)
    }
}

impl PodExec {
    /// The handle for all of a controller's commands.
    pub fn new<R: Reconciler>(setup: &mut Setup<R>) -> Self {
        Self {
            // An API server before 1.35 asks for `get` on exec over WebSocket, and later ones ask for `create` too.
            live: setup.direct(["get/exec", "create/exec"]),
        }
    }

    /// Runs a command and returns its standard output. It fails unless the command succeeds within ten seconds.
    ///
    /// The error holds neither the arguments nor what was printed, as those may be secret. In a plan, nothing is run and it fails.
    pub async fn exec<T>(&self, pass: &Pass<T>, member: &Member, container: &str, command: &[&str]) -> Result<String> {
        if pass.is_dry_run() {
            return Err(Error::waiting(
                "Planning",
                format!("a plan runs no command in the pod {}", member.name()),
            ));
        }
        let command = command.iter().map(|word| (*word).to_owned()).collect();
        run(&member.api(pass, &self.live)?, member.name(), container, command).await
    }
}

async fn run(api: &Api<Pod>, pod: &str, container: &str, command: Vec<String>) -> Result<String> {
    // The arguments are left out of the error, as they may hold a password.
    let program = command.first().cloned().unwrap_or_default();
    let result = match tokio::time::timeout(PATIENCE, collect(api, pod, container, command)).await {
        Ok(result) => result,
        Err(_) => Err(format!("it has not ended after {PATIENCE:?}").into()),
    };
    result.map_err(|error| format!("cannot run {program} in the pod {pod}: {error}").into())
}

async fn collect(api: &Api<Pod>, pod: &str, container: &str, command: Vec<String>) -> Result<String> {
    let params = AttachParams::default().container(container).stderr(false);
    let mut process = api.exec(pod, command, &params).await?;
    let output = read(process.stdout()).await?;
    let status = match process.take_status() {
        Some(status) => status.await,
        None => None,
    };
    match status {
        Some(status) if status.status.as_deref() == Some("Success") => Ok(output),
        // The status's message is left out, as a container runtime may repeat the arguments in it.
        Some(status) => {
            let mut causes = status.details.into_iter().flat_map(|details| details.causes).flatten();
            let code = causes
                .find(|cause| cause.reason.as_deref() == Some("ExitCode"))
                .and_then(|cause| cause.message);
            match code {
                Some(code) => Err(format!("it exited with {code}").into()),
                None => Err("it could not be started".into()),
            }
        }
        None => Err("the connection closed before it had ended".into()),
    }
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> Result<String> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        stream.take(OUTPUT_LIMIT + 1).read_to_end(&mut bytes).await?;
    }
    if bytes.len() as u64 > OUTPUT_LIMIT {
        return Err("it printed more than 1 MiB".into());
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
