use k8s_openapi::api::core::v1::{
    ConfigMapKeySelector, Container, ContainerPort, EnvVar, EnvVarSource, ExecAction, Probe, SecretKeySelector,
    VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kubewright_api::{ConfigMapKey, SecretKey};

use super::sealed::Sealed;

/// A container. [`ContainerExt`] adds to it.
pub fn container(name: &str, image: &str) -> Container {
    Container {
        name: name.to_owned(),
        image: Some(image.to_owned()),
        ..Container::default()
    }
}

/// Sets the common fields of a container. Text reaches the program as it is: Kubernetes expands no `$(NAME)` in it.
pub trait ContainerExt: Sealed {
    /// Sets the program and its arguments, in place of the image's.
    #[must_use]
    fn with_command<'a>(self, command: impl IntoIterator<Item = &'a str>) -> Self;

    /// Sets a variable.
    #[must_use]
    fn with_env(self, name: &str, value: impl ToString) -> Self;

    /// Sets a variable from a Secret.
    #[must_use]
    fn with_secret_env(self, name: &str, from: &SecretKey) -> Self;

    /// Sets a variable from a ConfigMap.
    #[must_use]
    fn with_config_env(self, name: &str, from: &ConfigMapKey) -> Self;

    /// Adds a TCP port.
    #[must_use]
    fn with_port(self, name: &str, port: u16) -> Self;

    /// Mounts a volume of the pod, or a claim of its StatefulSet.
    #[must_use]
    fn with_mount(self, volume: &str, path: &str) -> Self;

    /// Requests this much memory, and makes it the limit too.
    #[must_use]
    fn with_memory(self, memory: &Quantity) -> Self;

    /// The container is ready while this command succeeds. It runs every two seconds.
    #[must_use]
    fn with_readiness_command<'a>(self, command: impl IntoIterator<Item = &'a str>) -> Self;
}

impl ContainerExt for Container {
    fn with_command<'a>(mut self, command: impl IntoIterator<Item = &'a str>) -> Self {
        self.command = Some(command.into_iter().map(literal).collect());
        self
    }

    fn with_env(self, name: &str, value: impl ToString) -> Self {
        // The API server stores an empty value as none.
        let value = Some(literal(&value.to_string())).filter(|value| !value.is_empty());
        set_variable(self, name, value, None)
    }

    fn with_secret_env(self, name: &str, from: &SecretKey) -> Self {
        let source = EnvVarSource {
            secret_key_ref: Some(SecretKeySelector {
                name: from.name().to_owned(),
                key: from.key().to_owned(),
                optional: None,
            }),
            ..EnvVarSource::default()
        };
        set_variable(self, name, None, Some(source))
    }

    fn with_config_env(self, name: &str, from: &ConfigMapKey) -> Self {
        let source = EnvVarSource {
            config_map_key_ref: Some(ConfigMapKeySelector {
                name: from.name().to_owned(),
                key: from.key().to_owned(),
                optional: None,
            }),
            ..EnvVarSource::default()
        };
        set_variable(self, name, None, Some(source))
    }

    fn with_port(mut self, name: &str, port: u16) -> Self {
        self.ports.get_or_insert_default().push(ContainerPort {
            name: Some(name.to_owned()),
            container_port: port.into(),
            ..ContainerPort::default()
        });
        self
    }

    fn with_mount(mut self, volume: &str, path: &str) -> Self {
        self.volume_mounts.get_or_insert_default().push(VolumeMount {
            name: volume.to_owned(),
            mount_path: path.to_owned(),
            ..VolumeMount::default()
        });
        self
    }

    fn with_memory(mut self, memory: &Quantity) -> Self {
        let resources = self.resources.get_or_insert_default();
        for amounts in [&mut resources.requests, &mut resources.limits] {
            amounts
                .get_or_insert_default()
                .insert("memory".to_owned(), memory.clone());
        }
        self
    }

    fn with_readiness_command<'a>(mut self, command: impl IntoIterator<Item = &'a str>) -> Self {
        self.readiness_probe = Some(Probe {
            exec: Some(ExecAction {
                command: Some(command.into_iter().map(literal).collect()),
            }),
            period_seconds: Some(2),
            timeout_seconds: Some(2),
            ..Probe::default()
        });
        self
    }
}

/// The kubelet expands `$(NAME)`, with which a user's text could pull in a password. It turns `$$` back into `$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// A variable that is set again keeps its place, as an apply refuses two of one name.
fn set_variable(
    mut container: Container,
    name: &str,
    value: Option<String>,
    value_from: Option<EnvVarSource>,
) -> Container {
    let variable = EnvVar {
        name: name.to_owned(),
        value,
        value_from,
    };
    let variables = container.env.get_or_insert_default();
    match variables.iter_mut().find(|known| known.name == name) {
        Some(known) => *known = variable,
        None => variables.push(variable),
    }
    container
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_not_expanded_and_a_variable_is_set_once() {
        let built = container("a", "b")
            .with_secret_env("A", &SecretKey::new("s", "k"))
            .with_env("B", 1)
            .with_env("A", "$(PASSWORD)")
            .with_command(["echo", "$$"]);
        let variables = json!([{"name": "A", "value": "$$(PASSWORD)"}, {"name": "B", "value": "1"}]);
        assert_eq!(
            json!(built),
            json!({"name": "a", "image": "b", "env": variables, "command": ["echo", "$$$$"]})
        );
    }
}
