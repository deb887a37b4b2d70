//! Keys that wait in a line for each namespace. The lines take turns, so a long one delays no other.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::hash::Hash;
use std::ops::Bound::{Excluded, Included, Unbounded};

pub struct Turns<K> {
    namespace_of: fn(&K) -> &str,
    lines: BTreeMap<String, VecDeque<K>>,
    /// A key in a line that is not in here has been removed.
    waiting: HashSet<K>,
    last_served: String,
}

impl<K: Clone + Hash + Eq> Turns<K> {
    pub fn new(namespace_of: fn(&K) -> &str) -> Self {
        Self { namespace_of, lines: BTreeMap::new(), waiting: HashSet::new(), last_served: String::new() }
    }

    /// A key that is waiting already keeps its place.
    pub fn push(&mut self, key: K) {
        if self.waiting.insert(key.clone()) {
            self.lines.entry((self.namespace_of)(&key).to_owned()).or_default().push_back(key);
        }
    }

    pub fn remove(&mut self, key: &K) {
        self.waiting.remove(key);
    }

    /// The first key that `is_free`, in the next namespace that `has_room`.
    pub fn pop(&mut self, has_room: impl Fn(&str) -> bool, is_free: impl Fn(&K) -> bool) -> Option<K> {
        loop {
            let later = self.lines.range::<String, _>((Excluded(&self.last_served), Unbounded));
            let earlier = self.lines.range::<String, _>((Unbounded, Included(&self.last_served)));
            let mut open = later.chain(earlier).filter(|(namespace, _)| has_room(namespace));
            let (namespace, place) =
                open.find_map(|(namespace, line)| Some((namespace.clone(), line.iter().position(&is_free)?)))?;
            let line = self.lines.get_mut(&namespace)?;
            let key = line.remove(place)?;
            if line.is_empty() {
                self.lines.remove(&namespace);
            }
            if self.waiting.remove(&key) {
                self.last_served = namespace;
                if self.waiting.is_empty() {
                    // A new leader has had every cluster in here.
                    self.waiting.shrink_to_fit();
                }
                return Some(key);
            }
        }
    }
}
