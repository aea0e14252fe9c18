//! The users of `postgres`: each has a Role and a Database in a real server, stores a row, rotates its password, and leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use k8s_openapi::api::core::v1::Secret;
use kubewright_test::Cluster;
use serde_json::{Value, json};

use crate::objects::{Objects, is_ready};
use crate::postgresql::{ADMIN_PASSWORD, Postgresql};
use crate::workload::Workload;

const POPULATION: usize = 20;
const GROUP: &str = "postgres.example.com";
const NAMESPACE: &str = "default";

#[derive(Default)]
struct User {
    rotation: u32,
    has_a_row: bool,
}

pub(crate) struct Databases {
    server: Postgresql,
    secrets: Objects,
    servers: Objects,
    roles: Objects,
    databases: Objects,
    /// By the name of their Role and their Database, which is also that in the server.
    users: BTreeMap<String, User>,
}

fn managed(spec: Value) -> Value {
    json!({"metadata": {"annotations": {format!("{GROUP}/outside-policy"): "manage"}}, "spec": spec})
}

impl Databases {
    pub(crate) fn new(cluster: &Cluster, server: Postgresql) -> Self {
        Self {
            server,
            secrets: Objects::new(cluster, "", "Secret", NAMESPACE),
            servers: Objects::new(cluster, GROUP, "Server", NAMESPACE),
            roles: Objects::new(cluster, GROUP, "Role", NAMESPACE),
            databases: Objects::new(cluster, GROUP, "Database", NAMESPACE),
            users: BTreeMap::new(),
        }
    }

    async fn add_server(&self) -> Result<()> {
        let port = self.server.port.to_string();
        let data = json!({"host": "127.0.0.1", "port": port, "user": "admin", "password": ADMIN_PASSWORD});
        self.secrets.apply("admin", json!({"stringData": data})).await?;
        self.servers.apply("main", json!({"spec": {"secret": "admin"}})).await
    }

    async fn apply(&mut self, name: String, user: User) -> Result<()> {
        let role = json!({"server": "main", "name": name, "rotation": user.rotation});
        self.roles.apply(&name, managed(role)).await?;
        self.databases
            .apply(&name, managed(json!({"owner": name, "name": name})))
            .await?;
        self.users.insert(name, user);
        Ok(())
    }

    async fn require_its_row(&self, name: &str, user: &User) -> Result<()> {
        if user.has_a_row {
            let rows = self.server.admin(name, "SELECT name FROM kept").await;
            ensure!(rows.with_context(|| format!("{name} has lost its data"))? == [name]);
        }
        Ok(())
    }
}

impl Workload for Databases {
    const PROGRAM: &str = "examples/postgres";
    const PACE: Duration = Duration::from_secs(2);

    fn flags(&self) -> Vec<String> {
        vec![format!("--remote-server=127.0.0.1:{}", self.server.port)]
    }

    async fn step(&mut self, number: u64, random: &mut Rng) -> Result<()> {
        if self.users.is_empty() {
            self.add_server().await?;
        }
        let known = random
            .choice(self.users.keys())
            .cloned()
            .filter(|_| self.users.len() >= POPULATION);
        let Some((name, mut user)) = known.and_then(|it| self.users.remove_entry(&it)) else {
            return self.apply(format!("user{number}"), User::default()).await;
        };
        self.require_its_row(&name, &user).await?;
        if !user.has_a_row && is_ready(&self.databases.get(&name).await?) {
            let sql = format!("CREATE TABLE kept AS SELECT '{name}' AS name");
            self.server.admin(&name, &sql).await?;
            user.has_a_row = true;
        }
        match random.u8(..5) {
            // The Role is still in use, and has to wait for its Database.
            0 => return self.roles.delete(&name).await.and(self.databases.delete(&name).await),
            1 if user.has_a_row => drop(
                self.server
                    .admin("postgres", &format!("ALTER ROLE {name} NOLOGIN"))
                    .await?,
            ),
            2 => self.secrets.delete(&format!("{name}-postgres")).await?,
            _ => user.rotation += 1,
        }
        self.apply(name, user).await
    }

    async fn check(&mut self) -> Result<usize> {
        self.roles.require_ready(self.users.len()).await?;
        self.databases.require_ready(self.users.len()).await?;
        for (name, user) in &self.users {
            self.require_its_row(name, user).await?;
            let secret: Secret = serde_json::from_value(self.secrets.get(&format!("{name}-postgres")).await?)?;
            let password = secret.data.unwrap_or_default().remove("password").unwrap_or_default();
            let session = self.server.log_in(name, str::from_utf8(&password.0)?, name).await;
            session.with_context(|| format!("{name} cannot log in"))?;
        }
        for sql in [
            "SELECT rolname FROM pg_roles WHERE oid >= 16384",
            "SELECT datname FROM pg_database WHERE oid >= 16384",
        ] {
            let found = BTreeSet::from_iter(self.server.admin("postgres", sql).await?);
            ensure!(found.iter().eq(self.users.keys()), "the server has {found:?}");
        }
        Ok(2 * self.users.len())
    }
}
