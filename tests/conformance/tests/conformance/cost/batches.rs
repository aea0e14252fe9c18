//! Many children of one Target.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::client::Body;
use kubewright::{Manifests, Operator, Outcome, Pass, Setup};
use kubewright_test::{Result, Running};
use serde_json::json;

use crate::bench::*;

fn batch<'a>(handles: &'a Usual, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        let maps = widget.spec.children.iter().map(|name| config_map(name, 0));
        let applied = handles.maps.apply_all(pass, maps).await;
        let names = Vec::from_iter(applied.iter().map(|it| it.name().to_owned()));
        handles
            .status
            .update(pass, |status| status.note = Some(names.join(" ")));
        Ok(Outcome::done())
    })
}

fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix}-{n}")).collect()
}

/// Each write of a ConfigMap takes a while. Also returns the most that have been under way at once.
async fn at_a_distance(bench: &Bench, operator: Operator) -> Result<(Running, Arc<AtomicUsize>)> {
    let [now, most] = [0; 2].map(|_| Arc::<AtomicUsize>::default());
    let seen = most.clone();
    let launch = bench.launch(operator).wrap_client(move |client| {
        let namespace = client.default_namespace().to_owned();
        let send = move |request: http::Request<Body>| {
            let (client, now, most) = (client.clone(), now.clone(), most.clone());
            async move {
                if request.method().is_safe() || !request.uri().path().contains("/configmaps/") {
                    return client.send(request).await;
                }
                most.fetch_max(now.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
                tokio::time::sleep(Duration::from_millis(50)).await;
                let response = client.send(request).await;
                now.fetch_sub(1, Ordering::SeqCst);
                response
            }
        };
        kube::Client::new(tower::service_fn(send), namespace)
    });
    Ok((launch.start().await?, seen))
}

#[tokio::test]
async fn a_batch_and_its_pruning_send_several_requests_at_once_but_not_all() -> Result<()> {
    let bench = Bench::new().await?;
    let (_operator, most) = at_a_distance(&bench, bench.scripted(usual, batch)).await?;
    for children in [names("c", 200), Vec::new()] {
        let widget = bench.reach("a", json!({"children": children}), "True").await?;
        assert_eq!(widget.status.unwrap().note.unwrap_or_default(), children.join(" "));
        let most = most.swap(0, Ordering::SeqCst);
        assert!((8..=96).contains(&most), "{most} at once");
    }
    Ok(())
}

#[tokio::test]
async fn a_stage_of_a_set_is_applied_at_once() -> Result<()> {
    let bench = Bench::new().await?;
    let document = |name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}\n---\n");
    let yaml: String = names("c", 30).into_iter().map(document).collect();
    let declare = |setup: &mut Setup<_>| {
        setup.status::<WidgetStatus>();
        setup.manifests(&[("install.yaml", yaml.as_bytes())])
    };
    let operator = bench.scripted(declare, |manifests: &Manifests, _, pass| {
        Box::pin(manifests.apply(pass, manifests.set()))
    });
    let (_operator, most) = at_a_distance(&bench, operator).await?;
    bench.reach("a", json!({}), "True").await?;
    assert!(most.load(Ordering::SeqCst) >= 8);
    Ok(())
}

#[tokio::test]
async fn slow_children_keep_no_other_waiting_and_are_named() -> Result<()> {
    let bench = Bench::new().await?;
    let timeout = Duration::from_secs(5);
    let _operator = bench.start(|setup| usual(setup.timeout(timeout)), batch).await?;
    bench.faults.stall("slow");
    let children = [names("slow", 20), names("well", 1)].concat();
    let widget = bench.reach("a", json!({"children": children}), "Timeout").await?;
    assert!(bench.get::<ConfigMap>("well-0").await?.is_some());
    let said = message(&widget, "Ready");
    assert!(said.contains("/slow-0 and 19 more"), "{said}");
    Ok(())
}

#[tokio::test]
async fn a_pass_that_makes_progress_does_not_time_out_and_one_that_repeats_itself_does() -> Result<()> {
    let bench = Bench::new().await?;
    let timeout = Duration::from_secs(4);
    let started = bench.start(
        |setup| usual(setup.timeout(timeout)),
        |handles, widget, pass| {
            Box::pin(async move {
                for name in &widget.spec.children {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                    handles.maps.apply(pass, config_map(name, 0)).await?;
                }
                Ok(Outcome::done())
            })
        },
    );
    let _operator = started.await?;
    bench.set("b", json!({"children": vec!["same"; 1000]})).await?;
    let widget = bench.set("a", json!({"children": names("c", 10)})).await?;
    let has_ended = |it: &Widget| json!(it.status)["observedGeneration"] == json!(widget.metadata.generation);
    assert_eq!(message(&bench.wait_for("a", has_ended).await?, "Ready"), "");
    bench.wait_condition::<Widget>("b", "Ready", "Timeout").await.map(drop)
}
