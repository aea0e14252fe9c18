//! One account's trouble is no other's.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::api::core::v1::Namespace;
use kubewright::outside::Limits;
use kubewright::{Outcome, Pass, Setup};

use super::*;

#[tokio::test]
async fn an_account_that_hangs_or_throttles_gets_few_calls_and_delays_no_other() -> Result<()> {
    let bench = Bench::new().await?;
    // No call ever times out, so the sound account gets through only if no worker is held.
    let limits = Limits {
        timeout: Duration::from_secs(3600),
        ..quick(POLL)
    };
    let _operator = bench
        .launch(things::<MARK>(bench.operator(), limits, ManagedOptions::default()))
        .start()
        .await?;
    let mut services = Vec::new();
    for (secret, mood) in [("hanging", Mood::Hanging), ("throttling", Mood::Throttling)] {
        let service = log_in(&bench, secret, &format!("{}-{secret}", bench.name())).await?;
        service.0.lock().mood = mood;
        for number in 0..20 {
            bench
                .set(
                    &format!("{secret}-{number}"),
                    json!({"mode": secret, "children": ["x"]}),
                )
                .await?;
        }
        services.push(service);
    }
    until(|| services[0].0.lock().calls == limits.concurrency).await?;
    bench
        .wait_condition::<Widget>("throttling-19", "Ready", "Throttled")
        .await?;
    log_in(&bench, "login", bench.name()).await?;
    bench.reach("sound", spec(1, &["x"]), "True").await?;
    assert!(services.iter().all(|it| it.0.lock().calls <= limits.concurrency));

    // Other credentials get a client and limits of their own.
    log_in(&bench, "throttling", bench.name()).await?;
    bench.wait_ready::<Widget>("throttling-19").await.map(drop)
}

#[tokio::test]
async fn an_account_that_does_not_answer_is_reported_and_comes_back() -> Result<()> {
    let bench = Bench::new().await?;
    let service = log_in(&bench, "login", bench.name()).await?;
    let limits = Limits {
        timeout: POLL,
        ..quick(POLL)
    };
    let _operator = bench
        .launch(things::<MARK>(bench.operator(), limits, ManagedOptions::default()))
        .start()
        .await?;
    bench.reach("a", spec(1, &["x"]), "True").await?;
    service.0.lock().mood = Mood::Hanging;
    bench
        .wait_condition::<Widget>("a", "Ready", "AccountUnavailable")
        .await?;
    service.0.lock().mood = Mood::Sound;
    bench.wait_ready::<Widget>("a").await?;

    bench
        .patch::<Secret>("login", json!({"stringData": {"address": "elsewhere.test:1"}}))
        .await?;
    bench.wait_condition::<Widget>("a", "Ready", "ServerNotAllowed").await?;
    bench.delete::<Widget>("a").await?;
    bench
        .wait_for("a", |it: &Widget| {
            message(it, "Ready").contains("/outside-policy=retain")
        })
        .await?;
    annotate(&bench, "a", "outside-policy", "retain").await?;
    bench.wait_gone::<Widget>("a").await
}

async fn hang(script: &Script<Arc<AtomicUsize>>, _: &Widget, _: &Pass<Widget>) -> kubewright::Result<Outcome> {
    script.handles.fetch_add(1, Ordering::SeqCst);
    std::future::pending().await
}

#[tokio::test]
async fn passes_and_cleanups_that_hang_on_anything_hold_no_worker_and_no_namespace() -> Result<()> {
    let bench = Bench::new().await?;
    let doomed = bench.cluster.sandbox().await?;
    let hanging = Arc::<AtomicUsize>::default();
    let declare = |setup: &mut Setup<Script<Arc<AtomicUsize>>>| {
        setup.timeout(Duration::from_secs(3600)).status::<WidgetStatus>();
        setup
            .finalizer("hang", hang)
            .abandon_cleanup_with_namespace(Duration::from_secs(1));
        hanging.clone()
    };
    let operator = bench.scripted(declare, |hanging, widget, _| {
        Box::pin(async move {
            if widget.spec.mode == "hang" {
                hanging.fetch_add(1, Ordering::SeqCst);
                std::future::pending::<()>().await;
            }
            Ok(Outcome::done())
        })
    });
    let _operator = bench
        .launch(operator)
        .flag(format!("--namespace={}", doomed.name()))
        .start()
        .await?;
    for number in 0..20 {
        let name = format!("w{number}");
        bench.set(&name, json!({"mode": "hang"})).await?;
        doomed.apply(&Widget::new(&name, WidgetSpec::default())).await?;
        doomed.wait_ready::<Widget>(&name).await?;
        doomed.delete::<Widget>(&name).await?;
    }
    until(|| hanging.load(Ordering::SeqCst) == 40).await?;
    bench.reach("sound", json!({}), "True").await?;
    doomed.delete::<Namespace>(doomed.name()).await?;
    doomed.wait_gone::<Namespace>(doomed.name()).await
}
