//! The Leases of one operator, as a watch has delivered them. Pure.

use std::collections::BTreeMap;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;

use super::table::Table;
use crate::assignment::lease::holder;

/// What the identity of a replica ends in if it shares the slots.
pub(in crate::assignment) const SHARING_SUFFIX: &str = "_slots";

#[derive(Clone)]
pub(super) struct Roster {
    /// The name of the leader's Lease. The others' names start with it, and cannot be those of a labelled shard.
    lead: String,
    annotation: String,
    leases: BTreeMap<String, Lease>,
}

impl Roster {
    pub(super) fn new(lead: &str, domain: &str) -> Self {
        Self {
            lead: lead.to_owned(),
            annotation: format!("{domain}/slots"),
            leases: BTreeMap::new(),
        }
    }

    fn table_name(&self) -> String {
        format!("{}.slots.table", self.lead)
    }

    fn seat_prefix(&self) -> String {
        format!("{}.slots.seat-", self.lead)
    }

    pub(super) fn put(&mut self, lease: Lease) {
        let name = lease.name_any();
        if name == self.lead || name == self.table_name() || name.starts_with(&self.seat_prefix()) {
            self.leases.insert(name, lease);
        }
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.leases.remove(name);
    }

    /// The Lease of this name, or one that has not been stored yet.
    pub(super) fn lease(&self, name: &str) -> Lease {
        self.leases.get(name).cloned().unwrap_or_else(|| {
            let mut new = Lease::default();
            new.metadata.name = Some(name.to_owned());
            new
        })
    }

    pub(super) fn leader(&self) -> Option<&str> {
        holder(self.leases.get(&self.lead)?)
    }

    /// `None` if there is none, or it has been damaged.
    pub(super) fn table(&self) -> Option<Table> {
        Table::parse(
            self.leases
                .get(&self.table_name())?
                .annotations()
                .get(&self.annotation)?,
        )
    }

    /// The table's Lease, changed to hold `table`.
    pub(super) fn storing(&self, table: &Table) -> Lease {
        let mut lease = self.lease(&self.table_name());
        let text = serde_json::json!(table).to_string();
        lease.annotations_mut().insert(self.annotation.clone(), text);
        lease
    }

    /// Each seat that has a holder, by that holder.
    pub(super) fn seats(&self) -> BTreeMap<&str, &Lease> {
        let prefix = self.seat_prefix();
        let seats = self.leases.iter().filter(|(name, _)| name.starts_with(&prefix));
        seats.filter_map(|(_, lease)| Some((holder(lease)?, lease))).collect()
    }

    /// Seats are used again, so that none has to be deleted.
    pub(super) fn free_seat(&self) -> Lease {
        let mut seats = (0..=self.leases.len()).map(|number| self.lease(&format!("{}{number}", self.seat_prefix())));
        seats.find(|seat| holder(seat).is_none()).unwrap_or_default()
    }
}
