//! What a cache knows, and whether that can be believed. It is fed by plain calls, and makes no request.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::kept::{Entry, Kept};
use super::{Record, changes::Replacement, watch::SILENCE};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    /// Last heard from at this time, and broken if it then says nothing for so long.
    Watching(Instant, Duration),
    Absent,
    Untrusted,
}

pub struct Index<T> {
    pub health: Health,
    pub objects: Kept<T>,
    /// For a kind that is not installed, this is when it was last looked for.
    made: Instant,
    /// Live reads that the watch hasn't caught up with. Any event for the key
    /// removes its entry, so an old read can never cover a newer event.
    ahead: HashMap<String, (Instant, LiveRead<T>)>,
}

enum LiveRead<T> {
    UnderWay,
    Done(Option<Arc<T>>),
}

impl<T: Record> Index<T> {
    pub fn new(health: Health, objects: Kept<T>) -> Self {
        Self { health, objects, made: Instant::now(), ahead: HashMap::new() }
    }

    pub fn is_trusted(&self) -> bool {
        match self.health {
            Health::Absent => true,
            Health::Watching(heard, silence) => heard.elapsed() < silence,
            Health::Untrusted => false,
        }
    }

    /// Whether it is recent enough for a review. The long watches of an idle replica seldom are.
    pub fn is_fresh(&self) -> bool {
        match self.health {
            Health::Watching(heard, _) => heard.elapsed() < SILENCE,
            Health::Absent => self.made.elapsed() < SILENCE,
            Health::Untrusted => false,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Arc<T>> {
        let record = match self.ahead.get(key) {
            Some((sent, LiveRead::Done(record))) if sent.elapsed() < SILENCE => record.as_ref(),
            _ => self.objects.get(key),
        };
        record.filter(|_| self.is_trusted())
    }

    pub fn all(&self) -> Option<Vec<Arc<T>>> {
        let only_read = self.ahead.keys().map(String::as_str).filter(|key| self.objects.get(key).is_none());
        let keys = self.objects.iter().map(|(key, _)| key).chain(only_read);
        self.is_trusted().then(|| keys.filter_map(|key| self.get(key)).cloned().collect())
    }

    /// An event of the watch. `None` deletes.
    pub fn apply(&mut self, key: &str, entry: Option<Entry<T>>) -> Vec<Replacement<T>> {
        // After a long silence, an event may be the first of many that were missed.
        if let Health::Watching(heard, _) = &mut self.health
            && heard.elapsed() < SILENCE
        {
            *heard = Instant::now();
        }
        self.ahead.remove(key);
        self.objects.put(key, entry)
    }

    pub fn begin_read(&mut self, key: String, sent: Instant) {
        self.ahead.retain(|_, (sent, _)| sent.elapsed() < SILENCE);
        self.ahead.insert(key, (sent, LiveRead::UnderWay));
    }

    pub fn finish_read(&mut self, key: &str, sent: Instant, record: Option<Arc<T>>) {
        // With no watch, nothing would report a change to it.
        if let (Health::Watching(..), Some((latest, read))) = (self.health, self.ahead.get_mut(key)) {
            // "Not there" must not cover what a read or a write beside it has found.
            if record.is_some() || (*latest == sent && matches!(read, LiveRead::UnderWay)) {
                *read = LiveRead::Done(record);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Record for u8 {}

    fn watched() -> Index<u8> {
        let mut objects = Kept::default();
        objects.put("a", Some(Entry { record: Arc::new(1), version: 1 }));
        Index::new(Health::Watching(Instant::now(), SILENCE), objects)
    }

    #[test]
    fn a_live_read_answers_until_the_watch_speaks() {
        let mut index = watched();
        let sent = Instant::now();
        index.begin_read("a".into(), sent);
        index.finish_read("a", sent, Some(Arc::new(2)));
        assert_eq!(index.all(), Some(vec![Arc::new(2)]));
        index.apply("a", None);
        assert_eq!(index.get("a"), None);
    }

    #[test]
    fn a_slow_read_never_covers_a_newer_event() {
        let mut index = watched();
        let sent = Instant::now();
        index.begin_read("a".into(), sent);
        index.apply("a", Some(Entry { record: Arc::new(3), version: 3 }));
        index.finish_read("a", sent, Some(Arc::new(2)));
        assert_eq!(index.get("a"), Some(&Arc::new(3)));
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_is_believed_while_the_watch_is_silent() {
        let mut index = watched();
        tokio::time::advance(SILENCE).await;
        assert_eq!((index.get("a"), index.all()), (None, None));
        index.apply("b", None);
        assert_eq!(index.get("a"), None);
    }
}
