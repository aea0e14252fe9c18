//! The cache, its dependents and the queue together, against a model of a server.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;

use crate::model::{Cause, Identity, Key, KindInfo, Object};
use crate::queue::{Capacity, Next, Queue};
use crate::store::{
    CachePlan, ControllerId, Query, ReconcileRequest, Response, Source, WatchRole, WatchStore, WritingPass,
};

/// Passes read one object and may write it. Others write it too, and the watch and the responses lag. Whatever the
/// order, each Target's last pass must have seen the last version, and no pass an older one than it wrote.
#[test]
fn no_wake_up_is_lost() {
    let kind = KindInfo::of::<ConfigMap>();
    let identity = Identity::new("op", "a.b");
    let shared = Key::new(Some("ns"), "shared");
    let object = |version: u32| {
        let json =
            format!(r#"{{"metadata":{{"namespace":"ns","name":"shared","uid":"u","resourceVersion":"{version}"}}}}"#);
        Arc::new(Object::parse(&json, &identity).unwrap())
    };
    let targets = ["a", "b", "c"].map(|name| ReconcileRequest {
        controller: ControllerId(0),
        key: Key::new(None, name),
    });
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let queue = Arc::<Queue>::default();
        let mut plan = CachePlan::default();
        let source = plan.add(Source::new(kind.clone()));
        let caches = plan.build();
        let cache = caches.get(&source).unwrap();
        cache.subscribe(ControllerId(0), WatchRole::Readable, queue.clone());
        cache.set_partitions(&[None].into());
        cache.update(&None, WatchStore::clear);
        for target in targets.iter() {
            queue.wake(&target.key, Cause::Start);
        }
        let mut stored = 0;
        let mut events = VecDeque::new();
        let mut running = Vec::new();
        let mut knows = HashMap::new();
        for step in 0..400 {
            let busy = step < 120;
            match random.u8(..5) {
                0 if busy => {
                    stored += 1;
                    events.push_back(stored);
                }
                1 => events
                    .pop_front()
                    .into_iter()
                    .for_each(|version| cache.update(&None, |view| view.watched(object(version), false))),
                2 | 3 if let Some(worker) = queue.with(|schedule, now| schedule.pop(Capacity::default(), now)) => {
                    let me = targets.iter().find(|target| target.key == worker.key).unwrap();
                    assert!(
                        running.iter().all(|(other, _)| *other != me),
                        "seed {seed}: two passes at once"
                    );
                    let found = cache.read(&Query::Object(shared.clone()), Some(me)).unwrap().pop();
                    let seen: u32 = found.map_or(0, |found| found.version.as_str().parse().unwrap());
                    assert!(
                        knows.insert(&me.key, seen) <= Some(seen),
                        "seed {seed}: a read went back in time"
                    );
                    // A guarded write succeeds only on the version that was read.
                    let write = (busy && seen == stored && random.bool()).then(|| {
                        stored += 1;
                        events.push_back(stored);
                        let writer = WritingPass {
                            request: me,
                            sets_fields: true,
                        };
                        (caches.begin_write(&kind, &shared, Some(writer)), stored)
                    });
                    running.push((me, write));
                }
                _ if !running.is_empty() => {
                    let (me, write) = running.swap_remove(random.usize(..running.len()));
                    // One reply in four is lost.
                    if let Some((write, version)) = write.filter(|_| random.u8(..4) > 0) {
                        write.finish(Response::Stored(object(version)));
                        knows.insert(&me.key, version);
                    }
                    queue.with(|schedule, now| schedule.finish(&me.key, &Next::Idle, now));
                }
                _ => {}
            }
        }
        assert!(
            knows.len() == 3 && knows.values().all(|seen| *seen == stored),
            "seed {seed}: {knows:?}, not {stored}"
        );
    }
}
