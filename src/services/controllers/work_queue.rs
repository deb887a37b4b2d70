//! Hands out keys to reconcile, on kube's scheduler: each key to one worker at a time, and a key that failed after a
//! pause. kube's `Controller` would do this too, but only for the objects of its own watcher.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::{hash::Hash, pin::Pin, time::Duration};

use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use kube::runtime::scheduler::{ScheduleRequest, Scheduler, scheduler};
use tokio::time::{Instant, sleep_until};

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
    due: Pin<Box<Scheduler<K, UnboundedReceiver<ScheduleRequest<K>>>>>,
    /// These get every eighth turn, and half of the workers while no other key is due.
    backlog: BTreeSet<K>,
    turns: usize,
    /// These join the backlog at `next_resync`.
    resting: HashSet<K>,
    next_resync: Instant,
    running: HashSet<K>,
    /// Each with the end of its pause.
    failing: HashMap<K, (Backoff, Instant)>,
}

impl<K: Clone + Hash + Ord> WorkQueue<K> {
    pub fn new(namespace_of: fn(&K) -> &str) -> Self {
        let (requests, receiver) = mpsc::unbounded();
        Self {
            namespace_of,
            requests,
            due: Box::pin(scheduler(receiver)),
            backlog: BTreeSet::new(),
            turns: 0,
            resting: HashSet::new(),
            next_resync: Instant::now() + RESYNC,
            running: HashSet::new(),
            failing: HashMap::new(),
        }
    }

    pub fn add(&mut self, key: K) {
        self.add_at(key, Instant::now());
    }

    /// For a key that can wait for those with news.
    pub fn add_to_backlog(&mut self, key: K) {
        if self.running.contains(&key) || self.failing.contains_key(&key) {
            self.add(key);
        } else {
            self.backlog.insert(key);
        }
    }

    /// The caller must give the key back to `finish`. No key is lost if this future is dropped.
    pub async fn next(&mut self) -> K {
        loop {
            let Self { due, backlog, running, namespace_of, .. } = self;
            let has_room = running.len() < CONCURRENCY;
            let is_backlogs_turn = has_room && self.turns.is_multiple_of(CONCURRENCY);
            let is_idle = running.len() < CONCURRENCY / 2;
            let has_share = |key: &K| {
                running.iter().filter(|other| namespace_of(other) == namespace_of(key)).count() < NAMESPACE_CONCURRENCY
            };
            let mut due = due.as_mut().hold_unless(|key| has_room && !running.contains(key) && has_share(key));
            let key = tokio::select! {
                biased;
                Some(key) = async { backlog.first().cloned() }, if is_backlogs_turn => key,
                Some(key) = due.next() => key,
                Some(key) = async { tokio::task::yield_now().await; backlog.first().cloned() }, if is_idle => key,
                () = sleep_until(self.next_resync) => {
                    self.next_resync = Instant::now() + RESYNC;
                    backlog.extend(self.resting.drain());
                    continue;
                }
            };
            // It was added while it ran, before it failed.
            if self.failing.get(&key).is_some_and(|(_, end)| *end > Instant::now()) {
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
