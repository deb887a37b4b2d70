//! Hands out keys to reconcile, on kube's scheduler: the namespaces in turn, each key to one worker at a time, and a
//! key that failed after a pause. kube's `Controller` has no turns, and serves only the objects of its own watcher.

use std::collections::{HashMap, HashSet};
use std::{hash::Hash, pin::Pin, time::Duration};

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::{FutureExt, StreamExt};
use kube::runtime::scheduler::{ScheduleRequest, Scheduler, scheduler};
use tokio::time::{Instant, sleep_until};

use super::turns::Turns;
use crate::sources::Backoff;

const CONCURRENCY: usize = 8;
/// Of those, so that a namespace with many changes leaves workers for the others.
const NAMESPACE_CONCURRENCY: usize = 6;
/// A lost wake-up heals within this time.
const RESYNC: Duration = Duration::from_secs(300);

/// When a key is reconciled again, unless it is added before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Requeue {
    Never,
    AtResync,
    At(Instant),
    /// After a pause that doubles with each failure. Adding the key doesn't cut that short.
    WithBackoff,
}

pub struct WorkQueue<K> {
    namespace_of: fn(&K) -> &str,
    requests: UnboundedSender<ScheduleRequest<K>>,
    timers: Pin<Box<Scheduler<K, UnboundedReceiver<ScheduleRequest<K>>>>>,
    due: Turns<K>,
    /// These get every eighth turn, and half of the workers while no other key is due.
    backlog: Turns<K>,
    turns: usize,
    /// These join the backlog at `next_resync`.
    resting: HashSet<K>,
    next_resync: Instant,
    running: HashSet<K>,
    /// Each with the end of its pause.
    failing: HashMap<K, (Backoff, Instant)>,
}

impl<K: Clone + Hash + Eq> WorkQueue<K> {
    pub fn new(namespace_of: fn(&K) -> &str) -> Self {
        let (requests, receiver) = mpsc::unbounded();
        Self {
            namespace_of,
            requests,
            timers: Box::pin(scheduler(receiver)),
            due: Turns::new(namespace_of),
            backlog: Turns::new(namespace_of),
            turns: 0,
            resting: HashSet::new(),
            next_resync: Instant::now() + RESYNC,
            running: HashSet::new(),
            failing: HashMap::new(),
        }
    }

    pub fn add(&mut self, key: K) {
        if self.is_paused(&key) {
            self.add_at(key, Instant::now());
        } else {
            self.due.push(key);
        }
    }

    fn is_paused(&self, key: &K) -> bool {
        self.failing.get(key).is_some_and(|(_, end)| *end > Instant::now())
    }

    /// For a key that can wait for those with news.
    pub fn add_to_backlog(&mut self, key: K) {
        if self.running.contains(&key) || self.failing.contains_key(&key) {
            self.add(key);
        } else {
            self.backlog.push(key);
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
            let Some(key) = self.pick() else {
                tokio::select! {
                    Some(key) = self.timers.next() => self.due.push(key),
                    () = sleep_until(self.next_resync) => {}
                }
                continue;
            };
            // It was added while it ran, before it failed.
            if self.is_paused(&key) {
                self.add(key);
                continue;
            }
            self.turns = self.turns.wrapping_add(1);
            self.backlog.remove(&key);
            self.resting.remove(&key);
            self.running.insert(key.clone());
            return key;
        }
    }

    fn pick(&mut self) -> Option<K> {
        if self.next_resync <= Instant::now() {
            self.next_resync = Instant::now() + RESYNC;
            self.resting.drain().for_each(|key| self.backlog.push(key));
        }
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
            Requeue::AtResync => drop(self.resting.insert(key)),
            Requeue::At(time) => self.add_at(key, time.min(Instant::now() + RESYNC)),
            Requeue::WithBackoff => {
                let mut backoff = earlier.map(|(backoff, _)| backoff).unwrap_or_default();
                let time = Instant::now() + backoff.next_pause();
                self.failing.insert(key.clone(), (backoff, time));
                self.add(key);
            }
        }
    }

    fn add_at(&mut self, key: K, time: Instant) {
        let run_at = self.failing.get(&key).map_or(time, |(_, end)| time.max(*end));
        // The receiver lives as long as `self`.
        let _ = self.requests.unbounded_send(ScheduleRequest { message: key, run_at });
    }
}
