use std::borrow::Cow;

use kubewright_internal::references::{Lent, Referent, Spelling};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// What a pass connects to a site with: a [`SecretName`] or a [`ServiceAccountName`] from the spec, or a name that is
/// fixed in your code. Other text is not taken, as nothing has checked that its writer may use what it names.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot name a site's Secret or ServiceAccount",
    note = "give the spec's field the type `SecretName` or `ServiceAccountName`, so that its writer's rights are checked"
)]
pub trait SiteAccess: sealed::Named + Send + Sync {}

mod sealed {
    pub trait Named {
        /// The kind, if the type says it, and the name.
        fn named(&self) -> (Option<super::Lent>, &str);
    }
}

impl sealed::Named for &'static str {
    fn named(&self) -> (Option<Lent>, &str) {
        (None, self)
    }
}

impl SiteAccess for &'static str {}

/// A type that is a plain string in YAML, and whose schema says which kind it names.
macro_rules! name_of_a {
    ($(#[$documentation:meta])* $name:ident, $kind:expr) => {
        $(#[$documentation])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            /// For a spec that you build. No check of a user's rights covers text that becomes a name in this way.
            pub fn new(name: impl Into<String>) -> Self {
                Self(name.into())
            }

            /// The name as it was written.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "x-kubewright-refers-to": Referent::Object($kind, Spelling::Text)})
            }
        }
    };
}

name_of_a! {
    /// The name of a Secret in the same namespace, or `namespace/name` in an object that has none.
    ///
    /// Whoever sets or changes it must be allowed to `get` that Secret.
    SecretName, Lent::Secret
}

name_of_a! {
    /// The name of a ConfigMap in the same namespace, or `namespace/name` in an object that has none.
    ///
    /// Whoever sets or changes it must be allowed to `get` that ConfigMap.
    ConfigMapName, Lent::ConfigMap
}

name_of_a! {
    /// The name of a ServiceAccount in the same namespace, or `namespace/name` in an object that has none.
    ///
    /// Whoever sets or changes it must be allowed to `impersonate` that account.
    ServiceAccountName, Lent::ServiceAccount
}

impl sealed::Named for &SecretName {
    fn named(&self) -> (Option<Lent>, &str) {
        (Some(Lent::Secret), &self.0)
    }
}

impl SiteAccess for &SecretName {}

impl sealed::Named for &ServiceAccountName {
    fn named(&self) -> (Option<Lent>, &str) {
        (Some(Lent::ServiceAccount), &self.0)
    }
}

impl SiteAccess for &ServiceAccountName {}
