use std::borrow::Cow;
use std::fmt;

use kube::core::{NamespaceResourceScope, ObjectMeta, Resource};
use serde::{Deserialize, Serialize};

/// The object of a hook for `exec`, `attach`, `portforward` or `proxy`: what the user asks of the connection.
///
/// Give it as the hook's `Object`, and name the subresource with
/// [`HookOptions::subresource_of`](crate::HookOptions::subresource_of). No rule can be about the ports of a
/// `portforward`, as most clients name them only later, inside the connection.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ConnectOptions {
    container: Option<String>,
    command: Vec<String>,
    stdin: bool,
    tty: bool,
    path: Option<String>,
    #[serde(skip)]
    metadata: ObjectMeta,
}

/// It leaves out the command's arguments and the path, as those may hold a password.
impl fmt::Debug for ConnectOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectOptions")
            .field("container", &self.container)
            .field("program", &self.command.first())
            .finish_non_exhaustive()
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_shows_the_program_and_no_argument() {
        let options: ConnectOptions = serde_json::from_str(r#"{"command": ["psql", "hunter2"]}"#).unwrap();
        let shown = format!("{options:?}");
        assert!(shown.contains("psql") && !shown.contains("hunter2"), "{shown}");
    }
}
