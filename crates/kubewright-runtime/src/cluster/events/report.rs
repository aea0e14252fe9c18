use crate::model::{Key, KindInfo, Object, text};

const NOTE_LIMIT: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Severity {
    Normal,
    Warning,
}

/// The object that an Event is about, and the controller that reports on it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Subject {
    pub(super) reporter: String,
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) key: Key,
    pub(super) uid: Box<str>,
}

impl Subject {
    pub(crate) fn new(reporter: String, kind: &KindInfo, object: &Object) -> Self {
        Self {
            reporter,
            api_version: kind.api.api_version.clone(),
            kind: kind.api.kind.clone(),
            key: object.key.clone(),
            uid: object.uid.clone(),
        }
    }
}

/// Two reports that are equal make one Event with a count. The note is compared too, so no message is lost.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Report {
    pub(super) subject: Subject,
    pub(super) severity: Severity,
    pub(super) reason: String,
    pub(super) note: String,
}

impl Report {
    pub(super) fn new(subject: Subject, severity: Severity, reason: &str, note: &str) -> Self {
        Self {
            subject,
            severity,
            reason: text::reason(reason),
            note: text::truncate(note, NOTE_LIMIT),
        }
    }
}
