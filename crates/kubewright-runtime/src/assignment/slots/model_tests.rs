//! The handover protocol in a seeded model. The real `Peer` and `Share` run against a stand-in for the Leases, with
//! watches that lag, writes that arrive late or lose their answer, and replicas that are killed, frozen and cut off.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::Instant;

use super::peer::{Peer, TableWrite};
use super::roster::Roster;
use super::{HeldSlot, Share};
use crate::assignment::{LeaderElection, lease};
use crate::model::{SLOTS, Slot};

const STEP: Duration = Duration::from_millis(500);
const TABLE: &str = "op.slots.table";

struct Replica {
    peer: Peer,
    share: Share,
    seat: Lease,
    term_end: Instant,
    /// How much of the history its watch has delivered.
    seen: usize,
    passes: Vec<Arc<HeldSlot>>,
    /// A write that is on its way.
    sent: Option<TableWrite>,
    frozen_until: Instant,
    cut_until: Instant,
    blind_until: Instant,
}

struct World {
    random: Rng,
    start: Instant,
    now: Instant,
    /// Every state that the Leases have had.
    history: Vec<Roster>,
    replicas: Vec<Replica>,
    /// For each slot, the epochs in which passes have run, in order.
    epochs: BTreeMap<Slot, Vec<u64>>,
}

impl World {
    fn new(seed: u64) -> Self {
        let start = Instant::now();
        let mut world = Self {
            random: Rng::with_seed(seed),
            start,
            now: start,
            history: vec![Roster::new("op", "example.com")],
            replicas: Vec::new(),
            epochs: BTreeMap::new(),
        };
        world.store(lease::held(world.latest().lease("op"), "a_slots", STEP, world.time()));
        world
    }

    fn latest(&self) -> &Roster {
        self.history.last().unwrap()
    }

    fn time(&self) -> MicroTime {
        MicroTime(Timestamp::UNIX_EPOCH + (self.now - self.start))
    }

    fn store(&mut self, mut lease: Lease) -> Option<Lease> {
        let mut roster = self.latest().clone();
        if roster.lease(&lease.name_any()).resource_version() != lease.resource_version() {
            return None;
        }
        lease.metadata.resource_version = Some(self.history.len().to_string());
        roster.put(lease.clone());
        self.history.push(roster);
        Some(lease)
    }

    fn delete(&mut self, name: &str) {
        let mut roster = self.latest().clone();
        roster.remove(name);
        self.history.push(roster);
    }

    fn renew(&mut self, seat: Lease, name: &str) -> Option<Lease> {
        self.store(lease::held(seat, name, Duration::from_secs(15), self.time()))
    }

    fn join(&mut self, revision: &str) {
        let name = format!("op-{revision}-bcdfg_{}_slots.a", self.history.len());
        let seat = self.renew(self.latest().free_seat(), &name).unwrap();
        let timing = LeaderElection::new("a", "op");
        self.replicas.push(Replica {
            term_end: self.now + timing.renew_deadline,
            peer: Peer::new(name, seat.name_any(), timing, self.latest().clone(), self.now),
            share: Share::default(),
            seat,
            seen: self.history.len() - 1,
            passes: Vec::new(),
            sent: None,
            frozen_until: self.now,
            cut_until: self.now,
            blind_until: self.now,
        });
    }

    /// Returns false once the replica has left, or has lost its seat.
    fn act(&mut self, replica: &mut Replica) -> bool {
        let now = self.now;
        if let Some(write) = replica
            .sent
            .take_if(|_| now >= replica.cut_until && self.random.u8(..4) > 0)
            && self.store(write.lease).is_some()
            && let Some(name) = write.revokes.filter(|_| self.random.u8(..8) > 0)
        {
            replica.peer.revoked(&name);
        }
        if now < replica.frozen_until {
            return true;
        }
        if now >= replica.cut_until && now + Duration::from_secs(8) >= replica.term_end {
            let Some(seat) = self.renew(replica.seat.clone(), &replica.peer.name) else {
                return false;
            };
            (replica.seat, replica.term_end) = (seat, now + Duration::from_secs(10));
        }
        if now >= replica.cut_until.max(replica.blind_until) && replica.seen + 1 < self.history.len() {
            let newest = self.history.len() - 1;
            replica.seen = if self.random.bool() {
                newest
            } else {
                self.random.usize(replica.seen + 1..=newest)
            };
            replica.peer.see(self.history[replica.seen].clone(), now);
        }

        let is_in_term = now < replica.term_end;
        replica
            .passes
            .retain(|pass| is_in_term && !pass.overdue.is_cancelled() && self.random.u8(..4) > 0);
        let peer = &mut replica.peer;
        let busy = replica
            .share
            .follow(&peer.held(), &peer.giving(now), Duration::from_secs(10), now);
        if is_in_term {
            let started = (0..4).filter_map(|_| replica.share.held_slot(self.random.u8(..SLOTS)));
            replica.passes.extend(started);
        }
        if peer.is_leaving && busy.is_empty() && peer.table.as_ref().is_none_or(|it| it.entry(&peer.name).is_none()) {
            self.store(lease::released(replica.seat.clone(), self.time()));
            return false;
        }
        if replica.sent.is_none() {
            replica.sent = peer.next_write(&busy, now, self.time());
        }
        true
    }

