//! Makes one resource exist, as it is declared.

use std::time::Duration;

use kubewright_internal::outside::adopt_annotation;
use kubewright_runtime::internal::{DeclaredNotes, PassExtensions};
use kubewright_runtime::{Error, Pass, Result};

use super::child::OutsideChild;
use super::sort::Sort;
use crate::accounts::{Account, was_refused};
use crate::decide::ownership::{Next, Obstacle, Whose};
use crate::decide::record::Record;
use crate::decide::wishes::{Adoption, Policy};
use crate::diff::Diff;
use crate::digest;
use crate::provider::{Found, Phase, Provider};

/// How often a resource is looked at while it is about to change.
pub(super) const BUSY_POLL: Duration = Duration::from_secs(2);

type Applied<State> = Result<Found<Option<State>>>;

pub(super) async fn declare<T, C: Provider<Spec>, Spec>(
    sort: &Sort<C, Spec>,
    pass: &Pass<T>,
    account: &Account<C>,
    name: &str,
    spec: &Spec,
) -> Applied<C::State> {
    let note = sort.note_of(name);
    // From here on it is not pruned, whatever goes wrong.
    sort.notes.keep(pass, &note);
    pass.poll_every(sort.accounts.limits().poll);
    let policy = sort.policy(pass)?;
    let request = pass
        .metadata()
        .annotations
        .unwrap_or_default()
        .remove(&adopt_annotation(&sort.domain));
    let turn = account.turn(pass).await?;
    let mut apply = Apply {
        child: OutsideChild::new(sort, pass, &turn, name, &note).await?,
        spec,
        secret: account.secret.as_deref(),
        request: Adoption(request.as_deref()),
    };
    let applied = apply.run(policy).await;
    applied.map_err(|error| turn.for_pass(pass, error))
}

struct Apply<'a, T, C, Spec> {
    child: OutsideChild<'a, T, C, Spec>,
    spec: &'a Spec,
    secret: Option<&'a str>,
    /// The annotation, whether or not it has been dealt with.
    request: Adoption<'a>,
}

