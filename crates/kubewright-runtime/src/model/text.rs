//! Turning failures into text that fits the API's limits.

use std::error::Error;

/// An error and its sources on one line, leaving out a source whose text is already there.
pub(crate) fn chain(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |&error| error.source()) {
        let more = source.to_string();
        if !text.contains(&more) {
            text = format!("{text}: {more}");
        }
    }
    // kube words a refusal twice, the second time as a dump of its struct, which is no use in a condition.
    for link in std::iter::successors(Some(error), |&error| error.source()) {
        if let Some(refusal @ kube::Error::Api(status)) = link.downcast_ref() {
            text = text.replace(&refusal.to_string(), &status.to_string());
        }
    }
    text
}

/// At most `limit` bytes of `text`, marked if anything was cut.
pub(crate) fn truncate(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))])
}

/// `text` as the CamelCase word that conditions and Events need for a reason.
pub(crate) fn reason(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let joined: String = words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect();
    let word: String = joined.chars().skip_while(char::is_ascii_digit).take(128).collect();
    if word.is_empty() {
        "Unspecified".to_owned()
    } else {
        word
    }
}

/// One word for a shell. The names of some kinds, such as Role, may hold almost any character.
pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncation_respects_characters() {
        assert_eq!(truncate("ééééé", 8), "éé...");
        assert_eq!(truncate("ééééé", 10), "ééééé");
    }

    #[test]
    fn any_text_makes_a_legal_reason() {
        for (text, expected) in [
            ("DNSPending", "DNSPending"),
            ("no such db!", "NoSuchDb"),
            ("404 é", "Unspecified"),
        ] {
            assert_eq!(reason(text), expected);
        }
    }
}
