//! What a pass does outside the cluster.

use super::Pass;
use crate::model::{ApiError, Effect, Error, ErrorClass, Result};
use crate::pass::writes::progress;

impl<T> Pass<T> {
    /// Makes one write to a system outside the cluster. `description` names it in its first line, and may have details in more.
    ///
    /// `plan` shows it, does not run `work`, and gives the default value. A replica that does not lead is refused. The test kit
    /// lists it, and injects faults before and after it, so give each request or statement a call of its own.
    ///
    /// ```
    /// # use kubewright_runtime::{Pass, Result};
    /// # async fn send(_: &str) -> Result<()> { Ok(()) }
    /// async fn announce<T>(pass: &Pass<T>) -> Result<()> {
    ///     pass.effect("announce the release", send("it is out")).await
    /// }
    /// ```
    pub async fn effect<V: Default>(&self, description: &str, work: impl Future<Output = Result<V>>) -> Result<V> {
        self.write_outside(description, false, work).await
    }

    pub(super) async fn write_outside<V: Default>(
        &self,
        description: &str,
        deletes: bool,
        work: impl Future<Output = Result<V>>,
    ) -> Result<V> {
        let cluster = self.context.cluster();
        let description = self.context.secret_values.mask(description).into_owned();
        let name = description.lines().next().unwrap_or_default().to_owned();
        if let Some(journal) = &cluster.transport.policy.journal {
            journal.note(Effect::Outside { description, deletes });
        }
        if cluster.is_dry_run() {
            return Ok(V::default());
        }
        if !cluster.transport.policy.fence.may_write() {
            return Err(ApiError::new(ErrorClass::NotLeader, "this replica does not hold the Lease").into());
        }
        Box::pin(progress::store_counts(&self.context)).await?;
        let write = self.context.ledger.begin();
        let written = async {
            let Some(around) = &cluster.dialer.around_effects else {
                return work.await;
            };
            let afterwards = around(format!("{}: {name}", self.key().name())).await?;
            let result = work.await;
            afterwards.await?;
            result
        };
        let subject = format!("`{name}`");
        self.context.headway.begin(&subject);
        let written = written.await;
        self.context.headway.end(&subject, written.is_ok());
        write.succeed();
        match &written {
            Ok(_) => tracing::info!("outside: {name}"),
            // The author's code may go on without what it needed to declare a child.
            Err(_) => self.context.ledger.stop_pruning(),
        }
        written
    }

    /// Fails unless the operator's administrator has listed this `HOST:PORT` with `--remote-server`. Call it before you connect to
    /// an address that a user has written.
    pub fn check_server(&self, address: &str) -> Result<()> {
        let uri = format!("https://{address}").parse::<http::Uri>().ok();
        let uri = uri.filter(|uri| {
            uri.authority()
                .is_some_and(|it| it.as_str() == address && it.port().is_some())
        });
        let message = match uri.filter(|_| !address.contains('@')) {
            Some(uri) if self.context.cluster().dialer.allows(&uri) => return Ok(()),
            Some(_) => format!(
                "the server {address} is not allowed; the operator's administrator can add it with --remote-server"
            ),
            None => "the server's address is not a host and a port, such as db.example.com:5432".to_owned(),
        };
        Err(Error::terminal(message).reason("ServerNotAllowed"))
    }
}
