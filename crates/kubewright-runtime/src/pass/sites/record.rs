//! The note on a Target that says in which locations it may have children.

use k8s_openapi::jiff::Timestamp;
use kube::core::GroupVersionKind;
use serde::{Deserialize, Serialize};

use crate::model::{ApiError, ErrorClass, Estate, Heir, Result, SiteName, Stage};
use crate::pass::state::{PassContext, SiteConfig};
use crate::pass::target::notes;

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Record {
    /// The id of the cluster that the Target was in when it first connected to another. A Target that is restored into
    /// a new cluster keeps it, and so finds its remote children again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) home: Option<String>,
    #[serde(rename = "places")]
    pub(crate) locations: Vec<Location>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Location {
    /// `None` at home.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) site: Option<String>,
    /// The id of a remote cluster.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) cluster: String,
    /// The Secret or the ServiceAccount that last led there.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) via: String,
    /// The kinds there that came by discovery.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) kinds: Vec<RecordedKind>,
    /// Set once the Target has moved on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) left_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct RecordedKind {
    #[serde(flatten)]
    pub(crate) name: GroupVersionKind,
    pub(crate) stage: Stage,
}

/// The controller's name follows it.
pub(super) const NOTE_PREFIX: &str = "places.";

fn note_name(pass: &PassContext) -> String {
    format!("{NOTE_PREFIX}{}", pass.definition().name)
}

impl Record {
    /// It takes in those that the controller wrote under another name.
    pub(crate) fn of(pass: &PassContext) -> Result<Self, ApiError> {
        let mut record = Self::read(pass, &note_name(pass))?;
        for name in notes::names_with(pass, NOTE_PREFIX) {
            let controller = &name[NOTE_PREFIX.len()..];
            let heir = pass.definition().lineage.heir_of(controller, &Estate::Locations);
            if heir == Heir::No {
                continue;
            }
            let former = Self::read(pass, &name)?;
            let is_declared = |it: &Location| it.site.is_none() || it.site_in(pass).is_some();
            if heir == Heir::Surely || (record.locations.is_empty() && former.locations.iter().all(is_declared)) {
                record.take_in(former);
                notes::set_later(pass, &name, None);
                notes::set_later(pass, &note_name(pass), serde_json::to_string(&record).ok().as_deref());
            }
        }
        Ok(record)
    }

    fn take_in(&mut self, other: Self) {
        self.home = self.home.take().or(other.home);
        for location in other.locations {
            let is_same = |it: &&mut Location| it.site == location.site && it.cluster == location.cluster;
            match self.locations.iter_mut().find(is_same) {
                Some(known) => {
                    let mut kinds = location.kinds;
                    kinds.retain(|kind| !known.kinds.contains(kind));
                    known.kinds.extend(kinds);
                }
                None => self.locations.push(location),
            }
        }
    }

    fn read(pass: &PassContext, name: &str) -> Result<Self, ApiError> {
        let Some(text) = notes::get(pass, name) else {
            return Ok(Self::default());
        };
        serde_json::from_str(&text).map_err(|_| {
            let annotation = pass.cluster().identity.note_annotation(name);
            let fix = "undo that, or remove it and forget any children that this object no longer declares";
            ApiError::new(
                ErrorClass::Misuse,
                format!("the annotation {annotation} has been edited; {fix}"),
            )
        })
    }

    /// It sends nothing if the Target has this record already.
    pub(crate) async fn store(&mut self, pass: &PassContext) -> Result<(), ApiError> {
        self.locations
            .retain(|location| location.site.is_some() || !location.kinds.is_empty());
        let text = if self.locations.is_empty() {
            None
        } else {
            serde_json::to_string(&self).ok()
        };
        notes::set(pass, &note_name(pass), text.as_deref()).await
    }

    /// Makes this cluster the current one of a site. Any other becomes a former one.
    pub(crate) fn arrive(&mut self, site: &str, cluster: &str, via: &str, now: Timestamp) {
        let mut is_known = false;
        for location in self.locations.iter_mut().filter(|it| it.site.as_deref() == Some(site)) {
            if location.cluster == cluster {
                is_known = true;
                location.via = via.to_owned();
                location.left_at = None;
            } else {
                location.left_at.get_or_insert(now);
            }
        }
        if !is_known {
            self.locations.push(Location {
                site: Some(site.to_owned()),
                cluster: cluster.to_owned(),
                via: via.to_owned(),
                ..Location::default()
            });
        }
    }

    /// Adds a kind to the current location of a site, or to home. It takes the place of another version of that kind.
    pub(crate) fn add_kind(&mut self, site: Option<&SiteName>, kind: RecordedKind) {
        let site = site.map(|site| site.name.to_string());
        let is_current = |location: &Location| location.site == site && location.left_at.is_none();
        let Some(location) = self.locations.iter_mut().find(|location| is_current(location)) else {
            self.locations.push(Location {
                site,
                kinds: vec![kind],
                ..Location::default()
            });
            return;
        };
        let is_same =
            |other: &&mut RecordedKind| other.name.group == kind.name.group && other.name.kind == kind.name.kind;
        match location.kinds.iter_mut().find(is_same) {
            Some(known) => *known = kind,
            None => location.kinds.push(kind),
        }
    }
}

impl Location {
    /// `None` at home, and for a site that the controller no longer has.
    pub(crate) fn site_in<'a>(&self, pass: &'a PassContext) -> Option<&'a SiteConfig> {
        let mut sites = pass.definition().handles.sites.iter();
        sites.find(|site| self.site.as_deref() == Some(&site.pool.name.name))
    }

    /// Whether this pass's handles lead here.
    pub(crate) fn is_open_in(&self, pass: &PassContext) -> bool {
        let is_connected = |site: &SiteConfig| pass.connected_site(Some(&site.pool.name)).is_some();
        self.site.is_none() || (self.left_at.is_none() && self.site_in(pass).is_some_and(is_connected))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_stored_form_of_the_record_is_fixed() {
        let stages = [
            "definitions",
            "roles",
            "configuration",
            "workloads",
            "webhooks",
            "instances",
        ];
        let kinds = stages.map(|stage| json!({"group": "g", "version": "v1", "kind": "K", "stage": stage}));
        let stored = json!({"home": "hub", "places": [
            {"kinds": kinds},
            {"site": "member", "cluster": "old", "via": "secret", "leftAt": "2030-01-01T00:00:00Z"},
        ]});
        let record: Record = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(json!(record), stored);
    }

    #[test]
    fn a_cluster_is_left_only_for_another_and_can_be_returned_to() {
        let mut record = Record::default();
        let mut arrive = |site, cluster, via| {
            record.arrive(site, cluster, via, Timestamp::UNIX_EPOCH);
            let each = record
                .locations
                .iter()
                .map(|it| (it.cluster.clone() + &it.via, it.left_at.is_some()));
            format!("{:?}", Vec::from_iter(each))
        };
        arrive("s", "A", "1");
        assert_eq!(arrive("s", "A", "2"), r#"[("A2", false)]"#);
        assert_eq!(arrive("s", "B", "3"), r#"[("A2", true), ("B3", false)]"#);
        assert_eq!(arrive("s", "A", "2"), r#"[("A2", false), ("B3", true)]"#);
        assert_eq!(arrive("t", "C", "4"), r#"[("A2", false), ("B3", true), ("C4", false)]"#);
    }
}
