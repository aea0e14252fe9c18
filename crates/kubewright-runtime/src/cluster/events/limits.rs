//! Counts repeats, and keeps one object from flooding the server.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use tokio::time::Instant;

use super::Report;
use crate::model::{Bucket, Random};

/// Each object may send this many Events of one type at once, and then one for each `REFILL`.
const BURST: u32 = 25;
const REFILL: Duration = Duration::from_secs(60);
/// A report that has not come for this long begins a new Event. A pass that keeps failing is repeated sooner.
const SERIES_ENDS_AFTER: Duration = Duration::from_secs(600);
/// Past this many entries a table starts afresh, which at worst repeats some Events.
const REMEMBERED: usize = 4096;

/// The Event that equal reports share, and how many there have been.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Series {
    pub(super) name: String,
    pub(super) count: i32,
}

pub(super) struct Limits {
    random: Random,
    /// The tables outlast the objects, so their keys are hashes. Whole reports would add up to megabytes.
    hasher: RandomState,
    /// Each has the time of its last report.
    series: HashMap<u64, (Series, Instant)>,
    /// Each object's allowance, by its uid. Warnings have their own, so that Normal Events cannot use it up.
    buckets: HashMap<u64, Bucket>,
    purged_at: Option<Instant>,
}

impl Limits {
    pub(super) fn new(random: Random) -> Self {
        Self {
            random,
            hasher: RandomState::new(),
            series: HashMap::new(),
            buckets: HashMap::new(),
            purged_at: None,
        }
    }

    /// Nothing tells of an object's deletion, so its entries go by their age. A full bucket is the same as none.
    fn purge(&mut self, now: Instant) {
        if self.purged_at.is_none_or(|then| now >= then + REFILL) {
            self.series.retain(|_, (_, last)| now < *last + SERIES_ENDS_AFTER);
            self.buckets.retain(|_, bucket| !bucket.is_full(now));
            self.purged_at = Some(now);
        }
        if self.series.len() >= REMEMBERED {
            self.series.clear();
        }
        if self.buckets.len() >= REMEMBERED {
            self.buckets.clear();
        }
    }

    /// `None` if the report is held back. It is still counted, and shows in the next one that is sent.
    pub(super) fn admit(&mut self, report: &Report, now: Instant) -> Option<Series> {
        self.purge(now);
        let subject = &report.subject;
        let new_series = || Series {
            name: event_name(subject.key.name(), &self.random),
            count: 0,
        };
        let (series, last) = self
            .series
            .entry(self.hasher.hash_one(report))
            .or_insert_with(|| (new_series(), now));
        *last = now;
        series.count = series.count.saturating_add(1);
        let bucket = self
            .buckets
            .entry(self.hasher.hash_one((&subject.uid, report.severity)));
        let bucket = bucket.or_insert(Bucket::new(REFILL, BURST, now));
        if !bucket.wait(now).is_zero() {
            return None;
        }
        bucket.take(now);
        Some(series.clone())
    }
}

/// An Event's name must be a DNS name, which not every object's is.
fn event_name(object: &str, random: &Random) -> String {
    let legal = |c: char| {
        if c.is_ascii_alphanumeric() {
            c.to_ascii_lowercase()
        } else {
            '-'
        }
    };
    let stem: String = object.chars().map(legal).take(63).collect();
    let stem = stem.trim_matches('-');
    format!("{}.{}", if stem.is_empty() { "event" } else { stem }, random.suffix())
}

#[cfg(test)]
mod tests {
    use super::super::{Severity, Subject};
    use super::*;
    use crate::model::Key;

    fn report(uid: &str) -> Report {
        let subject = Subject {
            reporter: String::new(),
            api_version: String::new(),
            kind: String::new(),
            key: Key::new(None, "system:Odd_name"),
            uid: uid.into(),
        };
        Report::new(subject, Severity::Warning, "Why", "note")
    }

    #[test]
    fn a_flood_is_held_back_for_that_object_only_and_still_counted() {
        let mut limits = Limits::new(Random::seeded(1));
        let now = Instant::now();
        let sent: Vec<_> = (0..100).filter_map(|_| limits.admit(&report("a"), now)).collect();
        assert_eq!(sent.len(), 25);
        assert!(sent.iter().all(|series| series.name == sent[0].name));
        assert!(kubewright_internal::description::is_dns_subdomain(&sent[0].name));
        assert_eq!(limits.admit(&report("b"), now).unwrap().count, 1);
        assert_eq!(limits.admit(&report("a"), now + REFILL).unwrap().count, 101);
    }

    #[test]
    fn objects_that_are_never_seen_again_do_not_add_up_and_a_series_goes_on() {
        let (mut limits, start) = (Limits::new(Random::seeded(1)), Instant::now());
        for round in 1..=1000 {
            let now = start + Duration::from_secs(300) * round.try_into().unwrap();
            limits.admit(&report(&round.to_string()), now);
            assert_eq!(limits.admit(&report("failing"), now).unwrap().count, round);
        }
        assert!(limits.series.len() < 5 && limits.buckets.len() < 5);
    }
}