    fn run(&mut self, seconds: u32) {
        for _ in 0..seconds * 2 {
            self.now += STEP;
            for mut replica in std::mem::take(&mut self.replicas) {
                if self.act(&mut replica) {
                    self.replicas.push(replica);
                }
            }
            self.check();
        }
    }

    /// No slot has two replicas whose writes would pass their fences, and its epoch never falls.
    fn check(&mut self) {
        let mut taken = BTreeSet::new();
        for replica in self.replicas.iter().filter(|replica| self.now < replica.term_end) {
            let open = (0..SLOTS).filter_map(|slot| replica.share.held_slot(slot));
            let running = replica
                .passes
                .iter()
                .filter(|pass| !pass.overdue.is_cancelled())
                .cloned();
            let working: BTreeMap<Slot, u64> = open.chain(running).map(|it| (it.slot, it.epoch)).collect();
            for (slot, epoch) in working {
                assert!(taken.insert(slot), "slot {slot} has two writers");
                let epochs = self.epochs.entry(slot).or_default();
                assert!(epochs.last() <= Some(&epoch), "the epoch of slot {slot} fell");
                epochs.push(epoch);
                epochs.dedup();
            }
        }
    }

    fn disturb(&mut self) {
        let until = self.now + Duration::from_secs(self.random.u64(1..25));
        let count = self.replicas.len();
        if count == 0 {
            return self.join("b");
        }
        let chosen = self.random.usize(..count);
        match self.random.u8(..10) {
            0 => drop(self.replicas.remove(chosen)),
            1 => self.replicas[chosen].peer.is_leaving = true,
            2 => self.replicas[chosen].frozen_until = until,
            3 => self.replicas[chosen].cut_until = until,
            4 => self.replicas[chosen].blind_until = until,
            5 => self.replicas.iter_mut().for_each(|replica| replica.cut_until = until),
            6 if self.random.bool() => self.delete(TABLE),
            6 if self
                .latest()
                .table()
                .is_some_and(|it| it.entry(&self.replicas[chosen].peer.name).is_some()) =>
            {
                self.delete(&self.replicas[chosen].seat.name_any());
            }
            _ if count < 5 => self.join("b"),
            _ => {}
        }
    }

    #[track_caller]
    fn assert_balanced(&self) {
        let shares: Vec<usize> = self.replicas.iter().map(|replica| replica.share.open_slots()).collect();
        assert_eq!(shares.iter().sum::<usize>(), usize::from(SLOTS), "{shares:?}");
        assert!(
            shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1,
            "{shares:?}"
        );
    }
}

#[test]
fn a_slot_has_one_writer_whatever_happens_and_the_shares_even_out() {
    let seeds = std::env::var("KUBEWRIGHT_MODEL_SEEDS").map_or(12, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..25 {
            world.disturb();
            let pause = world.random.u32(..8);
            world.run(pause);
        }
        world.run(25);
        world.join("b");
        world.run(70);
        world.assert_balanced();
    }
}

#[test]
fn a_rolling_update_moves_a_slot_at_most_twice() {
    for (seed, count) in (0..8).zip([1, 2, 3, 5].into_iter().cycle()) {
        let mut world = World::new(seed);
        (0..count).for_each(|_| world.join("b"));
        world.run(30);
        world.assert_balanced();
        let before = world.epochs.clone();
        for _ in 0..count {
            world.join("c");
            let until_ready = world.random.u32(3..20);
            world.run(until_ready);
            let old = world
                .replicas
                .iter_mut()
                .find(|it| it.peer.name.starts_with("op-b") && !it.peer.is_leaving);
            old.unwrap().peer.is_leaving = true;
        }
        world.run(40);
        world.assert_balanced();
        assert!(
            world
                .epochs
                .iter()
                .all(|(slot, epochs)| epochs.len() - before[slot].len() <= 2)
        );
    }
}

/// The model checks at each step that no epoch falls.
#[test]
fn epochs_go_on_rising_after_the_table_is_restored() {
    for seed in 0..4 {
        let mut world = World::new(seed);
        world.join("b");
        world.run(10);
        let mut snapshot = world.latest().lease(TABLE);
        world.join("b");
        world.run(30);
        world.replicas[1].peer.is_leaving = true;
        world.run(30);
        snapshot.metadata = kube::core::ObjectMeta {
            resource_version: world.latest().lease(TABLE).resource_version(),
            ..snapshot.metadata
        };
        world.store(snapshot).unwrap();
        world.run(30);
        world.assert_balanced();
    }
}
