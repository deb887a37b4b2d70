//! The records of one cache. Even a cut record takes memory, so a namespace with too many objects has some left out.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::{Record, Records, changes::Replacement, memory::Share, reader::namespace_in, shares::report_limited};
use crate::model::fingerprint;

/// A key is also in the maps and queues of the controllers.
const KEY_COPIES: usize = 4;
/// No record is added past this. The rest is for the records that are kept to grow, as a pod's does when it dies.
const FULL_PERCENT: usize = 90;
const REFILL_PERCENT: usize = 50;

pub struct Kept<T> {
    records: Records<T>,
    namespaces: HashMap<String, Room>,
}

/// One namespace's part of the cache.
struct Room {
    share: Share,
    /// The objects that exist and have no record: the fingerprint of each uid, by that of its key.
    left_out: HashMap<u64, u64>,
    /// When an object, or a change to one, was last left out.
    last_left_out: Option<Instant>,
}

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self { records: Records::new(), namespaces: HashMap::new() }
    }
}

impl<T: Record> Kept<T> {
    pub fn records(&self) -> &Records<T> {
        &self.records
    }

    /// `None` deletes. Returns the record that was there, and the one that is there now.
    pub fn put(&mut self, key: String, record: Option<Arc<T>>) -> Replacement<T> {
        let old = self.records.remove(&key);
        let has_room = self.charge(&key, old.as_deref(), record.as_deref());
        let new = record.filter(|_| has_room);
        self.records.extend(new.clone().map(|new| (key, new)));
        [old, new]
    }

    /// Gives back the room of `old`, and returns whether there is room for `new`.
    fn charge(&mut self, key: &str, old: Option<&T>, new: Option<&T>) -> bool {
        let namespace = namespace_in(key);
        let Some(pool) = T::pool().filter(|_| !namespace.is_empty()) else { return true };
        let cost = |record: Option<&T>| record.map_or(0, |record| record.least_weight() + KEY_COPIES * key.len());
        let Room { share, left_out, last_left_out } = self
            .namespaces
            .entry(namespace.to_owned())
            .or_insert_with(|| Room { share: pool.share_of(namespace), left_out: HashMap::new(), last_left_out: None });

        let others = share.bytes().saturating_sub(cost(old));
        let is_added = old.is_none() && new.is_some();
        let has_room = (!is_added || share.percent_used() < FULL_PERCENT) && share.resize(others + cost(new));
        if has_room {
            left_out.remove(&fingerprint(key));
        } else {
            share.resize(others);
            left_out.insert(fingerprint(key), fingerprint(new.map_or("", T::uid)));
            *last_left_out = Some(Instant::now());
            report_limited(namespace, "objects");
        }
        if share.bytes() == 0 && left_out.is_empty() {
            self.namespaces.remove(namespace);
        }
        has_room
    }

    pub fn is_left_out(&self, key: &str) -> bool {
        self.namespaces.get(namespace_in(key)).is_some_and(|room| room.left_out.contains_key(&fingerprint(key)))
    }

    pub fn is_uid_left_out(&self, namespace: &str, uid: &str) -> bool {
        let wanted = fingerprint(uid);
        self.namespaces.get(namespace).is_some_and(|room| room.left_out.values().any(|other| *other == wanted))
    }

    pub fn has_all_of(&self, namespace: &str) -> bool {
        self.namespaces.get(namespace).is_none_or(|room| room.left_out.is_empty())
    }

    /// Whether the object is left out, and no change to it can have been left out since `time`.
    pub fn is_left_out_unchanged(&self, key: &str, time: Instant) -> bool {
        self.is_left_out(key)
            && self.namespaces.get(namespace_in(key)).is_some_and(|room| room.last_left_out < Some(time))
    }

    /// The namespaces that now have room for many of their objects that were left out.
    pub fn to_refill(&self) -> Vec<String> {
        let has_room = |room: &Room| !room.left_out.is_empty() && room.share.percent_used() <= REFILL_PERCENT;
        self.namespaces.iter().filter(|(_, room)| has_room(room)).map(|(namespace, _)| namespace.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::memory::Pool;
    use super::*;

    #[derive(PartialEq)]
    struct Bytes(usize);

    impl Record for Bytes {
        fn pool() -> Option<&'static Pool> {
            static POOL: Pool = Pool::for_each_holder(440);
            Some(&POOL)
        }

        fn least_weight(&self) -> usize {
            self.0 - KEY_COPIES * "a/0".len()
        }
    }

    #[test]
    fn a_crowded_namespace_keeps_its_older_objects_and_costs_another_none() {
        let mut kept = Kept::default();
        let mut is_kept = |key: &str| kept.put(key.to_owned(), Some(Arc::new(Bytes(100))))[1].is_some();
        let keys = ["a/0", "a/1", "a/2", "a/3", "a/4", "a/5", "a/0", "b/0"];
        assert_eq!(keys.map(&mut is_kept), [true, true, true, true, false, false, true, true]);
        assert_eq!(["a/3", "a/4", "a/9"].map(|key| kept.is_left_out(key)), [false, true, false]);
        assert_eq!((kept.has_all_of("a"), kept.has_all_of("b"), kept.to_refill().len()), (false, true, 0));

        assert!(kept.put("a/0".to_owned(), Some(Arc::new(Bytes(130))))[1].is_some(), "a kept record may grow");
        assert!(kept.put("a/9".to_owned(), Some(Arc::new(Bytes(KEY_COPIES * 3))))[1].is_none());

        for key in ["a/0", "a/1", "a/2", "a/4", "a/9"] {
            kept.put(key.to_owned(), None);
        }
        assert!(kept.to_refill() == ["a"] && !kept.is_left_out("a/4"));
        kept.put("a/5".to_owned(), Some(Arc::new(Bytes(100))));
        assert!(kept.has_all_of("a") && kept.records().contains_key("a/5"));
    }
}
