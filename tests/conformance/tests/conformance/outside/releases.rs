//! Resources that hold data, under a build that does not declare them.

use kubewright::kit::SecretName;
use kubewright::outside::{Accounts, Clients, Diff, Found, FoundBy, Managed, Provider, Which};
use kubewright::{Outcome, Setup};

use super::*;

struct Precious(Wanted);

impl Provider<Precious> for Fake<MARK> {
    type State = u32;
    const FOUND_BY: FoundBy = FoundBy::Mark;
    const HOLDS_DATA: bool = true;

    async fn find(&self, which: &Which) -> kubewright::Result<Vec<Found<u32>>> {
        <Self as Provider<Wanted>>::find(self, which).await
    }

    fn compare(_: &Precious, _: &u32, _: &mut Diff) {}

    async fn create(&self, Precious(wanted): &Precious, which: &Which) -> kubewright::Result<String> {
        if wanted.size == 0 {
            return Err("it needs a size".into());
        }
        self.create(wanted, which).await
    }

    async fn update(&self, found: &Found<u32>, Precious(wanted): &Precious, which: &Which) -> kubewright::Result<()> {
        self.update(found, wanted, which).await
    }

    async fn delete(&self, found: &Found<u32>) -> kubewright::Result<()> {
        <Self as Provider<Wanted>>::delete(self, found).await
    }
}

type Handles = (Accounts<Fake<MARK>>, Managed<Fake<MARK>, Precious>, Usual);

/// A child whose name begins with a dash is deleted.
async fn start_with_data(bench: &Bench, settling: Duration) -> Result<Running> {
    let declare = move |setup: &mut Setup<_>| {
        let accounts = Accounts::new(
            setup,
            &Clients::from_secrets(kubewright::outside::Limits {
                settling,
                ..quick(POLL)
            }),
        );
        let managed = Managed::new(setup, "store", &accounts);
        (accounts, managed, usual(setup))
    };
    let started = bench.start(declare, |(accounts, managed, _): &Handles, widget, pass| {
        Box::pin(async move {
            for child in &widget.spec.children {
                let account = accounts.get(pass, &SecretName::new("login")).await?;
                let wanted = Precious(Wanted {
                    name: None,
                    size: widget.spec.n,
                });
                match child.strip_prefix('-') {
                    Some(child) => managed.delete(pass, child).await?,
                    None => drop(managed.apply(pass, &account, child, &wanted).await?),
                }
            }
            Ok(Outcome::done())
        })
    });
    started.await
}

#[tokio::test]
async fn data_goes_only_when_it_or_its_target_is_deleted() -> Result<()> {
    let bench = Bench::new().await?;
    let service = log_in(&bench, "login", bench.name()).await?;
    let _operator = start_with_data(&bench, POLL).await?;
    bench.reach("a", spec(1, &["x", "y"]), "True").await?;
    annotate(&bench, "a", "outside-policy", "manage").await?;
    bench.reach("a", spec(1, &[]), "True").await?;
    bench.wait_event("a", "the store y is no longer declared").await?;
    assert_eq!(service.ids(), ["t1", "t2"]);
    bench.delete::<Secret>("login").await?;
    bench.wait_event("login", "the Widget a still uses it").await?;
    bench.reach("a", spec(1, &["-x"]), "True").await?;
    assert_eq!(service.ids(), ["t2"]);
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    assert!(service.ids().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_release_cleans_up_what_the_one_before_it_did_not_know() -> Result<()> {
    let (bench, service, mut newer) = start().await?;
    bench.reach("a", spec(1, &["x"]), "True").await?;
    newer.stop().await?;
    bench.set("a", spec(2, &[])).await?;
    let mut older = start_with_data(&bench, POLL).await?;
    bench.wait_ready::<Widget>("a").await?;
    bench.delete::<Widget>("a").await?;
    bench.wait_condition::<Widget>("a", "Ready", "UnknownCleanup").await?;
    older.stop().await?;
    let _newer = bench.launch(polling(&bench)).start().await?;
    until(|| service.ids().is_empty()).await
}

#[tokio::test]
async fn ready_gives_the_error_of_a_creation_while_that_may_still_take_effect() -> Result<()> {
    let bench = Bench::new().await?;
    log_in(&bench, "login", bench.name()).await?;
    let _operator = start_with_data(&bench, Duration::from_secs(3600)).await?;
    bench.reach("a", spec(0, &["x"]), "False").await?;
    bench.wait_passes("a", |passes| passes.len() > 1).await?;
    annotate(&bench, "a", "poll", "now").await?;
    bench.wait_passes("a", |passes| passes.len() > 2).await?;
    assert!(message(&bench.get("a").await?.unwrap(), "Ready").contains("it needs a size"));
    Ok(())
}
