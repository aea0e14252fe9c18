//! The note that a Target has for each resource. It is written before the resource is created, and is all that a cleanup needs.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    /// The name that the pass declares it by.
    pub(crate) child: String,
    /// Stands for the mark. It does not fit a Target that was restored under another name or namespace.
    pub(crate) owner: String,
    /// The Secret with the credentials.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) secret: Option<String>,
    pub(crate) account: String,
    /// The cluster whose it is.
    pub(crate) cluster: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    pub(crate) token: String,
    /// Without one, a creation may or may not have been made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    /// When it was first missed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) absent_since: Option<Timestamp>,
    /// Stands for the secrets that it was last given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) secrets: Option<String>,
    /// Stands for the request to adopt that has been dealt with. Each counts once, so two that contradict each other cause no fight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) adopted: Option<String>,
}

impl Record {
    /// How much longer the resource has to stay away before that is believed.
    pub(crate) fn time_to_settle(&self, settling: Duration, now: Timestamp) -> Duration {
        let absent_for = self.absent_since.map(|since| now.duration_since(since).unsigned_abs());
        settling.saturating_sub(absent_for.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_fixed() {
        let text = r#"{"child":"main","owner":"o","secret":"s","account":"a","cluster":"c","name":"n","token":"t","id":"1","absentSince":"2027-01-01T00:00:00Z","secrets":"d","adopted":"e"}"#;
        let record: Record = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), text);
        assert_eq!(crate::digest::short("abc"), "ba7816bf8f01cfea4141");
    }
}
