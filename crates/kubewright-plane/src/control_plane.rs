//! The processes of a local cluster.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use kubewright_tools::{Janitor, Supervised, Tool};
use parking_lot::Mutex;

use crate::ports::Port;
use crate::stand_ins::StandIns;
use crate::{audit, credentials, eventually};

/// Fields are dropped in order: the processes, and then their directory.
pub struct ControlPlane {
    controller_manager: Mutex<Option<Supervised>>,
    /// etcd, then the API server.
    servers: Mutex<Vec<Supervised>>,
    /// The API server's program and flags.
    api_server: (PathBuf, Mutex<String>),
    /// The controller manager's controllers that are turned off.
    disabled_controllers: Mutex<Vec<&'static str>>,
    pub stand_ins: Arc<StandIns>,
    _janitor: Janitor,
    controller_manager_program: Option<PathBuf>,
    pub directory: PathBuf,
    /// The API server's, then etcd's.
    ports: [Port; 3],
}

impl ControlPlane {
    pub async fn start() -> Result<Self> {
        Self::start_with("").await
    }

    /// With further flags for the API server.
    pub async fn start_with(flags: &str) -> Result<Self> {
        let (etcd, api_server, controller_manager_program) = programs().await?;
        let private = fs::Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new()
            .prefix("kubewright-")
            .permissions(private)
            .tempdir()?
            .keep();
        let janitor = Janitor::new(["rm".as_ref(), "-rf".as_ref(), directory.as_os_str()])?;
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let token = credentials::create(&directory)?;
        credentials::write_kubeconfig(&directory.join("kubeconfig"), &ports[0].address(), &token, "default")?;
        fs::write(directory.join("audit.json"), audit::policy().to_string())?;

        let store = ports[1].address();
        let peer = ports[2].address();
        // A test that plays a restored backup has to write to etcd itself, as no API call can choose an object's uid.
        fs::write(directory.join("etcd-url"), format!("http://{store}"))?;
        let etcd_flags = format!(
            "--data-dir=etcd --unsafe-no-fsync --heartbeat-interval=10 --election-timeout=50 \
             --listen-client-urls=http://{store} --advertise-client-urls=http://{store} --listen-peer-urls=http://{peer}"
        );
        // As there is no kubelet, nothing mounts ServiceAccounts, or lifts a new node's taint.
        let api_server_flags = format!(
            "--etcd-servers=http://{store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={} \
             --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key \
             --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16 \
             --endpoint-reconciler-type=none --allow-privileged --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition \
             --audit-policy-file=audit.json --audit-log-path={} --audit-log-maxsize=10000 {flags}",
            ports[0].number,
            audit::LOG,
        );
        let programs = [(&etcd, etcd_flags), (&api_server, api_server_flags)];
        let mut servers = programs
            .iter()
            .map(|(program, flags)| spawn(&directory, program, flags))
            .collect::<Result<Vec<_>>>()?;

        let client = credentials::client(&directory.join("kubeconfig")).await?;
        let outcome = eventually(async || {
            for (server, (program, _)) in servers.iter_mut().zip(&programs) {
                if let Some(status) = server.status()? {
                    return Ok(Some(format!(
                        "{} ended with {status}:\n{}",
                        program.display(),
                        tail(&log(&directory, program))
                    )));
                }
            }
            client
                .request_text(http::Request::get("/readyz").body(Vec::new())?)
                .await?;
            client
                .request_text(http::Request::get("/api/v1/namespaces/default").body(Vec::new())?)
                .await?;
            Ok(None)
        });
        if let Some(unexpected_exit) = outcome.await.with_context(|| tail(&log(&directory, &api_server)))? {
            bail!(unexpected_exit);
        }
        let plane = Self {
            controller_manager: Mutex::default(),
            servers: Mutex::new(servers),
            api_server: (api_server.clone(), Mutex::new(programs[1].1.clone())),
            // It would evict every pod, as no kubelet reports on the node.
            disabled_controllers: Mutex::new(vec!["node-lifecycle"]),
            stand_ins: Arc::default(),
            _janitor: janitor,
            controller_manager_program,
            directory,
            ports,
        };
        plane.restart_controller_manager()?;
        Ok(plane)
    }

