//! The records of one cache. Even a cut record takes memory, so a namespace with too many objects has some left out.
//! Those are the ones that have gone longest without a change, and their next change brings them back.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::memory::{MIB, Share};
use super::{Record, changes::Replacement, reader::namespace_in, shares::report_limited};
use crate::model::fingerprint;

/// A key is also in the maps and queues of the controllers.
const KEY_COPIES: usize = 4;
/// A cache may hold four times what its namespace still has free. So one kind alone gets four fifths, and leaves a
/// fifth for the other kinds.
const SHARE_OF_FREE: usize = 4;
/// Each kind may have this much, however much the others have. It comes from a reserve, which doesn't count as free.
const LEAST_BYTES: usize = MIB;
const RESERVE_BYTES: usize = 4 * MIB;
/// One record in so many is left out at a time, since finding them takes a look at all.
const BATCH_DIVISOR: usize = 10;
/// A batch must not fill a journal, or every namespace would be reconciled again.
const BATCH_LIMIT: usize = 2000;
const REFILL_PERCENT: usize = 50;

/// A record, with the resourceVersion of its object's last change.
pub struct Entry<T> {
    pub record: Arc<T>,
    pub version: u64,
}

pub struct Kept<T> {
    /// By `namespace/name`.
    entries: HashMap<Box<str>, Entry<T>>,
    namespaces: HashMap<String, Room>,
}

/// One namespace's part of the cache.
struct Room {
    share: Share,
    /// The objects that exist and have no record: the fingerprint of each one's trace, by that of its key.
    left_out: HashMap<u64, u64>,
    last_left_out: Option<Instant>,
}

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self { entries: HashMap::new(), namespaces: HashMap::new() }
    }
}

impl<T: Record> Kept<T> {
    pub fn get(&self, key: &str) -> Option<&Arc<T>> {
        self.entries.get(key).map(|entry| &entry.record)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Arc<T>)> {
        self.entries.iter().map(|(key, entry)| (&**key, &entry.record))
    }

    /// `None` deletes. Returns this change, and then one for each record that had to make room for it.
    pub fn put(&mut self, key: &str, entry: Option<Entry<T>>) -> Vec<Replacement<T>> {
        let new = entry.as_ref().map(|entry| Arc::clone(&entry.record));
        let old = match entry {
            Some(entry) => self.entries.insert(key.into(), entry),
            None => self.entries.remove(key),
        };
        let old = old.map(|entry| entry.record);
        let [freed, needed] = [&old, &new].map(|record| record.as_deref().map_or(0, |record| cost(key, record)));
        let mut changes = vec![[old, new]];

        let namespace = namespace_in(key);
        let Some(pool) = T::pool().filter(|_| !namespace.is_empty()) else { return changes };
        let room = self.namespaces.entry(namespace.to_owned()).or_insert_with(|| Room {
            share: pool.share_of(namespace),
            left_out: HashMap::new(),
            last_left_out: None,
        });
        room.left_out.remove(&fingerprint(key));
        let mut bytes = (room.share.bytes() + needed).saturating_sub(freed);
        while !room.share.resize(bytes) || (needed > freed && is_too_much(&room.share)) {
            let Some(oldest) = take_oldest(&mut self.entries, namespace) else { break };
            for (key, Entry { record, .. }) in oldest {
                bytes = bytes.saturating_sub(cost(&key, &*record));
                room.left_out.insert(fingerprint(&*key), fingerprint(record.trace()));
                changes.push([Some(record), None]);
            }
            room.last_left_out = Some(Instant::now());
            report_limited(namespace, "objects");
        }
        if bytes == 0 && room.left_out.is_empty() {
            self.namespaces.remove(namespace);
        }
        changes
    }

    pub fn is_left_out(&self, key: &str) -> bool {
        self.namespaces.get(namespace_in(key)).is_some_and(|room| room.left_out.contains_key(&fingerprint(key)))
    }

    /// Whether an object with this [`Record::trace`] is left out.
    pub fn has_left_out(&self, namespace: &str, trace: &str) -> bool {
        let wanted = fingerprint(trace);
        self.namespaces.get(namespace).is_some_and(|room| room.left_out.values().any(|other| *other == wanted))
    }

