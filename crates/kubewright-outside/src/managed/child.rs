//! One resource during one pass: its note, and the calls that look at it.

use kubewright_runtime::internal::PassExtensions;
use kubewright_runtime::{Error, Pass, Result};

use super::sort::Sort;
use crate::accounts::Turn;
use crate::decide::ownership::Facts;
use crate::decide::record::Record;
use crate::decide::wishes::Adoption;
use crate::digest;
use crate::provider::{Found, FoundBy, Provider, Which};

pub(super) struct OutsideChild<'a, T, C, Spec> {
    pub(super) sort: &'a Sort<C, Spec>,
    pub(super) pass: &'a Pass<T>,
    pub(super) turn: &'a Turn<'a, C>,
    pub(super) name: &'a str,
    pub(super) note: &'a str,
    /// As it is stored.
    pub(super) record: Option<Record>,
    pub(super) which: Which,
    pub(super) cluster: &'a str,
    pub(super) account: String,
}

/// The record in a note.
pub(super) fn record_in<T, C, Spec>(sort: &Sort<C, Spec>, pass: &Pass<T>, note: &str) -> Result<Option<Record>> {
    let record = sort.notes.get(pass, note).map(|text| serde_json::from_str(&text));
    record.transpose().map_err(|error| {
        let annotation = format!("{}/note.{note}", sort.domain);
        Error::terminal(format!(
            "the annotation {annotation} cannot be read: {error}; undo its edit, or remove it"
        ))
    })
}

impl<'a, T, C: Provider<Spec>, Spec> OutsideChild<'a, T, C, Spec> {
    pub(super) async fn new(
        sort: &'a Sort<C, Spec>,
        pass: &'a Pass<T>,
        turn: &'a Turn<'a, C>,
        name: &'a str,
        note: &'a str,
    ) -> Result<Self> {
        let cluster = sort.cluster(pass).await?;
        let record = record_in(sort, pass, note)?;
        let which = Which {
            id: record.as_ref().and_then(|it| it.id.clone()),
            name: record.as_ref().and_then(|it| it.name.clone()),
            token: record
                .as_ref()
                .map_or_else(digest::random::<16>, |it| Ok(it.token.clone()))?,
            mark: sort.mark(pass, name, cluster),
        };
        Ok(Self {
            account: digest::short(turn.client.account()),
            sort,
            pass,
            turn,
            name,
            note,
            record,
            which,
            cluster,
        })
    }

    /// As in `bucket uploads`.
    pub(super) fn title(&self) -> String {
        format!("{} {}", self.sort.name, self.name)
    }

    /// As a request to adopt names it.
    pub(super) fn path(&self) -> String {
        format!("{}/{}", self.sort.name, self.name)
    }

    /// Where only a note says whose a resource is, anyone can claim any of the account's.
    pub(super) fn may_adopt(&self) -> bool {
        self.sort.allows_adoption || C::FOUND_BY != FoundBy::Mark
    }

    pub(super) fn facts<'f>(&'f self, adoption: Adoption<'f>) -> Facts<'f> {
        Facts {
            found_by: C::FOUND_BY,
            which: &self.which,
            record: self.record.as_ref(),
            cluster: self.cluster,
            account: &self.account,
            adoption,
            id_to_adopt: adoption.id_for(&self.path()),
            may_adopt: self.may_adopt(),
        }
    }

    pub(super) async fn find(&self) -> Result<Vec<Found<C::State>>> {
        if C::FOUND_BY != FoundBy::Mark && self.sort.accounts.are_shared() && !self.sort.allows_adoption {
            let message = format!(
                "a {} has no mark, and all Targets share one account, so whoever can edit one could claim another's; the \
                 operator's author can use accounts from Secrets, or accept that with `allow_adoption`",
                self.sort.name
            );
            return Err(Error::terminal(message).reason("Misconfigured"));
        }
        let mut which = self.which.clone();
        // Only the token can show that a creation was ours. What has merely the name may have been made since.
        if C::FOUND_BY == FoundBy::Token && self.record.is_some() && which.id.is_none() {
            which.name = None;
        }
        let mut found = self.turn.call(self.turn.client.find(&which)).await?;
        // One may have been found in several ways.
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found.dedup_by(|a, b| a.id == b.id);
        Ok(found)
    }

    /// It sends nothing if the note is so already.
    pub(super) async fn store(&mut self, record: Option<Record>) -> Result<()> {
        // A plan shows what would be done outside, and not how that is noted.
        if record != self.record && !self.pass.is_dry_run() {
            let text = record.as_ref().map(serde_json::to_string).transpose()?;
            self.sort.notes.set(self.pass, self.note, text.as_deref()).await?;
        }
        self.record = record;
        Ok(())
    }

    /// Ends the pass, unless the resource has been absent for so long that no request can still be on its way.
    pub(super) async fn settle(&mut self) -> Result<()> {
        let Some(mut record) = self.record.clone().filter(|_| !self.pass.is_dry_run()) else {
            return Ok(());
        };
        let left = record.time_to_settle(self.sort.accounts.limits().settling, self.pass.now());
        let why = format!("the {} is not there, and is given time to appear", self.title());
        match record.absent_since {
            _ if left.is_zero() => Ok(()),
            Some(_) => Err(self.pass.put_off(left, &why)),
            None => {
                record.absent_since = Some(self.pass.now());
                self.store(Some(record)).await?;
                Err(Error::waiting("Settling", why).retry_after(left))
            }
        }
    }
}
