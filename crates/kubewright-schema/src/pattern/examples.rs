//! Strings that a pattern matches.

use fastrand::Rng;
use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind};

use super::compiled;

/// A repetition with no upper bound goes this far, which as digits is more than any integer holds.
const MANY: u32 = 40;
/// Nested repetitions multiply, so past this many bytes each is as short as it may be.
const LONG_ENOUGH: usize = 300;

#[derive(Clone, Copy)]
enum Style {
    Shortest,
    /// Short, and in printable ASCII.
    Usual,
    /// Each repetition and each class at one of its ends.
    Extreme,
}

/// Always the same strings, plain ones first. Assertions are ignored, so a few of them may not match.
pub(crate) fn examples(pattern: &str) -> Vec<String> {
    let Some(compiled) = compiled(pattern) else {
        return Vec::new();
    };
    let make = || {
        let mut random = Rng::with_seed(0);
        let mut found = Vec::new();
        for (style, count) in [(Style::Usual, 6), (Style::Shortest, 3), (Style::Extreme, 20)] {
            for _ in 0..count {
                let mut text = String::new();
                write(&compiled.tree, style, &mut random, &mut text);
                found.push(text);
            }
        }
        // A pattern without anchors admits anything round a match.
        found.extend([format!("{} !", found[0]), format!("! {}", found[0])]);
        found
    };
    compiled.examples.get_or_init(make).clone()
}

pub(crate) fn random(pattern: &str, random: &mut Rng) -> Option<String> {
    let mut text = String::new();
    write(&compiled(pattern)?.tree, Style::Usual, random, &mut text);
    Some(text)
}

fn write(pattern: &Hir, style: Style, random: &mut Rng, text: &mut String) {
    match pattern.kind() {
        HirKind::Literal(literal) => *text += &String::from_utf8_lossy(&literal.0),
        HirKind::Class(Class::Unicode(class)) => text.extend(member(class, style, random)),
        HirKind::Repetition(repeat) => {
            let most = repeat.max.unwrap_or(repeat.min.max(MANY));
            let times = match style {
                Style::Usual => random.u32(repeat.min..=most.min(repeat.min + 4)),
                Style::Extreme if random.u8(..3) > 0 => most,
                Style::Extreme | Style::Shortest => repeat.min,
            };
            for done in 0..times {
                if done >= repeat.min && text.len() > LONG_ENOUGH {
                    break;
                }
                write(&repeat.sub, style, random, text);
            }
        }
        HirKind::Capture(group) => write(&group.sub, style, random, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| write(part, style, random, text)),
        HirKind::Alternation(options) => write(&options[random.usize(..options.len())], style, random, text),
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
    }
}

fn member(class: &ClassUnicode, style: Style, random: &mut Rng) -> Option<char> {
    let range = match style {
        Style::Extreme => random.choice(class.ranges())?,
        Style::Shortest | Style::Usual => {
            let printable = (' '..='~').filter(|c| class.iter().any(|range| (range.start()..=range.end()).contains(c)));
            let chosen = random.choice(printable.collect::<Vec<_>>());
            return chosen.or_else(|| Some(class.ranges().first()?.start()));
        }
    };
    Some(if random.u8(..4) == 0 {
        range.start()
    } else {
        range.end()
    })
}
