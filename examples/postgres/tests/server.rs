//! A real PostgreSQL server of the test's own.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::ensure;
use kubewright_test::{Result, eventually};
use kubewright_tools::Supervised;
use tempfile::TempDir;
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage};

/// It would end a statement or a quotation, if it were not kept as text.
pub(super) const ADMIN_PASSWORD: &str = "it's; \"--\\ secret";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub(super) struct Postgresql {
    pub(super) port: u16,
    _process: Supervised,
    _directory: TempDir,
}

impl Postgresql {
    pub(super) async fn start() -> Result<Self> {
        let mut programs = kubewright_tools::postgresql().await?;
        let directory = tempfile::tempdir()?;
        let is_root = directory.path().metadata()?.uid() == 0;
        if is_root {
            std::os::unix::fs::chown(directory.path(), Some(NOBODY), None)?;
        }
        // Nobody else can look into the home directory of root.
        if is_root && programs.starts_with(kubewright_tools::cache_directory()?) {
            let copy = directory.path().join("programs");
            ensure!(
                Command::new("cp")
                    .arg("-R")
                    .arg(programs.join(".."))
                    .arg(&copy)
                    .status()?
                    .success()
            );
            programs = copy.join("bin");
        }
        let prepare = |command: &mut Command| {
            command.current_dir(directory.path()).stdout(Stdio::null());
            if is_root {
                command.uid(NOBODY);
            }
        };
        std::fs::write(directory.path().join("password"), ADMIN_PASSWORD)?;
        let mut initdb = Command::new(programs.join("initdb"));
        prepare(&mut initdb);
        initdb.args("-D data -U admin --pwfile=password -A scram-sha-256 -E UTF8 --no-locale --no-sync".split(' '));
        let output = initdb.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let process = Supervised::spawn(programs.join("postgres"), |command| {
            prepare(command);
            let settings = [
                "-D",
                "data",
                "-h",
                "127.0.0.1",
                "-k",
                "",
                "-F",
                "-c",
                "dynamic_shared_memory_type=mmap",
            ];
            command
                .args(settings)
                .args(["-p", &port.to_string()])
                .stderr(Stdio::null())
        })?;
        let server = Self {
            port,
            _process: process,
            _directory: directory,
        };
        eventually(async || server.admin("postgres", "SELECT").await).await?;
        Ok(server)
    }

    pub(super) async fn log_in(&self, user: &str, password: &str, database: &str) -> Result<Client> {
        let mut config = Config::new();
        config.host("127.0.0.1").port(self.port).dbname(database);
        let (client, connection) = config.user(user).password(password).connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// The first column of each row.
    pub(super) async fn admin(&self, database: &str, sql: &str) -> Result<Vec<String>> {
        let client = self.log_in("admin", ADMIN_PASSWORD, database).await?;
        let first = |message| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok().flatten().map(str::to_owned),
            _ => None,
        };
        Ok(client.simple_query(sql).await?.into_iter().filter_map(first).collect())
    }
}
