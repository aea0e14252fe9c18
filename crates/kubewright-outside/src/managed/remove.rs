//! Deletes the resources that are no longer declared, or lets them go.

use futures::future::BoxFuture;
use kubewright_internal::outside::policy_annotation;
use kubewright_runtime::internal::{DeclaredNotes, OutsideChildren, PassExtensions};
use kubewright_runtime::{Error, Pass, Result};

use super::apply::BUSY_POLL;
use super::child::{OutsideChild, record_in};
use super::sort::Sort;
use crate::decide::ownership::{Next, Obstacle, Whose};
use crate::decide::wishes::{Adoption, Policy};
use crate::provider::{Found, Phase, Provider};
use crate::uses;

impl<T: 'static, C: Provider<Spec>, Spec: Sync + 'static> OutsideChildren<T> for Sort<C, Spec> {
    fn prune<'a>(&'a self, pass: &'a Pass<T>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if C::HOLDS_DATA {
                return keep_undeclared(self, pass).await;
            }
            remove_undeclared(self, pass, false).await
        })
    }

    fn clean_up<'a>(&'a self, pass: &'a Pass<T>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if let Some(finalizer) = uses::holder(&pass.metadata()) {
                let message =
                    format!("it is still in use, so the finalizer {finalizer} holds it; the Event InUse says by what");
                return Err(Error::waiting("InUse", message));
            }
            let must_stay = pass.is_orphaning() || self.is_losing_its_crd(pass).await?;
            remove_undeclared(self, pass, must_stay).await
        })
    }
}

async fn remove_undeclared<T, C: Provider<Spec>, Spec>(
    sort: &Sort<C, Spec>,
    pass: &Pass<T>,
    must_stay: bool,
) -> Result<()> {
    let mut first_failure = Ok(());
    // One that takes long must not keep the others from starting.
    for note in sort.notes.not_kept(pass, &sort.note_prefix()) {
        first_failure = first_failure.and(remove(sort, pass, &note, must_stay).await);
    }
    first_failure
}

/// Data is never deleted by omission, as after an early return or a rollback. The note stays, so the resource can still go with its Target.
async fn keep_undeclared<T, C: Provider<Spec>, Spec>(sort: &Sort<C, Spec>, pass: &Pass<T>) -> Result<()> {
    for note in sort.notes.not_kept(pass, &sort.note_prefix()) {
        let Some(record) = record_in(sort, pass, &note)? else {
            continue;
        };
        // This holds the account's Secret for that deletion.
        if sort.policy(pass)? == Policy::Manage {
            sort.accounts.hold(pass, record.secret.as_deref()).await;
        }
        if !pass.is_background() {
            let why = format!(
                "the {} {} is no longer declared, and stays, as it holds data",
                sort.name, record.child
            );
            pass.event("ChildKept", why);
        }
    }
    Ok(())
}

/// Deletes the resource of this note, or lets it go, as the policy says.
pub(super) async fn remove<T, C: Provider<Spec>, Spec>(
    sort: &Sort<C, Spec>,
    pass: &Pass<T>,
    note: &str,
    must_stay: bool,
) -> Result<()> {
    if must_stay || sort.policy(pass)? != Policy::Manage {
        return let_go(sort, pass, note).await;
    }
    delete(sort, pass, note).await.map_err(|error| {
        let retain = sort.annotate_command(pass, &format!("{}=retain", policy_annotation(&sort.domain)));
        error.adding(format!("to go on without deleting the {}, run {retain}", sort.name))
    })
}

async fn let_go<T, C: Provider<Spec>, Spec>(sort: &Sort<C, Spec>, pass: &Pass<T>, note: &str) -> Result<()> {
    if let Ok(Some(record)) = record_in(sort, pass, note) {
        pass.event(
            "Retained",
            format!("the {} {} is left as it is", sort.name, record.child),
        );
        sort.fights.lock().end(&sort.mark(pass, &record.child, &record.cluster));
    }
    Ok(sort.notes.set(pass, note, None).await?)
}

async fn delete<T, C: Provider<Spec>, Spec>(sort: &Sort<C, Spec>, pass: &Pass<T>, note: &str) -> Result<()> {
    let Some(record) = record_in(sort, pass, note)? else {
        return Ok(());
    };
    pass.poll_every(sort.accounts.limits().poll);
    let account = sort.accounts.noted(pass, record.secret.as_deref()).await?;
    let turn = account.turn(pass).await?;
    let mut child = OutsideChild::new(sort, pass, &turn, &record.child, note).await?;
    let deleted = child.delete().await;
    deleted.map_err(|error| turn.for_pass(pass, error))?;
    sort.fights.lock().end(&child.which.mark);
    child.store(None).await
}

impl<T, C: Provider<Spec>, Spec> OutsideChild<'_, T, C, Spec> {
    /// It succeeds once nothing of ours is there.
    async fn delete(&mut self) -> Result<()> {
        let found = self.find().await?;
        match self.facts(Adoption::default()).next(&found) {
            Next::Keep(_) | Next::Stop(Obstacle::Duplicates(_)) => {}
            Next::Missing => return self.settle().await,
            Next::Stop(obstacle @ (Obstacle::OtherAccount(_) | Obstacle::CreationUnknown)) => {
                return Err(self.stopped_by(obstacle));
            }
            Next::Stop(Obstacle::Stranger(id)) if self.which.id.as_ref() == Some(&id) => {
                let note = format!(
                    "{id} is left as it is, since nothing shows any more that it is the {}",
                    self.title()
                );
                self.pass.warning("NotOwned", note);
                return Ok(());
            }
            Next::Stop(_) | Next::Create | Next::TakeOver(_) => return Ok(()),
        }
        for one in self.ours(found).iter().filter(|it| !matches!(it.phase, Phase::Busy(_))) {
            let description = format!("delete the {}\nits ID is {}", self.title(), one.id);
            let deleting = self.turn.call(self.turn.client.delete(one));
            self.pass.deleting_effect(&description, deleting).await?;
            self.pass
                .event("Deleted", format!("deleted the {}, which was {}", self.title(), one.id));
            if self.pass.is_dry_run() {
                return Ok(());
            }
        }
        if self.ours(self.find().await?).is_empty() {
            return Ok(());
        }
        let message = format!("the {} is still being deleted", self.title());
        Err(Error::waiting("Deleting", message).retry_after(BUSY_POLL))
    }

    fn ours(&self, mut found: Vec<Found<C::State>>) -> Vec<Found<C::State>> {
        let facts = self.facts(Adoption::default());
        found.retain(|it| facts.whose(it) == Whose::Ours);
        found
    }
}
