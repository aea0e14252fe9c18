use std::collections::HashSet;

use super::*;

const PLENTY: Capacity = Capacity { working: 99, total: 99 };

fn key(name: impl ToString) -> Key {
    Key::new(None, &name.to_string())
}

#[test]
fn changes_go_first_and_the_background_is_not_starved() {
    let mut schedule = Schedule::default();
    let now = Instant::now();
    for n in 0..3 {
        schedule.wake(&key(format!("old{n}")), Cause::Start, now);
    }
    schedule.wake(&key("old2"), Cause::Changed, now);
    for n in 0..9 {
        schedule.wake(&key(n), Cause::Changed, now);
    }
    let order: Vec<String> = std::iter::from_fn(|| schedule.pop(PLENTY, now))
        .map(|item| item.key.to_string())
        .collect();
    assert_eq!(order.join(" "), "old2 0 1 2 3 4 5 old0 6 7 8 old1");
}

#[test]
fn failures_count_until_a_success_and_a_resync_does_not_cut_a_backoff_or_a_stall() {
    let mut schedule = Schedule::default();
    let now = Instant::now();
    let second = Duration::from_secs(1);
    schedule.wake(&key("a"), Cause::Start, now);
    assert_eq!(schedule.pop(PLENTY, now).unwrap().failures, 0);
    schedule.finish(&key("a"), &Next::Retry(second), now);
    schedule.wake(&key("a"), Cause::Resync, now);
    assert!(schedule.pop(PLENTY, now).is_none());
    assert_eq!(schedule.pop(PLENTY, now + second).unwrap().failures, 1);
    schedule.finish(&key("a"), &Next::Recheck(Duration::MAX), now);
    schedule.wake(&key("a"), Cause::Changed, now);
    assert_eq!(schedule.pop(PLENTY, now).unwrap().failures, 0);
    schedule.finish(&key("a"), &Next::Stalled, now);
    schedule.wake(&key("a"), Cause::Resync, now);
    assert!(schedule.pop(PLENTY, now + second).is_none() && schedule.next_timer().is_none());
}

#[test]
fn no_wake_is_lost_and_no_key_runs_twice_at_once() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut schedule = Schedule::default();
        let mut now = Instant::now();
        let mut owed = HashSet::new();
        let mut running = Vec::new();
        for step in 0..600 {
            let busy = step < 300;
            let delay = Duration::from_millis(random.u64(..50));
            now += Duration::from_millis(5);
            match random.u8(..7) {
                0 | 1 if busy => {
                    let key = key(random.u8(..5));
                    schedule.wake(&key, if random.bool() { Cause::Changed } else { Cause::Start }, now);
                    owed.insert(key);
                }
                2 if busy => running.first().into_iter().for_each(|key| schedule.lingers(key)),
                3 | 4 if !running.is_empty() => {
                    let key = running.swap_remove(random.usize(..running.len()));
                    let endings = [
                        Next::Idle,
                        Next::Retry(delay),
                        Next::Recheck(delay),
                        Next::PutOff(delay, Cause::Start),
                        Next::Cancelled,
                    ];
                    let next = &endings[if busy { random.usize(..endings.len()) } else { 0 }];
                    schedule.finish(&key, next, now);
                    owed.extend((*next != Next::Idle).then_some(key));
                }
                _ => {
                    if let Some(item) = schedule.pop(PLENTY, now) {
                        assert!(!running.contains(&item.key), "seed {seed}: {} runs twice", item.key);
                        assert!(owed.remove(&item.key), "seed {seed}: {} runs for no reason", item.key);
                        running.push(item.key);
                    }
                }
            }
        }
        assert!(owed.is_empty() && schedule.entries.is_empty(), "seed {seed}: {owed:?}");
    }
}

/// Plays 50 objects whose writes hang for 30 s and then fail. Returns how many seconds a healthy change waits if it comes
/// just after them, and at worst once they have all failed.
fn waits_beside_hanging_objects(capacity: Capacity, namespace_of: impl Fn(u32) -> String) -> [f32; 2] {
    let mut schedule = Schedule::default();
    let mut now = Instant::now();
    let healthy = Key::new(Some("0"), "healthy");
    for n in 0..50 {
        schedule.wake(&Key::new(Some(&namespace_of(n)), &n.to_string()), Cause::Changed, now);
    }
    let mut hanging: Vec<(Key, Instant)> = Vec::new();
    let mut failed = HashSet::new();
    let mut waits = Vec::new();
    for tick in 0..6000 {
        while let Some(item) = schedule.pop(capacity, now) {
            if item.key == healthy {
                waits.push(item.waited.as_secs_f32());
                schedule.finish(&healthy, &Next::Idle, now);
            } else {
                hanging.push((item.key, now));
            }
        }
        assert!(hanging.len() <= capacity.total);
        if tick == 0 || (failed.len() == 50 && tick % 7 == 0) {
            schedule.wake(&healthy, Cause::Changed, now);
        }
        now += Duration::from_millis(100);
        for (key, _) in hanging
            .iter()
            .filter(|(_, since)| now - *since >= Duration::from_secs(1))
        {
            schedule.lingers(key);
        }
        for (key, _) in hanging.extract_if(.., |(_, since)| now - *since >= Duration::from_secs(30)) {
            schedule.finish(&key, &Next::Retry(Duration::from_millis(100)), now);
            failed.insert(key);
        }
    }
    [waits[0], waits[2..].iter().copied().fold(0.0, f32::max)]
}

