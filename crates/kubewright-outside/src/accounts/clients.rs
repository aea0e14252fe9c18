use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kubewright_runtime::{Key, Result};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::account::{Connect, Gate};
use super::credentials::{Credentials, FromSecret};
use super::limits::Limits;
use crate::provider::Client;

/// A client that has been idle for this long, and for three polls, is dropped.
const IDLE: Duration = Duration::from_secs(600);

type Address = fn(&Credentials) -> Result<Option<String>>;

/// The clients of one outside system. Make it once, and give it to each controller, so that they share each account's limits.
pub struct Clients<C> {
    connect: Connect<C>,
    /// `None` if there is only the operator's own account.
    pub(super) address: Option<Address>,
    pub(super) limits: Limits,
    /// By Secret.
    open: Arc<Mutex<HashMap<Option<Key>, Open<C>>>>,
}

struct Open<C> {
    gate: Arc<Gate<C>>,
    last_used: Instant,
}

impl<C> Clone for Clients<C> {
    fn clone(&self) -> Self {
        Self {
            connect: self.connect.clone(),
            open: self.open.clone(),
            ..*self
        }
    }
}

impl<C: Client> Clients<C> {
    /// One account, which is the operator's own. `connect` is called when that is first needed, and after [`unavailable`](crate::unavailable).
    pub fn one<F>(limits: Limits, connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<C>> + Send + 'static,
    {
        Self {
            connect: Arc::new(move |_| connect().boxed()),
            address: None,
            limits,
            open: Arc::default(),
        }
    }

    /// An account for each Secret that a Target names.
    pub fn from_secrets(limits: Limits) -> Self
    where
        C: FromSecret,
    {
        Self {
            connect: Arc::new(|credentials| async move { C::connect(&credentials).await }.boxed()),
            address: Some(C::address),
            limits,
            open: Arc::default(),
        }
    }

    /// Secrets with the same data share one.
    pub(super) fn gate(&self, secret: Option<Key>, credentials: Credentials) -> Arc<Gate<C>> {
        let last_used = Instant::now();
        let mut open = self.open.lock();
        let fits = |it: &Open<C>| it.gate.credentials.opens_the_same_as(&credentials);
        if let Some(known) = open.get_mut(&secret).filter(|it| fits(it)) {
            known.last_used = last_used;
            return known.gate.clone();
        }
        let idle = IDLE.max(self.limits.poll.saturating_mul(3));
        open.retain(|_, it| last_used - it.last_used < idle);
        let gate = match open.values().find(|it| fits(it)) {
            Some(twin) => twin.gate.clone(),
            None => Arc::new(Gate::new(self.connect.clone(), credentials, self.limits)),
        };
        open.insert(
            secret,
            Open {
                gate: gate.clone(),
                last_used,
            },
        );
        gate
    }
}
