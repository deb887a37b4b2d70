//! Lets concurrent callers share one piece of work for each key.

use std::collections::HashMap;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use parking_lot::Mutex;

/// The callers themselves drive the work, so it stops when the last one leaves.
pub struct SharedCalls<V>(Mutex<HashMap<String, WeakShared<BoxFuture<'static, V>>>>);

impl<V> Default for SharedCalls<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V: Clone + Send + Sync + 'static> SharedCalls<V> {
    /// The work under way for `key`, or else `work`.
    pub fn join(&self, key: &str, work: impl Future<Output = V> + Send + 'static) -> Shared<BoxFuture<'static, V>> {
        let mut calls = self.0.lock();
        let under_way = |call: &WeakShared<_>| call.upgrade().filter(|call| call.peek().is_none());
        calls.get(key).and_then(under_way).unwrap_or_else(|| {
            let call = work.boxed().shared();
            calls.retain(|_, call| under_way(call).is_some());
            calls.extend(call.downgrade().map(|weak| (key.to_owned(), weak)));
            call
        })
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
        let _later = calls.join("b", std::future::pending());
        assert_eq!(Vec::from_iter(calls.0.lock().keys()), ["b"]);
    }
}