    /// Whether the object has been left out since before `time`, and so has not changed since then.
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

fn is_too_much(share: &Share) -> bool {
    share.bytes() > LEAST_BYTES.max(SHARE_OF_FREE * share.holder_room().saturating_sub(RESERVE_BYTES))
}

fn cost(key: &str, record: &impl Record) -> usize {
    record.least_weight() + KEY_COPIES * key.len()
}

/// `None` if the namespace has no record.
fn take_oldest<T>(entries: &mut HashMap<Box<str>, Entry<T>>, namespace: &str) -> Option<Vec<(Box<str>, Entry<T>)>> {
    let own = entries.iter().filter(|(key, _)| namespace_in(key) == namespace);
    let mut versions: Vec<u64> = own.map(|(_, entry)| entry.version).collect();
    versions.sort_unstable();
    let count = BATCH_LIMIT.min(versions.len() / BATCH_DIVISOR);
    let newest = *versions.get(count)?;
    let oldest = entries.extract_if(|key, entry| entry.version <= newest && namespace_in(key) == namespace);
    Some(oldest.take(count + 1).collect())
}

#[cfg(test)]
mod tests {
    use super::super::memory::Pool;
    use super::*;

    /// It costs 1 MiB with its key, so one cache alone may keep eight.
    #[derive(PartialEq)]
    struct Large;

    impl Record for Large {
        fn pool() -> Option<&'static Pool> {
            static POOL: Pool = Pool::for_each_holder(14 * MIB);
            Some(&POOL)
        }

        fn least_weight(&self) -> usize {
            MIB - KEY_COPIES * "a/0".len()
        }
    }

    fn put(kept: &mut Kept<Large>, key: &str, version: u64) -> Vec<[bool; 2]> {
        let changes = kept.put(key, Some(Entry { record: Arc::new(Large), version }));
        changes.iter().map(|[old, new]| [old.is_some(), new.is_some()]).collect()
    }

    fn fill(kept: &mut Kept<Large>, namespace: &str, versions: impl Iterator<Item = u64>) {
        versions.for_each(|version| drop(put(kept, &format!("{namespace}/{version}"), version)));
    }

    fn names(kept: &Kept<Large>) -> String {
        let mut names: Vec<&str> = kept.iter().map(|(key, _)| &key[2..]).collect();
        names.sort_unstable();
        names.concat()
    }

    #[test]
    fn a_crowded_namespace_keeps_what_changed_last_and_costs_another_nothing() {
        let mut kept = Kept::default();
        fill(&mut kept, "a", 0..8);
        assert_eq!(put(&mut kept, "a/0", 8), [[true, true]]);
        assert_eq!(put(&mut kept, "a/9", 9), [[false, true], [true, false]]);
        assert_eq!(names(&kept), "02345679");
        assert_eq!(["a/0", "a/1", "a/8"].map(|key| kept.is_left_out(key)), [false, true, false]);
        assert_eq!(put(&mut kept, "b/0", 0), [[false, true]]);

        put(&mut kept, "a/1", 10);
        assert_eq!(["a/1", "a/2"].map(|key| kept.is_left_out(key)), [false, true]);
        assert!(kept.to_refill().is_empty());
        for key in ["a/0", "a/1", "a/3"] {
            kept.put(key, None);
        }
        assert_eq!(kept.to_refill(), ["a"]);
        kept.put("a/2", None);
        assert!(kept.to_refill().is_empty() && !kept.is_left_out("a/2"));
    }

    #[test]
    fn a_list_keeps_the_newest_in_whatever_order_they_come() {
        let mut kept = Kept::default();
        fill(&mut kept, "c", (0..10).rev());
        assert_eq!(names(&kept), "23456789");
    }

    #[test]
    fn a_kind_with_very_many_objects_leaves_room_for_another_kind() {
        let [mut jobs, mut clusters] = [Kept::default(), Kept::default()];
        fill(&mut jobs, "d", 0..9);
        fill(&mut clusters, "d", 0..3);
        assert_eq!([names(&jobs), names(&clusters)], ["12345678", "2"]);
        let mut services = Kept::default();
        fill(&mut services, "d", 0..3);
        assert_eq!(names(&services), "2", "from the reserve");
        fill(&mut jobs, "d", 9..10);
        assert_eq!(names(&jobs), "456789", "it gives way as it grows");
    }
}
