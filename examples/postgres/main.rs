//! Roles, databases and grants in PostgreSQL servers. `sql.rs` has the providers. It speaks no TLS.
//!
//! `cargo xtask dev --example postgres -- --remote-server HOST:PORT`.

use kube::Resource;
use kubewright::Kind;
use kubewright::outside::{Account, Accounts, Clients, ConnectionSecrets, Limits, Managed, Provider, Uses};
use kubewright::prelude::*;

use self::sql::{Login, Postgres, Rights, Store};
use self::types::{Database, Grant, Role, Server};

mod sql;
mod types;

/// The handles for one sort of thing in the server of a Role.
struct Things<Spec> {
    servers: Uses<Server>,
    accounts: Accounts<Postgres>,
    managed: Managed<Postgres, Spec>,
}

impl<Spec: Sync + 'static> Things<Spec> {
    fn new<R>(setup: &mut Setup<R>, sort: &str, clients: &Clients<Postgres>) -> Self
    where
        R: Reconciler<Target: Kind>,
        Postgres: Provider<Spec>,
    {
        let accounts = Accounts::new(setup, clients);
        Self {
            servers: Uses::new(setup),
            managed: Managed::new(setup, sort, &accounts),
            accounts,
        }
    }

    async fn account_of<T>(&self, pass: &Pass<T>, role: &Role) -> Result<Account<Postgres>> {
        let server = self.servers.get(pass, &role.spec.server).await?;
        self.accounts.get(pass, &server.spec.secret).await
    }
}

/// PostgreSQL would cut a longer name short, and then it could be another's.
fn sql_name(object: &impl Resource, chosen: &Option<String>) -> Result<String> {
    let default = format!("{}_{}", object.namespace().unwrap_or_default(), object.name_any());
    let name = chosen.clone().unwrap_or(default);
    if !(1..=63).contains(&name.len()) || name.contains('\0') {
        return Err(Error::terminal("set spec.name to 1 to 63 bytes, with no NUL"));
    }
    Ok(name)
}

struct Servers(Accounts<Postgres>);

impl Reconciler for Servers {
    type Target = Server;

    async fn reconcile(&self, server: &Server, pass: &Pass<Server>) -> Result<Outcome> {
        let account = self.0.get(pass, &server.spec.secret).await?;
        account.call(pass, async |it| it.run("SELECT").await).await?;
        Ok(Outcome::done())
    }
}

struct Roles(Things<Login>, ConnectionSecrets);

impl Reconciler for Roles {
    type Target = Role;

    async fn reconcile(&self, role: &Role, pass: &Pass<Role>) -> Result<Outcome> {
        let Self(logins, secrets) = self;
        let account = logins.account_of(pass, role).await?;
        let name = sql_name(role, &role.spec.name)?;
        let (host, port) = (account.credentials().text("host")?, account.credentials().text("port")?);
        let others = [("host", host), ("port", port), ("user", &name)];
        let secret = format!("{}-postgres", role.name_any());
        let login = Login {
            password: secrets.apply(pass, &secret, role.spec.rotation, others).await?,
            createdb: role.spec.createdb,
            name,
        };
        logins.managed.apply(pass, &account, "main", &login).await?;
        Ok(Outcome::done())
    }
}

struct Databases(Things<Store>, Uses<Role>);

impl Reconciler for Databases {
    type Target = Database;

    async fn reconcile(&self, database: &Database, pass: &Pass<Database>) -> Result<Outcome> {
        let Self(stores, roles) = self;
        let role = roles.get(pass, &database.spec.owner).await?;
        let account = stores.account_of(pass, &role).await?;
        let name = sql_name(database, &database.spec.name)?;
        let owner = sql_name(&*role, &role.spec.name)?;
        stores
            .managed
            .apply(pass, &account, "main", &Store { name, owner })
            .await?;
        Ok(Outcome::done())
    }
}

struct Grants(Things<Rights>, Uses<Role>, Uses<Database>);

impl Reconciler for Grants {
    type Target = Grant;

    async fn reconcile(&self, grant: &Grant, pass: &Pass<Grant>) -> Result<Outcome> {
        let Self(groups, roles, databases) = self;
        let role = roles.get(pass, &grant.spec.role).await?;
        let database = databases.get(pass, &grant.spec.database).await?;
        if roles.get(pass, &database.spec.owner).await?.spec.server != role.spec.server {
            return Err(Error::terminal("its Role and its Database are on different Servers"));
        }
        let account = groups.account_of(pass, &role).await?;
        let rights = Rights {
            role: sql_name(&*role, &role.spec.name)?,
            database: sql_name(&*database, &database.spec.name)?,
            privileges: grant.spec.privileges.clone(),
        };
        groups.managed.apply(pass, &account, "main", &rights).await?;
        Ok(Outcome::done())
    }
}

fn operator(limits: Limits) -> Operator {
    let clients = &Clients::from_secrets(limits);
    Operator::new("postgres-operator", "postgres.example.com")
        .crd::<Server>()
        .crd::<Role>()
        .crd::<Database>()
        .crd::<Grant>()
        .controller("server", |setup: &mut Setup<Servers>| {
            Servers(Accounts::new(setup, clients))
        })
        .controller("role", |setup| {
            Roles(Things::new(setup, "role", clients), ConnectionSecrets::new(setup))
        })
        .controller("database", |setup| {
            Databases(Things::new(setup, "database", clients), Uses::new(setup))
        })
        .controller("grant", |setup| {
            Grants(Things::new(setup, "grant", clients), Uses::new(setup), Uses::new(setup))
        })
}

fn main() -> std::process::ExitCode {
    operator(Limits::default()).main()
}

#[cfg(test)]
mod tests;
