//! A scenario, repeated with a fault at each of the operator's writes.

mod creations;
mod run;
mod state;

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kubewright::Operator;

use self::run::Run;
use crate::installed::InstalledOperator;
use crate::options::{Options, option_methods};
use crate::progress::Progress;
use crate::proxy::{Fault, Proxy};
use crate::{Cluster, Result, Sandbox, logging};

const REPLAY: &str = "KUBEWRIGHT_SWEEP";
const CONCURRENT_RUNS: usize = 8;

/// Records a clean run of a scenario, and repeats it with one fault at each write that the operator made, in the cluster
/// or [outside it](kubewright::Pass::effect).
///
/// The faults are a crash before the write and after it, a lost reply, a 409, a 429, a 500, and watches that are
/// delayed, coalesced or expired from then on. After the scenario, and again after the objects that it applied have
/// been deleted, each run must go quiet in the clean run's state, and must have created nothing more often. Times of transitions, uids, Secret values and others'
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
    options: Options,
    patience: Duration,
}

impl Sweep {
    /// `operator` is called for each run, and again after each crash. Nothing else may run this operator on the cluster.
    pub fn new(cluster: &Cluster, operator: impl Fn() -> Operator + 'static) -> Self {
        Self {
            options: Options::new(cluster, operator),
            patience: Duration::from_secs(60),
        }
    }

    option_methods!(options);

    /// How long a run gets to reach the clean run's state. The default is a minute.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Stops at the first fault that changes the end, and says what differs and how to replay it.
    ///
    /// Each run has a sandbox of its own. End the scenario by waiting for its result.
    pub async fn run(self, scenario: impl AsyncFn(&Sandbox) -> Result<()>) -> Result<()> {
        self.run_after(async |_| Ok(()), scenario).await
    }

    /// Like [`run`](Self::run), but each run first goes through `prelude` with no fault. That sweeps one part of a long
    /// scenario, such as an upgrade, without repeating the faults of the installation.
    pub async fn run_after(
        self,
        prelude: impl AsyncFn(&Sandbox) -> Result<()>,
        scenario: impl AsyncFn(&Sandbox) -> Result<()>,
    ) -> Result<()> {
        logging::to_test_output();
        let installed = InstalledOperator::install(&self.options).await?;
        let prepare = async |fault, scoped| {
            let sandbox = self.options.cluster.sandbox().await?.with_its_own_clock();
            anyhow::Ok(Run {
                options: &self.options,
                patience: self.patience,
                installed: &installed,
                proxy: Proxy::new(sandbox.name()),
                fault,
                sandbox,
                scoped,
                probe: Default::default(),
            })
        };
        let clean = prepare(None, false).await?;
        let ends = clean.execute(&prelude, &scenario, None).await;
        let ends = ends.context("the run without a fault fails")?;
        let points = clean.proxy.traffic.lock().points.clone();
        ensure!(
            !points.is_empty(),
            "the operator wrote nothing, so there is nothing to sweep; wait for the scenario's result"
        );
        let home = format!("/namespaces/{}/", clean.sandbox.name());
        let scoped = !self.options.serial && clean.paths().iter().all(|path| path.contains(&home));

        let faults = faults_at(&points)?;
        let runs = stream::iter(&faults).map(async |(fault, point)| {
            let run = prepare(Some((*fault, point.clone())), scoped).await?;
            run.execute(&prelude, &scenario, Some(&ends)).await.map_err(|error| {
                let name = format!("{fault} {point}");
                let sandbox = run.sandbox.name();
                let replay = format!("{REPLAY}='{}'", name.replace('\'', r"'\''"));
                anyhow!("with {name}, in {sandbox}, {error:#}\nTo replay only this, run the test with {replay}")
            })?;
            anyhow::Ok(run.proxy.traffic.lock().injected)
        });
        let mut runs = runs.buffer_unordered(if scoped { CONCURRENT_RUNS } else { 1 });
        let progress = Progress::new();
        let all = faults.len();
        let (mut done, mut reached) = (0, 0);
        while let Some(injected) = runs.try_next().await? {
            done += 1;
            reached += usize::from(injected);
            progress.tick(format_args!("{done} of {all} runs of the sweep have passed"));
        }
        eprintln!(
            "The sweep injected {reached} of {all} faults, at {} writes. The other runs did without that write.",
            points.len()
        );
        ensure!(
            reached > 0,
            "no run repeated a write of the clean run; give children fixed names"
        );
        Ok(())
    }
}

/// Each fault at each write, or only the one that is to be replayed.
fn faults_at(points: &[String]) -> Result<Vec<(Fault, String)>> {
    let all = points
        .iter()
        .flat_map(|point| Fault::ALL.map(|fault| (fault, point.clone())));
    let only = std::env::var(REPLAY).ok();
    let chosen: Vec<_> = all
        .filter(|(fault, point)| only.as_ref().is_none_or(|only| format!("{fault} {point}") == *only))
        .collect();
    ensure!(
        !chosen.is_empty(),
        "{REPLAY} names a write that this clean run did not make; run it again"
    );
    Ok(chosen)
}
