//! Bounds the load that raystamp puts on the API server.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// A token bucket. A caller that gives up while it waits uses no token.
pub struct Throttle {
    /// When the bucket will be full again.
    full_at: Mutex<Instant>,
    interval: Duration,
    burst: Duration,
    is_used_up: AtomicBool,
}

impl Default for Throttle {
    /// 100 calls a second, after a burst of 100.
    fn default() -> Self {
        Self { burst: Duration::from_secs(1), ..Self::steady(100) }
    }
}

impl Throttle {
    /// With no burst, for work that no request waits for.
    pub fn steady(per_second: u32) -> Self {
        Self {
            full_at: Mutex::new(Instant::now()),
            interval: Duration::from_secs(1) / per_second,
            burst: Duration::ZERO,
            is_used_up: AtomicBool::new(false),
        }
    }

    pub async fn paced<T>(&self, request: impl Future<Output = T>) -> T {
        self.turn().await;
        request.await
    }

    /// Whether the latest caller had to wait.
    pub fn is_used_up(&self) -> bool {
        self.is_used_up.load(Relaxed)
    }

    pub async fn turn(&self) {
        let mut full_at = self.full_at.lock().await;
        let later_turn = full_at.checked_sub(self.burst).filter(|turn| *turn > Instant::now());
        self.is_used_up.store(later_turn.is_some(), Relaxed);
        if let Some(turn) = later_turn {
            sleep_until(turn).await;
        }
        *full_at = (*full_at).max(Instant::now()) + self.interval;
    }
}

/// Growing pauses between attempts that fail.
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        Self::growing_by(2.0)
    }
}

impl Backoff {
    /// For attempts that don't reach the API server, and so cost it nothing. A short cut must not earn a long pause.
    pub fn gentle() -> Self {
        Self::growing_by(1.25)
    }

    fn growing_by(factor: f32) -> Self {
        let pauses = ExponentialBuilder::new().with_min_delay(SHORTEST_PAUSE).with_max_delay(LONGEST_PAUSE);
        Self(pauses.with_factor(factor).without_max_times().build())
    }

    pub fn next_pause(&mut self) -> Duration {
        self.0.next().unwrap_or(LONGEST_PAUSE)
    }

    pub async fn pause(&mut self) {
        sleep(self.next_pause()).await;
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

    #[tokio::test(start_paused = true)]
    async fn a_steady_one_saves_nothing_up() {
        let throttle = Throttle::steady(50);
        sleep(Duration::from_secs(10)).await;
        let start = Instant::now();
        for _ in 0..11 {
            throttle.turn().await;
        }
        assert_eq!(start.elapsed(), Duration::from_millis(200));
    }
}
