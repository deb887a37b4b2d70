//! Bounds open connections. When full it closes the least useful one instead of refusing the new
//! one, so clients that only hold connections can't lock the API server out.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::sources::METRICS;

/// Whether an address is known to be the API server's.
pub type IsTrusted = Arc<dyn Fn(IpAddr) -> bool + Send + Sync>;

pub struct Connections {
    limit: usize,
    is_trusted: IsTrusted,
    /// Orders arrivals and requests.
    clock: AtomicU64,
    slots: Mutex<HashMap<u64, Arc<Usage>>>,
}

struct Usage {
    address: IpAddr,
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
    pub fn new(limit: usize, is_trusted: IsTrusted) -> Self {
        Self { limit, is_trusted, clock: AtomicU64::new(0), slots: Mutex::default() }
    }

    pub fn admit(self: &Arc<Self>, address: IpAddr) -> Slot {
        if self.slots.lock().len() >= self.limit {
            self.evict_one();
        }
        let arrival = self.clock.fetch_add(1, Relaxed);
        let usage = Arc::new(Usage { address, last: AtomicU64::new(arrival), evicted: CancellationToken::new() });
        self.slots.lock().insert(arrival, Arc::clone(&usage));
        Slot { connections: Arc::clone(self), arrival, usage }
    }

    /// Takes it from the address that has the most, and from a trusted one only if there is no other. It is the one that
    /// has gone longest without a new request, or one that has never sent any, while those are many.
    pub fn evict_one(&self) {
        let mut slots = self.slots.lock();
        let mut counts: HashMap<IpAddr, usize> = HashMap::new();
        slots.values().for_each(|usage| *counts.entry(usage.address).or_default() += 1);
        let greediest = counts.into_iter().max_by_key(|(address, count)| (!(self.is_trusted)(*address), *count));
        let Some((address, count)) = greediest else { return };
        let own = || slots.iter().filter(|(_, usage)| usage.address == address);
        let last_uses = || own().map(|(arrival, usage)| (usage.last.load(Relaxed), *arrival));
        let unused = || last_uses().filter(|(last, arrival)| last == arrival);
        let stalest = if unused().count() > count / 2 { unused().min() } else { last_uses().min() };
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
        let connections = Arc::new(Connections::new(2, Arc::new(|_| false)));
        let address = IpAddr::from([10, 0, 0, 1]);
        let busy = connections.admit(address);
        let idle = connections.admit(address);
        busy.touch();
        let new = connections.admit(address);
        assert_eq!([&busy, &idle, &new].map(|slot| slot.usage.evicted.is_cancelled()), [false, true, false]);
    }

    #[test]
    fn tenants_with_many_addresses_cost_the_api_server_no_connection() {
        let api_server = IpAddr::from([10, 0, 0, 1]);
        let connections = Arc::new(Connections::new(8, Arc::new(move |address| address == api_server)));
        let own = [(); 4].map(|()| connections.admit(api_server));
        let others: Vec<_> = (2..100).map(|host| connections.admit(IpAddr::from([10, 0, 0, host]))).collect();
        assert!(own.iter().all(|slot| !slot.usage.evicted.is_cancelled()));
        assert_eq!(others.iter().filter(|slot| !slot.usage.evicted.is_cancelled()).count(), 4);
    }
}
