//! The objects that were made, changed or asked for lately, of every kind that tenants can pile up.

use std::{any::Any, sync::Arc};

use parking_lot::Mutex;
use quick_cache::{Weighter, unsync::Cache};

use super::Record;

/// About 2,000 RayJobs with their clusters and PodGroups. The cache evicts first what nobody has asked for again, so a
/// flood of new objects leaves those in use alone.
const LIMIT_BYTES: u64 = 16 << 20;
/// For the allocations around a record, and its place in the cache.
const SLOT_BYTES: usize = 384;

/// The resource, and `namespace/name`.
type Key = (&'static str, String);

#[derive(Clone)]
pub struct Memo(Arc<Mutex<Cache<Key, Slot, ByWeight>>>);

struct Slot {
    held: Box<dyn Any + Send>,
    bytes: usize,
}

pub struct Held<T> {
    pub record: Arc<T>,
    /// False if it is from a live read, so that subscribers still hear of it when the watch catches up.
    pub is_announced: bool,
}

impl<T> Clone for Held<T> {
    fn clone(&self) -> Self {
        Self { record: Arc::clone(&self.record), is_announced: self.is_announced }
    }
}

#[derive(Clone)]
struct ByWeight;

impl Weighter<Key, Slot> for ByWeight {
    fn weight(&self, _: &Key, slot: &Slot) -> u64 {
        slot.bytes as u64
    }
}

impl Default for Memo {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Cache::with_weighter(LIMIT_BYTES, ByWeight))))
    }
}

impl Memo {
    pub fn get<T: Record>(&self, resource: &'static str, key: &str) -> Option<Held<T>> {
        self.0.lock().get(&(resource, key.to_owned()))?.held.downcast_ref().cloned()
    }

    /// Returns what it held. `None` removes.
    pub fn put<T: Record>(&self, resource: &'static str, key: &str, new: Option<Held<T>>) -> Option<Held<T>> {
        let (mut cache, key) = (self.0.lock(), (resource, key.to_owned()));
        let old = cache.peek(&key).and_then(|slot| slot.held.downcast_ref().cloned());
        match new {
            Some(held) => {
                let bytes = SLOT_BYTES + 2 * key.1.len() + size_of::<T>() + held.record.weight();
                cache.insert(key, Slot { held: Box::new(held), bytes });
            }
            None => drop(cache.remove(&key)),
        }
        old
    }

    pub fn forget(&self, resource: &str) {
        self.0.lock().retain(|(other, _), _| *other != resource);
    }

    pub fn count(&self, resource: &str) -> usize {
        self.0.lock().iter().filter(|((other, _), _)| *other == resource).count()
    }
}
