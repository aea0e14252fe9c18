//! How to find, compare, create, update and delete each thing. Its mark is its comment.

use std::collections::BTreeSet;

use kubewright::outside::{self, Credentials, Diff, Found, FoundBy, FromSecret, Provider, StoredPassword, Which};
use kubewright::{Error, Result};
use postgres_protocol::escape::{escape_identifier as name, escape_literal as text};
use postgres_protocol::password::scram_sha_256;
use tokio_postgres::{Config, NoTls, Row, error::SqlState};

const FIRST: &str = "kubewright_";

pub(crate) struct Postgres {
    client: tokio_postgres::Client,
    id: String,
}

impl outside::Client for Postgres {
    fn account(&self) -> &str {
        &self.id
    }
}

impl FromSecret for Postgres {
    fn address(secret: &Credentials) -> Result<Option<String>> {
        Ok(Some(format!("{}:{}", secret.text("host")?, secret.text("port")?)))
    }

    async fn connect(secret: &Credentials) -> Result<Self> {
        let mut config = Config::new();
        config.host(secret.text("host")?).port(secret.text("port")?.parse()?);
        config.user(secret.text("user")?).password(secret.text("password")?);
        // The server must not go on with a statement for longer than the operator waits for it.
        config.dbname("postgres").options("-c statement_timeout=25s");
        let (client, connection) = config.connect(NoTls).await?;
        tokio::spawn(connection);
        let sql = "SELECT system_identifier::text FROM pg_control_system()";
        let id = client.query_one(sql, &[]).await?.try_get(0)?;
        Ok(Self { client, id })
    }
}

/// An error that is not the server's answer means that the connection has broken.
fn failure(error: tokio_postgres::Error) -> Error {
    let answer = error.as_db_error().map(ToString::to_string);
    answer.map_or_else(|| outside::unavailable(error), Error::from)
}

impl Postgres {
    /// The statements are one transaction.
    pub(crate) async fn run(&self, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).await.map_err(failure)
    }

    /// `table` has the columns `id`, `name` and `mark`.
    async fn rows(&self, table: &str, which: &Which) -> Result<Vec<Found<Row>>> {
        let filter = "id = $1 OR name IN ($2, $3) OR starts_with(mark, $4)";
        let sql = format!("SELECT *, nullif(name, $3) chosen FROM ({table}) t WHERE {filter}");
        let (first, marks) = (format!("{FIRST}{}", which.digest()), format!("{}@", which.owner()));
        let rows = self.client.query(&sql, &[&which.id, &which.name, &first, &marks]).await;
        let found = |row: Row| {
            let implied = (row.get::<_, &str>("name") == first).then(|| which.mark.clone());
            let (id, mark): (String, Option<String>) = (row.get("id"), row.get("mark"));
            Found::new(id, mark.or(implied), row)
        };
        Ok(rows.map_err(failure)?.into_iter().map(found).collect())
    }

    /// No transaction can both create a database and mark it. So a first name stands for the mark, until `update` has run.
    async fn begin(&self, what: &str, table: &str, which: &Which) -> Result<String> {
        self.run(&format!("CREATE {what} {FIRST}{}", which.digest())).await?;
        let sql = format!("SELECT id FROM ({table}) t WHERE name = '{FIRST}{}'", which.digest());
        Ok(self.client.query_one(&sql, &[]).await.map_err(failure)?.try_get(0)?)
    }

    /// Revoking comes first, as a role that has privileges cannot be dropped.
    async fn drop_role(&self, found: &Found<Row>, revoke: &str) -> Result<()> {
        let sql = format!("{revoke} DROP ROLE {}", quoted_name(found));
        match self.client.batch_execute(&sql).await {
            Err(error) if error.code() != Some(&SqlState::UNDEFINED_OBJECT) => Err(failure(error)),
            _ => Ok(()),
        }
    }
}

fn quoted_name(found: &Found<Row>) -> String {
    name(found.state.get("name"))
}

/// Gives a role or a database its mark and its name.
fn label(what: &str, found: &Found<Row>, which: &Which) -> String {
    let (old, mark) = (quoted_name(found), text(&which.mark));
    let rename = which.name.as_deref().map(name).filter(|new| *new != old);
    let rename = rename.map(|new| format!("ALTER {what} {old} RENAME TO {new};"));
    format!("COMMENT ON {what} {old} IS {mark}; {}", rename.unwrap_or_default())
}

const ROLES: &str = "SELECT r.oid::text id, rolname::text AS name, shobj_description(r.oid, 'pg_authid') mark,
    rolcanlogin, rolcreatedb, rolsuper OR rolcreaterole AS admin, md5(coalesce(rolpassword, '')) AS password,
    ARRAY(SELECT pg_get_userbyid(member)::text FROM pg_auth_members WHERE roleid = r.oid) members,
    ARRAY(SELECT initcap(privilege_type) || ' ' || datname FROM pg_database, aclexplode(datacl)
          WHERE grantee = r.oid ORDER BY 1) AS privileges FROM pg_authid r";

pub(crate) struct Login {
    pub(crate) name: String,
    pub(crate) createdb: bool,
    pub(crate) password: StoredPassword,
}

