//! The fault sweep finds planted bugs, and passes their corrections.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kubewright::{Direct, Operator, Outcome, Pass};
use kubewright_test::{Result, Sweep};
use parking_lot::Mutex;
use serde_json::json;

use crate::bench::*;

/// An outside system: the namespace of each thing that was created in it.
type Cloud = Arc<Mutex<Vec<String>>>;

struct Handles {
    usual: Usual,
    direct: Direct<ConfigMap>,
    cloud: Cloud,
    bug: &'static str,
}

fn reconcile<'a>(
    Handles {
        usual,
        direct,
        cloud,
        bug,
    }: &'a Handles,
    widget: &'a Widget,
    pass: &'a Pass<Widget>,
) -> Step<'a> {
    Box::pin(async move {
        let namespace = widget.namespace().unwrap();
        let exists = match *bug {
            "trusts its status" => widget.status.as_ref().is_some_and(|status| status.note.is_some()),
            _ => cloud.lock().contains(&namespace),
        };
        cloud.lock().extend((!exists).then(|| namespace.clone()));
        let note = if *bug == "timestamp" {
            // The pass is silent for longer than a sweep would take silence to mean that all is done.
            tokio::time::sleep(Duration::from_secs(3)).await;
            format!("{:?}", std::time::SystemTime::now())
        } else {
            "created".to_owned()
        };
        usual.status.update(pass, |status| status.note = Some(note));
        let name = if *bug == "random name" {
            format!("c{}", fastrand::u32(..))
        } else {
            "c".to_owned()
        };
        usual.maps.apply(pass, config_map(&name, 0)).await?;
        let api = direct.namespaced(pass, &namespace);
        if *bug == "runs twice" && widget.status.as_ref().is_none_or(|status| status.note.is_none()) {
            let job = api.create(&Default::default(), &config_map("job", 0)).await;
            api.delete("job", &Default::default()).await?;
            job?;
        }
        if api.get_opt("unowned").await?.is_none() {
            api.create(&Default::default(), &config_map("unowned", 0)).await?;
        }
        Ok(Outcome::done())
    })
}

async fn cleanup(script: &Script<Handles>, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
    let (Handles { direct, cloud, bug, .. }, namespace) = (&script.handles, widget.namespace().unwrap());
    cloud.lock().retain(|other| *other != namespace);
    match direct
        .namespaced(pass, &namespace)
        .delete("unowned", &Default::default())
        .await
    {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Outcome::done()),
        Err(error) if *bug != "releases early" => Err(error.into()),
        _ => Ok(Outcome::done()),
    }
}

/// On a cluster of its own, since the clean run watches every namespace.
async fn sweep(cluster: &kubewright_test::Cluster, bug: &'static str) -> Result<()> {
    let cloud = Cloud::default();
    let observed = cloud.clone();
    let operator = move || {
        let declare = |setup: &mut kubewright::Setup<_>| {
            let usual = usual(setup.finalizer("cloud", cleanup));
            let direct = setup.direct(["create", "delete", "get"]);
            Handles {
                usual,
                direct,
                cloud: cloud.clone(),
                bug,
            }
        };
        script(Operator::new("planted", DOMAIN).crd::<Widget>(), declare, reconcile)
    };
    let sweep = Sweep::new(cluster, operator)
        .outside(move |namespace| json!(observed.lock().iter().filter(|it| *it == namespace).count()));
    let sweep = if bug == "none" {
        sweep
    } else {
        sweep.patience(Duration::from_secs(30))
    };
    let swept = sweep.run(async |sandbox| {
        sandbox.apply(&Widget::new("a", WidgetSpec::default())).await?;
        sandbox.wait_ready::<Widget>("a").await.map(drop)
    });
    swept.await
}

async fn finds(bug: &'static str, expected: &[&str]) -> Result<()> {
    let message = format!(
        "{:#}",
        sweep(&kubewright_test::Cluster::start().await?, bug).await.unwrap_err()
    );
    assert!(expected.iter().all(|part| message.contains(part)), "{message}");
    Ok(())
}

#[tokio::test]
async fn an_operator_with_no_planted_bug_passes() -> Result<()> {
    sweep(&kubewright_test::Cluster::start().await?, "none").await
}

#[tokio::test]
async fn trusting_the_status_is_found() -> Result<()> {
    finds(
        "trusts its status",
        &["with a crash", "outside is 2, and was 1", "KUBEWRIGHT_SWEEP='a crash"],
    )
    .await
}

#[tokio::test]
async fn a_random_name_is_found() -> Result<()> {
    finds("random name", &["a restart changes", "ConfigMap SANDBOX/c"]).await
}

#[tokio::test]
async fn a_timestamp_in_the_status_is_found_though_the_pass_is_slow() -> Result<()> {
    finds("timestamp", &["a restart changes", "Widget SANDBOX/a.status.note"]).await
}

#[tokio::test]
async fn work_that_runs_twice_is_found() -> Result<()> {
    finds("runs twice", &["configmaps/job are 2, and were 1 in the clean run"]).await
}

#[tokio::test]
async fn a_finalizer_that_is_released_early_is_found() -> Result<()> {
    finds(
        "releases early",
        &["for DELETE configmaps/unowned #1", "ConfigMap SANDBOX/unowned is extra"],
    )
    .await
}

#[tokio::test]
async fn a_prelude_gets_no_fault() -> Result<()> {
    let cluster = kubewright_test::Cluster::start().await?;
    // Each crash starts the operator again, which shows how many there were.
    let starts = Arc::new(Mutex::new(0));
    let counted = starts.clone();
    let operator = move || {
        *counted.lock() += 1;
        script(Operator::new("parts", DOMAIN).crd::<Widget>(), usual, declare_children)
    };
    let reach = async |sandbox: &kubewright_test::Sandbox, mode: &str| {
        let spec = from(json!({"children": ["x", "y", "z"], "mode": mode}));
        sandbox.apply(&Widget::new("a", spec)).await?;
        sandbox.wait_ready::<Widget>("a").await.map(drop)
    };
    let sweep = Sweep::new(&cluster, operator);
    sweep
        .run_after(async |it| reach(it, "old").await, async |it| reach(it, "new").await)
        .await?;
    // The second part has one write, of the status. So there are nine runs, two of them with a crash, beside the
    // description and the clean run with its restart.
    assert_eq!(*starts.lock(), 9 + 2 + 3);
    Ok(())
}
