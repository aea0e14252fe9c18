//! What one replica concludes from the Leases, and what it writes next. Pure: the caller supplies the time.
//!
//! It believes only its watch, and never a response, so what it knows never goes back in time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use tokio::time::Instant;

use super::roster::{Roster, SHARING_SUFFIX};
use super::table::{SlotState, Table};
use crate::assignment::{LeaderElection, lease};
use crate::model::{Slot, SlotEpochs};

/// Slots that are being given up go in one write, since each write has the receivers list again. After this long, those
/// that are quiet no longer wait for a slow pass in another.
const BATCHING: Duration = Duration::from_millis(700);

pub(super) struct Peer {
    pub(super) name: String,
    seat: String,
    timing: LeaderElection,
    roster: Roster,
    pub(super) table: Option<Table>,
    /// The least epoch that each slot may have. The table has a lower one after etcd has been restored.
    least_epochs: SlotEpochs,
    /// Everyone who has a seat or is in the table, and we ourselves.
    pulses: BTreeMap<String, Pulse>,
    /// When the table last gained or lost a member.
    members_changed: Instant,
    /// Since when slots have been waiting to be given up.
    giving_since: Option<Instant>,
    /// Whether a replica that does not share the slots may be leading. It works on every Target.
    is_barred: bool,
    pub(super) is_leaving: bool,
}

/// The last sign of life of one replica.
struct Pulse {
    seat: String,
    /// `None` if its seat is not its own.
    renewal: Option<LeaseSpec>,
    /// When we saw that, by our own clock.
    since: Instant,
    duration: Duration,
    is_revoked: bool,
}

/// A compare-and-swap of a Lease.
pub(super) struct TableWrite {
    pub(super) lease: Lease,
    /// Set if it takes this replica's seat away.
    pub(super) revokes: Option<String>,
}

impl Peer {
    /// `name` has just taken `seat`.
    pub(super) fn new(name: String, seat: String, timing: LeaderElection, roster: Roster, now: Instant) -> Self {
        let mut peer = Self {
            name,
            seat,
            timing,
            roster: roster.clone(),
            table: None,
            least_epochs: SlotEpochs::new(),
            pulses: BTreeMap::new(),
            members_changed: now,
            giving_since: None,
            is_barred: true,
            is_leaving: false,
        };
        peer.see(roster, now);
        peer
    }

    pub(super) fn see(&mut self, roster: Roster, now: Instant) {
        let names = |table: &Option<Table>| -> Vec<String> {
            table
                .iter()
                .flat_map(|it| &it.members)
                .map(|it| it.name.clone())
                .collect()
        };
        let table = roster.table();
        if names(&table) != names(&self.table) {
            self.members_changed = now;
        }
        // A free Lease proves nothing, as a standby of either sort may be about to take it.
        if let Some(leader) = roster.leader() {
            self.is_barred = !leader.ends_with(SHARING_SUFFIX);
        }
        // After an outage everyone has been silent, so everyone gets time to renew.
        if self.is_blind(now) {
            self.pulses.values_mut().for_each(|pulse| pulse.since = now);
            // Meanwhile others may have had our slots, in a history that has since been lost.
            let own = self
                .listed()
                .into_iter()
                .map(|(slot, epoch)| (slot, epoch.saturating_add(1)));
            self.allow_no_less(own);
        }
        self.allow_no_less(table.iter().flat_map(Table::epochs));
        (self.roster, self.table) = (roster, table);
        self.take_pulses(now);
    }

    fn allow_no_less(&mut self, epochs: impl Iterator<Item = (Slot, u64)>) {
        for (slot, epoch) in epochs {
            let least = self.least_epochs.entry(slot).or_default();
            *least = epoch.max(*least);
        }
    }

    fn take_pulses(&mut self, now: Instant) {
        let seats = self.roster.seats();
        let mut known: BTreeMap<String, String> = [(self.name.clone(), self.seat.clone())].into();
        known.extend(seats.iter().map(|(name, seat)| ((*name).to_owned(), seat.name_any())));
        match &self.table {
            Some(table) => known.extend(table.members.iter().map(|it| (it.name.clone(), it.seat.clone()))),
            // The table is gone, but its members may still be working by it. They are kept, so that the new table waits for them.
            None => known.extend(self.pulses.iter().map(|(name, it)| (name.clone(), it.seat.clone()))),
        }
        self.pulses.retain(|name, _| known.contains_key(name));
        for (name, seat) in known {
            let renewal = seats.get(name.as_str()).and_then(|seat| seat.spec.clone());
            let pulse = self.pulses.entry(name).or_insert(Pulse {
                seat,
                renewal: None,
                since: now,
                duration: self.timing.lease_duration,
                is_revoked: false,
            });
            if pulse.renewal != renewal {
                let seconds = renewal
                    .as_ref()
                    .and_then(|it| it.lease_duration_seconds?.try_into().ok());
                pulse.duration = seconds.map_or(pulse.duration, Duration::from_secs);
                (pulse.renewal, pulse.since) = (renewal, now);
            }
        }
    }

