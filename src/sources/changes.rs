//! Wakes a controller when any of several caches changes.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::watch::Receiver,
    time::{sleep, timeout},
};

/// Lets a burst of changes become one pass.
const GATHER: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Changes(Vec<Receiver<u64>>);

impl From<Receiver<u64>> for Changes {
    fn from(receiver: Receiver<u64>) -> Self {
        Self(vec![receiver])
    }
}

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
