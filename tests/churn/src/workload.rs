//! Runs one operator under its stream of changes, and judges the result.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use kubewright_test::{Cluster, eventually};
use tokio::time::MissedTickBehavior;

use crate::replicas::Replicas;

/// How often the memory is read in a run. The lead changes after each reading.
const READINGS: u32 = 30;
/// How much the last third's median memory may exceed the middle third's.
const GROWTH: f64 = 1.05;
/// If a pod is back before Kubernetes' disruption controller has seen it go, its budget counts it as down for two minutes.
/// That can happen to each pod of an update.
const PATIENCE: Duration = Duration::from_secs(240);

/// What the users of one operator do.
pub(crate) trait Workload {
    /// The operator's executable, as a path from this one's directory.
    const PROGRAM: &str;
    /// The time between two steps.
    const PACE: Duration;

    fn flags(&self) -> Vec<String> {
        Vec::new()
    }

    /// Makes one change. `number` is new each time.
    async fn step(&mut self, number: u64, random: &mut Rng) -> Result<()>;

    /// Fails unless every object is as it should be, and has its data. It returns how many there are.
    async fn check(&mut self) -> Result<usize>;
}

pub(crate) async fn run<W: Workload>(cluster: &Cluster, workload: W, duration: Duration) -> Result<()> {
    let result = run_and_judge(cluster, workload, duration).await;
    match &result {
        Ok(summary) => println!("{}: {summary}", W::PROGRAM),
        Err(error) => println!("{} FAILED: {error:#}", W::PROGRAM),
    }
    result.map(drop)
}

async fn run_and_judge<W: Workload>(cluster: &Cluster, mut workload: W, duration: Duration) -> Result<String> {
    let program = std::env::current_exe()?.with_file_name(W::PROGRAM);
    let mut replicas = Replicas::start(cluster, program, workload.flags()).await?;
    let started = Instant::now();
    let changes = async {
        let (mut steps, mut random) = (0, Rng::with_seed(1));
        let mut pace = tokio::time::interval(W::PACE);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while started.elapsed() < duration {
            pace.tick().await;
            steps += 1;
            workload.step(steps, &mut random).await?;
        }
        anyhow::Ok(steps)
    };
    let faults = async {
        let mut memory = Vec::new();
        for reading in 1..=READINGS {
            tokio::time::sleep((duration * reading / READINGS).saturating_sub(started.elapsed())).await;
            let mebibytes = replicas.memory()?;
            eprintln!("{}, {reading}/{READINGS}: {mebibytes:.2} MiB", W::PROGRAM);
            memory.push(mebibytes);
            replicas.change_leader().await?;
        }
        anyhow::Ok(memory)
    };
    let (steps, mut memory) = tokio::try_join!(changes, faults)?;
    let ended = Instant::now();
    let count = loop {
        match eventually(async || workload.check().await).await {
            Ok(count) => break count,
            Err(error) if ended.elapsed() < PATIENCE => eprintln!("{}, still waiting: {error:#}", W::PROGRAM),
            Err(error) => return Err(error),
        }
    };
    let seconds = ended.elapsed().as_secs();

    let median = |third: &mut [f64]| {
        third.sort_by(f64::total_cmp);
        third[third.len() / 2]
    };
    let medians = Vec::from_iter(memory.chunks_mut(READINGS as usize / 3).map(median));
    let summary = format!(
        "{count} objects converged {seconds} s after the last of {steps} changes, {replicas}. Median MiB by thirds: {medians:.1?}"
    );
    ensure!(
        medians[2] <= medians[1] * GROWTH,
        "its memory is still growing. {summary}"
    );
    Ok(summary)
}
