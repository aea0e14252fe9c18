use std::borrow::Cow;

use kube::core::{NamespaceResourceScope, ObjectMeta, Resource};
use serde::{Deserialize, Serialize};

/// The object of a hook for `exec`, `attach`, `portforward` or `proxy`: what the user asks of the connection.
///
/// Give it as the hook's `Object`, and name the subresource with
/// [`HookOptions::subresource_of`](crate::HookOptions::subresource_of).
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConnectOptions {
    /// The container, for `exec` and `attach`.
    pub container: Option<String>,
    /// The command, for `exec`.
    pub command: Vec<String>,
    /// Whether standard input is passed on.
    pub stdin: bool,
    /// Whether a terminal is asked for.
    pub tty: bool,
    /// The ports, for `portforward`. Most clients name them only later, inside the connection.
    pub ports: Vec<i32>,
    /// The path, for `proxy`.
    pub path: Option<String>,
    #[serde(skip)]
    metadata: ObjectMeta,
}

pub(super) const KIND: &str = "ConnectOptions";

/// It stands for several kinds, such as `PodExecOptions`, and no cluster serves it.
impl Resource for ConnectOptions {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        KIND.into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        "".into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        "connectoptions".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
