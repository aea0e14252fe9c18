//! A database as named steps: a generated password, a retained volume, and an upgrade that backs up first.
//!
//! `cargo xtask dev --example workflow`, and then `kubectl apply -f examples/workflow/sample.yaml`.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use kubewright::prelude::*;
use kubewright::{Step, Workflow};

mod children;

#[resource(group = "example.com", version = "v1", status = DatabaseStatus)]
struct DatabaseSpec {
    /// The major version. It can only go up.
    version: u8,
    /// While this is set, a deletion waits.
    #[default]
    protected: bool,
}

#[status]
struct DatabaseStatus {
    /// The version that last ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    version: Option<u8>,
}

fn running_version(database: &Database) -> Option<u8> {
    database.status.as_ref()?.version
}

#[derive(Handles)]
struct Databases {
    secrets: Owned<Secret>,
    claims: Owned<PersistentVolumeClaim>,
    jobs: Owned<Job>,
    servers: Owned<StatefulSet>,
    status: Status<DatabaseStatus>,
    #[handle(setup.workflow("database", Self::steps()).concurrent())]
    workflow: Workflow<Self>,
}

impl Databases {
    fn steps() -> [Step<Self>; 6] {
        let upgrading =
            |_: &Self, database: &Database| running_version(database).is_some_and(|old| old != database.spec.version);
        [
            Step::new("version", Self::refuse_downgrade),
            Step::new("password", Self::password),
            // A claim may be bound only once a pod uses it, so waiting for that here would never end.
            Step::new("volume", Self::volume)
                .requires(["password"])
                .ready(Self::at_once)
                .delete(Self::leave_volume),
            Step::new("backup", Self::backup)
                .requires(["version", "password", "volume"])
                .when(upgrading),
            Step::new("server", Self::server)
                .requires(["backup"])
                .delete(Self::stop_server),
            Step::new("record", Self::record_version)
                .requires(["server"])
                .delete(Self::respect_protection),
        ]
    }

    async fn refuse_downgrade(&self, database: &Database, _: &Pass<Database>) -> Result<Outcome> {
        Ok(match running_version(database) {
            Some(old) if old > database.spec.version => {
                Outcome::waiting("Downgrade", format!("set the version back to {old}")).end_pass()
            }
            _ => Outcome::done(),
        })
    }

    async fn password(&self, database: &Database, pass: &Pass<Database>) -> Result<Outcome> {
        let mut random = [0; 24];
        getrandom::fill(&mut random).map_err(|error| error.to_string())?;
        // `ensure` uses this value only if there is no Secret yet.
        self.secrets
            .ensure(pass, children::secret(database, &hex::encode(random))?)
            .await?;
        Ok(Outcome::done())
    }

    async fn volume(&self, database: &Database, pass: &Pass<Database>) -> Result<Outcome> {
        self.claims.apply(pass, children::claim(database)?).await?;
        Ok(Outcome::done())
    }

    async fn at_once(&self, _: &Database, _: &Pass<Database>) -> Result<Outcome> {
        Ok(Outcome::done())
    }

    /// The step is ready when the Job is. Afterwards it is skipped, which keeps the Job.
    async fn backup(&self, database: &Database, pass: &Pass<Database>) -> Result<Outcome> {
        self.jobs.apply(pass, children::backup(database)?).await?;
        Ok(Outcome::done())
    }

    async fn server(&self, database: &Database, pass: &Pass<Database>) -> Result<Outcome> {
        self.servers.apply(pass, children::server(database)?).await?;
        Ok(Outcome::done())
    }

    async fn record_version(&self, database: &Database, pass: &Pass<Database>) -> Result<Outcome> {
        self.status
            .update(pass, |status| status.version = Some(database.spec.version));
        Ok(Outcome::done())
    }

    async fn respect_protection(&self, database: &Database, _: &Pass<Database>) -> Result<Outcome> {
        Ok(if database.spec.protected {
            Outcome::waiting("Protected", "unset spec.protected")
        } else {
            Outcome::done()
        })
    }

    async fn stop_server(&self, database: &Database, pass: &Pass<Database>) -> Result<Outcome> {
        Ok(match self.servers.get(pass, &database.name_any())? {
            Some(server) if !self.servers.delete(pass, &server).await? => {
                Outcome::waiting("Stopping", "the server is still there")
            }
            _ => Outcome::done(),
        })
    }

    async fn leave_volume(&self, _: &Database, pass: &Pass<Database>) -> Result<Outcome> {
        pass.event(
            "DataKept",
            "the claim and the password stay, for a new Database of this name",
        );
        Ok(Outcome::done())
    }
}

impl Reconciler for Databases {
    type Target = Database;

    async fn reconcile(&self, database: &Database, pass: &Pass<Database>) -> Result<Outcome> {
        self.workflow.run(self, database, pass).await
    }
}

fn operator() -> Operator {
    Operator::new("database-operator", "example.com")
        .crd::<Database>()
        .controller("database", Databases::new)
}

fn main() -> std::process::ExitCode {
    operator().main()
}

#[cfg(test)]
mod tests;
