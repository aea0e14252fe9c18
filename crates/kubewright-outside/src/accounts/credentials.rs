use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kubewright_runtime::{Error, Result};

use crate::provider::Client;

/// A client whose account is described by a Secret.
pub trait FromSecret: Client + Sized {
    /// The `HOST:PORT` that `connect` would dial, which the operator's administrator has to list with `--remote-server`. `None` if
    /// the Secret has no say in that.
    fn address(credentials: &Credentials) -> Result<Option<String>>;

    /// It is called again when the Secret changes, and after [`unavailable`](crate::unavailable).
    fn connect(credentials: &Credentials) -> impl Future<Output = Result<Self>> + Send;
}

/// The data of an account's Secret.
#[derive(Clone, Default)]
pub struct Credentials {
    secret: String,
    data: BTreeMap<String, ByteString>,
}

impl Credentials {
    /// What a Secret holds.
    pub fn of(secret: &Secret) -> Self {
        Self {
            secret: secret.name_any(),
            data: secret.data.clone().unwrap_or_default(),
        }
    }

    /// The value of a key, without the line end and the byte order mark that a file brings along.
    pub fn text(&self, key: &str) -> Result<&str> {
        self.optional(key)?.ok_or_else(|| {
            let message = format!("the Secret {} has no key {key}; add it", self.secret);
            Error::waiting("SecretMissing", message)
        })
    }

    /// Like [`text`](Self::text), for a key that may be left out.
    pub fn optional(&self, key: &str) -> Result<Option<&str>> {
        let text = self.data.get(key).map(|value| str::from_utf8(&value.0)).transpose();
        let text =
            text.map_err(|_| Error::terminal(format!("the key {key} of the Secret {} is not UTF-8", self.secret)))?;
        Ok(text.map(|text| text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n'])))
    }

    pub(super) fn opens_the_same_as(&self, other: &Self) -> bool {
        self.data == other.data
    }
}
