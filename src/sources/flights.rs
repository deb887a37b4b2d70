//! Lets concurrent callers share one piece of work for each key.

use std::{collections::HashMap, sync::Arc};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};
use parking_lot::Mutex;

type Running<V> = Arc<Mutex<HashMap<String, WeakShared<BoxFuture<'static, V>>>>>;

/// The callers themselves drive the work, so it stops, and is forgotten, when the last one leaves.
pub struct Flights<V> {
    running: Running<V>,
}

impl<V> Default for Flights<V> {
    fn default() -> Self {
        Self { running: Arc::default() }
    }
}

impl<V: Clone + Send + Sync + 'static> Flights<V> {
    /// The work under way for `key`, or else `work`.
    pub fn join(&self, key: &str, work: impl Future<Output = V> + Send + 'static) -> Shared<BoxFuture<'static, V>> {
        let mut running = self.running.lock();
        if let Some(flight) = running.get(key).and_then(WeakShared::upgrade) {
            return flight;
        }
        let landing = Landing { running: Arc::clone(&self.running), key: key.to_owned() };
        let flight = async move {
            let _landing = landing;
            work.await
        };
        let flight = flight.boxed().shared();
        running.extend(flight.downgrade().map(|weak| (key.to_owned(), weak)));
        flight
    }
}

struct Landing<V> {
    running: Running<V>,
    key: String,
}

impl<V> Drop for Landing<V> {
    fn drop(&mut self) {
        self.running.lock().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn callers_share_work_until_it_ends() {
        let flights = Flights::default();
        let (first, second) = (flights.join("a", async { 1 }), flights.join("a", async { 2 }));
        assert_eq!((first.await, second.await), (1, 1));
        assert_eq!(flights.join("a", async { 3 }).await, 3);
    }

    #[test]
    fn abandoned_work_leaves_nothing_behind() {
        let flights = Flights::<()>::default();
        drop(flights.join("a", std::future::pending()));
        assert!(flights.running.lock().is_empty());
    }
}