    /// Whether our own renewals have stopped showing in the watch. Then the silence of others means nothing.
    pub(super) fn is_blind(&self, now: Instant) -> bool {
        let own = self.pulses.get(&self.name);
        own.is_some_and(|pulse| now >= pulse.since + self.timing.renew_deadline)
    }

    /// The write that took this replica's seat away has succeeded, so it can never renew.
    pub(super) fn revoked(&mut self, name: &str) {
        if let Some(pulse) = self.pulses.get_mut(name) {
            pulse.is_revoked = true;
        }
    }

    /// The slots that nobody else may work in.
    pub(super) fn held(&self) -> SlotEpochs {
        let mut held = self.listed();
        held.retain(|slot, epoch| !self.is_barred && Some(&*epoch) >= self.least_epochs.get(slot));
        held
    }

    fn listed(&self) -> SlotEpochs {
        let entry = self.table.as_ref().and_then(|table| table.entry(&self.name));
        entry.map(|entry| entry.slots.clone()).unwrap_or_default()
    }

    /// Replicas often start together, and one move is cheaper than several.
    fn is_settled(&self, now: Instant) -> bool {
        now >= self.members_changed + self.timing.retry_period
    }

    /// The slots in which no more passes may start, as they are to go to others.
    pub(super) fn giving(&self, now: Instant) -> BTreeSet<Slot> {
        match &self.table {
            _ if self.is_leaving => self.listed().into_keys().collect(),
            Some(table) if self.is_settled(now) => table.surplus(&self.name),
            _ => BTreeSet::new(),
        }
    }

    /// `busy` are the slots in which work is under way, or may still start. `time` is the time of day.
    pub(super) fn next_write(&mut self, busy: &BTreeSet<Slot>, now: Instant, time: MicroTime) -> Option<TableWrite> {
        let is_silent = |name: &String, pulse: &Pulse| {
            *name != self.name && !self.is_blind(now) && now >= pulse.since + pulse.duration
        };
        let mut dead = BTreeSet::new();
        for (name, pulse) in &self.pulses {
            if pulse.is_revoked || (is_silent(name, pulse) && pulse.renewal.is_none()) {
                dead.insert(name.clone());
            } else if is_silent(name, pulse) {
                // If our watch is behind and it has renewed after all, this write fails.
                let seat = self.roster.seats().remove(name.as_str())?.clone();
                return Some(TableWrite {
                    lease: lease::released(seat, time),
                    revokes: Some(name.clone()),
                });
            }
        }
        let given = self.ready_to_give(busy, now);
        let table = self.next_table(&dead, &given, busy, now, &time);
        (Some(&table) != self.table.as_ref()).then(|| TableWrite {
            lease: self.roster.storing(&table),
            revokes: None,
        })
    }

    fn ready_to_give(&mut self, busy: &BTreeSet<Slot>, now: Instant) -> BTreeSet<Slot> {
        let giving = self.giving(now);
        if giving.is_disjoint(busy) {
            self.giving_since = None;
            return giving;
        }
        if now < *self.giving_since.get_or_insert(now) + BATCHING {
            return BTreeSet::new();
        }
        &giving - busy
    }

    fn next_table(
        &self,
        dead: &BTreeSet<String>,
        given: &BTreeSet<Slot>,
        busy: &BTreeSet<Slot>,
        now: Instant,
        time: &MicroTime,
    ) -> Table {
        let mut table = self.table.clone().unwrap_or_else(|| {
            let mut new = Table::default();
            for (name, pulse) in &self.pulses {
                new.enter(name, &pulse.seat, SlotState::Awaited);
            }
            new
        });
        let is_in_use = table.members.iter().any(|entry| !entry.slots.is_empty());
        table.members.retain(|entry| !dead.contains(&entry.name));
        table.free(given);
        let has_joined = table.entry(&self.name).is_some_and(|it| it.state != SlotState::Awaited);
        if has_joined || busy.is_empty() {
            let state = if self.is_leaving {
                SlotState::Leaving
            } else {
                SlotState::Working
            };
            table.enter(&self.name, &self.seat, state);
        }
        if self.is_leaving && busy.is_empty() {
            table.members.retain(|entry| entry.name != self.name);
        }
        let unix_milliseconds = time.0.as_millisecond().try_into().unwrap_or(0);
        if is_in_use || (self.table.is_some() && self.is_settled(now)) {
            table.fill(unix_milliseconds);
        }
        table.raise(&self.least_epochs, unix_milliseconds);
        table
    }
}
