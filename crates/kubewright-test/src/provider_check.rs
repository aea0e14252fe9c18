//! Tests what the framework relies on in an author's provider.

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use kubewright::outside::{Diff, Found, FoundBy, Phase, Provider, Which};
use tokio::time::{Instant, sleep};

use crate::Result;

/// A creation is cut off at no more of its waits than this.
const CUTS: usize = 40;
const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// Checks a [`Provider`] against its real system or a fake, with no cluster. It creates resources, and deletes them again.
///
/// - Nothing differs after a `create` or an `update`, and `compare` tells the two specs apart.
/// - A resource is found without its ID, in the way that `FOUND_BY` says, and from another cluster too.
/// - A `create` that is cut off at any of its waits leaves nothing that cannot be found, and told to be ours.
/// - A second `create` does not take what is there, and a second `delete` succeeds.
///
/// ```no_run
/// # use kubewright::outside::Provider;
/// # async fn test(storage: impl Provider<bool>) -> kubewright_test::Result<()> {
/// kubewright_test::ProviderCheck::new(&storage).run(&false, &true).await
/// # }
/// ```
#[must_use]
pub struct ProviderCheck<'a, C> {
    client: &'a C,
    settling: Duration,
}

impl<'a, C> ProviderCheck<'a, C> {
    /// `client` must be for an account in which tests may create things.
    pub fn new(client: &'a C) -> Self {
        Self {
            client,
            settling: Duration::from_millis(500),
        }
    }

    /// The longest that the system takes to show a write. The default is half a second.
    pub fn settling(mut self, settling: Duration) -> Self {
        self.settling = settling;
        self
    }

    /// The two specs must have the same name, and differ in fields that `update` can change.
    pub async fn run<Spec>(self, first: &Spec, second: &Spec) -> Result<()>
    where
        C: Provider<Spec>,
    {
        let name = C::name(first).map(str::to_owned);
        ensure!(
            C::name(second) == name.as_deref(),
            "the two specs must have the same name"
        );
        ensure!(
            C::FOUND_BY != FoundBy::Name || name.is_some(),
            "with `FoundBy::Name`, `name` must give one"
        );
        let mut which = Which {
            id: None,
            name,
            token: token(),
            mark: format!("check/check/checks/{:08x}/sort/child@first", fastrand::u32(..)),
        };
        ensure!(
            self.find(&which).await?.is_empty(),
            "`find` gives a resource before any was created"
        );
        let checked = self.check_life(&mut which, first, second).await;
        let removed = self.remove(&which).await;
        checked.and(removed)?;
        if C::FOUND_BY != FoundBy::Never {
            for waits in 1..=CUTS {
                let which = Which {
                    id: None,
                    token: token(),
                    ..which.clone()
                };
                let was_cut = self.check_cut_creation(&which, first, waits).await;
                let removed = self.remove(&which).await;
                if !removed.and(was_cut)? {
                    break;
                }
            }
        }
        Ok(())
    }

    async fn check_life<Spec>(&self, which: &mut Which, first: &Spec, second: &Spec) -> Result<()>
    where
        C: Provider<Spec>,
    {
        let id = called("create", self.client.create(first, which).await)?;
        which.id = Some(id.clone());
        let mut found = self.wait_for(which, "after `create`", |_| Ok(())).await?;
        // A creation may leave some of the work to the update that follows it.
        if !differences::<C, _>(first, &found).is_empty() {
            called("update", self.client.update(&found, first, which).await)?;
        }
        found = self.wait_until_it_is(first, which, "after `create`").await?;
        ensure!(
            !differences::<C, _>(second, &found).is_empty(),
            "`compare` sees no difference between the two specs"
        );
        if C::FOUND_BY != FoundBy::Never {
            let lost = Which {
                id: None,
                name: which.name.clone().filter(|_| C::FOUND_BY == FoundBy::Name),
                mark: format!("{}@second", which.owner()),
                token: if C::FOUND_BY == FoundBy::Token {
                    which.token.clone()
                } else {
                    token()
                },
            };
            let again = self.wait_for(&lost, "without its ID", |_| Ok(())).await?;
            ensure!(
                again.id == id,
                "`create` gave the ID {id}, and `find` gives {}",
                again.id
            );
        }
        if C::FOUND_BY == FoundBy::Name {
            let rival = Which {
                id: None,
                token: token(),
                ..which.clone()
            };
            let is_refused = self
                .client
                .create(first, &rival)
                .await
                .is_err_and(|error| error.is_terminal());
            ensure!(is_refused, "`create` must give a terminal error if the name is taken");
        }
        which.mark = format!("{}@second", which.owner());
        called("update", self.client.update(&found, second, which).await)?;
        found = self.wait_until_it_is(second, which, "after `update`").await?;
        ensure!(found.id == id, "`update` has replaced {id} with {}", found.id);
        called("delete", self.client.delete(&found).await)?;
        self.wait_until_gone(which).await?;
        called("a second delete", self.client.delete(&found).await)
    }

