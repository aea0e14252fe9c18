//! Every test has a real PostgreSQL server.

mod server;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kubewright::outside::{Credentials, FromSecret, StoredPassword};
use kubewright_test::{Cluster, Explore, ProviderCheck, Result, Running, Sandbox, Sweep, eventually};
use postgres_protocol::escape::escape_identifier as quoted;
use serde_json::{Value, json};

use self::server::{ADMIN_PASSWORD, Postgresql};
use super::*;

const POLICY: &str = "postgres.example.com/outside-policy";
const AWKWARD: &str = "x\"; DROP ROLE admin; --'\\é";

fn object(kind: &str, name: &str, spec: Value) -> String {
    let metadata = json!({"name": name, "annotations": {POLICY: "manage"}});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "postgres.example.com/v1", "kind": kind, "metadata": metadata, "spec": spec})
    )
}

fn quick_operator(poll: Duration) -> Operator {
    operator(Limits {
        poll,
        settling: Duration::from_millis(300),
        calls_per_second: 1000,
        ..Limits::default()
    })
}

fn unpolled_operator() -> Operator {
    quick_operator(Duration::from_secs(3600))
}

impl Postgresql {
    fn flag(&self) -> String {
        format!("--remote-server=127.0.0.1:{}", self.port)
    }

    fn secret(&self) -> Value {
        // Two of the values end as those from files do.
        let data = json!({"host": "127.0.0.1\n", "port": format!("{}\r\n", self.port), "user": "admin", "password": ADMIN_PASSWORD});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "admin"}, "stringData": data})
    }

    fn with_a_role(&self) -> String {
        let server = object("Server", "main", json!({"secret": "admin"}));
        format!(
            "{}\n{server}{}",
            self.secret(),
            object("Role", "app", json!({"server": "main"}))
        )
    }

    fn sample(&self) -> String {
        let grant = json!({"role": "reader", "database": "shop", "privileges": ["Connect"]});
        [
            self.with_a_role(),
            object("Role", "reader", json!({"server": "main"})),
            object("Database", "shop", json!({"owner": "app"})),
            object("Grant", "read", grant),
        ]
        .concat()
    }

    async fn launch(&self, cluster: &Cluster, operator: Operator) -> Result<Running> {
        cluster.launch(operator).flag(self.flag()).start().await
    }

    async fn install(&self, sandbox: &Sandbox) -> Result<()> {
        sandbox.apply_yaml(&self.sample()).await?;
        sandbox.wait_ready::<Grant>("read").await.map(drop)
    }

    /// The ID of all that has the mark of a namespace, and the row in its database. That is put there when it is first seen.
    async fn held(&self, namespace: &str) -> Result<Value> {
        // The operator may be dropping the database between the two queries.
        for _ in 0..50 {
            match self.read(namespace).await {
                Err(error) if error.is::<tokio_postgres::Error>() => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                held => return held,
            }
        }
        self.read(namespace).await
    }

    async fn read(&self, namespace: &str) -> Result<Value> {
        let sql = format!(
            "SELECT concat(objoid, ' ', split_part(description, '/', 5), ' ', split_part(description, '/', 4))
             FROM pg_shdescription WHERE split_part(description, '/', 2) = '{namespace}'"
        );
        let mut held = json!({});
        for line in self.admin("postgres", &sql).await? {
            let (id, name) = line.split_once(' ').context("no ID")?;
            ensure!(held[name].is_null(), "there is a second {name}");
            held[name] = json!({"id": id});
        }
        if held.get("database shop").is_some() {
            let sql = "CREATE TABLE IF NOT EXISTS orders AS SELECT gen_random_uuid() id; SELECT id FROM orders";
            held["database shop"]["row"] = json!(self.admin(&format!("{namespace}_shop"), sql).await?.pop());
        }
        Ok(held)
    }

    /// What no mark leads to any more.
    async fn require_nothing_left(&self) -> Result<()> {
        let sql =
            "SELECT rolname FROM pg_roles WHERE oid >= 16384 UNION SELECT datname FROM pg_database WHERE oid >= 16384";
        let left = self.admin("postgres", sql).await?;
        ensure!(left.is_empty(), "{left:?} are left");
        Ok(())
    }

    /// Logs in with what a Role's Secret says.
    async fn connect_as(&self, sandbox: &Sandbox, role: &str, database: &str) -> Result<String> {
        let secret = sandbox
            .get::<Secret>(&format!("{role}-postgres"))
            .await?
            .context("no Secret")?;
        let secret = Credentials::of(&secret);
        let [user, password] = ["user", "password"].map(|key| secret.text(key).unwrap());
        self.log_in(user, password, database).await?;
        Ok(password.to_owned())
    }
}

