//! Exactly one, whatever goes wrong. And the tools that show when it is not.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::CustomResourceExt;
use kubewright::outside::{Client, Diff, Found, FoundBy, Provider, Which};
use kubewright::{Outcome, Pass, Setup};
use kubewright_test::{Cluster, Explore, ProviderCheck, Sweep};
use parking_lot::Mutex;

use super::*;

fn unpolled<const BY: u8>() -> Operator {
    things::<BY>(
        Operator::new("things", DOMAIN),
        quick(Duration::from_secs(3600)),
        ManagedOptions::default(),
    )
}

async fn own_cluster() -> Result<Cluster> {
    let cluster = Cluster::start().await?;
    cluster.install_crds([Widget::crd()]).await?;
    Ok(cluster)
}

async fn sweep<const BY: u8>(mood: Mood) -> Result<()> {
    let sweep = Sweep::new(&own_cluster().await?, unpolled::<BY>)
        .outside(|namespace| Service::named(namespace).sizes_in(namespace));
    let prelude = async |sandbox: &Sandbox| {
        log_in(sandbox, "login", sandbox.name()).await?.0.lock().mood = mood;
        sandbox.apply(&Widget::new("a", from(spec(1, &[])))).await?;
        sandbox.wait_ready::<Widget>("a").await.map(drop)
    };
    let scenario = async |sandbox: &Sandbox| {
        let child = if BY == NAME { "named" } else { "x" };
        sandbox.apply(&Widget::new("a", from(spec(1, &[child])))).await?;
        sandbox.wait_ready::<Widget>("a").await?;
        let writes = Service::named(sandbox.name()).take_writes();
        Ok(ensure!(writes == ["create t1"], "{writes:?}"))
    };
    sweep.run_after(prelude, scenario).await
}

#[tokio::test]
async fn sweep_of_a_marked_resource_that_is_created_late() -> Result<()> {
    sweep::<MARK>(Mood::Late).await
}

