use std::path::PathBuf;

use futures::TryFutureExt;
use kube::Client;
use kubewright::Operator;
use kubewright_plane::launch::{self, Prepared, Settings};
use tokio::sync::oneshot;

use crate::connection::Connection;
use crate::{Result, Running, logging, site_servers};

pub(crate) enum Launched {
    InProcess(Box<Operator>),
    Program(PathBuf),
}

/// How to run an operator. Each replica of one operator is a launch of its own, and the last one gets the webhook calls.
#[must_use]
pub struct Launch {
    cluster: Connection,
    launched: Launched,
    settings: Settings,
    wrap: Box<dyn FnOnce(Client) -> Client + Send>,
}

impl Launch {
    pub(crate) fn new(cluster: Connection, launched: Launched) -> Self {
        Self {
            cluster,
            launched,
            settings: Settings::default(),
            wrap: Box::new(|client| client),
        }
    }

    /// Adds a flag, such as `--namespace=team-a`.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.settings.flags.push(flag.into());
        self
    }

    /// Sets a variable for a program. An operator in this process reads none.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.variables.push((name.into(), value.into()));
        self
    }

    /// Puts something of yours, such as injected faults, between an operator in this process and the API server.
    pub fn wrap_client(mut self, wrap: impl FnOnce(Client) -> Client + Send + 'static) -> Self {
        self.wrap = Box::new(wrap);
        self
    }

    /// Installs the operator's CRDs, RBAC and webhooks, starts it as its ServiceAccount, and waits until it is ready.
    pub async fn start(self) -> Result<Running> {
        let cluster = (*self.cluster).clone();
        let mut operator = match self.launched {
            Launched::Program(program) => {
                let prepared = Prepared::new(cluster, &launch::describe(&program)?, self.settings).await?;
                return prepared.spawn(&program).await;
            }
            Launched::InProcess(operator) => operator,
        };
        let description = kubewright::internal::describe(&operator)?;
        let prepared = Prepared::new(cluster, &description, self.settings).await?;
        let client = (self.wrap)(crate::connection::operators_client(&description.name, &prepared.kubeconfig).await?);
        logging::to_test_output();
        let timers = self.cluster.clock.attach(kubewright::internal::runtime(&mut operator));
        site_servers::allow(&mut operator);
        let (stop, stopped) = oneshot::channel();
        let running = operator.run(client, prepared.settings.flags.clone(), async { drop(stopped.await) });
        let task = tokio::spawn(running.map_err(|error| error.to_string()));
        prepared.attach(task, stop, Box::new(timers)).await
    }
}