#[tokio::test]
async fn postgres_providers_are_sound_and_keep_names_as_text() -> Result<()> {
    let server = Postgresql::start().await?;
    let mut secret: Secret = serde_json::from_value(server.secret())?;
    let text = secret.string_data.take().unwrap().into_iter();
    secret.data = Some(
        text.map(|(key, value)| (key, k8s_openapi::ByteString(value.into())))
            .collect(),
    );
    let postgres = Postgres::connect(&Credentials::of(&secret)).await.unwrap();
    let check = || ProviderCheck::new(&postgres).settling(Duration::from_millis(100));
    let [first, second] = [false, true].map(|createdb| Login {
        name: AWKWARD.into(),
        createdb,
        password: StoredPassword::new(ADMIN_PASSWORD, "1"),
    });
    check().run(&first, &second).await?;
    server
        .admin("postgres", &format!("CREATE ROLE {}", quoted(AWKWARD)))
        .await?;
    let [first, second] = ["admin", AWKWARD].map(|owner| Store {
        name: AWKWARD.into(),
        owner: owner.into(),
    });
    check().run(&first, &second).await?;
    server
        .admin("postgres", &format!("CREATE DATABASE {}", quoted(AWKWARD)))
        .await?;
    let [first, second] =
        [[].into(), [types::Privilege::Connect, types::Privilege::Create].into()].map(|privileges| Rights {
            role: AWKWARD.into(),
            database: AWKWARD.into(),
            privileges,
        });
    check().run(&first, &second).await
}

#[tokio::test]
async fn postgres_plans_and_mends_hand_edits_and_goes_with_its_namespace() -> Result<()> {
    let (server, cluster) = (Postgresql::start().await?, Cluster::start().await?);
    let sandbox = cluster.sandbox().await?;
    let ns = sandbox.name();
    let [app, reader, shop] = ["app", "reader", "shop"].map(|name| format!("{ns}_{name}"));
    let mut operator = server.launch(&cluster, unpolled_operator()).await?;
    server.install(&sandbox).await?;
    let first = server.connect_as(&sandbox, "app", &shop).await?;
    server.connect_as(&sandbox, "reader", &shop).await?;
    let held = server.held(ns).await?;
    operator.stop().await?;

    let edits = format!(
        r#"ALTER ROLE "{app}" NOLOGIN CREATEDB PASSWORD 'x'; ALTER DATABASE "{shop}" OWNER TO admin;
           ALTER ROLE "{reader}" SUPERUSER; GRANT CONNECT ON DATABASE "{shop}" TO PUBLIC"#
    );
    server.admin("postgres", &edits).await?;
    let plan = kubewright::internal::plan(unpolled_operator(), &[&server.flag()], cluster.client()).await;
    let plan = plan.map_err(anyhow::Error::msg)?;
    for line in [
        "login: false -> true",
        "createdb: true -> false",
        "password: is to be set",
        "owner: ",
        "public: true",
        "superuser: true -> false",
    ] {
        assert!(plan.contains(line) && !plan.contains(&first), "{line} in {plan}");
    }
    assert!(
        server.connect_as(&sandbox, "app", &shop).await.is_err(),
        "a plan mends nothing"
    );
    let _operator = server
        .launch(&cluster, quick_operator(Duration::from_millis(500)))
        .await?;
    assert_eq!(
        eventually(async || server.connect_as(&sandbox, "app", &shop).await).await?,
        first
    );
    eventually(async || server.connect_as(&sandbox, "reader", &shop).await).await?;

    sandbox.patch::<Role>("app", json!({"spec": {"rotation": 1}})).await?;
    sandbox.wait_ready::<Role>("app").await?;
    let second = server.connect_as(&sandbox, "app", &shop).await?;
    assert!(server.log_in(&app, &first, &shop).await.is_err());
    sandbox.delete::<Secret>("app-postgres").await?;
    assert_ne!(
        eventually(async || server.connect_as(&sandbox, "app", &shop).await).await?,
        second
    );

    // The administrator's password is rotated, and then a rival wants the database.
    let sql = "ALTER ROLE admin PASSWORD 'rotated'; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND usename = 'admin'";
    server.admin("postgres", sql).await?;
    sandbox
        .wait_condition::<Server>("main", "Ready", "AccountUnavailable")
        .await?;
    sandbox
        .patch::<Secret>("admin", json!({"stringData": {"password": "rotated"}}))
        .await?;
    sandbox.wait_ready::<Server>("main").await?;
    let restored = postgres_protocol::escape::escape_literal(ADMIN_PASSWORD);
    let session = server.log_in("admin", "rotated", "postgres").await?;
    session
        .batch_execute(&format!("ALTER ROLE admin PASSWORD {restored}"))
        .await?;
    sandbox
        .patch::<Secret>("admin", json!({"stringData": {"password": ADMIN_PASSWORD}}))
        .await?;
    sandbox
        .apply_yaml(&object("Database", "rival", json!({"owner": "reader", "name": shop})))
        .await?;
    sandbox.wait_condition::<Database>("rival", "Ready", "NotOwned").await?;
    sandbox.delete::<Database>("rival").await?;
    sandbox.wait_gone::<Database>("rival").await?;
    assert_eq!(server.held(ns).await?, held);

    // A Grant must not follow its Database to a name that is somebody else's.
    sandbox
        .patch::<Database>("shop", json!({"spec": {"name": "postgres"}}))
        .await?;
    sandbox
        .wait_condition::<Database>("shop", "Ready", "ImmutableField")
        .await?;
    sandbox
        .wait_condition::<Grant>("read", "Ready", "DatabaseNotReady")
        .await?;
    let acl = "SELECT datacl FROM pg_database WHERE datname = 'postgres'";
    assert_eq!(server.admin("postgres", acl).await?, [""; 0]);

    sandbox.delete::<Role>("app").await?;
    sandbox.wait_condition::<Role>("app", "Ready", "InUse").await?;
    server.connect_as(&sandbox, "app", &shop).await?;
    sandbox.delete::<Namespace>(ns).await?;
    sandbox.wait_gone::<Namespace>(ns).await?;
    server.require_nothing_left().await
}

