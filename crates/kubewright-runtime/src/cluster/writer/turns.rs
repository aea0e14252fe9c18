//! This process's writers of one object take turns. Each write is guarded by a version, so of those sent together only one could succeed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::Live;
use crate::model::{Key, KindInfo, Object};
use crate::transport::announce_long_wait;

const PATIENCE: Duration = Duration::from_secs(5);

/// The kind, its version and the key. What is written in one version is of no use to a writer of another.
type LineId = (Arc<str>, String, Key);

/// Each line comes with the number of its members.
#[derive(Default)]
pub(crate) struct WriterLines(Mutex<HashMap<LineId, (Arc<WriterLine>, usize)>>);

#[derive(Default)]
struct WriterLine {
    /// Whoever holds this has the turn. It has the answer to the last write.
    last_written: Arc<tokio::sync::Mutex<Live>>,
    writes: AtomicU64,
}

impl WriterLine {
    /// The turn may be with a write that hangs, or whose future the author's code no longer polls. To write out of turn is safe.
    async fn stands_still(&self) {
        let mut before = None;
        while before.replace(self.writes.load(Ordering::SeqCst)) != before {
            tokio::time::sleep(PATIENCE).await;
        }
    }
}

/// One mutation's place among the writers of an object.
pub(super) struct PlaceInLine<'a> {
    turns: &'a WriterLines,
    id: LineId,
    line: Arc<WriterLine>,
    /// How many of the line's writes it knows of.
    writes_seen: u64,
    turn: Option<OwnedMutexGuard<Live>>,
}

impl WriterLines {
    /// This keeps nobody waiting, so a mutation that turns out to need no write waits for nobody either.
    pub(super) fn join(&self, kind: &KindInfo, key: &Key) -> PlaceInLine<'_> {
        let id = (kind.qualified.clone(), kind.api.version.clone(), key.clone());
        let mut lines = self.0.lock();
        let (line, members) = lines.entry(id.clone()).or_default();
        *members += 1;
        PlaceInLine {
            turns: self,
            id,
            line: line.clone(),
            writes_seen: line.writes.load(Ordering::SeqCst),
            turn: None,
        }
    }
}

impl PlaceInLine<'_> {
    pub(super) fn has_the_turn(&self) -> bool {
        self.turn.is_some()
    }

    /// Waits for the turn, unless the line stands still. Returns what another has written meanwhile, if that is later than `known`.
    pub(super) async fn take_turn(&mut self, known: Option<&Object>) -> Live {
        let turn = tokio::select! {
            biased;
            turn = self.line.last_written.clone().lock_owned() => turn,
            () = self.line.stands_still() => return None,
            never = announce_long_wait() => never,
        };
        let writes = self.line.writes.load(Ordering::SeqCst);
        let has_missed_one = std::mem::replace(&mut self.writes_seen, writes) != writes;
        let written = self.turn.insert(turn).clone().filter(|_| has_missed_one);
        written.filter(|written| known.is_none_or(|known| written.version > known.version))
    }

    /// Leaves the answer to a write for the next in line.
    pub(super) fn wrote(&mut self, after: &Live) {
        if let Some(turn) = &mut self.turn {
            (**turn).clone_from(after);
            self.writes_seen = self.line.writes.fetch_add(1, Ordering::SeqCst) + 1;
        }
    }

    pub(super) fn give_way(&mut self) {
        self.turn = None;
    }
}

impl Drop for PlaceInLine<'_> {
    fn drop(&mut self) {
        let mut lines = self.turns.0.lock();
        if let Some((_, members)) = lines.get_mut(&self.id) {
            *members -= 1;
            if *members == 0 {
                lines.remove(&self.id);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_writer_that_keeps_the_turn_holds_up_the_next_only_for_a_while() {
        let (turns, kind, key) = (WriterLines::default(), KindInfo::of::<ConfigMap>(), Key::new(None, "a"));
        let [mut first, mut second] = [0; 2].map(|_| turns.join(&kind, &key));
        first.take_turn(None).await;
        second.take_turn(None).await;
        assert_eq!([first.has_the_turn(), second.has_the_turn()], [true, false]);
        drop((first, second));
        assert!(turns.0.lock().is_empty());
    }
}
