//! Regular expressions as Go reads them.

use std::collections::{HashSet, VecDeque};

use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::util::{start, syntax};

/// How many pairs of states are searched for a difference between two patterns.
const SEARCH_LIMIT: usize = 20_000;

/// Whether Go would refuse the pattern.
pub fn check(pattern: &str) -> Result<(), String> {
    let refusal = |error: &dyn std::error::Error| {
        error
            .to_string()
            .lines()
            .last()
            .unwrap_or_default()
            .replace("error: ", "")
    };
    syntax::parse(&translate(pattern)?)
        .map(drop)
        .map_err(|error| refusal(&error))
}

/// A pattern that cannot be compiled matches everything, as it is reported elsewhere.
pub fn matches(pattern: &str, text: &str) -> bool {
    let machine = translate(pattern).ok().and_then(|pattern| PikeVM::new(&pattern).ok());
    machine.is_none_or(|machine| machine.is_match(&mut machine.create_cache(), text))
}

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
            .build(&format!("(?:{})(?s:.*)", translate(pattern).ok()?))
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

/// Go's syntax in Rust's. Go's classes are ASCII, and it takes literally much that Rust gives a meaning to.
fn translate(pattern: &str) -> Result<String, String> {
    let literal = |c: char| {
        if c.is_ascii_alphanumeric() {
            c.to_string()
        } else {
            format!("\\x{{{:x}}}", c as u32)
        }
    };
    let mut out = String::new();
    let mut rest = pattern;
    // Inside a class: whether nothing has been read yet, and whether a range could start from the last item.
    let mut class = None::<(bool, bool)>;
    let mut repeats = 0;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let mut single = true;
        let mut repeat = false;
        match (c, class) {
            ('\\', _) => single = escape(&mut rest, &mut out, literal)?,
            ('[', None) => {
                let negated = rest.strip_prefix('^');
                out += if negated.is_some() { "[^" } else { "[" };
                rest = negated.unwrap_or(rest);
                class = Some((true, false));
                continue;
            }
            ('[', Some(_))
                if let Some((name, after)) = rest.strip_prefix(':').and_then(|rest| rest.split_once(":]")) =>
            {
                out += &format!("[:{name}:]");
                rest = after;
                single = false;
            }
            (']', Some((false, _))) => {
                out.push(']');
                class = None;
            }
            ('-', Some((_, true))) if !rest.starts_with(']') => {
                out.push('-');
                // The range's end cannot start another.
                match rest.chars().next().map(|end| (end, &rest[end.len_utf8()..])) {
                    Some(('\\', after)) => {
                        rest = after;
                        escape(&mut rest, &mut out, literal)?;
                    }
                    Some((end, after)) => (out, rest) = (out + &literal(end), after),
                    None => {}
                }
                single = false;
            }
            (_, Some(_)) => out += &literal(c),
            ('{', None) if let Some((counts, after)) = rest.split_once('}').filter(|(counts, _)| is_counts(counts)) => {
                if counts
                    .split(',')
                    .any(|count| count.len() > 4 || count.parse().is_ok_and(|count: u32| count > 1000))
                {
                    return Err("Go repeats at most 1000 times".to_owned());
                }
                out += &format!("{{{counts}}}");
                rest = after;
                repeat = true;
            }
            ('{' | '}', None) => out += &literal(c),
            ('(', None)
                if rest
                    .strip_prefix('?')
                    .is_some_and(|flags| flags.starts_with(['x', 'u', 'R'])) =>
            {
                return Err("Go has only the flags i, m, s and U".to_owned());
            }
            _ => {
                out.push(c);
                repeat = "*+?".contains(c) && !out.ends_with("(?");
            }
        }
        repeats = if repeat { repeats + 1 } else { 0 };
        if repeats > 1 + usize::from(c == '?') {
            return Err("Go does not allow one repetition straight after another".to_owned());
        }
        class = class.map(|_| (false, single));
    }
    Ok(out)
}

fn is_counts(text: &str) -> bool {
    let (least, most) = text.split_once(',').unwrap_or((text, ""));
    !least.is_empty() && least.chars().chain(most.chars()).all(|c| c.is_ascii_digit())
}

/// Translates what follows a backslash, and returns whether it is one character.
fn escape(rest: &mut &str, out: &mut String, literal: impl Fn(char) -> String) -> Result<bool, String> {
    let c = rest.chars().next().ok_or("it ends in a backslash")?;
    *rest = &rest[c.len_utf8()..];
    let negation = if c.is_ascii_uppercase() { "^" } else { "" };
    match c {
        'd' | 'D' => *out += &format!("[{negation}0-9]"),
        'w' | 'W' => *out += &format!("[{negation}0-9A-Za-z_]"),
        's' | 'S' => *out += &format!("[{negation}\\t\\n\\f\\r ]"),
        'b' | 'B' => *out += &format!("(?-u:\\{c})"),
        'Q' => {
            let (quoted, after) = rest.split_once("\\E").unwrap_or((rest, ""));
            out.extend(quoted.chars().map(literal));
            *rest = after;
        }
        'p' | 'P' | 'x' => {
            let plain = if c == 'x' { 2 } else { 1 };
            let end = if rest.starts_with('{') {
                rest.find('}').map_or(0, |end| end + 1)
            } else {
                plain
            };
            let (name, after) = rest.split_at_checked(end).ok_or("an escape is cut short")?;
            *out += &format!("\\{c}{name}").replace("\\p{^", "\\P{");
            *rest = after;
        }
        '0'..='7' if c == '0' || rest.starts_with(|next: char| next.is_digit(8)) => {
            let more = rest.chars().take(2).take_while(|next| next.is_digit(8)).count();
            *out += &format!(
                "\\x{{{:x}}}",
                u32::from_str_radix(&format!("{c}{}", &rest[..more]), 8).unwrap_or(0)
            );
            *rest = &rest[more..];
        }
        'a' | 'f' | 'n' | 'r' | 't' | 'v' | 'A' | 'z' => *out += &format!("\\{c}"),
        _ if c.is_ascii() && !c.is_ascii_alphanumeric() => *out += &literal(c),
        _ => return Err(format!("Go has no escape \\{c}")),
    }
    Ok(!"dDwWsSpP".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_mean_in_go() {
        for (pattern, yes, no) in [
            (r"^\d$", "7", "٣"),
            (r"^[\w-.]+$", "a-.", "/"),
            (r"^{a}\Q*\E$", "{a}*", "{a}"),
            ("^[]a&&[-]+$", "]&[-", "b"),
        ] {
            assert!(
                check(pattern).is_ok() && matches(pattern, yes) && !matches(pattern, no),
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_tighter_pattern_is_shown_by_a_string() {
        let example = |old, new| match compare(old, new) {
            Comparison::NoTighter => None,
            Comparison::Refuses(text) => Some(text),
            Comparison::Unknown => panic!("{old} {new}"),
        };
        assert_eq!(example("^[a-z]{1,5}$", "^[a-z0-9]+$"), None);
        assert_eq!(example("^(a|b)$", "a|b"), None);
        assert_eq!(example("^[a-z]{1,5}$", "^[a-z]{1,3}$").unwrap(), "aaaa");
        assert_eq!(example("x", "^x").unwrap(), "ax");
    }
}