#[tokio::test]
async fn postgres_password_logs_in_after_any_fault_of_a_rotation() -> Result<()> {
    let (server, cluster) = (Postgresql::start().await?, Cluster::start().await?);
    let install = async |sandbox: &Sandbox| {
        sandbox.apply_yaml(&server.with_a_role()).await?;
        sandbox.wait_ready::<Role>("app").await.map(drop)
    };
    let rotate = async |sandbox: &Sandbox| {
        let old = server.connect_as(sandbox, "app", "postgres").await?;
        sandbox.patch::<Role>("app", json!({"spec": {"rotation": 1}})).await?;
        sandbox.wait_ready::<Role>("app").await?;
        ensure!(server.connect_as(sandbox, "app", "postgres").await? != old);
        Ok(())
    };
    let sweep = Sweep::new(&cluster, unpolled_operator).flag(server.flag());
    sweep.run_after(install, rotate).await?;
    server.require_nothing_left().await
}

#[tokio::test]
#[ignore = "it has about a thousand runs; use `cargo test --example postgres -- --ignored`"]
async fn postgres_ends_the_same_after_any_fault() -> Result<()> {
    let (server, cluster) = (Rc::new(Postgresql::start().await?), Cluster::start().await?);
    let asked = server.clone();
    let sweep = Sweep::new(&cluster, unpolled_operator)
        .flag(server.flag())
        .outside_async(async move |namespace: &str| asked.held(namespace).await)
        .ignore(".id")
        .ignore(".row");
    sweep.run(async |sandbox| server.install(sandbox).await).await?;
    server.require_nothing_left().await
}

#[tokio::test]
async fn explore_postgres() -> Result<()> {
    let (server, cluster) = (Rc::new(Postgresql::start().await?), Cluster::start().await?);
    let [asked, edited] = [0; 2].map(|_| server.clone());
    let explore = Explore::new(&cluster, unpolled_operator)
        .sample(&server.sample())
        .flag(server.flag())
        .edits(|_: &mut Server, _| {})
        .edits(|_: &mut Database, _| {})
        .edits(|role: &mut Role, _| role.spec.createdb = !role.spec.createdb)
        .edits(|grant: &mut Grant, _| grant.spec.privileges.extend([types::Privilege::Create]))
        .outside_async(async move |namespace: &str| asked.held(namespace).await)
        // A password that is lost is replaced.
        .disposable("-postgres")
        .ignore("-postgres.data.password")
        .step("edit by hand", async move |ns: &str| {
            let sql = format!(r#"ALTER ROLE "{ns}_app" NOLOGIN; ALTER DATABASE "{ns}_shop" OWNER TO admin"#);
            edited.admin("postgres", &sql).await.map(drop)
        });
    explore.seeds(0..4).run().await?;
    server.require_nothing_left().await
}