impl Provider<Login> for Postgres {
    type State = Row;
    const FOUND_BY: FoundBy = FoundBy::Mark;
    const HOLDS_DATA: bool = true;

    fn name(login: &Login) -> Option<&str> {
        Some(&login.name)
    }

    async fn find(&self, which: &Which) -> Result<Vec<Found<Row>>> {
        self.rows(ROLES, which).await
    }

    fn compare(login: &Login, row: &Row, diff: &mut Diff) {
        diff.immutable("name", &*login.name, row.try_get("chosen").unwrap_or(&login.name))
            .field("login", true, row.get("rolcanlogin"))
            .field("superuser", false, row.get("admin"))
            .field("createdb", login.createdb, row.get("rolcreatedb"))
            .secret("password", login.password.version(), row.get("password"));
    }

    async fn create(&self, _: &Login, which: &Which) -> Result<String> {
        self.begin("ROLE", ROLES, which).await
    }

    /// The server gets only a hash of the password, so its log has no more.
    async fn update(&self, found: &Found<Row>, login: &Login, which: &Which) -> Result<()> {
        let hash = text(&scram_sha_256(login.password.value().as_bytes()));
        let (role, no) = (name(&login.name), if login.createdb { "" } else { "NO" });
        let sql = format!("ALTER ROLE {role} LOGIN NOSUPERUSER NOCREATEROLE {no}CREATEDB PASSWORD {hash}");
        self.run(&(label("ROLE", found, which) + &sql)).await
    }

    async fn delete(&self, found: &Found<Row>) -> Result<()> {
        self.drop_role(found, "").await
    }
}

const DATABASES: &str = "SELECT oid::text id, datname::text AS name, shobj_description(oid, 'pg_database') mark,
    pg_get_userbyid(datdba)::text AS owner, has_database_privilege('public', oid, 'CONNECT') public FROM pg_database";

pub(crate) struct Store {
    pub(crate) name: String,
    pub(crate) owner: String,
}

impl Provider<Store> for Postgres {
    type State = Row;
    const FOUND_BY: FoundBy = FoundBy::Mark;
    const HOLDS_DATA: bool = true;

    fn name(store: &Store) -> Option<&str> {
        Some(&store.name)
    }

    async fn find(&self, which: &Which) -> Result<Vec<Found<Row>>> {
        self.rows(DATABASES, which).await
    }

    fn compare(store: &Store, row: &Row, diff: &mut Diff) {
        diff.immutable("name", &*store.name, row.try_get("chosen").unwrap_or(&store.name))
            .field("owner", store.owner.as_str(), row.get("owner"))
            .field("public", false, row.get("public"));
    }

    async fn create(&self, _: &Store, which: &Which) -> Result<String> {
        self.begin("DATABASE", DATABASES, which).await
    }

    async fn update(&self, found: &Found<Row>, store: &Store, which: &Which) -> Result<()> {
        let (it, owner) = (name(&store.name), name(&store.owner));
        let sql = format!("ALTER DATABASE {it} OWNER TO {owner}; REVOKE ALL ON DATABASE {it} FROM PUBLIC");
        self.run(&(label("DATABASE", found, which) + &sql)).await
    }

    async fn delete(&self, found: &Found<Row>) -> Result<()> {
        let it = quoted_name(found);
        self.run(&format!("DROP DATABASE IF EXISTS {it} WITH (FORCE)")).await
    }
}

/// A privilege can have no comment. So each Grant is a group that has the privileges, and whose one member is the role.
pub(crate) struct Rights {
    pub(crate) role: String,
    pub(crate) database: String,
    pub(crate) privileges: BTreeSet<crate::types::Privilege>,
}

impl Provider<Rights> for Postgres {
    type State = Row;
    const FOUND_BY: FoundBy = FoundBy::Mark;
    const HOLDS_DATA: bool = false;

    async fn find(&self, which: &Which) -> Result<Vec<Found<Row>>> {
        self.rows(ROLES, which).await
    }

    fn compare(rights: &Rights, row: &Row, diff: &mut Diff) {
        let privileges = rights.privileges.iter().map(|it| format!("{it:?} {}", rights.database));
        diff.field("members", vec![rights.role.as_str()], row.get("members"));
        diff.field("privileges", Vec::from_iter(privileges), row.get("privileges"));
    }

    async fn create(&self, _: &Rights, which: &Which) -> Result<String> {
        self.begin("ROLE", ROLES, which).await
    }

    async fn update(&self, found: &Found<Row>, rights: &Rights, which: &Which) -> Result<()> {
        let (group, database, role) = (quoted_name(found), name(&rights.database), name(&rights.role));
        let mut sql = format!("{} DROP OWNED BY {group};", label("ROLE", found, which));
        for member in found.state.get::<_, Vec<&str>>("members") {
            sql += &format!("REVOKE {group} FROM {};", name(member));
        }
        for privilege in &rights.privileges {
            sql += &format!("GRANT {privilege:?} ON DATABASE {database} TO {group};");
        }
        self.run(&format!("{sql} GRANT {group} TO {role}")).await
    }

    async fn delete(&self, found: &Found<Row>) -> Result<()> {
        let revoke = format!("DROP OWNED BY {};", quoted_name(found));
        self.drop_role(found, &revoke).await
    }
}
