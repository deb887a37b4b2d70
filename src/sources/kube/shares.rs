//! Keeps one namespace from using up the calls to the API server that all of them share.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tracing::warn;

use super::{ApiError, Throttle};
use crate::sources::health::METRICS;

/// Of one namespace's calls: a second's worth. The pods of one gang share their reads, however many they are.
const WAITING_LIMIT: usize = 100;
/// The same for reviews, while the rate is used up. Each that waits takes one of the API server's connections to us, and
/// another namespace's review must then open a new one.
const THROTTLED_LIMIT: usize = 16;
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
pub struct FairThrottle {
    throttle: Throttle,
    throttled_limit: usize,
    lines: Mutex<HashMap<String, Weak<Line>>>,
}

struct Line {
    /// For each call that runs or waits.
    places: Semaphore,
    running: Semaphore,
    /// Only the first in each namespace's line waits at the throttle.
    first: tokio::sync::Mutex<()>,
}

impl Default for FairThrottle {
    /// For calls that reviews wait for.
    fn default() -> Self {
        Self { throttled_limit: THROTTLED_LIMIT, ..Self::new(Throttle::default()) }
    }
}

impl FairThrottle {
    pub fn new(throttle: Throttle) -> Self {
        Self { throttle, throttled_limit: WAITING_LIMIT, lines: Mutex::default() }
    }

    pub async fn paced<T>(
        &self,
        namespace: &str,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let line = self.line_of(namespace);
        let limit = if self.throttle.is_used_up() { self.throttled_limit } else { WAITING_LIMIT };
        let place = line.places.try_acquire();
        if place.is_err() || WAITING_LIMIT - line.places.available_permits() > limit {
            report_limited(namespace, "live_reads");
            return Err(ApiError::OverShare(namespace.to_owned()));
        }
        let _running = line.running.acquire().await;
        let first = line.first.lock().await;
        self.throttle.turn().await;
        drop(first);
        call.await
    }

    fn line_of(&self, namespace: &str) -> Arc<Line> {
        let mut lines = self.lines.lock();
        lines.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let [places, running] = [WAITING_LIMIT, RUNNING_LIMIT].map(Semaphore::new);
            let line = Arc::new(Line { places, running, first: tokio::sync::Mutex::new(()) });
            lines.retain(|_, line| line.upgrade().is_some());
            lines.insert(namespace.to_owned(), Arc::downgrade(&line));
            line
        })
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
        let served = flood.iter().flatten().count();
        assert!((100..=210).contains(&served), "{served}");
        throttle.paced("noisy", async { Ok(()) }).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn a_namespace_that_is_past_the_rate_is_not_kept_waiting() {
        let throttle = FairThrottle::default();
        let wait_of = async |arrival: u64| {
            tokio::time::sleep(std::time::Duration::from_millis(arrival)).await;
            let start = Instant::now();
            let _ = throttle.paced("noisy", async { Ok(()) }).await;
            start.elapsed().as_millis()
        };
        let longest = join_all((0..1000).map(wait_of)).await.into_iter().max().unwrap();
        assert!((100..=200).contains(&longest), "{longest}");
    }

    #[tokio::test(start_paused = true)]
    async fn calls_that_are_only_slow_may_form_a_longer_line() {
        let throttle = FairThrottle::default();
        let slow = async || {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            Ok(())
        };
        let answers = join_all((0..150).map(|_| throttle.paced("n", slow()))).await;
        assert_eq!(answers.iter().flatten().count(), WAITING_LIMIT);
    }
}
