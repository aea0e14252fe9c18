//! Whose a resource is, and so what may be done.

use super::record::Record;
use super::wishes::Adoption;
use crate::digest;
use crate::provider::{Found, FoundBy, Which};

/// What is known about one child, beside what `find` gave.
pub(crate) struct Facts<'a> {
    pub(crate) found_by: FoundBy,
    pub(crate) which: &'a Which,
    pub(crate) record: Option<&'a Record>,
    pub(crate) cluster: &'a str,
    pub(crate) account: &'a str,
    /// Empty if it has been dealt with.
    pub(crate) adoption: Adoption<'a>,
    /// The ID that it names for this child.
    pub(crate) id_to_adopt: Option<&'a str>,
    pub(crate) may_adopt: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Whose {
    Ours,
    /// The same Target's, in this other cluster.
    Cluster(String),
    Strangers,
}

/// A number is a place among those that were found.
#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    Keep(usize),
    TakeOver(usize),
    /// There has never been one.
    Create,
    /// There was one, or may be. That it is absent has to be seen twice.
    Missing,
    Stop(Obstacle),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Obstacle {
    Duplicates(Vec<String>),
    OtherCluster(String),
    OtherAccount(String),
    Stranger(String),
    NothingToAdopt(String),
    CreationUnknown,
    /// It held data, and had this ID.
    Lost(String),
}

impl Facts<'_> {
    pub(crate) fn whose<State>(&self, found: &Found<State>) -> Whose {
        let cluster = if self.found_by == FoundBy::Mark {
            // Whoever can edit a Target can forge its note, so only the mark counts.
            let mark = found.mark.as_deref().filter(|mark| self.which.is_its_mark(mark));
            mark.and_then(|mark| Some(mark.rsplit_once('@')?.1))
        } else {
            let names_it = |record: &&Record| match &record.id {
                Some(id) => *id == found.id,
                None => self.found_by != FoundBy::Never && self.id_to_adopt.is_none(),
            };
            let is_this_childs =
                |it: &&Record| it.account == self.account && it.owner == digest::short(self.which.owner());
            let record = self.record.filter(is_this_childs).filter(names_it);
            record.map(|record| record.cluster.as_str())
        };
        match cluster {
            Some(cluster) if cluster == self.cluster => Whose::Ours,
            Some(cluster) => Whose::Cluster(cluster.to_owned()),
            None => Whose::Strangers,
        }
    }

    pub(crate) fn next<State>(&self, found: &[Found<State>]) -> Next {
        let ours = Vec::from_iter((0..found.len()).filter(|at| self.whose(&found[*at]) == Whose::Ours));
        match ours[..] {
            [] => {}
            [only] => return Next::Keep(only),
            _ => {
                return Next::Stop(Obstacle::Duplicates(
                    ours.iter().map(|at| found[*at].id.clone()).collect(),
                ));
            }
        }
        for (at, one) in found.iter().enumerate() {
            match self.whose(one) {
                Whose::Cluster(cluster) if self.adoption.takes_over_from(&cluster) => return Next::TakeOver(at),
                Whose::Cluster(cluster) => return Next::Stop(Obstacle::OtherCluster(cluster)),
                Whose::Ours | Whose::Strangers => {}
            }
        }
        let is_left_behind = |place: &str, present: &str| place != present && !self.adoption.takes_over_from(place);
        let named = found.iter().position(|it| Some(it.id.as_str()) == self.id_to_adopt);
        match (self.record, named, found.first()) {
            (Some(record), ..) if is_left_behind(&record.account, self.account) => {
                Next::Stop(Obstacle::OtherAccount(record.account.clone()))
            }
            (_, Some(at), _) if self.may_adopt => Next::TakeOver(at),
            (_, _, Some(stranger)) => Next::Stop(Obstacle::Stranger(stranger.id.clone())),
            _ if let Some(id) = self.id_to_adopt => Next::Stop(Obstacle::NothingToAdopt(id.to_owned())),
            (None, ..) => Next::Create,
            (Some(record), ..) if is_left_behind(&record.cluster, self.cluster) => {
                Next::Stop(Obstacle::OtherCluster(record.cluster.clone()))
            }
            (Some(Record { id: None, .. }), ..) if self.found_by == FoundBy::Never => {
                Next::Stop(Obstacle::CreationUnknown)
            }
            (Some(_), ..) => Next::Missing,
        }
    }
}
