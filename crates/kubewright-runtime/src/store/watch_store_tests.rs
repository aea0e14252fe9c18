use super::*;
use crate::model::{ApplyHashes, Checked, Identity};

fn key(name: &str) -> Key {
    Key::new(Some("ns"), name)
}

fn object(name: &str, uid: impl ToString, version: impl ToString) -> Arc<Object> {
    let uid = uid.to_string();
    let version = version.to_string();
    let json =
        serde_json::json!({"metadata": {"namespace": "ns", "name": name, "uid": uid, "resourceVersion": version}});
    Arc::new(Object::parse(&json.to_string(), &Identity::new("op", "example.com")).unwrap())
}

fn version_of(store: &WatchStore, name: &str) -> Option<String> {
    store.get(&key(name)).map(|object| object.version.as_str().to_owned())
}

#[test]
fn a_late_response_does_not_resurrect_a_deleted_object() {
    let mut store = WatchStore::default();
    store.watched(object("a", "u", 5), false);
    store.watched(object("a", "u", 6), true);
    assert!(
        store
            .written(&key("a"), Response::Stored(object("a", "u", 5)))
            .is_empty()
    );
    assert_eq!(version_of(&store, "a"), None);
}

#[test]
fn versions_that_are_not_numbers_catch_up_by_equality() {
    let mut store = WatchStore::default();
    store.written(&key("a"), Response::Stored(object("a", "u", "mine")));
    store.watched(object("a", "u", "older"), false);
    assert_eq!(version_of(&store, "a").unwrap(), "mine");
    store.watched(object("a", "u", "mine"), false);
    store.watched(object("a", "u", "newer"), false);
    assert_eq!(version_of(&store, "a").unwrap(), "newer");
}

#[test]
fn a_relist_follows_a_store_that_was_restored_to_older_versions() {
    let mut store = WatchStore::default();
    store.watched(object("a", "u", 90), false);
    store.written(&key("a"), Response::Stored(object("a", "u", 99)));
    store.begin_list();
    store.listed(object("a", "u", 7));
    assert_eq!(store.end_list().len(), 1);
    store.written(&key("a"), Response::Stored(object("a", "u", 8)));
    assert_eq!(version_of(&store, "a").unwrap(), "8");
}

/// A server, a lagging watch, slow relists and late responses, in every order that a seed finds.
#[test]
fn no_read_is_older_than_a_write_and_no_change_goes_unreported() {
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut store = WatchStore::default();
        let mut log: Vec<(Arc<Object>, bool)> = Vec::new();
        let mut stored: BTreeMap<Key, Arc<Object>> = BTreeMap::new();
        let mut delivered = 0;
        let mut snapshot = None;
        let mut responses: Vec<(Key, Response, usize)> = Vec::new();
        let mut written: HashMap<Key, usize> = HashMap::new();
        let mut reported: BTreeMap<Key, Version> = BTreeMap::new();
        for step in 0.. {
            let mut changes = Vec::new();
            let busy = step < 60;
            if !busy && delivered == log.len() && responses.is_empty() && snapshot.is_none() {
                break;
            }
            match random.u8(0..8) {
                0..=2 if busy => {
                    let name = ["a", "b"][random.usize(..2)];
                    let version = log.len() + 1;
                    let old = stored.remove(&key(name));
                    let uid = old
                        .as_ref()
                        .map_or_else(|| version.to_string(), |old| old.uid.to_string());
                    let new = object(name, uid, version);
                    let response = match old.filter(|_| random.bool()) {
                        Some(old) => Response::Deleted {
                            uid: old.uid.clone(),
                            after: old.version.clone(),
                        },
                        None => Response::Stored(stored.entry(key(name)).or_insert(new.clone()).clone()),
                    };
                    log.push((new, matches!(response, Response::Deleted { .. })));
                    if random.bool() {
                        responses.push((key(name), response, version));
                    }
                }
                3 | 4 if !responses.is_empty() => {
                    let (key, response, version) = responses.swap_remove(random.usize(..responses.len()));
                    changes = store.written(&key, response);
                    written
                        .entry(key)
                        .and_modify(|newest| *newest = version.max(*newest))
                        .or_insert(version);
                }
                5 if snapshot.is_none() && busy => {
                    store.begin_list();
                    snapshot = Some((stored.clone(), log.len()));
                }
                _ => {
                    if let Some((objects, at)) = snapshot.take() {
                        for object in objects.into_values() {
                            store.listed(object);
                        }
                        changes = store.end_list();
                        changes.extend(store.resumed(Version::new(&at.to_string())));
                        delivered = at;
                    } else if let Some((object, gone)) = log.get(delivered) {
                        changes = store.watched(object.clone(), *gone);
                        delivered += 1;
                    }
                }
            }
            for change in changes {
                reported.remove(&change.key);
                reported.extend(change.new.map(|new| (change.key, new.version.clone())));
            }
            let visible: BTreeMap<_, _> = store
                .list(None)
                .iter()
                .map(|o| (o.key.clone(), o.version.clone()))
                .collect();
            assert_eq!(visible, reported, "seed {seed}, step {step}");
            for (key, &at) in &written {
                let fresh = match store.get(key) {
                    Some(object) => object.version >= Version::new(&at.to_string()),
                    None => log[at - 1..].iter().any(|(object, gone)| *gone && object.key == *key),
                };
                assert!(fresh, "seed {seed}, step {step}: {key} is older than our write at {at}");
            }
        }
        assert_eq!(
            reported,
            stored.into_iter().map(|(key, o)| (key, o.version.clone())).collect(),
            "seed {seed}"
        );
        assert!(store.ahead.is_empty(), "seed {seed}");
    }
}

#[test]
fn the_last_apply_is_remembered_when_the_watch_arrives_before_the_response() {
    let mut store = WatchStore::default();
    store.watched(object("a", "u", 5), false);
    let response = object("a", "u", 5);
    response.remember_apply(ApplyHashes { body: 7, input: 8 });
    store.written(&key("a"), Response::Stored(response));
    let last_apply = store.get(&key("a")).unwrap().last_apply().unwrap();
    assert!(matches!(last_apply.checked, Checked::ThisVersion) && last_apply.hashes.body == 7);
}
