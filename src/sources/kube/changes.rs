//! Wakes a controller when any of several caches changes.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use std::time::Duration;
use tokio::sync::watch::Receiver;
use tokio::time::sleep;
use tokio::time::timeout;

/// Lets a burst of changes become one pass.
const GATHER: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Changes(pub(super) Vec<Receiver<u64>>);

impl Changes {
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Returns soon after a change, or after `at_most`.
    pub async fn next(&mut self, at_most: Duration) {
        let mut waits: FuturesUnordered<_> = self.0.iter_mut().map(Receiver::changed).collect();
        let _ = timeout(at_most, waits.next()).await;
        drop(waits);
        sleep(GATHER).await;
        self.0.iter_mut().for_each(Receiver::mark_unchanged);
    }
}
