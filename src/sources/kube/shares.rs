//! Keeps one namespace from using up what all of them share.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tracing::warn;

use super::{ApiError, Throttle};
use crate::sources::health::METRICS;

/// Of one namespace's calls: a second's worth. The pods of one gang share their reads, however many they are.
const WAITING_LIMIT: usize = 100;

/// Counts and logs that a namespace has been held to its share of `what`.
pub fn report_limited(namespace: &str, what: &'static str) {
    METRICS.limited.count(what);
    warn!(namespace, what, "the namespace is over its share");
}

/// A throttle at which the namespaces take turns. One that is alone gets the whole rate.
#[derive(Default)]
pub struct FairThrottle {
    throttle: Throttle,
    /// Only the first in each namespace's line waits at the throttle.
    lines: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl FairThrottle {
    pub async fn turn(&self, namespace: &str) -> Result<(), ApiError> {
        let line = {
            let mut lines = self.lines.lock();
            lines.retain(|_, line| Arc::strong_count(line) > 1);
            Arc::clone(lines.entry(namespace.to_owned()).or_default())
        };
        if Arc::strong_count(&line) > WAITING_LIMIT + 1 {
            report_limited(namespace, "live_reads");
            return Err(ApiError::OverShare(namespace.to_owned()));
        }
        let _first = line.lock().await;
        self.throttle.turn().await;
        Ok(())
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
            throttle.turn("quiet").await.map(|()| start.elapsed().as_millis())
        };
        let (flood, waited) = tokio::join!(join_all((0..1000).map(|_| throttle.turn("noisy"))), quiet);
        assert!(waited.unwrap() <= 20);
        assert!((100..=210).contains(&flood.iter().flatten().count()));
        throttle.turn("noisy").await.unwrap();
    }
}
