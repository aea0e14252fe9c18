//! Whether one pattern refuses something that another matches.

use std::collections::{HashSet, VecDeque};

use regex_automata::hybrid::dfa::DFA;
use regex_automata::util::start;

use super::{automaton_limits, go};

/// How many pairs of states are searched for a difference between two patterns.
const SEARCH_LIMIT: usize = 20_000;

pub enum Comparison {
    NoTighter,
    /// The old pattern matches this, and the new one does not.
    Refuses(String),
    Unknown,
}

/// Walks the two automata side by side, shortest strings first.
pub fn compare(old: &str, new: &str) -> Comparison {
    search(old, new).unwrap_or(Comparison::Unknown)
}

fn search(old: &str, new: &str) -> Option<Comparison> {
    // With this wrapping, a string matches if the automaton accepts at its end.
    let build = |pattern: &str| {
        let config = DFA::config()
            .match_kind(regex_automata::MatchKind::All)
            .cache_capacity(64 << 20);
        let config = config.minimum_cache_clear_count(Some(0));
        DFA::builder()
            .configure(config)
            .thompson(automaton_limits())
            .build(&format!("(?:{})(?s:.*)", go::in_rust(pattern).ok()?))
            .ok()
    };
    let old = build(old)?;
    let new = build(new)?;
    let mut old_cache = old.create_cache();
    let mut new_cache = new.create_cache();
    let start = start::Config::new();
    let first = (
        old.start_state(&mut old_cache, &start).ok()?,
        new.start_state(&mut new_cache, &start).ok()?,
    );
    // One byte stands for all that neither automaton tells apart, and a readable one if there is one.
    let mut classes = HashSet::new();
    let mut alphabet: Vec<u8> = (b'a'..=b'z').chain(b' '..=b'~').chain(0..=u8::MAX).collect();
    alphabet.retain(|byte| classes.insert((old.byte_classes().get(*byte), new.byte_classes().get(*byte))));
    let mut seen = HashSet::from([first]);
    let mut pending = VecDeque::from([(first, Vec::new())]);
    while let Some(((a, b), text)) = pending.pop_front() {
        if old.next_eoi_state(&mut old_cache, a).ok()?.is_match()
            && !new.next_eoi_state(&mut new_cache, b).ok()?.is_match()
            && let Ok(text) = std::str::from_utf8(&text)
        {
            return Some(Comparison::Refuses(text.to_owned()));
        }
        for &byte in &alphabet {
            let next = (
                old.next_state(&mut old_cache, a, byte).ok()?,
                new.next_state(&mut new_cache, b, byte).ok()?,
            );
            let longer = || [&text[..], &[byte]].concat();
            let is_text = || {
                std::str::from_utf8(&longer())
                    .err()
                    .is_none_or(|error| error.error_len().is_none())
            };
            if !next.0.is_dead() && !seen.contains(&next) && is_text() {
                seen.insert(next);
                pending.push_back((next, longer()));
            }
        }
        if seen.len() > SEARCH_LIMIT {
            return None;
        }
    }
    Some(Comparison::NoTighter)
}
