//! Counts the gaps in which the API server gave this replica no answer. A restore of etcd can hide in one, because the
//! restored resource versions may have caught up by its end.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// No restore is as quick as this. The calls for the Lease come more often, even on an idle replica.
const SHORTEST_GAP: Duration = Duration::from_secs(3);

/// The number of gaps so far. Two that are equal have no gap between them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Gaps(u64);

pub struct Contact(Mutex<(Instant, Gaps)>);

impl Default for Contact {
    fn default() -> Self {
        Self(Mutex::new((Instant::now(), Gaps(0))))
    }
}

impl Contact {
    pub fn note_answer(&self) -> Gaps {
        let (last_answer, gaps) = &mut *self.0.lock();
        if last_answer.elapsed() >= SHORTEST_GAP {
            gaps.0 += 1;
        }
        *last_answer = Instant::now();
        *gaps
    }
}