impl<T, C: Provider<Spec>, Spec> Apply<'_, T, C, Spec> {
    async fn run(&mut self, policy: Policy) -> Applied<C::State> {
        self.take_name()?;
        let dealt_with = self.child.record.as_ref().and_then(|it| it.adopted.clone());
        let is_open = policy == Policy::Observe || dealt_with != self.request.digest();
        let adoption = if is_open { self.request } else { Adoption::default() };
        let mut found = self.child.find().await?;
        if let Some(id) = adoption
            .id_for(&self.child.path())
            .filter(|_| found.is_empty() && self.child.may_adopt())
        {
            self.child.which.id = Some(id.to_owned());
            found = self.child.find().await?;
        }
        if policy == Policy::Observe {
            return self.observe(found);
        }
        match self.child.facts(adoption).next(&found) {
            Next::Keep(at) => self.keep(found.swap_remove(at)).await,
            Next::TakeOver(at) => self.take_over(found.swap_remove(at)).await,
            Next::Create => self.create().await,
            Next::Missing => {
                self.child.settle().await?;
                if let Some(id) = self.child.which.id.clone().filter(|_| C::HOLDS_DATA) {
                    return Err(self.child.stopped_by(Obstacle::Lost(id)));
                }
                self.forget_the_lost_one()?;
                self.create().await
            }
            Next::Stop(obstacle) => {
                // If that cluster deletes it, this one must not make another.
                if let (Obstacle::OtherCluster(cluster), Some(mut record)) = (&obstacle, self.child.record.clone()) {
                    record.cluster.clone_from(cluster);
                    self.child.store(Some(record)).await?;
                }
                Err(self.child.stopped_by(obstacle))
            }
        }
    }

    fn take_name(&mut self) -> Result<()> {
        let name = C::name(self.spec);
        if let Some(old) = self.child.which.name.as_deref().filter(|old| Some(*old) != name) {
            return Err(self.immutable(&[format!("its name is {old}")]));
        }
        self.child.which.name = name.map(str::to_owned);
        Ok(())
    }

    fn immutable(&self, lines: &[String]) -> Error {
        let message = format!(
            "the {} cannot be changed so: {}; undo the change",
            self.child.title(),
            lines.join(", ")
        );
        Error::terminal(message).reason("ImmutableField")
    }

    fn diff(&self, state: &C::State) -> Diff {
        let mut diff = Diff::default();
        C::compare(self.spec, state, &mut diff);
        diff
    }

    fn sent_secrets(&self) -> Option<String> {
        self.child.record.as_ref()?.secrets.clone()
    }

    /// Notes that the resource is ours, here and now.
    async fn note(&mut self, id: Option<&str>, secrets: Option<String>) -> Result<()> {
        let child = &mut self.child;
        child.which.id = id.map(str::to_owned);
        let record = Record {
            child: child.name.to_owned(),
            owner: digest::short(child.which.owner()),
            secret: self.secret.map(str::to_owned),
            account: child.account.clone(),
            cluster: child.cluster.to_owned(),
            name: child.which.name.clone(),
            token: child.which.token.clone(),
            id: child.which.id.clone(),
            absent_since: None,
            secrets,
            // A person may yet answer a creation that stays unknown with the same request.
            adopted: id.and(self.request.digest()),
        };
        child.store(Some(record)).await
    }

    fn observe(&self, found: Vec<Found<C::State>>) -> Applied<C::State> {
        let facts = self.child.facts(Adoption::default());
        let Some(mut found) = found.into_iter().min_by_key(|it| facts.whose(it) == Whose::Strangers) else {
            let message = format!(
                "the {} does not exist, and the policy is only to observe it",
                self.child.title()
            );
            return Err(Error::waiting("NotFound", message));
        };
        if facts.whose(&found) == Whose::Strangers && !facts.may_adopt {
            return Err(self.child.stopped_by(Obstacle::Stranger(found.id)));
        }
        let lines = self.diff(&found.state).lines();
        if found.phase == Phase::Ready && !lines.is_empty() {
            found.phase = Phase::Busy(format!("it is only observed, and differs in {}", lines.join(", ")));
        }
        Ok(with_state(found))
    }

    /// A system may answer an old token with the resource that has gone.
    fn forget_the_lost_one(&mut self) -> Result<()> {
        if let Some(id) = self.child.which.id.take() {
            let note = format!(
                "the {} has gone, so a new one takes the place of {id}",
                self.child.title()
            );
            self.child.pass.warning("OutsideResourceLost", note);
            self.child.which.token = digest::random::<16>()?;
        }
        Ok(())
    }

    async fn create(&mut self) -> Applied<C::State> {
        self.note(None, None).await?;
        let OutsideChild { pass, turn, which, .. } = &self.child;
        let description = format!("create the {}", self.child.title());
        let created = pass
            .effect(&description, turn.call(turn.client.create(self.spec, which)))
            .await;
        let id = match created {
            Ok(_) if pass.is_dry_run() => return Ok(unseen(String::new())),
            Ok(id) => id,
            Err(error) => {
                // The wait for a resource that may yet appear starts now, so that `Ready` goes on giving this error meanwhile.
                let in_doubt = self.child.record.clone().filter(|_| !was_refused(&error));
                let absent_since = Some(pass.now());
                self.child
                    .store(in_doubt.map(|record| Record { absent_since, ..record }))
                    .await?;
                return Err(error);
            }
        };
        pass.event("Created", format!("created the {}, as {id}", self.child.title()));
        self.note(Some(&id), None).await?;
        let Some(found) = self.find_again(&id).await? else {
            self.child.pass.poll_every(BUSY_POLL);
            return Ok(unseen(id));
        };
        self.note(Some(&id), self.diff(&found.state).secrets_digest()).await?;
        self.keep(found).await
    }

    async fn find_again(&self, id: &str) -> Result<Option<Found<C::State>>> {
        Ok(self.child.find().await?.into_iter().find(|it| it.id == id))
    }

    async fn take_over(&mut self, found: Found<C::State>) -> Applied<C::State> {
        let mut diff = self.diff(&found.state).with_secrets_since(None);
        if !diff.immutable.is_empty() {
            return Err(self.immutable(&diff.immutable));
        }
        if let Phase::Busy(_) = found.phase {
            self.child.pass.poll_every(BUSY_POLL);
            return Ok(with_state(found));
        }
        diff.changes.push("it is taken over".to_owned());
        let id = found.id.clone();
        let updated = self.update(found, &diff.changes).await?;
        self.child
            .pass
            .event("Adopted", format!("took over {id} as the {}", self.child.title()));
        Ok(updated)
    }

    async fn keep(&mut self, mut found: Found<C::State>) -> Applied<C::State> {
        let is_the_noted_one = self.child.which.id.as_ref() == Some(&found.id);
        let sent = self.sent_secrets().filter(|_| is_the_noted_one);
        self.note(Some(&found.id), sent.clone()).await?;
        let OutsideChild { pass, sort, .. } = self.child;
        if let Phase::Busy(_) = found.phase {
            pass.poll_every(BUSY_POLL);
            return Ok(with_state(found));
        }
        let diff = self.diff(&found.state).with_secrets_since(sent.as_deref());
        if !diff.immutable.is_empty() {
            return Err(self.immutable(&diff.immutable));
        }
        let mark = self.child.which.mark.clone();
        if diff.changes.is_empty() {
            sort.fights.lock().end(&mark);
            return Ok(with_state(found));
        }
        let fields = Vec::from_iter(diff.changes.iter().filter_map(|line| line.split(':').next()));
        let fields = fields.join(", ");
        // A user's edit is never held back.
        let update = format!("{:?} {fields}", pass.metadata().generation);
        if !sort.fights.lock().allows(&mark, &update, pass.now()) {
            let why = format!(
                "it differs in {fields} after each update, so the next is held back; either somebody else keeps changing \
                 it, or the system stores another form of the value"
            );
            pass.warning("RewriteLoop", format!("{}: {why}", self.child.title()));
            found.phase = Phase::Busy(why);
            return Ok(with_state(found));
        }
        let updated = self.update(found, &diff.changes).await?;
        sort.fights.lock().count(&mark, update, pass.now());
        pass.event("Updated", format!("updated {fields} of the {}", self.child.title()));
        Ok(updated)
    }

    async fn update(&mut self, found: Found<C::State>, changes: &[String]) -> Applied<C::State> {
        self.child.which.id = Some(found.id.clone());
        let OutsideChild { pass, turn, .. } = self.child;
        let description = format!("update the {}\n{}", self.child.title(), changes.join("\n"));
        let updating = turn.client.update(&found, self.spec, &self.child.which);
        pass.effect(&description, turn.call(updating)).await?;
        if pass.is_dry_run() {
            return Ok(with_state(found));
        }
        let Some(mut after) = self.find_again(&found.id).await? else {
            self.note(Some(&found.id), None).await?;
            pass.poll_every(BUSY_POLL);
            return Ok(unseen(found.id));
        };
        let diff = self.diff(&after.state);
        self.note(Some(&found.id), diff.secrets_digest()).await?;
        if after.phase == Phase::Ready && !diff.changes.is_empty() {
            after.phase = Phase::Busy(format!(
                "it has been updated, and still differs in {}",
                diff.changes.join(", ")
            ));
        }
        if let Phase::Busy(_) = after.phase {
            pass.poll_every(BUSY_POLL);
        }
        Ok(with_state(after))
    }
}

fn with_state<State>(Found { id, mark, phase, state }: Found<State>) -> Found<Option<State>> {
    Found {
        id,
        mark,
        phase,
        state: Some(state),
    }
}

fn unseen<State>(id: String) -> Found<Option<State>> {
    Found {
        phase: Phase::Busy("the outside system does not show it yet".to_owned()),
        ..Found::new(id, None, None)
    }
}
