//! Go's syntax for patterns, rewritten in Rust's.

use regex_syntax::ast::ClassAsciiKind;

/// Go's classes are ASCII, and it takes literally much that Rust gives a meaning to.
pub(super) fn translate(pattern: &str) -> Result<String, String> {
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
    // A repetition after bare flags applies to what came before them, so they wait here until it has passed.
    let mut flags = String::new();
    while let Some(c) = rest.chars().next() {
        if !"*+?".contains(c) && rest.strip_prefix('{').and_then(counts).is_none() {
            out += &std::mem::take(&mut flags);
        }
        rest = &rest[c.len_utf8()..];
        let mut single = true;
        let mut repeat = false;
        match (c, class) {
            ('\\', Some(_)) if rest.starts_with('Q') => return Err(r"Go has no \Q inside a class".to_owned()),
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
                if ClassAsciiKind::from_name(name.strip_prefix('^').unwrap_or(name)).is_none() {
                    return Err(format!("Go has no class [:{name:.20}:]"));
                }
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
            ('{', None) if let Some((counts, after)) = counts(rest) => {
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
            ('(', None) if let Some(after) = rest.strip_prefix('?') => {
                rest = after;
                let opening = group(&mut rest)?;
                if opening.ends_with(')') {
                    flags += &opening;
                } else {
                    out += &opening;
                }
            }
            _ => {
                out.push(c);
                repeat = "*+?".contains(c);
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

/// What is between the braces of a repetition, and what follows them.
fn counts(text: &str) -> Option<(&str, &str)> {
    let (counts, after) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != ',')?);
    let after = after.strip_prefix('}')?;
    is_counts(counts).then_some((counts, after))
}

fn is_counts(text: &str) -> bool {
    let (least, most) = text.split_once(',').unwrap_or((text, ""));
    // Go takes a count with a leading zero for plain text.
    let is_count = |count: &str| count.chars().all(|c| c.is_ascii_digit()) && (count == "0" || !count.starts_with('0'));
    !least.is_empty() && is_count(least) && is_count(most)
}

/// Translates what follows `(?`. Names are dropped, because Rust has stricter rules for them.
fn group(rest: &mut &str) -> Result<String, String> {
    if rest.starts_with(['=', '!']) || rest.starts_with("<=") || rest.starts_with("<!") {
        return Err("Go has no look-ahead or look-behind".to_owned());
    }
    if let Some(named) = rest.strip_prefix("P<").or(rest.strip_prefix('<')) {
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let (_, after) = named
            .split_once('>')
            .filter(|(name, _)| is_name(name))
            .ok_or("a group's name must be letters, digits and underscores")?;
        *rest = after;
        return Ok("(".to_owned());
    }
    let (flags, after) = rest.split_at(rest.find(|c| !"imsU-".contains(c)).unwrap_or(rest.len()));
    let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
    if !after.starts_with([':', ')']) || flags.ends_with('-') || off.contains('-') {
        return Err("after `(?`, Go has only a name, a colon, or the flags i, m, s and U".to_owned());
    }
    *rest = &after[1..];
    // Go allows a flag twice, and none at all. Rust's `u` is on anyway.
    let on: String = "imsU"
        .chars()
        .filter(|flag| on.contains(*flag) && !off.contains(*flag))
        .collect();
    let off: String = "imsU".chars().filter(|flag| off.contains(*flag)).collect();
    let minus = if off.is_empty() { "" } else { "-" };
    Ok(format!("(?u{on}{minus}{off}{}", &after[..1]))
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
            let is_surrogate = || {
                u32::from_str_radix(name.trim_matches(['{', '}']), 16)
                    .is_ok_and(|code| (0xd800..0xe000).contains(&code))
            };
            *out += &match c {
                // No text holds half of a surrogate pair, and Rust cannot name one.
                'x' if is_surrogate() => r"\x{e000}".to_owned(),
                _ => format!("\\{c}{name}").replace("\\p{^", "\\P{").replace("\\P{^", "\\p{"),
            };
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
