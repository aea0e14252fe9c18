//! Two replicas of an operator, which take the lead from each other.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kubewright_test::{Cluster, Running, eventually};

pub(crate) struct Replicas {
    cluster: Cluster,
    program: PathBuf,
    flags: Vec<String>,
    /// It never restarts, so its memory shows what adds up. It loses the lead by being frozen.
    veteran: Running,
    /// It loses the lead by being killed or stopped, and is then replaced.
    other: Option<Running>,
    freezes: u32,
    kills: u32,
    stops: u32,
}

async fn launch(cluster: &Cluster, program: &Path, flags: &[String]) -> Result<Running> {
    let mut launch = cluster.launch_program(program).flag("--leader-elect");
    for flag in flags {
        launch = launch.flag(flag);
    }
    launch.start().await
}

async fn leads(replica: &Running) -> Result<bool> {
    Ok(replica.metric("leader_election_master_status", &[]).await? > 0.0)
}

async fn wait_for_lead(replica: &Running) -> Result<()> {
    eventually(async || {
        ensure!(leads(replica).await?, "the standby has not taken the lead");
        Ok(())
    })
    .await
}

impl Replicas {
    pub(crate) async fn start(cluster: &Cluster, program: PathBuf, flags: Vec<String>) -> Result<Self> {
        let veteran = launch(cluster, &program, &flags).await?;
        wait_for_lead(&veteran).await?;
        Ok(Self {
            other: Some(launch(cluster, &program, &flags).await?),
            cluster: cluster.clone(),
            program,
            flags,
            veteran,
            freezes: 0,
            kills: 0,
            stops: 0,
        })
    }

    /// The veteran's own pages, in MiB. Its RSS also has those of the executable, which the kernel drops and reads again as it likes.
    pub(crate) fn memory(&self) -> Result<f64> {
        let id = self.veteran.process_id().context("the operator is no process")?;
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).context("this needs Linux's /proc")?;
        let kibibytes = |name: &str| -> Result<f64> {
            let line = status.lines().find_map(|line| line.strip_prefix(name));
            let amount = line.and_then(|line| line.split_whitespace().next());
            Ok(amount.with_context(|| format!("the kernel tells no {name}"))?.parse()?)
        };
        Ok((kibibytes("RssAnon:")? + kibibytes("VmSwap:")?) / 1024.0)
    }

    pub(crate) async fn change_leader(&mut self) -> Result<()> {
        if let Some(other) = &self.other
            && leads(&self.veteran).await?
        {
            self.freezes += 1;
            self.veteran.set_frozen(true)?;
            let taken = wait_for_lead(other).await;
            self.veteran.set_frozen(false)?;
            return taken;
        }
        match self.other.take() {
            Some(mut other) if self.kills > 2 * self.stops => {
                self.stops += 1;
                other.stop().await?;
            }
            _killed => self.kills += 1,
        }
        wait_for_lead(&self.veteran).await?;
        self.other = Some(launch(&self.cluster, &self.program, &self.flags).await?);
        Ok(())
    }
}

impl fmt::Display for Replicas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (freezes, kills, stops) = (self.freezes, self.kills, self.stops);
        write!(
            f,
            "with a leader frozen {freezes} times, killed {kills} and stopped {stops}"
        )
    }
}
