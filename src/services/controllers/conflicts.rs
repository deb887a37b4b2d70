//! Notices when something else keeps undoing what `sync` writes, so that the two don't fight at full speed.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use crate::decide::Drift;

/// Of the same change to one pod.
const WRITE_LIMIT: u32 = 3;
pub const CONFLICT_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct WriteConflicts(HashMap<String, Written>);

struct Written {
    /// Each key with the value that it was given.
    change: u64,
    times: u32,
    last: Instant,
}

impl WriteConflicts {
    pub fn forget_old(&mut self) {
        self.0.retain(|_, written| written.last.elapsed() < CONFLICT_PAUSE);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_paused(&self, uid: &str, drift: &Drift) -> bool {
        self.0.get(uid).is_some_and(|written| written.times >= WRITE_LIMIT && written.change == fingerprint(drift))
    }

    /// Returns whether this write was the last for now.
    pub fn note_write(&mut self, uid: &str, drift: &Drift) -> bool {
        let change = fingerprint(drift);
        let times = 1 + self.0.get(uid).filter(|written| written.change == change).map_or(0, |written| written.times);
        self.0.insert(uid.to_owned(), Written { change, times, last: Instant::now() });
        times == WRITE_LIMIT
    }
}

fn fingerprint(drift: &Drift) -> u64 {
    crate::model::fingerprint(drift.changes.iter().map(|change| (&change.key, &change.to)).collect::<Vec<_>>())
}
