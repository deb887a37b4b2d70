//! Keeps one namespace from using up the memory for large requests, which all of them share.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::model::fingerprint;

pub const MIB: usize = 1 << 20;

/// No holder may have more than is left free. So one alone gets half, a second a quarter, and many small ones nearly all.
pub struct Pool {
    usage: Mutex<Usage>,
    freed: Notify,
}

struct Usage {
    free: usize,
    /// By the fingerprint of the holder's name.
    held: BTreeMap<u64, usize>,
}

/// Bytes of a pool, which are given back when this is dropped.
pub struct Share {
    pool: &'static Pool,
    holder: u64,
    bytes: usize,
}

impl Pool {
    pub const fn new(free: usize) -> Self {
        Self { usage: Mutex::new(Usage { free, held: BTreeMap::new() }), freed: Notify::const_new() }
    }

    /// With no bytes yet.
    pub fn share_of(&'static self, holder: impl AsRef<str>) -> Share {
        Share { pool: self, holder: fingerprint(holder.as_ref()), bytes: 0 }
    }

    pub fn take(&'static self, namespace: &str, bytes: usize) -> Option<Share> {
        let mut share = self.share_of(namespace);
        share.resize(bytes).then_some(share)
    }
}

impl Share {
    /// Whether there was room. A holder's only share may be as large as what is free, or a large object could never have a turn.
    pub fn resize(&mut self, bytes: usize) -> bool {
        let Usage { free, held } = &mut *self.pool.usage.lock();
        let other_shares = held.get(&self.holder).map_or(0, |all| all - self.bytes);
        let Some(left) = (*free + self.bytes).checked_sub(bytes) else { return false };
        let is_greedy = other_shares > 0 && other_shares + bytes > left;
        if bytes > self.bytes && is_greedy {
            return false;
        }
        (*free, self.bytes) = (left, bytes);
        if other_shares + bytes == 0 {
            held.remove(&self.holder);
        } else {
            held.insert(self.holder, other_shares + bytes);
        }
        true
    }

    /// Waits until there is room.
    pub async fn grow_to(&mut self, bytes: usize) {
        loop {
            let freed = self.pool.freed.notified();
            if self.resize(bytes) {
                return;
            }
            freed.await;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.resize(0);
            self.pool.freed.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn each_holder_leaves_room_for_the_next_and_gives_back_what_it_drops() {
        static POOL: Pool = Pool::new(64);
        let fill = |namespace| Vec::from_iter(std::iter::from_fn(|| POOL.take(namespace, 1)));
        let [first, second, third] = ["a", "b", "c"].map(fill);
        assert_eq!([first.len(), second.len(), third.len()], [32, 16, 8]);

        let mut large = POOL.share_of("d");
        let mut growth = Box::pin(large.grow_to(40));
        assert!(growth.as_mut().now_or_never().is_none());
        drop(first);
        assert!(growth.now_or_never().is_some());

        drop((large, second, third));
        assert_eq!(fill("b").len(), 32);
        assert!(POOL.usage.lock().held.is_empty());
    }
}
