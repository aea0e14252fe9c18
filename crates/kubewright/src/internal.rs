//! What the test kit and the xtask need of an operator, and authors do not. It is not public API.

use std::path::{Path, PathBuf};

pub use kubewright_api::internal::for_macros;
use kubewright_internal::description::Description;
use kubewright_internal::preview::Preview;
use kubewright_runtime::Runtime;

use crate::commands::{plan, preview};
use crate::connect;
use crate::error::OperatorError;
pub use crate::in_memory::{StoreResponse, respond, store};
use crate::operator::Operator;

/// Checks the registrations, and returns what the manifests are derived from.
pub fn describe(operator: &Operator) -> Result<Description, OperatorError> {
    operator.parts.describe()
}

/// The runtime that the operator is going to run.
pub fn runtime(operator: &mut Operator) -> &mut Runtime {
    &mut operator.parts.runtime
}

/// The controllers alone, configured by these flags.
pub fn into_runtime(mut operator: Operator, flags: &[&str]) -> Result<Runtime, OperatorError> {
    let flags = operator.parts.read_flags(flags.iter().map(Into::into))?;
    Ok(flags
        .scope
        .limit(operator.parts.runtime)
        .restart_pacing(flags.restarts.pacing()))
}

/// What the command `plan` prints, for the cluster of `client`.
pub async fn plan(operator: Operator, flags: &[&str], client: kube::Client) -> Result<String, String> {
    let domain = operator.parts.domain.clone();
    let runtime = into_runtime(operator, flags).map_err(|error| error.to_string())?;
    Ok(plan::run(runtime, client, &domain).await?.to_string())
}

/// What the command `preview` says of these objects.
pub async fn preview(operator: Operator, objects: Vec<serde_json::Value>) -> Result<Preview, String> {
    preview::run(operator.parts.runtime, objects, &operator.parts.domain).await
}

/// The client that an operator's own process would have with this kubeconfig.
pub async fn client(operator: &str, kubeconfig: &Path) -> Result<kube::Client, String> {
    connect::from_file(operator, kubeconfig.to_owned()).await
}

/// A client for this context of this kubeconfig, or for the current ones. Also returns the server's address.
pub async fn client_for(
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
) -> Result<(kube::Client, String), String> {
    connect::chosen(kubeconfig, context).await
}
