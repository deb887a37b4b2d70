//! What a store knows, and whether that can be believed. It is fed by plain calls, and makes no request.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::{ops::Bound, sync::Arc};

use tokio::time::Instant;

use super::memo::{Held, Memo};
use super::{ObjectRef, Record};
use crate::sources::{kube::ApiError, watch::SILENCE};

#[derive(Clone)]
pub enum Holding {
    All,
    /// The same on the leader, whose list has this field selector.
    AllOnLeader(&'static str),
    /// The kind is never listed.
    Recent(Memo),
    /// With the names of all, so that a look for one that doesn't exist costs no read.
    RecentAndNames(Memo),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Untrusted,
    Watching,
    /// The kind is not installed.
    Absent,
    /// It is from files, or from one list.
    Fixed,
}

/// The objects of which the index has every name.
pub enum Coverage {
    Partial,
    Whole,
    Namespace(String),
    Failed(ApiError),
}

pub struct Index<T> {
    resource: &'static str,
    pub holding: Holding,
    pub health: Health,
    /// When the watch was last known to be alive, or the kind to be absent.
    pub heard: Instant,
    pub coverage: Coverage,
    /// The last definite answer to whether the cluster has this kind.
    pub was_served: Option<bool>,
    /// By `namespace/name`.
    entries: BTreeMap<Arc<str>, Entry<T>>,
    /// The keys of the entries, by `namespace/cluster`.
    by_cluster: BTreeMap<Arc<str>, BTreeSet<Arc<str>>>,
    /// When each live read under way was sent. An event for its key removes it, so an old read never covers a newer event.
    reads: HashMap<String, Instant>,
}

struct Entry<T> {
    /// `None` where records are in the memo.
    held: Option<Held<T>>,
    cluster: Option<Arc<str>>,
}

impl<T: Record> Index<T> {
    pub fn new(resource: &'static str, holding: Holding, health: Health) -> Self {
        Self {
            resource,
            holding,
            health,
            heard: Instant::now(),
            coverage: Coverage::Partial,
            was_served: None,
            entries: BTreeMap::new(),
            by_cluster: BTreeMap::new(),
            reads: HashMap::new(),
        }
    }

    fn memo(&self) -> Option<&Memo> {
        match &self.holding {
            Holding::All | Holding::AllOnLeader(_) => None,
            Holding::Recent(memo) | Holding::RecentAndNames(memo) => Some(memo),
        }
    }

