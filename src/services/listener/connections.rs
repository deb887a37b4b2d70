//! Bounds open connections. When full it closes the least useful one instead of refusing the new
//! one, so clients that only hold connections can't lock the API server out.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::sources::METRICS;

pub struct Connections {
    limit: usize,
    /// Orders arrivals and requests.
    clock: AtomicU64,
    slots: Mutex<HashMap<u64, Arc<Usage>>>,
}

struct Usage {
    /// The clock at the connection's arrival, then at its latest request.
    last: AtomicU64,
    evicted: CancellationToken,
}

pub struct Slot {
    connections: Arc<Connections>,
    arrival: u64,
    usage: Arc<Usage>,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self { limit, clock: AtomicU64::new(0), slots: Mutex::default() }
    }

    pub fn admit(self: &Arc<Self>) -> Slot {
        if self.slots.lock().len() >= self.limit {
            self.evict_one();
        }
        let arrival = self.clock.fetch_add(1, Relaxed);
        let usage = Arc::new(Usage { last: AtomicU64::new(arrival), evicted: CancellationToken::new() });
        self.slots.lock().insert(arrival, Arc::clone(&usage));
        Slot { connections: Arc::clone(self), arrival, usage }
    }

    /// Closes the connection that has gone longest without a new request. While many have never
    /// sent one, it is one of those, which spares the API server's idle connections.
    pub fn evict_one(&self) {
        let mut slots = self.slots.lock();
        let last_uses = || slots.iter().map(|(arrival, usage)| (usage.last.load(Relaxed), *arrival));
        let unused = || last_uses().filter(|(last, arrival)| last == arrival);
        let stalest = if unused().count() > slots.len() / 2 { unused().min() } else { last_uses().min() };
        if let Some(usage) = stalest.and_then(|(_, arrival)| slots.remove(&arrival)) {
            METRICS.rejected_requests.count("too_many_connections");
            usage.evicted.cancel();
        }
    }
}

impl Slot {
    pub fn touch(&self) {
        self.usage.last.store(self.connections.clock.fetch_add(1, Relaxed), Relaxed);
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

impl Drop for Slot {
    fn drop(&mut self) {
        self.connections.slots.lock().remove(&self.arrival);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_closes_the_stalest_connection() {
        let connections = Arc::new(Connections::new(2));
        let busy = connections.admit();
        let idle = connections.admit();
        busy.touch();
        let new = connections.admit();
        assert_eq!([&busy, &idle, &new].map(|slot| slot.usage.evicted.is_cancelled()), [false, true, false]);
    }
}
