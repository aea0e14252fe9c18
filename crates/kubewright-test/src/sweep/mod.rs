//! A scenario, repeated with a fault at each of the operator's writes.

mod fault;
mod run;
mod state;

use std::time::Duration;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kubewright::Operator;
use kubewright_install::Install;
use serde_json::{Value, json};

use self::fault::{Fault, Kind, Wire};
use self::run::Run;
use crate::usage::Usage;
use crate::{Cluster, Result, Sandbox, install, logging, objects};

const REPLAY: &str = "KUBEWRIGHT_SWEEP";
const CONCURRENT_RUNS: usize = 8;

type Outside = dyn Fn(&str) -> Value;

/// Records a clean run of a scenario, and repeats it with one fault at each write that the operator made.
///
/// The faults are a crash before the write and after it, a lost reply, a 409, a 429, a 500, and watches that are
/// delayed, coalesced or expired from then on. After the scenario, and again after the objects that it applied have
/// been deleted, each run must go quiet in the clean run's state. Times of transitions, uids, Secret values and others'
/// statuses are not compared.
///
/// ```no_run
/// # fn operator() -> kubewright::Operator { unimplemented!() }
/// # use k8s_openapi::api::apps::v1::Deployment as WebApp;
/// # use kubewright_test::{Cluster, Sweep};
/// # async fn test(sample: &str) -> kubewright_test::Result<()> {
/// let cluster = Cluster::start().await?;
/// let sweep = Sweep::new(&cluster, operator).run(async |sandbox| {
///     sandbox.apply_yaml(sample).await?;
///     sandbox.wait_ready::<WebApp>("sample").await.map(drop)
/// });
/// sweep.await
/// # }
/// ```
#[must_use]
pub struct Sweep {
    cluster: Cluster,
    operator: Box<dyn Fn() -> Operator>,
    flags: Vec<String>,
    ignored: Vec<String>,
    outside: Option<Box<Outside>>,
    patience: Duration,
    serial: bool,
}

impl Sweep {
    /// `operator` is called for each run, and again after each crash. Nothing else may run this operator on the cluster.
    pub fn new(cluster: &Cluster, operator: impl Fn() -> Operator + 'static) -> Self {
        let cluster = cluster.clone();
        let operator = Box::new(operator);
        let patience = Duration::from_secs(60);
        Self {
            cluster,
            operator,
            flags: Vec::new(),
            ignored: Vec::new(),
            outside: None,
            patience,
            serial: false,
        }
    }

    /// Adds a flag for the operator.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Leaves out of the comparison every field whose path contains this, such as `status.id`.
    pub fn ignore(mut self, path: impl Into<String>) -> Self {
        self.ignored.push(path.into());
        self
    }

    /// Compares a fake outside system too. `state` describes what it holds for the objects of one namespace.
    pub fn outside(mut self, state: impl Fn(&str) -> Value + 'static) -> Self {
        self.outside = Some(Box::new(state));
        self
    }

    /// How long a run gets to reach the clean run's state. The default is a minute.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Runs one at a time, with the operator watching the whole cluster. That happens anyway if the clean run writes
    /// outside its sandbox. Ask for it if the operator only reads there.
    pub fn serial(mut self) -> Self {
        self.serial = true;
        self
    }

    /// Stops at the first fault that changes the end, and says what differs and how to replay it.
    ///
    /// Each run has a sandbox of its own. End the scenario by waiting for its result.
    pub async fn run(self, scenario: impl AsyncFn(&Sandbox) -> Result<()>) -> Result<()> {
        logging::to_test_output();
        let description = kubewright::internal::describe(&(self.operator)())?;
        let namespace = description.names().namespace();
        let (_standby, account, _usage) = self.install(Install::new(&description, &namespace)).await?;
        let prepare = async |fault: Option<Fault>, scoped| {
            let sandbox = self.cluster.sandbox().await?;
            anyhow::Ok(Run {
                sweep: &self,
                description: &description,
                account: &account,
                wire: Wire::new(sandbox.name(), fault),
                sandbox,
                scoped,
            })
        };
        let clean = prepare(None, false).await?;
        let ends = clean
            .play(&scenario, None)
            .await
            .context("the run without a fault fails")?;
        let points = clean.wire.traffic.lock().points.clone();
        ensure!(
            !points.is_empty(),
            "the operator wrote nothing, so there is nothing to sweep; wait for the scenario's result"
        );
        let home = format!("/namespaces/{}/", clean.sandbox.name());
        let scoped = !self.serial && clean.paths().iter().all(|path| path.contains(&home));

        let faults = points.iter().flat_map(|point| {
            Kind::ALL.map(|kind| Fault {
                kind,
                point: point.clone(),
            })
        });
        let only = std::env::var(REPLAY).ok();
        let faults: Vec<Fault> = faults
            .filter(|fault| only.as_ref().is_none_or(|only| fault.to_string() == *only))
            .collect();
        ensure!(
            !faults.is_empty(),
            "{REPLAY} names a write that this clean run did not make; run it again"
        );
        let runs = stream::iter(&faults).map(async |fault| {
            let run = prepare(Some(fault.clone()), scoped).await?;
            run.play(&scenario, Some(&ends)).await.map_err(|error| {
                let replay = format!("{REPLAY}='{}'", fault.to_string().replace('\'', r"'\''"));
                anyhow::anyhow!(
                    "with {fault}, in {}, {error:#}\nTo replay only this, run the test with {replay}",
                    run.sandbox.name()
                )
            })?;
            anyhow::Ok(run.wire.traffic.lock().injected)
        });
        let injected: Vec<bool> = runs
            .buffer_unordered(if scoped { CONCURRENT_RUNS } else { 1 })
            .try_collect()
            .await?;
        let reached = injected.iter().filter(|injected| **injected).count();
        eprintln!(
            "The sweep injected {reached} of {} faults, at {} writes. The other runs did without that write.",
            faults.len(),
            points.len()
        );
        ensure!(
            reached > 0,
            "no run repeated a write of the clean run; give children fixed names"
        );
        Ok(())
    }

    /// Webhooks must outlive the crashes, so a replica that never gets the Lease serves them.
    async fn install(&self, install: Install<'_>) -> Result<(Option<crate::Running>, kube::Client, Usage)> {
        let kubeconfig = self
            .cluster
            .connection
            .plane()?
            .directory
            .join(format!("sweep-{:016x}", fastrand::u64(..)));
        let url = Some("https://127.0.0.1:1");
        let (account, usage) = install::and_sign_in(
            &self.cluster.connection,
            Install {
                webhook_url: url,
                ..install
            },
            &kubeconfig,
        )
        .await?;
        if !install.description.serves_webhooks() {
            return Ok((None, account, usage));
        }
        let spec = json!({"holderIdentity": "sweep", "leaseDurationSeconds": 86_400});
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "sweep"}, "spec": spec});
        objects::apply(&self.cluster.client(), &lease, install.namespace).await?;
        let standby = self
            .cluster
            .launch((self.operator)())
            .flag("--leader-elect")
            .flag("--leader-election-id=sweep");
        Ok((
            Some(
                self.flags
                    .iter()
                    .fold(standby, |launch, flag| launch.flag(flag))
                    .start()
                    .await?,
            ),
            account,
            usage,
        ))
    }
}
