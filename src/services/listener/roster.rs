//! Bounds open connections. When full it closes the least useful one instead of refusing the new
//! one, so clients that only hold connections can't lock the API server out.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::sources::health::metrics::METRICS;

pub struct Roster {
    limit: usize,
    /// Orders arrivals and requests.
    clock: AtomicU64,
    seats: Mutex<HashMap<u64, Arc<Usage>>>,
}

struct Usage {
    /// The clock at the connection's arrival, then at its latest request.
    last: AtomicU64,
    evicted: CancellationToken,
}

pub struct Seat {
    roster: Arc<Roster>,
    arrival: u64,
    usage: Arc<Usage>,
}

impl Roster {
    pub fn new(limit: usize) -> Self {
        Self { limit, clock: AtomicU64::new(0), seats: Mutex::default() }
    }

    pub fn admit(self: &Arc<Self>) -> Seat {
        if self.seats.lock().len() >= self.limit {
            self.evict_one();
        }
        let arrival = self.clock.fetch_add(1, Relaxed);
        let usage = Arc::new(Usage { last: AtomicU64::new(arrival), evicted: CancellationToken::new() });
        self.seats.lock().insert(arrival, Arc::clone(&usage));
        Seat { roster: Arc::clone(self), arrival, usage }
    }

    /// Closes the connection that has gone longest without a new request. While many have never
    /// sent one, it is one of those, which spares the API server's idle connections.
    pub fn evict_one(&self) {
        let mut seats = self.seats.lock();
        let last_uses = || seats.iter().map(|(arrival, usage)| (usage.last.load(Relaxed), *arrival));
        let unused = || last_uses().filter(|(last, arrival)| last == arrival);
        let stalest = if unused().count() > seats.len() / 2 { unused().min() } else { last_uses().min() };
        if let Some(usage) = stalest.and_then(|(_, arrival)| seats.remove(&arrival)) {
            METRICS.rejected_request("too_many_connections");
            usage.evicted.cancel();
        }
    }
}

impl Seat {
    pub fn touch(&self) {
        self.usage.last.store(self.roster.clock.fetch_add(1, Relaxed), Relaxed);
    }

    pub async fn until_evicted(&self, work: impl Future<Output = ()>) {
        self.usage.evicted.run_until_cancelled(work).await;
    }

    /// Returns only if no request has come by then.
    pub async fn unused_for(&self, time: Duration) {
        tokio::time::sleep(time).await;
        if self.usage.last.load(Relaxed) != self.arrival {
            std::future::pending::<()>().await;
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.roster.seats.lock().remove(&self.arrival);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_roster_closes_the_stalest_connection() {
        let roster = Arc::new(Roster::new(2));
        let busy = roster.admit();
        let idle = roster.admit();
        busy.touch();
        let new = roster.admit();
        assert_eq!([&busy, &idle, &new].map(|seat| seat.usage.evicted.is_cancelled()), [false, true, false]);
    }
}
