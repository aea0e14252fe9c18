//! What each Target's last pass has read from one cache. Pure: the caller supplies the time.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use super::IndexId;
use crate::model::{IndexValue, Key};

/// With fewer readers than this, a list wakes them at each change.
const MANY_READERS: usize = 8;
/// With more, two rounds of wakes are this far apart for each reader. So a list that keeps changing costs the same number of
/// passes a second, however many read it.
const PAUSE_PER_READER: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A controller's place among those of its runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ControllerId(pub(crate) usize);

/// One Target of one controller.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ReconcileRequest {
    pub(crate) controller: ControllerId,
    pub(crate) key: Key,
}

/// Something that a pass read, whether or not it was there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Query {
    Object(Key),
    /// Every object in a namespace, or everywhere.
    List(Option<String>),
    /// The objects under one value of one index, in a namespace or everywhere.
    Indexed {
        index: IndexId,
        value: IndexValue,
        namespace: Option<String>,
    },
    /// Whether the cluster serves the kind. It finds no objects.
    Served,
    /// Whether a namespace has been listed, or all have. It finds no objects either.
    Synced(Option<String>),
}

impl Query {
    pub(crate) fn namespace(&self) -> Option<&str> {
        match self {
            Self::Object(key) => key.namespace(),
            Self::List(namespace) | Self::Synced(namespace) | Self::Indexed { namespace, .. } => namespace.as_deref(),
            Self::Served => None,
        }
    }
}

#[derive(Default)]
struct QueryReaders {
    all: HashSet<ReconcileRequest>,
    /// When they were last woken, or are about to be.
    last_round: Option<Instant>,
    /// Those that have come to need a wake since a round was set for later.
    latecomers: HashSet<ReconcileRequest>,
}

impl QueryReaders {
    /// Whom a change wakes, and after how long.
    fn next_round(&mut self, query: &Query, now: Instant) -> (Vec<ReconcileRequest>, Duration) {
        let latecomers = std::mem::take(&mut self.latecomers);
        let is_limited = self.all.len() >= MANY_READERS && !matches!(query, Query::Object(_));
        let round = match self.last_round {
            Some(round) if round > now => return (Vec::from_iter(latecomers), round - now),
            Some(last) if is_limited => {
                let readers = u32::try_from(self.all.len()).unwrap_or(u32::MAX);
                now.max(last + (PAUSE_PER_READER * readers).min(LONGEST_PAUSE))
            }
            _ => now,
        };
        self.last_round = Some(round);
        (Vec::from_iter(self.all.iter().cloned()), round - now)
    }

    fn add(&mut self, reader: &ReconcileRequest, now: Instant) {
        self.all.insert(reader.clone());
        if self.last_round > Some(now) {
            self.latecomers.insert(reader.clone());
        }
    }
}

/// By the namespace of the query, which is empty for one that has none.
#[derive(Default)]
pub(super) struct Readers(HashMap<String, HashMap<Query, QueryReaders>>);

impl Readers {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn register(&mut self, query: Query, reader: &ReconcileRequest, now: Instant) {
        let queries = self.0.entry(namespace(&query).to_owned()).or_default();
        queries.entry(query).or_default().add(reader, now);
    }

    pub(super) fn unregister(&mut self, query: &Query, reader: &ReconcileRequest) {
        let Some(queries) = self.0.get_mut(namespace(query)) else {
            return;
        };
        if let Some(readers) = queries.get_mut(query) {
            readers.all.remove(reader);
            readers.latecomers.remove(reader);
            if readers.all.is_empty() {
                queries.remove(query);
            }
        }
        if queries.is_empty() {
            self.0.remove(namespace(query));
        }
    }

    /// Whom a change to the answer of `query` wakes, and after how long. One of the `writers` may turn out to have made the
    /// change, and so not be woken for it.
    pub(super) fn woken_for(
        &mut self,
        query: &Query,
        writers: &[ReconcileRequest],
        now: Instant,
    ) -> (Vec<ReconcileRequest>, Duration) {
        let Some(readers) = self.0.get_mut(namespace(query)).and_then(|it| it.get_mut(query)) else {
            return (Vec::new(), Duration::ZERO);
        };
        let round = readers.next_round(query, now);
        for writer in writers {
            if readers.all.contains(writer) {
                readers.add(writer, now);
            }
        }
        round
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &ReconcileRequest> {
        self.0.values().flat_map(HashMap::values).flat_map(|it| &it.all)
    }

    /// Those that have read objects in this namespace, or with `None`, in no particular one.
    pub(super) fn of_namespace(&self, namespace: Option<&str>) -> impl Iterator<Item = &ReconcileRequest> {
        let queries = self.0.get(namespace.unwrap_or_default()).into_iter().flatten();
        let of_objects = queries.filter(|(query, _)| **query != Query::Served);
        of_objects.flat_map(|(_, readers)| &readers.all)
    }
}

fn namespace(query: &Query) -> &str {
    query.namespace().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_with_many_readers_wakes_them_at_once_and_then_in_rounds() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let reader = |n: usize| ReconcileRequest {
            controller: ControllerId(0),
            key: Key::new(None, &n.to_string()),
        };
        let (list, object) = (Query::List(None), Query::Object(Key::new(None, "a")));
        let mut readers = Readers::default();
        for (query, n) in (0..20).flat_map(|n| [(&list, n), (&object, n)]) {
            readers.register(query.clone(), &reader(n), start);
        }
        let change = |readers: &mut Readers, query, writers: &[_], millis| {
            let (woken, delay) = readers.woken_for(query, writers, at(millis));
            (woken.len(), delay.as_millis())
        };
        assert_eq!(change(&mut readers, &list, &[], 0), (20, 0));
        assert_eq!(change(&mut readers, &list, &[reader(0)], 100), (20, 900));
        readers.register(list.clone(), &reader(1), at(150));
        assert_eq!(change(&mut readers, &list, &[], 200), (2, 800));
        assert_eq!(change(&mut readers, &list, &[], 300), (0, 700));
        assert_eq!(change(&mut readers, &list, &[], 2000), (20, 0));
        assert_eq!(
            [0, 1].map(|millis| change(&mut readers, &object, &[], millis)),
            [(20, 0); 2]
        );
    }
}
