//! Bounds the load that raystamp puts on the API server.

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio::time::sleep;
use tokio::time::sleep_until;

/// 100 calls a second, after a burst of 100.
const INTERVAL: Duration = Duration::from_millis(10);
const BURST: Duration = Duration::from_secs(1);

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// A token bucket. A caller that gives up while it waits uses no token.
pub struct Throttle {
    /// When the bucket will be full again.
    full_at: Mutex<Instant>,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { full_at: Mutex::new(Instant::now()) }
    }
}

impl Throttle {
    pub async fn paced<T>(&self, request: impl Future<Output = T>) -> T {
        self.turn().await;
        request.await
    }

    pub async fn turn(&self) {
        let mut full_at = self.full_at.lock().await;
        if let Some(turn) = full_at.checked_sub(BURST).filter(|turn| *turn > Instant::now()) {
            sleep_until(turn).await;
        }
        *full_at = (*full_at).max(Instant::now()) + INTERVAL;
    }
}

/// Doubling pauses between attempts that fail.
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        let pauses = ExponentialBuilder::new().with_min_delay(SHORTEST_PAUSE).with_max_delay(LONGEST_PAUSE);
        Self(pauses.without_max_times().build())
    }
}

impl Backoff {
    pub async fn pause(&mut self) {
        sleep(self.0.next().unwrap_or(LONGEST_PAUSE)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_and_the_rest_is_paced() {
        let throttle = Throttle::default();
        let start = Instant::now();
        for _ in 0..100 {
            throttle.turn().await;
        }
        assert_eq!(start.elapsed(), Duration::ZERO);
        for _ in 0..201 {
            throttle.turn().await;
        }
        assert_eq!(start.elapsed().as_secs(), 2);
    }
}
