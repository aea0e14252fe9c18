//! Counts repeats, and keeps one object from flooding the server.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::Report;
use crate::controller::rate::Bucket;

/// Each object may send this many Events of one type at once, and then one for each `REFILL`.
const BURST: u32 = 25;
const REFILL: Duration = Duration::from_secs(60);
/// Past this many entries a table starts afresh, which at worst repeats some Events.
const REMEMBERED: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Decision {
    pub(super) name: String,
    pub(super) count: i32,
}

#[derive(Default)]
pub(super) struct Limits {
    series: HashMap<Report, Decision>,
    /// Each object's allowance. Warnings have their own, so chatter cannot silence them.
    buckets: HashMap<(Box<str>, bool), Bucket>,
}

impl Limits {
    /// A report that is held back is still counted, and shows in the next one that is sent.
    pub(super) fn admit(&mut self, report: &Report, now: Instant) -> Option<Decision> {
        if self.series.len() >= REMEMBERED {
            self.series.clear();
        }
        if self.buckets.len() >= REMEMBERED {
            self.buckets.clear();
        }
        let series = self.series.entry(report.clone());
        let series = series.or_insert_with(|| Decision { name: event_name(report.key.name()), count: 0 });
        series.count = series.count.saturating_add(1);
        let bucket =
            self.buckets.entry((report.uid.clone(), report.warning)).or_insert(Bucket::new(REFILL, BURST, now));
        bucket.wait(now).is_zero().then(|| {
            bucket.take(now);
            series.clone()
        })
    }
}

/// An Event's name must be a DNS name, which not every object's is.
fn event_name(object: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = object.chars().map(legal).take(63).collect();
    let stem = Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("event");
    format!("{stem}.{:016x}", fastrand::u64(..))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(uid: &str, note: &str) -> Report {
        let (text, key) = (String::new, crate::key::Key::new(None, "system:Odd_name"));
        let (uid, note) = (uid.into(), note.into());
        Report { controller: text(), api_version: text(), kind: text(), key, uid, warning: true, reason: text(), note }
    }

    #[test]
    fn a_flood_is_held_back_for_that_object_only_and_still_counted() {
        let (mut limits, now) = (Limits::default(), Instant::now());
        let sent: Vec<_> = (0..100).filter_map(|_| limits.admit(&report("a", "x"), now)).collect();
        assert_eq!(sent.len(), 25);
        assert!(sent.iter().all(|decision| decision.name == sent[0].name));
        assert!(kubewright_internal::description::is_dns_subdomain(&sent[0].name));
        assert_eq!(limits.admit(&report("b", "x"), now).unwrap().count, 1);
        assert_eq!(limits.admit(&report("a", "x"), now + REFILL).unwrap().count, 101);
    }
}