    /// Returns false if `create` ends before it has waited so often.
    async fn check_cut_creation<Spec>(&self, which: &Which, spec: &Spec, mut waits: usize) -> Result<bool>
    where
        C: Provider<Spec>,
    {
        let when = format!("after a `create` that was cut off at its wait number {waits}");
        let ended = {
            let mut creating = pin!(self.client.create(spec, which));
            let cut_off = std::future::poll_fn(|context| match creating.as_mut().poll(context) {
                Poll::Pending if waits > 1 => {
                    waits -= 1;
                    Poll::Pending
                }
                Poll::Pending => Poll::Ready(None),
                Poll::Ready(ended) => Poll::Ready(Some(ended)),
            });
            cut_off.await
        };
        sleep(self.settling).await;
        for found in self.find(which).await? {
            has_the_mark::<C, _>(&found, which).context(when.clone())?;
        }
        let was_cut = ended.is_none();
        called("create", ended.transpose())?;
        Ok(was_cut)
    }

    async fn find<Spec>(&self, which: &Which) -> Result<Vec<Found<C::State>>>
    where
        C: Provider<Spec>,
    {
        called("find", self.client.find(which).await)
    }

    async fn wait_until_it_is<Spec>(&self, spec: &Spec, which: &Which, when: &str) -> Result<Found<C::State>>
    where
        C: Provider<Spec>,
    {
        let is_right = |found: &Found<C::State>| {
            let lines = differences::<C, _>(spec, found);
            ensure!(
                lines.is_empty(),
                "it differs, and so would be updated for ever: {}",
                lines.join(", ")
            );
            has_the_mark::<C, _>(found, which)
        };
        self.wait_for(which, when, is_right).await
    }

    /// A resource that is busy gets as long as it says that it needs.
    async fn wait_for<Spec>(
        &self,
        which: &Which,
        when: &str,
        is_right: impl Fn(&Found<C::State>) -> Result<()>,
    ) -> Result<Found<C::State>>
    where
        C: Provider<Spec>,
    {
        let mut since = Instant::now();
        loop {
            let mut all = self.find(which).await?;
            all.dedup_by(|a, b| a.id == b.id);
            ensure!(all.len() < 2, "{when}, `find` gives {} resources", all.len());
            let problem = match all.pop() {
                None => anyhow!("`find` does not find it"),
                Some(Found {
                    phase: Phase::Failed(why),
                    ..
                }) => bail!("{when}, it has failed: {why}"),
                Some(Found {
                    phase: Phase::Busy(why),
                    ..
                }) => {
                    since = Instant::now();
                    anyhow!(why)
                }
                Some(found) => match is_right(&found) {
                    Ok(()) => return Ok(found),
                    Err(problem) => problem,
                },
            };
            ensure!(since.elapsed() <= self.settling, "{when}, {problem}");
            sleep(LOOK_AGAIN).await;
        }
    }

    async fn wait_until_gone<Spec>(&self, which: &Which) -> Result<()>
    where
        C: Provider<Spec>,
    {
        let mut since = Instant::now();
        while let Some(found) = self.find(which).await?.pop() {
            if let Phase::Busy(_) = found.phase {
                since = Instant::now();
            }
            ensure!(
                since.elapsed() <= self.settling,
                "after `delete`, `find` still gives {}",
                found.id
            );
            sleep(LOOK_AGAIN).await;
        }
        Ok(())
    }

    async fn remove<Spec>(&self, which: &Which) -> Result<()>
    where
        C: Provider<Spec>,
    {
        for found in self.find(which).await? {
            called("delete", self.client.delete(&found).await)?;
        }
        self.wait_until_gone(which).await
    }
}

fn token() -> String {
    format!("{:032x}", fastrand::u128(..))
}

fn called<T>(name: &str, result: kubewright::Result<T>) -> Result<T> {
    result.map_err(|error| anyhow!("{name} failed: {error}"))
}

fn differences<C: Provider<Spec>, Spec>(spec: &Spec, found: &Found<C::State>) -> Vec<String> {
    let mut diff = Diff::default();
    C::compare(spec, &found.state, &mut diff);
    diff.lines()
}

fn has_the_mark<C: Provider<Spec>, Spec>(found: &Found<C::State>, which: &Which) -> Result<()> {
    ensure!(
        C::FOUND_BY != FoundBy::Mark || found.mark.as_ref() == Some(&which.mark),
        "{} has the mark {:?} in place of ours, so it would count as a stranger's",
        found.id,
        found.mark
    );
    Ok(())
}