#[tokio::test]
#[ignore = "it has eleven sweeps; `.ci/run --all` has it"]
async fn sweep_of_each_way_to_be_found_after_any_fault() -> Result<()> {
    for mood in [Mood::Sound, Mood::Late, Mood::Stale, Mood::Busy] {
        if mood != Mood::Late {
            sweep::<MARK>(mood).await?;
        }
        sweep::<NAME>(mood).await?;
        sweep::<TOKEN>(mood).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_late_or_unseen_creation_is_made_once_and_is_not_leaked_by_a_prompt_deletion() -> Result<()> {
    async fn check<const BY: u8>() -> Result<()> {
        let bench = Bench::new().await?;
        let operator = things::<BY>(bench.operator(), quick(POLL), ManagedOptions::default());
        let _operator = bench.launch(operator).start().await?;
        let service = log_in(&bench, "login", bench.name()).await?;
        let spec = spec(1, &[if BY == NAME { "named" } else { "x" }]);
        for mood in [Mood::Late, Mood::Stale, Mood::Busy] {
            service.0.lock().mood = mood;
            for is_prompt in [false, mood != Mood::Busy] {
                bench.set("a", spec.clone()).await?;
                bench.wait_for("a", |it: &Widget| it.status.is_some()).await?;
                if !is_prompt {
                    bench.wait_ready::<Widget>("a").await?;
                }
                bench.delete::<Widget>("a").await?;
                bench.wait_gone::<Widget>("a").await?;
                let writes = service.take_writes();
                ensure!(
                    writes.len() == 2 && service.ids().is_empty(),
                    "{BY} {mood:?} {is_prompt}: {writes:?}"
                );
            }
        }
        Ok(())
    }
    tokio::try_join!(check::<MARK>(), check::<NAME>(), check::<TOKEN>()).map(drop)
}

type Made = Arc<Mutex<BTreeSet<(String, &'static str)>>>;

async fn drop_the_database(script: &Script<Made>, _: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
    let own = |what| (pass.key().namespace().unwrap().to_owned(), what);
    let mut made = script.handles.lock();
    if made.remove(&own("comment")) {
        made.remove(&own("database"));
    }
    Ok(Outcome::done())
}

#[tokio::test]
async fn sweep_finds_a_leak_between_two_statements() -> Result<()> {
    let made = Made::default();
    let (written, seen) = (made.clone(), made.clone());
    let operator = move || {
        let declare = |setup: &mut Setup<Script<Made>>| {
            setup.finalizer("database", drop_the_database).status::<WidgetStatus>();
            written.clone()
        };
        script(Operator::new("leaky", DOMAIN), declare, |made, _, pass| {
            Box::pin(async move {
                let own = |what| (pass.key().namespace().unwrap().to_owned(), what);
                if !made.lock().contains(&own("database")) {
                    for what in ["database", "comment"] {
                        pass.effect(what, async { Ok(made.lock().insert(own(what))) }).await?;
                    }
                }
                Ok(Outcome::done())
            })
        })
    };
    let sweep = Sweep::new(&own_cluster().await?, operator)
        .patience(Duration::from_secs(5))
        .outside(move |namespace| json!(seen.lock().iter().filter(|it| it.0 == namespace).count()));
    let swept = sweep.run(async |sandbox| {
        sandbox.apply(&Widget::new("a", WidgetSpec::default())).await?;
        sandbox.wait_ready::<Widget>("a").await.map(drop)
    });
    let failure = format!("{:#}", swept.await.unwrap_err());
    assert!(failure.contains("the outside write of a: "), "{failure}");
    Ok(())
}

#[tokio::test]
async fn explore_knows_that_a_deletion_can_wait_for_a_user() -> Result<()> {
    let operator = || {
        let declare = |setup: &mut Setup<_>| (kubewright::outside::Uses::<Widget>::new(setup), usual(setup));
        script(Operator::new("users", DOMAIN), declare, |(widgets, _), widget, pass| {
            Box::pin(async move {
                for name in &widget.spec.children {
                    widgets.get(pass, name).await?;
                }
                Ok(Outcome::done())
            })
        })
    };
    let samples = [("base", spec(1, &[])), ("user", spec(1, &["base"]))]
        .map(|(name, spec)| json!(Widget::new(name, from(spec))).to_string());
    let explore = Explore::new(&own_cluster().await?, operator).sample(&samples.join("\n---\n"));
    explore.replay(r#"{"do":"delete","object":"Widget base"}"#).await
}

/// It gives a thing its mark in a second request.
struct TwoSteps(Fake<MARK>);

impl Client for TwoSteps {
    fn account(&self) -> &str {
        self.0.account()
    }
}

impl Provider<Wanted> for TwoSteps {
    type State = u32;
    const FOUND_BY: FoundBy = FoundBy::Mark;
    const HOLDS_DATA: bool = false;

    fn name(wanted: &Wanted) -> Option<&str> {
        wanted.name.as_deref()
    }

    async fn find(&self, which: &Which) -> kubewright::Result<Vec<Found<u32>>> {
        Provider::<Wanted>::find(&self.0, which).await
    }

    fn compare(wanted: &Wanted, size: &u32, diff: &mut Diff) {
        Fake::<MARK>::compare(wanted, size, diff);
    }

    async fn create(&self, wanted: &Wanted, which: &Which) -> kubewright::Result<String> {
        let unmarked = Which {
            mark: "no/mark".into(),
            ..which.clone()
        };
        let id = self.0.create(wanted, &unmarked).await?;
        tokio::task::yield_now().await;
        self.0.update(&Found::new(&id, None, 0), wanted, which).await?;
        Ok(id)
    }

    async fn update(&self, found: &Found<u32>, wanted: &Wanted, which: &Which) -> kubewright::Result<()> {
        self.0.update(found, wanted, which).await
    }

    async fn delete(&self, found: &Found<u32>) -> kubewright::Result<()> {
        Provider::<Wanted>::delete(&self.0, found).await
    }
}

#[tokio::test(start_paused = true)]
async fn the_provider_check_passes_sound_providers_and_no_others() -> Result<()> {
    fn fake<const BY: u8>(mood: Mood) -> Fake<BY> {
        let service = Service::default();
        service.0.lock().mood = mood;
        Fake {
            account: String::new(),
            service,
        }
    }
    async fn check(provider: impl Provider<Wanted>, name: Option<&str>) -> Result<()> {
        let [first, second] = [2, 3].map(|size| Wanted {
            name: name.map(str::to_owned),
            size,
        });
        ProviderCheck::new(&provider).run(&first, &second).await
    }
    check(fake::<MARK>(Mood::Sound), None).await?;
    check(fake::<NAME>(Mood::Sound), Some("a")).await?;
    check(fake::<TOKEN>(Mood::Sound), None).await?;
    check(fake::<NEVER>(Mood::Sound), None).await?;
    let endless = check(fake::<MARK>(Mood::Rounding), None).await.unwrap_err();
    assert!(
        endless.to_string().contains("updated for ever: size: 4 -> 3"),
        "{endless}"
    );
    let leaky = check(TwoSteps(fake(Mood::Sound)), Some("a")).await.unwrap_err();
    assert!(leaky.to_string().contains("cut off"), "{leaky}");
    Ok(())
}
