//! Lets concurrent callers share one piece of work for each key.

use std::{collections::HashMap, sync::Arc};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use parking_lot::Mutex;

type Running<V> = Arc<Mutex<HashMap<String, WeakShared<BoxFuture<'static, V>>>>>;

/// The callers themselves drive the work, so it stops, and is forgotten, when the last one leaves.
pub struct SharedCalls<V> {
    running: Running<V>,
}

impl<V> Default for SharedCalls<V> {
    fn default() -> Self {
        Self { running: Arc::default() }
    }
}

impl<V: Clone + Send + Sync + 'static> SharedCalls<V> {
    /// The work under way for `key`, or else `work`.
    pub fn join(&self, key: &str, work: impl Future<Output = V> + Send + 'static) -> Shared<BoxFuture<'static, V>> {
        let mut running = self.running.lock();
        if let Some(call) = running.get(key).and_then(WeakShared::upgrade) {
            return call;
        }
        let cleanup = Cleanup { running: Arc::clone(&self.running), key: key.to_owned() };
        let call = async move {
            let _cleanup = cleanup;
            work.await
        };
        let call = call.boxed().shared();
        running.extend(call.downgrade().map(|weak| (key.to_owned(), weak)));
        call
    }
}

struct Cleanup<V> {
    running: Running<V>,
    key: String,
}

impl<V> Drop for Cleanup<V> {
    fn drop(&mut self) {
        self.running.lock().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn callers_share_work_until_it_ends() {
        let calls = SharedCalls::default();
        let first = calls.join("a", async { 1 });
        let second = calls.join("a", async { 2 });
        assert_eq!((first.await, second.await), (1, 1));
        assert_eq!(calls.join("a", async { 3 }).await, 3);
    }

    #[test]
    fn abandoned_work_leaves_nothing_behind() {
        let calls = SharedCalls::<()>::default();
        drop(calls.join("a", std::future::pending()));
        assert!(calls.running.lock().is_empty());
    }
}
