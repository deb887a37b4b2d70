//! Whether this replica has work. An idle one asks the API server for long watches, and so for very little.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

/// With no review, and no change to anything that a cache keeps.
const IDLE_AFTER: Duration = Duration::from_secs(60);
const IDLE_PAUSE: Duration = Duration::from_secs(300);

pub struct Activity {
    last: Mutex<Instant>,
    resumed: Notify,
}

impl Default for Activity {
    fn default() -> Self {
        Self { last: Mutex::new(Instant::now()), resumed: Notify::new() }
    }
}

impl Activity {
    pub fn note(&self) {
        let earlier = std::mem::replace(&mut *self.last.lock(), Instant::now());
        if earlier.elapsed() >= IDLE_AFTER {
            self.resumed.notify_waiters();
        }
    }

    pub fn is_idle(&self) -> bool {
        self.last.lock().elapsed() >= IDLE_AFTER
    }

    /// Returns at once unless it is idle.
    pub async fn resumed(&self) {
        let resumed = self.resumed.notified();
        if self.is_idle() {
            resumed.await;
        }
    }

    /// The pause between two looks at something that can't be watched. It is much longer while idle.
    pub async fn pause(&self, usual: Duration) {
        sleep(usual).await;
        let _ = timeout(IDLE_PAUSE, self.resumed()).await;
    }
}
