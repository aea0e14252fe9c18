use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kubewright_api::SecretName;
use kubewright_runtime::{Error, Key, Kind, Pass, Reconciler, Result, Setup};

use super::account::Account;
use super::clients::Clients;
use super::credentials::Credentials;
use super::limits::Limits;
use crate::provider::Client;
use crate::uses::Uses;

/// A controller's handle on [`Clients`]. With accounts from Secrets, it brings the rights to read those and to give them a finalizer.
pub struct Accounts<C> {
    clients: Clients<C>,
    secrets: Option<Arc<Uses<Secret>>>,
}

impl<C> Clone for Accounts<C> {
    fn clone(&self) -> Self {
        Self {
            clients: self.clients.clone(),
            secrets: self.secrets.clone(),
        }
    }
}

impl<C: Client> Accounts<C> {
    /// It connects to nothing yet.
    pub fn new<R: Reconciler<Target: Kind>>(setup: &mut Setup<R>, clients: &Clients<C>) -> Self {
        Self {
            clients: clients.clone(),
            secrets: clients.address.map(|_| Arc::new(Uses::new(setup))),
        }
    }

    /// The account of a Secret in the Target's namespace. That Secret cannot be deleted before the Target.
    pub async fn get<T>(&self, pass: &Pass<T>, secret: &SecretName) -> Result<Account<C>> {
        let secret = self.secrets()?.get(pass, secret.as_str()).await?;
        self.open(pass, &secret)
    }

    /// The account of [`Clients::one`].
    pub fn only(&self) -> Result<Account<C>> {
        if self.secrets.is_some() {
            return Err(
                Error::terminal("these accounts come from Secrets; call `get` in place of `only`")
                    .reason("Misconfigured"),
            );
        }
        Ok(Account::new(self.clients.gate(None, Credentials::default()), None))
    }

    /// Keeps the Secret that a note names from being deleted, if it is still there.
    pub(crate) async fn hold<T>(&self, pass: &Pass<T>, secret: Option<&str>) {
        if let Some((secrets, name)) = self.secrets.as_ref().zip(secret) {
            // The pass does not need the account. A deletion that does will say what is wrong.
            let _ = secrets.get(pass, name).await;
        }
    }

    /// The account that a note names.
    pub(crate) async fn noted<T>(&self, pass: &Pass<T>, secret: Option<&str>) -> Result<Account<C>> {
        match secret {
            Some(name) => self.open(pass, &*self.secrets()?.read(pass, name).await?),
            None => self.only(),
        }
    }

    pub(crate) fn limits(&self) -> Limits {
        self.clients.limits
    }

    /// Whether the Targets of all tenants use one account.
    pub(crate) fn are_shared(&self) -> bool {
        self.secrets.is_none()
    }

    fn secrets(&self) -> Result<&Uses<Secret>> {
        let misuse = || Error::terminal("there is one account, and it has no Secret; call `only` in place of `get`");
        self.secrets.as_deref().ok_or_else(|| misuse().reason("Misconfigured"))
    }

    fn open<T>(&self, pass: &Pass<T>, secret: &Secret) -> Result<Account<C>> {
        let credentials = Credentials::of(secret);
        if let Some(address) = self
            .clients
            .address
            .map(|address| address(&credentials))
            .transpose()?
            .flatten()
        {
            pass.check_server(&address)?;
        }
        let name = secret.metadata.name.clone().unwrap_or_default();
        let key = Key::new(pass.key().namespace(), &name);
        Ok(Account::new(self.clients.gate(Some(key), credentials), Some(name)))
    }
}
