//! Which patterns Go accepts: its syntax, its Unicode classes, and its limits on size.

use std::collections::HashMap;

use regex_syntax::ast::parse::ParserBuilder;
use regex_syntax::ast::{
    self, Ast, ClassSet, ClassSetItem, ClassUnicode, ClassUnicodeKind, GroupKind, RepetitionKind, RepetitionRange,
};
use regex_syntax::hir::{Class, HirKind};

use super::translate::translate;

/// How often anything may be repeated, counting the repetitions round it.
const REPEAT_LIMIT: u32 = 1000;
const HEIGHT_LIMIT: u32 = 1000;
/// Go allows a compiled pattern 128 MiB, in instructions of 40 bytes, and as much for its classes, in runes of 4.
const INSTRUCTION_LIMIT: u64 = (128 << 20) / 40;
const RUNE_LIMIT: usize = (128 << 20) / 4;
/// This one is ours. Parsing takes some hundred bytes for each byte of a pattern.
const LENGTH_LIMIT: usize = 200_000;

/// Rust knows every script by a code of four letters too, and Go does not. These are whole names.
const SHORT_SCRIPTS: [&str; 9] = ["ahom", "cham", "kawi", "lisu", "miao", "modi", "newa", "thai", "toto"];

/// The pattern in Rust's syntax, or why Go would refuse it.
pub(super) fn in_rust(pattern: &str) -> Result<String, String> {
    if pattern.len() > LENGTH_LIMIT {
        return Err(format!("it is over {LENGTH_LIMIT} bytes long"));
    }
    let translated = translate(pattern)?;
    let mut parser = ParserBuilder::new().nest_limit(4 * HEIGHT_LIMIT).build();
    let tree = parser.parse(&translated).map_err(|error| match error.kind() {
        ast::ErrorKind::NestLimitExceeded(_) => too_deep(),
        other => other.to_string(),
    })?;
    let size = Measure::default().of(&tree, REPEAT_LIMIT)?;
    if size.height > HEIGHT_LIMIT {
        return Err(too_deep());
    }
    if size.instructions > INSTRUCTION_LIMIT {
        return Err(too_large());
    }
    Ok(translated)
}

fn too_deep() -> String {
    format!("Go nests at most {HEIGHT_LIMIT} levels")
}

fn too_large() -> String {
    "it is too large for Go to compile".to_owned()
}

#[derive(Default)]
struct Size {
    instructions: u64,
    height: u32,
}

#[derive(Default)]
struct Measure {
    runes: usize,
    /// How many runes each Unicode class has.
    classes: HashMap<String, usize>,
}

impl Measure {
    /// `repeats` is what the repetitions round `tree` have left of the limit.
    fn of(&mut self, tree: &Ast, repeats: u32) -> Result<Size, String> {
        let above = |inner: Size, instructions: u64| Size {
            instructions,
            height: inner.height + 1,
        };
        match tree {
            Ast::Repetition(repetition) => {
                let (least, most) = bounds(&repetition.op.kind);
                let left = match most.unwrap_or(least.max(1)) {
                    0 => REPEAT_LIMIT,
                    times if times <= repeats => repeats / times,
                    _ => {
                        return Err(format!(
                            "Go repeats at most {REPEAT_LIMIT} times, and multiplies nested counts"
                        ));
                    }
                };
                let inner = self.of(&repetition.ast, left)?;
                let instructions = match most {
                    Some(most) => u64::from(most) * inner.instructions + u64::from(most.saturating_sub(least)),
                    None => u64::from(least.max(1)) * inner.instructions + 1,
                };
                return Ok(above(inner, instructions));
            }
            Ast::Group(group) => {
                let inner = self.of(&group.ast, repeats)?;
                if matches!(group.kind, GroupKind::NonCapturing(_)) {
                    return Ok(inner);
                }
                let instructions = inner.instructions + 2;
                return Ok(above(inner, instructions));
            }
            Ast::Concat(parts) => return self.of_all(&parts.asts, repeats),
            Ast::Alternation(options) => return self.of_all(&options.asts, repeats),
            Ast::ClassUnicode(class) => self.count(class)?,
            Ast::ClassBracketed(class) => {
                if let ClassSet::Item(item) = &class.kind {
                    self.count_all(item)?;
                }
            }
            _ => {}
        }
        Ok(Size {
            instructions: 1,
            height: 1,
        })
    }

    fn of_all(&mut self, parts: &[Ast], repeats: u32) -> Result<Size, String> {
        let mut total = Size::default();
        for part in parts {
            let size = self.of(part, repeats)?;
            total.instructions += size.instructions;
            total.height = total.height.max(size.height + 1);
        }
        Ok(total)
    }

    fn count_all(&mut self, item: &ClassSetItem) -> Result<(), String> {
        match item {
            ClassSetItem::Unicode(class) => self.count(class),
            ClassSetItem::Union(union) => union.items.iter().try_for_each(|item| self.count_all(item)),
            _ => Ok(()),
        }
    }

    fn count(&mut self, class: &ClassUnicode) -> Result<(), String> {
        let name = match &class.kind {
            ClassUnicodeKind::OneLetter(letter) => letter.to_string(),
            ClassUnicodeKind::Named(name) => name.clone(),
            ClassUnicodeKind::NamedValue { name, value, .. } => format!("{name}={value}"),
        };
        let runes = self.classes.get(&name).copied().or_else(|| runes(&name));
        let runes = runes.ok_or_else(|| {
            format!(
                r"Go has no class \p{{{name:.40}}}, only categories such as \p{{Lu}} and scripts such as \p{{Greek}}"
            )
        })?;
        self.classes.insert(name, runes);
        self.runes += runes;
        if self.runes > RUNE_LIMIT {
            Err(too_large())
        } else {
            Ok(())
        }
    }
}

fn bounds(kind: &RepetitionKind) -> (u32, Option<u32>) {
    match *kind {
        RepetitionKind::ZeroOrOne => (0, Some(1)),
        RepetitionKind::ZeroOrMore => (0, None),
        RepetitionKind::OneOrMore => (1, None),
        RepetitionKind::Range(RepetitionRange::Exactly(times)) => (times, Some(times)),
        RepetitionKind::Range(RepetitionRange::AtLeast(least)) => (least, None),
        RepetitionKind::Range(RepetitionRange::Bounded(least, most)) => (least, Some(most)),
    }
}

/// How many runes Go 1.25 keeps for a Unicode class, if it has one of this name.
fn runes(name: &str) -> Option<usize> {
    let plain = name.replace(['_', '-', ' '], "").to_ascii_lowercase();
    let in_rust = |property: &str| match regex_syntax::parse(&format!(r"\p{{{property}={plain}}}")).ok()?.kind() {
        HirKind::Class(Class::Unicode(class)) => Some(2 * class.ranges().len()),
        _ => Some(2),
    };
    match &*plain {
        _ if !plain.chars().all(|c| c.is_ascii_lowercase()) => None,
        // Rust has no surrogates.
        "cs" | "surrogate" => Some(2),
        // Rust passes over this prefix, and Go does not.
        _ if plain.starts_with("is") => None,
        _ if let Some(runes) = in_rust("gc") => Some(runes),
        // Go cannot find a script whose name has several words.
        _ if plain.len() < name.len() => None,
        _ if plain.len() == 4 && !SHORT_SCRIPTS.contains(&&*plain) => None,
        _ => in_rust("sc"),
    }
}
