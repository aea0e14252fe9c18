//! Cutting and pasting Rust source at the places that syn finds, so that everything else stays as it is written.

use std::ops::Range;

use syn::spanned::Spanned;

/// syn skips a byte-order mark, which would shift every place.
pub(crate) fn parse(text: &str) -> Option<syn::File> {
    syn::parse_str(&text.replacen('\u{feff}', "   ", 1)).ok()
}

pub(crate) fn range(node: &impl Spanned) -> Range<usize> {
    node.span().byte_range()
}

/// Adds a line below the one that has the byte `at`, and so after any comment on it.
pub(super) fn insert_below(text: &str, at: usize, line: &str) -> String {
    let end = text[at..].find('\n').map_or(text.len(), |end| at + end);
    format!("{}\n{line}{}", &text[..end], &text[end..])
}

/// Removes a piece, with its lines if nothing else is on them.
pub(super) fn cut(text: &str, piece: Range<usize>) -> String {
    let before = &text[..piece.start];
    let after = &text[piece.end..];
    let Some(above) = before
        .trim_end_matches([' ', '\t'])
        .strip_suffix('\n')
        .or(before.is_empty().then_some(""))
    else {
        return format!("{before}{after}");
    };
    match after.trim_start_matches([' ', '\t']) {
        // It was a paragraph of its own.
        rest if above.ends_with('\n') && (rest.starts_with("\n\n") || rest == "\n") => {
            format!("{}{rest}", &above[..above.len() - 1])
        }
        rest if before.is_empty() => rest.trim_start_matches('\n').to_owned(),
        rest if rest.starts_with('\n') || !above.rsplit('\n').next().unwrap_or_default().contains("//") => {
            format!("{above}{after}")
        }
        _ => format!("{before}{after}"),
    }
}
