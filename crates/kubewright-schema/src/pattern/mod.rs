//! Regular expressions as Go reads them.

mod compare;
mod examples;
mod go;
mod translate;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use regex_automata::nfa::thompson::{self, pikevm::PikeVM};
use regex_syntax::hir::Hir;

pub use self::compare::{Comparison, compare};
pub(crate) use self::examples::{examples, random};

/// How many compiled patterns a thread keeps, and how many bytes each may take.
const KEPT_PATTERNS: usize = 64;
const AUTOMATON_BYTES: usize = 2 << 20;

struct Compiled {
    tree: Hir,
    machine: PikeVM,
    examples: OnceCell<Vec<String>>,
}

/// Whether Go would refuse the pattern.
pub fn check(pattern: &str) -> Result<(), String> {
    go::in_rust(pattern).map(drop)
}

/// A pattern that cannot be compiled matches everything. If Go refuses it too, that is reported elsewhere.
pub fn matches(pattern: &str, text: &str) -> bool {
    compiled(pattern).is_none_or(|it| it.machine.is_match(&mut it.machine.create_cache(), text))
}

fn automaton_limits() -> thompson::Config {
    thompson::Config::new()
        .nfa_size_limit(Some(AUTOMATON_BYTES))
        .which_captures(thompson::WhichCaptures::Implicit)
}

/// A schema repeats its patterns, and compiling is the slow part.
fn compiled(pattern: &str) -> Option<Rc<Compiled>> {
    thread_local!(static KEPT: RefCell<HashMap<String, Option<Rc<Compiled>>>> = RefCell::default());
    KEPT.with_borrow_mut(|kept| {
        if let Some(known) = kept.get(pattern) {
            return known.clone();
        }
        if kept.len() == KEPT_PATTERNS {
            kept.clear();
        }
        let new = compile(pattern).map(Rc::new);
        kept.insert(pattern.to_owned(), new.clone());
        new
    })
}

fn compile(pattern: &str) -> Option<Compiled> {
    let tree = regex_syntax::parse(&go::in_rust(pattern).ok()?).ok()?;
    let automaton = thompson::Compiler::new()
        .configure(automaton_limits())
        .build_from_hir(&tree)
        .ok()?;
    Some(Compiled {
        tree,
        machine: PikeVM::new_from_nfa(automaton).ok()?,
        examples: OnceCell::new(),
    })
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
