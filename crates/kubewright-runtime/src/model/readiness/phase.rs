//! The one word in which many kinds report: `phase: Completed`, `state: ready`, `health: green`.

use serde_json::Value;

use super::facts::text;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    Failed,
    /// It is under way, held, or unwell.
    Unready,
    /// It is at work. That is all that a server has to be, and not enough for a backup.
    Running,
    Ready,
    Unknown,
}

/// One field that has such a word.
pub(super) struct PhaseField<'a> {
    pub(super) field: &'a str,
    pub(super) word: &'a str,
    pub(super) meaning: Meaning,
}

/// These are about the whole object.
const FIELDS: [&str; 6] = ["phase", "state", "status", "health", "result", "outcome"];

// Words are compared in lower case, and without spaces or punctuation. A part may be anywhere in the word.
const FAILED_PARTS: &str = "fail error invalid unrecoverable";
const FAILED: &str = "aborted canceled cancelled denied expired lost rejected timedout timeout";
const UNREADY_PARTS: &str = "applying creating degraded deleting deploying initializing installing migrating paus pending \
    progress provisioning reconciling restarting restoring scaling starting stopp suspend terminating unavailable unhealthy \
    updating upgrading waiting notready";
const UNREADY: &str = "new queued red unknown yellow";
const RUNNING: &str = "active created deployed enabled initialized running";
const READY: &str = "accepted applied atlatestknown available bound complete completed done established exists finished green \
    healthy installed ok online operational provisioned ready reconciled stable succeeded success successful synced valid";

impl Meaning {
    pub(super) fn of(word: &str) -> Self {
        let word = word.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        let is_one_of = |list: &str| list.split(' ').any(|it| it == word);
        let has_one_of = |list: &str| list.split(' ').any(|it| word.contains(it));
        // A failover is a database's way back to health.
        if word.contains("failover") || word.contains("failingover") {
            Self::Unready
        } else if has_one_of(FAILED_PARTS) || is_one_of(FAILED) {
            Self::Failed
        } else if has_one_of(UNREADY_PARTS) || is_one_of(UNREADY) {
            Self::Unready
        } else if is_one_of(RUNNING) {
            Self::Running
        } else if is_one_of(READY) {
            Self::Ready
        } else {
            Self::Unknown
        }
    }
}

/// Whether a field of this name may hold the phase.
pub(super) fn is_field(name: &str) -> bool {
    let is_about_another_time = ["desired", "last", "previous"].iter().any(|it| name.starts_with(it));
    FIELDS.contains(&name)
        || (!is_about_another_time && ["Phase", "State", "Status"].iter().any(|it| name.ends_with(it)))
}

/// The phases of a status. A field such as `updateStatus` may be about a part only, so it counts only for lack of anything
/// better, which `has_ready` says that there is.
pub(super) fn all(status: &Value, has_ready: bool) -> Vec<PhaseField<'_>> {
    let fields = status.as_object().into_iter().flatten();
    let phases = fields
        .filter(|(field, _)| is_field(field))
        .filter_map(|(field, value)| {
            // Argo CD has `health.status`, and Spark `applicationState.state`.
            let word = text(value).or_else(|| FIELDS.iter().find_map(|inner| text(&value[inner])))?;
            let meaning = Meaning::of(word);
            Some(PhaseField { field, word, meaning })
        });
    let (of_the_whole, of_a_part): (Vec<_>, Vec<_>) = phases.partition(|phase| FIELDS.contains(&phase.field));
    if of_the_whole.is_empty() && !has_ready {
        of_a_part
    } else {
        of_the_whole
    }
}
