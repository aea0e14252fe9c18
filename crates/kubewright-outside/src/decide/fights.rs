//! Slows down an update that has to be made again and again.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

/// So many passes in a row may make the same update.
const FREE_UPDATES: u32 = 3;
const FIRST_HOLD: Duration = Duration::from_secs(60);
const LONGEST_HOLD: Duration = Duration::from_secs(3600);
/// Nothing ends the fight of a resource that is let go, or that another replica deletes.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(2 * 3600);

/// By the mark of each resource whose last pass updated it.
#[derive(Default)]
pub(crate) struct Fights(HashMap<String, Fight>);

struct Fight {
    /// What was asked for. An edit of the Target changes it.
    update: String,
    count: u32,
    last: Timestamp,
}

impl Fights {
    pub(crate) fn allows(&self, mark: &str, update: &str, now: Timestamp) -> bool {
        let Some(fight) = self.0.get(mark).filter(|it| it.update == update) else {
            return true;
        };
        let Some(excess) = fight.count.checked_sub(FREE_UPDATES) else {
            return true;
        };
        let hold = FIRST_HOLD.saturating_mul(2_u32.saturating_pow(excess));
        now.duration_since(fight.last).unsigned_abs() >= hold.min(LONGEST_HOLD)
    }

    pub(crate) fn count(&mut self, mark: &str, update: String, now: Timestamp) {
        let earlier = self.0.get(mark).filter(|it| it.update == update);
        let count = earlier.map_or(1, |it| it.count.saturating_add(1));
        // Only when the table would grow, so that an update of every resource does not go through all of them each time.
        if self.0.len() == self.0.capacity() {
            self.0
                .retain(|_, it| now.duration_since(it.last).unsigned_abs() < FORGOTTEN_AFTER);
        }
        self.0.insert(
            mark.to_owned(),
            Fight {
                update,
                count,
                last: now,
            },
        );
    }

    pub(crate) fn end(&mut self, mark: &str) {
        self.0.remove(mark);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resources_that_are_never_seen_again_do_not_add_up_and_a_fight_goes_on() {
        let mut fights = Fights::default();
        for minute in 0..10_000 {
            let now = Timestamp::UNIX_EPOCH + Duration::from_secs(60 * minute);
            fights.count(&minute.to_string(), "edit".to_owned(), now);
            if fights.allows("fought over", "undo", now) {
                fights.count("fought over", "undo".to_owned(), now);
            }
        }
        assert!(fights.0.len() < 500, "{} are remembered", fights.0.len());
        assert!(fights.0["fought over"].count > 160);
    }
}
