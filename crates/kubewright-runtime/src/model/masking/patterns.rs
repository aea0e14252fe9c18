//! A set of byte strings, and text without them. Pure.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::parts::{LONGEST, SHORTEST};

/// What stands in place of a value.
pub const MASK: &str = "[masked]";

/// A shorter pattern counts only as a whole word, as it is bound to turn up inside longer ones.
const DISTINCT: usize = 6;

/// Which characters an encoding uses, and how to undo it.
type Encoding = (fn(char) -> bool, fn(&str) -> Option<Vec<u8>>);

/// The text is decoded and not the patterns encoded, since a value may be encoded together with more, as in `Basic` auth.
const ENCODINGS: [Encoding; 3] = [
    (
        |c| c.is_ascii_alphanumeric() || "+/".contains(c),
        |run| STANDARD_NO_PAD.decode(run).ok(),
    ),
    (
        |c| c.is_ascii_alphanumeric() || "%+-._~*".contains(c),
        |run| {
            let spaced = run.contains(['%', '+']).then(|| run.replace('+', " "))?;
            Some(percent_encoding::percent_decode_str(&spaced).collect())
        },
    ),
    // This is what `{:?}` makes of bytes.
    (
        |c| c.is_ascii_digit() || c.is_ascii_whitespace() || c == ',',
        |run| {
            run.split_terminator(',')
                .map(str::trim)
                .filter(|it| !it.is_empty())
                .map(|it| it.parse().ok())
                .collect()
        },
    ),
];

/// It is sorted, so adding a pattern and searching a text both cost little however many there are.
#[derive(Default)]
pub(super) struct Patterns(pub(super) BTreeSet<Box<[u8]>>);

impl Patterns {
    pub(super) const NONE: Self = Self(BTreeSet::new());

    /// Where `text` has a pattern, as it is or encoded.
    pub(super) fn find(&self, text: &str) -> Vec<Range<usize>> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let mut found: Vec<_> = self.find_plain(text.as_bytes()).collect();
        for (uses, decode) in ENCODINGS {
            let mut start = 0;
            for piece in text.split_inclusive(|c| !uses(c)) {
                let run = piece.trim_end_matches(|c| !uses(c));
                if run.len() > SHORTEST && decode(run).is_some_and(|bytes| self.find_plain(&bytes).next().is_some()) {
                    found.push(start..start + run.len());
                }
                start += piece.len();
            }
        }
        found
    }

    fn find_plain(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let is_in_a_word = |at: Option<usize>| at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphanumeric);
        (0..text.len())
            .filter_map(|start| Some(start..start + self.longest_at_start_of(&text[start..])?))
            .filter(move |it| {
                it.len() >= DISTINCT || !(is_in_a_word(it.start.checked_sub(1)) || is_in_a_word(Some(it.end)))
            })
    }

    fn longest_at_start_of(&self, text: &[u8]) -> Option<usize> {
        let mut start = &text[..text.len().min(LONGEST)];
        while start.len() >= SHORTEST {
            let up_to_it = (Bound::Unbounded, Bound::Included(start));
            let nearest = self.0.range::<[u8], _>(up_to_it).next_back()?;
            if start.starts_with(nearest) {
                return Some(nearest.len());
            }
            // Any pattern that the text starts with sorts before the nearest, and so is a start of that too.
            start = &start[..start.iter().zip(nearest).take_while(|(a, b)| a == b).count()];
        }
        None
    }
}

/// `text` with one mask in place of each run of these ranges.
pub(super) fn masked(text: &str, mut ranges: Vec<Range<usize>>) -> Cow<'_, str> {
    if ranges.is_empty() {
        return text.into();
    }
    ranges.sort_by_key(|range| range.start);
    let (mut result, mut done) = (String::new(), 0);
    for range in ranges {
        let start = text.floor_char_boundary(range.start);
        if start > done || result.is_empty() {
            result.extend([&text[done..start], MASK]);
        }
        done = done.max(text.ceil_char_boundary(range.end));
    }
    (result + &text[done..]).into()
}
