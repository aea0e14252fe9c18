//! Many Targets in two accounts, one of which throttles. It prints figures, and checks only counts.

use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use kube::CustomResourceExt;
use kubewright::outside::Limits;
use kubewright_test::Cluster;

use super::*;

const CALLS_PER_SECOND: u32 = 200;

fn resident_mebibytes() -> usize {
    memory_stats::memory_stats().map_or(0, |it| it.physical_mem >> 20)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it is a measurement; use `cargo test --test conformance -- --ignored --nocapture outside::measurement`"]
async fn two_accounts_of_which_one_throttles() -> Result<()> {
    let count: usize = std::env::var("TARGETS").map_or(Ok(10_000), |it| it.parse())?;
    let cluster = Cluster::start().await?;
    cluster.install_crds([Widget::crd()]).await?;
    let _silence = tracing::subscriber::set_global_default(tracing::subscriber::NoSubscriber::new());
    let sandboxes = [cluster.sandbox().await?, cluster.sandbox().await?];
    let mut services = Vec::new();
    for sandbox in &sandboxes {
        services.push(log_in(sandbox, "login", sandbox.name()).await?);
    }
    let create = async |number: usize| {
        sandboxes[number % 2]
            .apply(&Widget::new(&format!("w{number}"), from(spec(1, &["x"]))))
            .await
            .map(drop)
    };
    stream::iter(0..count)
        .map(create)
        .buffer_unordered(16)
        .try_collect::<()>()
        .await?;
    let operator = |poll| {
        let limits = Limits {
            calls_per_second: CALLS_PER_SECOND,
            poll,
            ..Limits::default()
        };
        things::<MARK>(Operator::new("things", DOMAIN), limits, ManagedOptions::default())
    };
    let writes = |operator: &Running| anyhow::Ok(operator.requests()?.iter().filter(|it| it.is_write()).count());
    let calls = || [0, 1].map(|at| services[at].0.lock().calls);

    let (before, started) = (resident_mebibytes(), Instant::now());
    let mut first = cluster.run(operator(Duration::from_secs(36_000))).await?;
    while services.iter().map(|it| it.0.lock().things.len()).sum::<usize>() < count {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    let memory = resident_mebibytes() - before;
    println!(
        "{count} were created in {:.0?}, with {} writes and {memory} MiB",
        started.elapsed(),
        writes(&first)?
    );
    first.stop().await?;

    services[1].0.lock().mood = Mood::Busy;
    let second = cluster.run(operator(Duration::from_secs(60))).await?;
    for (phase, edits) in [("after a restart", 20), ("idle", 0), ("polling", 20)] {
        let (started, calls_before, writes_before) = (Instant::now(), calls(), writes(&second)?);
        let mut waits = Vec::new();
        for edit in 0..edits {
            let (asked, updates) = (Instant::now(), services[0].0.lock().writes.len());
            sandboxes[0]
                .patch::<Widget>(&format!("w{}", edit * 2), json!({"spec": {"n": phase.len()}}))
                .await?;
            while services[0].0.lock().writes.len() == updates {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            waits.push(asked.elapsed());
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        tokio::time::sleep(Duration::from_secs(60).saturating_sub(started.elapsed())).await;
        let seconds = started.elapsed().as_secs_f64();
        let rates = [0, 1].map(|at| (calls()[at] - calls_before[at]) as f64 / seconds);
        let written = writes(&second)? - writes_before;
        waits.sort();
        println!(
            "{phase}: {rates:.0?} calls a second, {written} writes; an edit took {:.0?} in the median and {:.0?} at most",
            waits.get(waits.len() / 2),
            waits.last()
        );
        assert!(rates.iter().all(|rate| *rate < f64::from(CALLS_PER_SECOND) * 1.05) && (edits > 0 || written == 0));
    }
    Ok(())
}
