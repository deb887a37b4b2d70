//! Hands out keys to reconcile, on kube's scheduler: the namespaces in turn, each key to one worker at a time, and a
//! key that failed after a pause. kube's `Controller` has no turns, and serves only the objects of its own watcher.

use std::collections::{HashMap, HashSet};
use std::{hash::Hash, pin::Pin, time::Duration};

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use kube::runtime::scheduler::{ScheduleRequest, Scheduler, scheduler};
use tokio::time::Instant;

use super::turns::Turns;
use crate::sources::{Backoff, Change, Record, Store, Subscription};

const CONCURRENCY: usize = 8;
/// Of those, so that a namespace with many changes leaves workers for the others.
const NAMESPACE_CONCURRENCY: usize = 6;
/// Lets a burst of changes become one reconcile.
pub const GATHER: Duration = Duration::from_millis(200);

/// When a key is reconciled again, unless it is added before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Requeue {
    Never,
    At(Instant),
    /// After a pause that doubles with each failure. Adding the key doesn't cut that short.
    WithBackoff,
}

/// Adds keys to a queue, from any task. A queue that has gone needs none.
#[derive(Clone)]
pub struct Keys<K> {
    timed: UnboundedSender<ScheduleRequest<K>>,
    backlog: UnboundedSender<K>,
}

impl<K: Clone> Keys<K> {
    pub fn add(&self, key: K) {
        self.add_at(key, Instant::now() + GATHER);
    }

    fn add_at(&self, key: K, run_at: Instant) {
        let _ = self.timed.unbounded_send(ScheduleRequest { message: key, run_at });
    }

    /// For a key that can wait for those with news.
    pub fn add_to_backlog(&self, key: K) {
        let _ = self.backlog.unbounded_send(key);
    }

    /// Adds the keys that each changed record concerns, or `on_reset` if anything may have changed.
    pub fn follow<T: Record, I: IntoIterator<Item = K>>(
        &self,
        store: &Store<T>,
        on_reset: K,
        concerned: impl Fn(&T) -> I + Send + Sync + 'static,
    ) -> Subscription
    where
        K: Send + Sync + 'static,
    {
        let keys = self.clone();
        store.on_change(move |change| match *change {
            Change::Put { new, is_listed: true, .. } => {
                concerned(new).into_iter().for_each(|key| keys.add_to_backlog(key))
            }
            Change::Put { old, new, .. } => {
                old.into_iter().chain([new]).flat_map(|it| concerned(it)).for_each(|key| keys.add(key))
            }
            Change::Deleted(old) => concerned(old).into_iter().for_each(|key| keys.add(key)),
            Change::Reset => keys.add(on_reset.clone()),
        })
    }
}

pub struct WorkQueue<K> {
    namespace_of: fn(&K) -> &str,
    keys: Keys<K>,
    timers: Pin<Box<Scheduler<K, UnboundedReceiver<ScheduleRequest<K>>>>>,
    for_backlog: UnboundedReceiver<K>,
    due: Turns<K>,
    /// These get every eighth turn, and half of the workers while no other key is due.
    backlog: Turns<K>,
    turns: usize,
    running: HashSet<K>,
    /// Each with the end of its pause.
    failing: HashMap<K, (Backoff, Instant)>,
}

impl<K: Clone + Hash + Eq> WorkQueue<K> {
    pub fn new(namespace_of: fn(&K) -> &str) -> (Self, Keys<K>) {
        let ((timed, requests), (backlog, for_backlog)) = (mpsc::unbounded(), mpsc::unbounded());
        let keys = Keys { timed, backlog };
        let queue = Self {
            namespace_of,
            keys: keys.clone(),
            timers: Box::pin(scheduler(requests)),
            for_backlog,
            due: Turns::new(namespace_of),
            backlog: Turns::new(namespace_of),
            turns: 0,
            running: HashSet::new(),
            failing: HashMap::new(),
        };
        (queue, keys)
    }

    /// Runs until dropped.
    pub async fn run<F: Future<Output = Requeue>>(&mut self, work: impl Fn(K) -> F) {
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                key = self.next() => running.push(work(key.clone()).map(|requeue| (key, requeue))),
                Some((key, requeue)) = running.next() => self.finish(key, requeue),
            }
        }
    }

    /// The caller must give the key back to `finish`. No key is lost if this future is dropped.
    pub async fn next(&mut self) -> K {
        // Keys that need no call must not keep the caller from its other work.
        tokio::task::yield_now().await;
        loop {
            while let Some(Some(key)) = self.timers.next().now_or_never() {
                self.due.push(key);
            }
            while let Some(Some(key)) = self.for_backlog.next().now_or_never() {
                self.backlog.push(key);
            }
            let Some(key) = self.pick() else {
                tokio::select! {
                    Some(key) = self.timers.next() => self.due.push(key),
                    Some(key) = self.for_backlog.next() => self.backlog.push(key),
                }
                continue;
            };
            if let Some((_, end)) = self.failing.get(&key).filter(|(_, end)| *end > Instant::now()) {
                self.keys.add_at(key, *end);
                continue;
            }
            self.turns = self.turns.wrapping_add(1);
            self.backlog.remove(&key);
            self.running.insert(key.clone());
            return key;
        }
    }

    fn pick(&mut self) -> Option<K> {
        let Self { due, backlog, running, namespace_of, .. } = self;
        if running.len() >= CONCURRENCY {
            return None;
        }
        let workers_of = |namespace: &str| running.iter().filter(|key| namespace_of(key) == namespace).count();
        let has_share = |namespace: &str| workers_of(namespace) < NAMESPACE_CONCURRENCY;
        let is_free = |key: &K| !running.contains(key);
        if self.turns.is_multiple_of(CONCURRENCY)
            && let Some(key) = backlog.pop(has_share, is_free)
        {
            return Some(key);
        }
        // A namespace that has no worker gets one for its backlog, however busy another one is.
        let may_idle = |namespace: &str| {
            running.len() < CONCURRENCY / 2 || (running.len() <= NAMESPACE_CONCURRENCY && workers_of(namespace) == 0)
        };
        due.pop(has_share, is_free).or_else(|| backlog.pop(may_idle, is_free))
    }

    pub fn finish(&mut self, key: K, requeue: Requeue) {
        self.running.remove(&key);
        let earlier = self.failing.remove(&key);
        match requeue {
            Requeue::Never => {}
            Requeue::At(time) => self.keys.add_at(key, time),
            Requeue::WithBackoff => {
                let mut backoff = earlier.map(|(backoff, _)| backoff).unwrap_or_default();
                let time = Instant::now() + backoff.next_pause();
                self.failing.insert(key.clone(), (backoff, time));
                self.keys.add_at(key, time);
            }
        }
    }
}