    pub fn address(&self) -> String {
        self.ports[0].address()
    }

    /// Returns whether it is new. It then takes effect at the next restart.
    pub fn add_api_server_flag(&self, flag: &str) -> bool {
        let mut flags = self.api_server.1.lock();
        let is_new = !flags.contains(flag);
        if is_new {
            flags.push_str(&format!(" {flag}"));
        }
        is_new
    }

    pub fn has_controller_manager(&self) -> bool {
        self.controller_manager_program.is_some()
    }

    /// The names lack their ending, `-controller`. It takes effect at the next restart.
    pub fn disable_controllers(&self, names: &[&'static str]) {
        self.disabled_controllers.lock().extend(names);
    }

    pub fn set_frozen(&self, frozen: bool) -> Result<()> {
        let servers = self.servers.lock();
        Ok(servers
            .get(1)
            .context("the API server is restarting")?
            .set_frozen(frozen)?)
    }

    pub async fn restart_api_server(&self, outage: std::time::Duration) -> Result<()> {
        self.servers.lock().truncate(1);
        tokio::time::sleep(outage).await;
        self.servers
            .lock()
            .push(spawn(&self.directory, &self.api_server.0, &self.api_server.1.lock())?);
        let client = credentials::client(&self.directory.join("kubeconfig")).await?;
        eventually(async || {
            Ok(client
                .request_text(http::Request::get("/readyz").body(Vec::new())?)
                .await?)
        })
        .await?;
        self.restart_controller_manager()
    }

    /// Its garbage collector looks for new kinds only every 30 seconds, but at once when it starts.
    pub fn restart_controller_manager(&self) -> Result<()> {
        let disabled = self.disabled_controllers.lock().join("-controller,-");
        let flags = format!(
            "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --kube-api-qps=500 --kube-api-burst=1000 \
             --controllers=*,-{disabled}-controller --root-ca-file=ca.crt --flex-volume-plugin-dir=plugins \
             --service-account-private-key-file=accounts.key"
        );
        let mut running = self.controller_manager.lock();
        drop(running.take());
        *running = self
            .controller_manager_program
            .as_ref()
            .map(|program| spawn(&self.directory, program, &flags))
            .transpose()?;
        Ok(())
    }
}

/// etcd, the API server, and the controller manager if there is one.
async fn programs() -> Result<(PathBuf, PathBuf, Option<PathBuf>)> {
    let (etcd, api_server) = tokio::try_join!(Tool::ETCD.path(), Tool::API_SERVER.of_chosen_release()?.path())?;
    let manager = controller_manager(&api_server).await?;
    if manager.is_none() {
        eprintln!("There is no kube-controller-manager, and so no garbage collection, namespace deletion or pod");
    }
    Ok((etcd, api_server, manager))
}

async fn controller_manager(api_server: &Path) -> Result<Option<PathBuf>> {
    let tool = Tool::CONTROLLER_MANAGER.of_chosen_release()?;
    if !tool.is_available() {
        return Ok(None);
    }
    if Tool::API_SERVER.setting().is_none() || tool.setting().is_some() {
        return tool.path().await.map(Some);
    }
    // Whoever brings their own API server may have no network, or another release than ours.
    let release = |tool: Tool, program: &Path| tool.version_of(program).map(|[major, minor, _]| (major, minor));
    let found = tool.path().await.ok();
    Ok(found.filter(|manager| release(tool, manager) == release(Tool::API_SERVER, api_server)))
}

fn log(directory: &Path, program: &Path) -> PathBuf {
    directory
        .join(program.file_name().unwrap_or_default())
        .with_extension("log")
}

fn spawn(directory: &Path, program: &Path, flags: &str) -> Result<Supervised> {
    let log = File::create(log(directory, program))?;
    let output = log.try_clone()?;
    // etcd takes its settings from variables too, and refuses platforms that it has not been certified on.
    let spawned = Supervised::spawn(program, |command| {
        let command = command.env_clear().env("ETCD_UNSUPPORTED_ARCH", "arm64");
        command
            .args(flags.split_whitespace())
            .current_dir(directory)
            .stdout(output)
            .stderr(log)
    });
    spawned.with_context(|| format!("cannot start {}", program.display()))
}

pub fn tail(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(30)..].join("\n")
}
