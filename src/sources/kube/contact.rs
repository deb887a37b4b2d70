//! Counts the gaps in which the API server gave this replica no answer. A restore of etcd can hide in one, because the
//! restored resource versions may have caught up by its end.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// No restore is as quick as this.
const SHORTEST_GAP: Duration = Duration::from_secs(3);
/// A little longer than the pause between two calls for the Lease, whose answers make a probe needless.
const PROBE_AFTER: Duration = Duration::from_millis(2200);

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
    /// Returns once it is time for a probe.
    pub async fn await_silence(&self) {
        loop {
            let due = self.0.lock().0 + PROBE_AFTER;
            if due <= Instant::now() {
                return;
            }
            sleep_until(due).await;
        }
    }

    pub fn note_answer(&self) -> Gaps {
        let (last_answer, gaps) = &mut *self.0.lock();
        if last_answer.elapsed() >= SHORTEST_GAP {
            gaps.0 += 1;
        }
        *last_answer = Instant::now();
        *gaps
    }
}
