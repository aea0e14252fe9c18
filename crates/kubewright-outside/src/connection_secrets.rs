//! Passwords that are stored before they are sent.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kubewright_runtime::internal::SetupExtensions;
use kubewright_runtime::{Direct, Handle, Owned, Pass, Reconciler, Result, Setup};

use crate::decide::wishes::{self, Policy};
use crate::digest;

const PASSWORD: &str = "password";
const ROTATION: &str = "rotation";

/// Keeps Secrets that tell an application how to log in to something outside.
///
/// ```
/// # use kubewright_outside::{ConnectionSecrets, StoredPassword};
/// # use kubewright_runtime::{Pass, Result};
/// async fn password<T>(secrets: &ConnectionSecrets, pass: &Pass<T>) -> Result<StoredPassword> {
///     secrets.apply(pass, "app-login", 0, [("user", "app")]).await
/// }
/// ```
pub struct ConnectionSecrets {
    owned: Owned<Secret>,
    live: Direct<Secret>,
    domain: String,
}

/// A password that is in its Secret.
#[derive(Clone)]
pub struct StoredPassword {
    value: String,
    version: String,
}

impl StoredPassword {
    /// One for a test of a provider.
    pub fn new(value: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            value: value.into(),
            version: version.into(),
        }
    }

    /// What to send.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// What to give [`Diff::secret`](crate::Diff::secret). It says nothing about the value.
    pub fn version(&self) -> &str {
        &self.version
    }
}

impl fmt::Debug for StoredPassword {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredPassword").finish_non_exhaustive()
    }
}

impl<R: Reconciler> Handle<R> for ConnectionSecrets {
    fn declare(setup: &mut Setup<R>) -> Self {
        Self::new(setup)
    }
}

impl ConnectionSecrets {
    /// It brings the rights to write Secrets.
    pub fn new<R: Reconciler>(setup: &mut Setup<R>) -> Self {
        Self {
            owned: setup.owns(),
            live: setup.direct(["get"]),
            domain: setup.operator().1.to_owned(),
        }
    }

    /// Declares a Secret in the Target's namespace, with `others` and the keys `password` and `rotation`.
    ///
    /// The password is 48 random hex digits. It is replaced when `rotation` is higher than the Secret's, and if the Secret is lost.
    pub async fn apply<'a, T>(
        &self,
        pass: &Pass<T>,
        name: &str,
        rotation: u32,
        others: impl IntoIterator<Item = (&'a str, &'a str)> + Send,
    ) -> Result<StoredPassword> {
        // A new password would never be sent, and the one that works would be lost.
        let policy = wishes::policy(&pass.metadata().annotations.unwrap_or_default(), &self.domain, false);
        let rotation = if policy == Ok(Policy::Observe) { 0 } else { rotation };
        let bytes = |text: &str| ByteString(text.as_bytes().to_vec());
        let mut data = BTreeMap::from_iter(others.into_iter().map(|(key, value)| (key.to_owned(), bytes(value))));
        let cached = self.owned.get(pass, name)?.map(|child| child.object()).transpose()?;
        let mut kept = cached.and_then(|secret| good_for(&secret, rotation));
        if kept.is_none() {
            // The cache may be behind, and has no Secret that has lost its label. Clients may already have what is in that.
            let api = self.live.namespaced(pass, pass.key().namespace().unwrap_or_default());
            kept = api.get_opt(name).await?.and_then(|secret| good_for(&secret, rotation));
        }
        let (value, rotation) = match kept {
            Some(kept) => kept,
            None => (digest::random::<24>()?, rotation),
        };
        data.insert(PASSWORD.to_owned(), bytes(&value));
        data.insert(ROTATION.to_owned(), bytes(&rotation.to_string()));
        let mut secret = Secret {
            data: Some(data),
            ..Secret::default()
        };
        secret.metadata.name = Some(name.to_owned());
        let stored = self.owned.apply(pass, secret).await?.object()?;
        let version = [stored.uid(), stored.resource_version()].map(Option::unwrap_or_default);
        Ok(StoredPassword::new(value, version.join("/")))
    }
}

/// The password and the rotation of a Secret, unless it needs a new one.
fn good_for(secret: &Secret, rotation: u32) -> Option<(String, u32)> {
    let text = |key: &str| str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok();
    let reached = text(ROTATION).and_then(|it| it.trim().parse().ok()).unwrap_or(0);
    let password = text(PASSWORD).filter(|it| !it.is_empty() && reached >= rotation)?;
    Some((password.to_owned(), reached))
}
