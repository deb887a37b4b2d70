//! Wakes a controller when any of several caches changes, and tells it what has.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::StreamExt;
use futures::stream::{self, BoxStream, FuturesUnordered};
use parking_lot::Mutex;
use tokio::sync::watch::Receiver;
use tokio::time::{sleep, timeout};

/// Lets a burst of changes become one pass.
const GATHER: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Changes(pub(super) Vec<Receiver<u64>>);

impl Changes {
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Wakes at once, and then as `next` does. No change is lost if a wait for it is dropped.
    pub fn into_stream(self, at_most: Duration) -> BoxStream<'static, ()> {
        let later =
            stream::unfold(self, move |mut changes| async move { Some((changes.next(at_most).await, changes)) });
        stream::iter([()]).chain(later).boxed()
    }

    /// Returns soon after a change, or after `at_most`.
    pub async fn next(&mut self, at_most: Duration) {
        let mut waits: FuturesUnordered<_> = self.0.iter_mut().map(Receiver::changed).collect();
        // With nothing to wait for, the stream would end at once.
        let _ = timeout(at_most, waits.by_ref().chain(stream::pending()).next()).await;
        drop(waits);
        sleep(GATHER).await;
        self.0.iter_mut().for_each(Receiver::mark_unchanged);
    }
}

/// A journal that has grown to this is replaced by a look at everything.
const JOURNAL_LIMIT: usize = 10_000;

/// What has changed in a cache since its reader last asked.
pub struct Journal<T>(Mutex<Option<Vec<Replacement<T>>>>);

/// An object before and after. `None` is one that wasn't there.
pub type Replacement<T> = [Option<Arc<T>>; 2];

impl<T> Default for Journal<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Journal<T> {
    /// `None` says that anything may have changed.
    pub fn note(&self, change: Option<Replacement<T>>) {
        let mut changes = self.0.lock();
        match (changes.as_mut(), change) {
            (Some(changes), Some(change)) if changes.len() < JOURNAL_LIMIT => changes.push(change),
            _ => *changes = None,
        }
    }

    /// `None` if anything may have changed, as on the first call.
    pub fn take(&self) -> Option<Vec<Replacement<T>>> {
        self.0.lock().replace(Vec::new())
    }
}

/// The namespaces in which any of several caches has changed.
#[derive(Default)]
pub struct ChangedNamespaces(Vec<Box<dyn Fn() -> Option<Vec<String>> + Send + Sync>>);

impl ChangedNamespaces {
    pub fn follow<T: Send + Sync + 'static>(&mut self, journal: Arc<Journal<T>>, namespace_of: fn(&T) -> &str) {
        self.0.push(Box::new(move || {
            let changed = journal.take()?.into_iter().filter_map(|[old, new]| new.or(old));
            Some(changed.map(|record| namespace_of(&record).to_owned()).collect())
        }));
    }

    /// `None` if any may have changed.
    pub fn take(&self) -> Option<HashSet<String>> {
        let each: Vec<_> = self.0.iter().map(|take| take()).collect();
        Some(each.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    }
}
