use std::borrow::Cow;

use kube::core::{NamespaceResourceScope, ObjectMeta, Resource};
use serde::{Deserialize, Serialize};

/// The object of a hook for `exec`, `attach`, `portforward` or `proxy`: what the user asks of the connection.
///
/// Give it as the hook's `Object`, and name the subresource with
/// [`HookOptions::subresource_of`](crate::HookOptions::subresource_of).
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ConnectOptions {
    container: Option<String>,
    command: Vec<String>,
    stdin: bool,
    tty: bool,
    ports: Vec<i32>,
    path: Option<String>,
    #[serde(skip)]
    metadata: ObjectMeta,
}

impl ConnectOptions {
    /// The container, for `exec` and `attach`.
    pub fn container(&self) -> Option<&str> {
        self.container.as_deref()
    }

    /// The command, for `exec`.
    pub fn command(&self) -> &[String] {
        &self.command
    }

    /// Whether standard input is passed on.
    pub fn has_stdin(&self) -> bool {
        self.stdin
    }

    /// Whether a terminal is asked for.
    pub fn has_tty(&self) -> bool {
        self.tty
    }

    /// The ports, for `portforward`. Most clients name them only later, inside the connection.
    pub fn ports(&self) -> &[i32] {
        &self.ports
    }

    /// The path, for `proxy`.
    pub fn path(&self) -> Option<&str> {
        self.path.as_deref()
    }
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
