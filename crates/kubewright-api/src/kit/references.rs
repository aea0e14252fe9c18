use kubewright_internal::references::Lent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A key of a Secret in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct SecretKey {
    /// The name of the Secret.
    #[schemars(extend("x-kubewright-name-of" = Lent::Secret))]
    #[schemars(length(min = 1, max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    name: String,
    /// The key in its data.
    #[schemars(length(min = 1, max = 253), pattern(r"^[-._a-zA-Z0-9]+$"))]
    key: String,
}

impl SecretKey {
    /// The key `key` of the Secret `name`.
    pub fn new(name: impl Into<String>, key: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            key: key.into(),
        }
    }

    /// The name of the Secret.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key in its data.
    pub fn key(&self) -> &str {
        &self.key
    }
}

/// A key of a ConfigMap in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct ConfigMapKey {
    /// The name of the ConfigMap.
    #[schemars(extend("x-kubewright-name-of" = Lent::ConfigMap))]
    #[schemars(length(min = 1, max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    name: String,
    /// The key in its data.
    #[schemars(length(min = 1, max = 253), pattern(r"^[-._a-zA-Z0-9]+$"))]
    key: String,
}

impl ConfigMapKey {
    /// The key `key` of the ConfigMap `name`.
    pub fn new(name: impl Into<String>, key: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            key: key.into(),
        }
    }

    /// The name of the ConfigMap.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key in its data.
    pub fn key(&self) -> &str {
        &self.key
    }
}
