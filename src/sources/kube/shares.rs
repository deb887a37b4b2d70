//! Keeps one namespace from using up the calls to the API server that all of them share.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tracing::warn;

use super::{ApiError, Throttle};
use crate::sources::health::METRICS;

/// Of one namespace's calls: a second's worth. The pods of one gang share their reads, however many they are.
const WAITING_LIMIT: usize = 100;
/// Of one namespace's calls. Each answer may be a large object.
const RUNNING_LIMIT: usize = 8;
/// The one share of all callers that are not known to be the API server, since they can name any namespace.
pub const STRANGERS: &str = "(unknown callers)";

/// Counts and logs that a namespace has been held to its share of `what`.
pub fn report_limited(namespace: &str, what: &'static str) {
    METRICS.limited.count(what);
    warn!(namespace, what, "the namespace is over its share");
}

/// A throttle at which the namespaces take turns. One that is alone gets the whole rate.
#[derive(Default)]
pub struct FairThrottle {
    throttle: Throttle,
    lines: Mutex<HashMap<String, Arc<Line>>>,
}

struct Line {
    running: Semaphore,
    /// Only the first in each namespace's line waits at the throttle.
    first: tokio::sync::Mutex<()>,
}

impl FairThrottle {
    pub fn new(throttle: Throttle) -> Self {
        Self { throttle, lines: Mutex::default() }
    }

    pub async fn paced<T>(
        &self,
        namespace: &str,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let line = {
            let mut lines = self.lines.lock();
            lines.retain(|_, line| Arc::strong_count(line) > 1);
            let new = || Arc::new(Line { running: Semaphore::new(RUNNING_LIMIT), first: tokio::sync::Mutex::new(()) });
            Arc::clone(lines.entry(namespace.to_owned()).or_insert_with(new))
        };
        if Arc::strong_count(&line) > WAITING_LIMIT + 1 {
            report_limited(namespace, "live_reads");
            return Err(ApiError::OverShare(namespace.to_owned()));
        }
        let _running = line.running.acquire().await;
        let first = line.first.lock().await;
        self.throttle.turn().await;
        drop(first);
        call.await
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flood_is_cut_short_and_delays_another_namespace_by_a_turn() {
        let (throttle, start) = (FairThrottle::default(), Instant::now());
        let quiet = async {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            throttle.paced("quiet", async { Ok(start.elapsed().as_millis()) }).await
        };
        let (flood, waited) =
            tokio::join!(join_all((0..1000).map(|_| throttle.paced("noisy", async { Ok(()) }))), quiet);
        assert!(waited.unwrap() <= 20);
        assert!((100..=210).contains(&flood.iter().flatten().count()));
        throttle.paced("noisy", async { Ok(()) }).await.unwrap();
    }
}
