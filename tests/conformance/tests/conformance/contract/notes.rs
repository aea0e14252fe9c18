//! Notes belong to one Target, and last as long as it does.

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kubewright::kit::{Component, Jobs, container};
use kubewright::{Notes, Operator, Outcome, Setup};
use kubewright_test::Result;
use serde_json::{Value, json};

use super::scene::*;
use crate::bench::*;
use crate::kit::simulated_bench;

/// It notes the first `spec.n` that it sees, and the highest, and reports both in the status.
fn operator(bench: &Bench) -> Operator {
    let declare = |setup: &mut Setup<_>| (setup.notes(), usual(setup));
    bench.scripted(declare, |(notes, usual): &(Notes, Usual), widget, pass| {
        Box::pin(async move {
            let n = widget.spec.n.to_string();
            let first = notes.get(pass, "first").unwrap_or(n.clone());
            let highest = notes.get(pass, "highest").unwrap_or_default().max(n);
            notes.set(pass, "first", Some(&first)).await?;
            notes.set(pass, "highest", Some(&highest)).await?;
            usual
                .status
                .update(pass, |status| status.note = Some(format!("{first} {highest}")));
            Ok(Outcome::done())
        })
    })
}

fn noted(widget: &Widget) -> String {
    widget.status.as_ref().unwrap().note.clone().unwrap()
}

#[tokio::test]
async fn notes_survive_a_replacement_and_an_undo_and_can_still_be_edited() -> Result<()> {
    let bench = Bench::new().await?;
    let mut running = bench.launch(operator(&bench)).start().await?;
    let early = bench.reach("a", json!({"n": 1}), "True").await?;
    bench.reach("a", json!({"n": 5}), "True").await?;
    running.stop().await?;
    bench.replace_from_file("a", json!({"n": 2})).await?;
    let _running = bench.launch(operator(&bench)).start().await?;
    let replaced: Widget = bench.wait_ready("a").await?;
    assert_eq!(noted(&replaced), "1 5");
    assert_eq!(replaced.annotations()["test.example.com/note.first"], "1");

    // `kubectl rollout undo` gives a Deployment the annotations that it had earlier.
    let undo = json!({"metadata": {"annotations": early.annotations()}, "spec": {"n": 3}});
    bench.patch::<Widget>("a", undo).await?;
    assert_eq!(noted(&bench.wait_ready("a").await?), "1 5");

    let edit = json!({"metadata": {"annotations": {"test.example.com/note.first": "9"}}, "spec": {"n": 4}});
    bench.patch::<Widget>("a", edit).await?;
    assert_eq!(noted(&bench.wait_ready("a").await?), "9 5");
    bench.replace_from_file("a", json!({"n": 2})).await?;
    assert_eq!(noted(&bench.wait_ready("a").await?), "9 5");
    Ok(())
}

#[tokio::test]
async fn notes_go_with_a_restore_and_not_to_a_copy_or_a_new_target() -> Result<()> {
    let bench = Bench::new().await?;
    let far = bench.cluster.sandbox().await?;
    let launch = bench
        .launch(operator(&bench))
        .flag(format!("--namespace={}", far.name()));
    let running = launch.start().await?;
    let saved = exported(&json!(bench.reach("a", json!({"n": 1}), "True").await?));
    let create = async |metadata: Value| {
        let sandbox = if metadata["namespace"].is_null() {
            &bench.sandbox
        } else {
            &far
        };
        let created = with(&saved, json!({"metadata": metadata, "spec": {"n": 2}}));
        let name = bench.create_as("them", &created).await?["metadata"]["name"].take();
        let widget: Widget = sandbox.wait_ready(name.as_str().unwrap()).await?;
        sandbox.delete::<Widget>(name.as_str().unwrap()).await?;
        anyhow::Ok(noted(&widget))
    };
    assert_eq!(create(json!({"name": "copy"})).await?, "2 2");
    assert_eq!(create(json!({"namespace": far.name()})).await?, "2 2");
    let cloned = json!({"namespace": far.name(), "labels": {"velero.io/restore-name": "clone"}});
    assert_eq!(create(cloned).await?, "1 2");

    bench.delete::<Widget>("a").await?;
    assert_eq!(create(json!({"annotations": null})).await?, "2 2");
    assert_eq!(create(json!({})).await?, "1 2");
    // Each namespace has a watch of its own, and the original has to be seen to go.
    bench.wait_until_idle(&running).await?;
    assert_eq!(create(json!({"namespace": far.name()})).await?, "1 2");
    Ok(())
}

#[tokio::test]
async fn the_notes_of_jobs_do_not_pile_up_and_an_earlier_job_is_still_not_repeated() -> Result<()> {
    let bench = simulated_bench().await?;
    let declare = |setup: &mut Setup<_>| (Jobs::new(setup), usual(setup));
    let started = bench.start(declare, |(jobs, _): &(Jobs, Usual), widget, pass| {
        Box::pin(async move {
            let part = Component::new(widget, "db").part(&format!("migrate-{}", widget.spec.n));
            jobs.run_once(pass, part.job(part.pod([container("main", "db:1")])))
                .await
        })
    });
    let operator = started.await?;
    for n in [1, 2, 3, 1] {
        let widget = bench.reach("a", json!({"n": n}), "True").await?;
        let notes = Vec::from_iter(widget.annotations().keys().filter(|name| name.contains("/note.")));
        assert_eq!(notes, [&format!("{DOMAIN}/note.job.a-migrate-{n}")]);
    }
    bench.wait_gone::<Job>("a-migrate-3").await?;
    assert_eq!(
        writes(&operator, "jobs")
            .iter()
            .filter(|it| it.ends_with("201"))
            .count(),
        3
    );
    Ok(())
}
