//! Who is woken by a change, and what a read costs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kubewright::{Outcome, Pass, Setup, Status, Watched};
use kubewright_test::Result;
use parking_lot::Mutex;
use serde_json::json;

use crate::bench::*;

type Reader = (Watched<ConfigMap>, Status<WidgetStatus>);

fn reader<H: Send + Sync + 'static>(setup: &mut Setup<Script<H>>) -> Reader {
    (setup.watches(), setup.status())
}

fn note_the_listed<'a>((maps, status): &'a Reader, _: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        let maps = maps.list(pass)?;
        let is_last = maps.iter().any(|it| json!(it.data)["n"] == "20");
        status.update(pass, |status| status.note = is_last.then(|| "last".to_owned()));
        Ok(Outcome::done())
    })
}

#[tokio::test]
async fn changes_to_what_many_targets_list_are_merged_and_the_last_arrives() -> Result<()> {
    const COUNT: usize = 40;
    let bench = Bench::new().await?;
    for n in 0..COUNT {
        bench.set(&format!("w{n}"), json!({})).await?;
    }
    let operator = bench.start(reader, note_the_listed).await?;
    bench.wait_until_idle(&operator).await?;
    let (before, started) = (bench.passes("w0").len(), Instant::now());
    for n in 1..=20 {
        bench.apply(&config_map("hot", n)).await?;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    for n in 0..COUNT {
        let has_the_last = |it: &Widget| json!(it.status)["note"] == "last";
        bench.wait_for(&format!("w{n}"), has_the_last).await?;
    }
    // With this many readers the rounds are two seconds apart, however slow the machine is.
    let (passes, rounds) = (bench.passes("w0").len() - before, 2 + started.elapsed().as_secs() / 2);
    assert!(passes as u64 <= rounds, "{passes} passes");
    Ok(())
}

#[tokio::test]
async fn a_new_namespace_wakes_no_reader_in_another() -> Result<()> {
    let bench = Bench::new().await?;
    let other = bench.cluster.sandbox().await?;
    let launch = bench.launch(bench.scripted(reader, note_the_listed));
    let selector = format!("--namespace-selector=team={}", bench.name());
    let operator = launch.flag(selector).start().await?;
    bench.reach("a", json!({}), "True").await?;
    bench.wait_until_idle(&operator).await?;
    let before = bench.passes("a").len();

    other.apply(&Widget::new("b", WidgetSpec::default())).await?;
    let label = json!({"metadata": {"labels": {"team": bench.name()}}});
    bench.patch::<Namespace>(other.name(), label).await?;
    other.wait_ready::<Widget>("b").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(bench.passes("a").len(), before);
    Ok(())
}

#[tokio::test]
async fn an_unchanged_object_is_not_decoded_again() -> Result<()> {
    let bench = Bench::new().await?;
    bench.apply(&config_map("c", 0)).await?;
    let seen = Arc::<Mutex<Vec<Arc<ConfigMap>>>>::default();
    let started = bench.start(
        |setup| (reader(setup), seen.clone()),
        |((maps, _), seen), _, pass| {
            Box::pin(async move {
                seen.lock().extend(maps.get(pass, "c")?);
                Ok(Outcome::done())
            })
        },
    );
    let operator = started.await?;
    for name in ["a", "b", "c"] {
        bench.reach(name, json!({}), "True").await?;
    }
    let is_shared = |seen: &[Arc<ConfigMap>]| Arc::ptr_eq(&seen[1], &seen[2]);
    assert!(is_shared(&seen.lock()));
    bench.apply(&config_map("c", 1)).await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(json!(seen.lock().last().unwrap().data)["n"], "1");
    Ok(())
}