    pub fn is_trusted(&self) -> bool {
        match self.health {
            Health::Untrusted => false,
            Health::Watching | Health::Absent => self.heard.elapsed() < SILENCE,
            Health::Fixed => true,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.is_trusted() && (self.health == Health::Absent || matches!(self.coverage, Coverage::Whole))
    }

    /// Whether it is as complete as it will get.
    pub fn is_ready(&self) -> bool {
        if matches!(self.holding, Holding::Recent(_)) { self.is_trusted() } else { self.is_whole() }
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.is_whole() || matches!(&self.coverage, Coverage::Namespace(covered) if covered == namespace)
    }

    pub fn has_name(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    pub fn get(&self, key: &str) -> Option<Arc<T>> {
        let held = match self.memo() {
            _ if !self.is_trusted() => None,
            Some(memo) => memo.get(self.resource, key),
            None => self.entries.get(key)?.held.clone(),
        };
        Some(held?.record)
    }

    /// The keys that start like this, each with its record unless that is in the memo.
    pub fn starting_with<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, Option<&'a Arc<T>>)> {
        let from = self.entries.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        let own = from.take_while(move |(key, _)| key.starts_with(prefix));
        own.map(|(key, entry)| (&**key, entry.held.as_ref().map(|held| &held.record)))
    }

    pub fn clusters(&self) -> impl Iterator<Item = &Arc<str>> {
        self.by_cluster.keys()
    }

    pub fn keys_of(&self, cluster: &str) -> impl Iterator<Item = &Arc<str>> {
        self.by_cluster.get(cluster).into_iter().flatten()
    }

    pub fn count(&self) -> usize {
        match &self.holding {
            Holding::Recent(memo) => memo.count(self.resource),
            _ => self.entries.len(),
        }
    }

    /// Returns what it held. `None` deletes.
    pub fn put(&mut self, key: &str, new: Option<Held<T>>) -> Option<Held<T>> {
        self.reads.remove(key);
        let new = new.filter(|held| !held.record.has_ended());
        let old = self.remove_entry(key);
        if let Some(held) = &new
            && !matches!(self.holding, Holding::Recent(_))
        {
            self.add_entry(key.into(), held);
        }
        self.memo().map_or(old, |memo| memo.put(self.resource, key, new))
    }

    fn add_entry(&mut self, key: Arc<str>, held: &Held<T>) {
        let namespace = ObjectRef::from_key(&key).namespace;
        let cluster = held.record.cluster().map(|name| {
            let members = self.by_cluster.entry(ObjectRef::named(namespace, name).key().into());
            let cluster = Arc::clone(members.key());
            members.or_default().insert(Arc::clone(&key));
            cluster
        });
        self.entries.insert(key, Entry { held: self.memo().is_none().then(|| held.clone()), cluster });
    }

    fn remove_entry(&mut self, key: &str) -> Option<Held<T>> {
        let Entry { held, cluster } = self.entries.remove(key)?;
        if let Some(cluster) = cluster
            && let Some(members) = self.by_cluster.get_mut(&cluster)
        {
            members.remove(key);
            if members.is_empty() {
                self.by_cluster.remove(&cluster);
            }
        }
        held
    }

    pub fn clear(&mut self) {
        self.memo().inspect(|memo| memo.forget(self.resource));
        self.coverage = Coverage::Partial;
        self.entries.clear();
        self.by_cluster.clear();
        self.reads.clear();
    }

    pub fn begin_read(&mut self, key: String, sent: Instant) {
        self.reads.retain(|_, sent| sent.elapsed() < SILENCE);
        // With no watch, nothing would report a change to what it finds.
        if self.health == Health::Watching {
            self.reads.insert(key, sent);
        }
    }

    pub fn finish_read(&mut self, key: &str, sent: Instant, record: Option<Arc<T>>) {
        if self.reads.get(key) == Some(&sent) {
            self.put(key, record.map(|record| Held { record, is_announced: false }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Record for usize {
        fn weight(&self) -> usize {
            *self
        }
    }

    fn announced(value: usize) -> Option<Held<usize>> {
        Some(Held { record: Arc::new(value), is_announced: true })
    }

    fn watched() -> [Index<usize>; 3] {
        [Holding::All, Holding::Recent(Memo::default()), Holding::RecentAndNames(Memo::default())].map(|holding| {
            let mut index = Index::new("kind", holding, Health::Watching);
            index.put("n/a", announced(1));
            index
        })
    }

    #[test]
    fn a_slow_read_never_covers_a_newer_event_or_outlives_a_broken_watch() {
        for mut index in watched() {
            let sent = Instant::now();
            ["n/a", "n/b", "n/c"].into_iter().for_each(|key| index.begin_read(key.into(), sent));
            index.put("n/a", None);
            ["n/a", "n/b"].into_iter().for_each(|key| index.finish_read(key, sent, Some(Arc::new(2))));
            assert_eq!([index.get("n/a"), index.get("n/b")], [None, Some(Arc::new(2))]);
            index.clear();
            index.finish_read("n/c", sent, Some(Arc::new(2)));
            assert_eq!(index.count(), 0);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_is_believed_while_the_watch_is_silent() {
        let indexes = watched();
        assert!(indexes.iter().all(|index| index.get("n/a").is_some()));
        tokio::time::advance(SILENCE).await;
        assert!(indexes.iter().all(|index| index.get("n/a").is_none()));
    }

    #[test]
    fn a_flood_of_large_objects_stays_within_the_limit_and_evicts_none_that_is_in_use() {
        let [_, mut index, _] = watched();
        index.get("n/a");
        for number in 0..10_000 {
            index.put(&format!("noisy/{number}"), announced(250_000));
        }
        assert!(index.get("n/a").is_some() && index.count() < 70, "{}", index.count());

        // The old record must not outlive a change to one that is too large to hold.
        index.put("n/a", announced(1 << 30));
        assert_eq!(index.get("n/a"), None);
    }
}