#[test]
fn hanging_objects_hold_a_healthy_one_up_only_briefly() {
    let places: [fn(u32) -> String; 3] = [|_| "0".into(), |_| "other".into(), |n| format!("{}", n + 1)];
    for namespace_of in places {
        let [first, later] = waits_beside_hanging_objects(Capacity::default(), namespace_of);
        assert!(first < 10.0 && later < 0.2, "{first} {later}");
        let [_, later] = waits_beside_hanging_objects(Capacity::exactly(8), namespace_of);
        assert!(later < 0.2, "{later}");
    }
    let [first, _] = waits_beside_hanging_objects(Capacity::exactly(8), places[1]);
    assert!(first < 31.0, "{first}");
}

#[test]
fn an_outage_lengthens_the_backoff_and_is_no_failure() {
    let mut schedule = Schedule::default();
    let now = Instant::now();
    schedule.wake(&key("a"), Cause::Start, now);
    let mut seen = Vec::new();
    for next in [Next::Retry, Next::Offline, Next::Offline, Next::Retry, Next::Retry] {
        let item = schedule.pop(PLENTY, now).unwrap();
        seen.push((item.failures, item.setbacks));
        schedule.finish(&item.key, &next(Duration::ZERO), now);
    }
    assert_eq!(seen, [(0, 0), (1, 1), (1, 2), (1, 3), (2, 2)]);
}

#[test]
fn a_waiting_cleanup_is_counted_apart_from_failures() {
    let mut schedule = Schedule::default();
    let now = Instant::now();
    schedule.wake(&key("a"), Cause::Start, now);
    let mut seen = Vec::new();
    for next in [
        Next::Wait,
        Next::Wait,
        Next::Retry,
        Next::Wait,
        Next::Recheck,
        Next::Wait,
    ] {
        let item = schedule.pop(PLENTY, now).unwrap();
        seen.push((item.failures, item.waits));
        schedule.finish(&item.key, &next(Duration::ZERO), now);
    }
    assert_eq!(seen, [(0, 0), (0, 1), (0, 2), (1, 2), (0, 3), (0, 0)]);
}

#[test]
fn a_closed_schedule_keeps_nothing() {
    let mut schedule = Schedule::default();
    let now = Instant::now();
    for name in ["running", "waiting"] {
        schedule.wake(&key(name), Cause::Start, now);
    }
    let item = schedule.pop(PLENTY, now).unwrap();
    schedule.close();
    schedule.wake(&key("later"), Cause::Changed, now);
    schedule.finish(&item.key, &Next::Cancelled, now);
    assert!(schedule.entries.is_empty() && schedule.next_timer().is_none() && schedule.running(now).is_empty());
}

#[test]
fn a_turn_that_is_put_off_comes_back_with_the_cause_that_asks_for_most() {
    let child = || Cause::Child("A".into(), key("c"));
    let cases = [
        (child(), None, child()),
        (child(), Some(Cause::Resync), child()),
        (child(), Some(Cause::Changed), Cause::Changed),
        (Cause::Triggered, Some(child()), Cause::Triggered),
    ];
    for (first, meanwhile, expected) in cases {
        let mut schedule = Schedule::default();
        let now = Instant::now();
        schedule.wake(&key("a"), first, now);
        let item = schedule.pop(PLENTY, now).unwrap();
        schedule.finish(&item.key, &Next::PutOff(Duration::from_secs(1), item.cause), now);
        match meanwhile {
            Some(cause) => schedule.wake(&key("a"), cause, now),
            None => schedule.reconnected(now),
        }
        assert_eq!(schedule.pop(PLENTY, now).unwrap().cause, expected);
    }
}

#[test]
fn a_resync_that_took_the_place_of_a_retry_is_not_lost_when_it_is_put_off() {
    let mut schedule = Schedule::default();
    let now = Instant::now();
    schedule.wake(&key("a"), Cause::Start, now);
    let item = schedule.pop(PLENTY, now).unwrap();
    schedule.wake(&key("a"), Cause::Resync, now);
    schedule.finish(&item.key, &Next::Retry(Duration::from_secs(1)), now);
    let item = schedule.pop(PLENTY, now).unwrap();
    schedule.finish(&item.key, &Next::PutOff(Duration::ZERO, item.cause), now);
    assert!(schedule.pop(PLENTY, now).is_some());
}

#[test]
fn a_poll_ranks_below_a_change_and_a_pass_that_was_put_off_is_still_owed() {
    let mut schedule = Schedule::default();
    let (now, second) = (Instant::now(), Duration::from_secs(1));
    let mut run = |name, next: Next| {
        schedule.wake(&key(name), Cause::Changed, now);
        schedule.pop(PLENTY, now).unwrap();
        schedule.finish(&key(name), &next, now);
        schedule.is_idle()
    };
    assert!(run("polled", Next::Poll(second)));
    assert!(!run("other", Next::PutOff(second, Cause::Start)));
    assert!(!run("other", Next::Deferred(second * 2, Cause::Changed)));
    let order = std::iter::from_fn(|| schedule.pop(PLENTY, now + second * 2));
    assert_eq!(Vec::from_iter(order.map(|it| it.cause)), [Cause::Changed, Cause::Poll]);
}
