//! Fills a store from its watch, and tells the subscribers of each change. A watch that breaks empties the store, so
//! nothing outlives a restore of etcd.

use std::sync::{Arc, Weak};

use tokio::sync::watch::Receiver;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{info, warn};

use super::index::{Coverage, Health, Holding, Index};
use super::look_up::{Store, Subscriber};
use super::{Change, ObjectRef, Record, memo::Held};
use crate::model::Object;
use crate::sources::health::{Gate, METRICS, Readiness, metrics::CacheState};
use crate::sources::kube::{ApiServer, Query};
use crate::sources::watch::{self, Event, Listing};

/// The subscriber is called for as long as this is held.
pub type Subscription = Arc<dyn Send + Sync>;

impl<T: Record> Store<T> {
    /// It reads live until `follow` is called.
    pub fn watched(
        api: &ApiServer,
        query: Query,
        holding: Holding,
        keep: impl Fn(Object) -> T + Send + Sync + 'static,
    ) -> Self {
        let index = Index::new(query.resource.name, holding, Health::Untrusted);
        Self::new(Some(api), query, index, keep)
    }

    /// Starts its watch, if it has one. With `readiness`, the server is not ready until the first answer.
    pub fn follow(&self, readiness: Option<&Readiness>, tasks: &mut JoinSet<()>) {
        if let Some(api) = self.0.api.clone() {
            let loaded = readiness.map(|readiness| readiness.gate(self.0.query.resource.name));
            tasks.spawn(self.clone().keep_current(api, loaded.unwrap_or_default()));
        }
    }

    async fn keep_current(self, api: ApiServer, loaded: Gate) {
        let (query, measured) = (&self.0.query, self.clone());
        let resource = query.resource.name;
        let _series = METRICS.cache(resource, query.labels.as_deref(), move || measured.state());
        let listing = match self.0.index.read().holding {
            Holding::Recent(_) => Listing::Never,
            Holding::All | Holding::RecentAndNames(_) => Listing::AfterEachBreak,
            Holding::AllOnLeader(fields) => Listing::OnceOnLeader(Some(fields)),
        };
        let mut ready_as = None;
        watch::follow(&api, query, listing, |event| {
            if let Event::Broken(error) = &event {
                warn!(resource, %error, "the watch is broken; reading live until it is back");
                loaded.explain(error);
                if let Some((key, _)) = self.0.index.read().starting_with("").next() {
                    let ObjectRef { namespace, name, .. } = ObjectRef::from_key(key);
                    api.presence.set_witness(query.resource, Some((namespace.to_owned(), name.to_owned())));
                }
            }
            // Trust may have lapsed with no event, and the controllers have then dropped work.
            if !self.0.index.read().is_ready() {
                ready_as = None;
            }
            self.apply(event);
            let now = Some(self.0.index.read()).filter(|index| index.is_ready()).map(|index| index.health);
            if std::mem::replace(&mut ready_as, now) != now && now.is_some() {
                let news =
                    if now == Some(Health::Absent) { "not installed; will keep looking for it" } else { "watching" };
                info!(resource, "{news}");
                self.announce(&Change::Reset);
                loaded.open();
            }
        })
        .await;
    }

    fn apply(&self, event: Event) {
        let mut index = self.0.index.write();
        let is_listed = matches!(event, Event::Listed(_));
        match event {
            Event::Heard => {
                (index.health, index.heard, index.was_served) = (Health::Watching, Instant::now(), Some(true))
            }
            Event::Whole => index.coverage = Coverage::Whole,
            Event::Absent => {
                index.clear();
                (index.health, index.heard, index.was_served) = (Health::Absent, Instant::now(), Some(false));
            }
            Event::Broken(_) => {
                index.clear();
                index.health = Health::Untrusted;
            }
            Event::Listed(object) | Event::Put(object) => {
                drop(index);
                let (key, new) = (ObjectRef::of(&object).key(), Arc::new((self.0.keep)(object)));
                let old = self.0.index.write().put(&key, Some(Held { record: Arc::clone(&new), is_announced: true }));
                // Most events change nothing that we keep, such as a cluster's status.
                if !old.as_ref().is_some_and(|old| old.is_announced && old.record == new) {
                    self.announce(&Change::Put { old: old.as_ref().map(|old| &old.record), new: &new, is_listed });
                }
            }
            Event::Deleted(object) => {
                index.put(&ObjectRef::of(&object).key(), None);
                drop(index);
                self.announce(&Change::Deleted(&Arc::new((self.0.keep)(object))));
            }
        }
    }

    fn announce(&self, change: &Change<'_, T>) {
        self.0.version.send_modify(|version| *version += 1);
        self.0.subscribers.lock().retain(|subscriber| subscriber.upgrade().map(|call| call(change)).is_some());
    }

    /// `subscriber` runs in the watch's task, so it should only note what there is to do.
    pub fn on_change(&self, subscriber: impl Fn(&Change<'_, T>) + Send + Sync + 'static) -> Subscription {
        let subscriber = Arc::new(subscriber);
        self.0.subscribers.lock().push(Arc::downgrade(&subscriber) as Weak<Subscriber<T>>);
        subscriber
    }

    /// A number that moves with each change.
    pub fn version(&self) -> Receiver<u64> {
        self.0.version.subscribe()
    }

    fn state(&self) -> CacheState {
        let index = self.0.index.read();
        CacheState { is_trusted: index.is_ready(), age: index.heard.elapsed(), objects: index.count() }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;
    use crate::model::{Parent, ParentKind};
    use crate::sources::kube::fake::{self, Answer};
    use crate::sources::{ApiError, Search, store::Memo};

    fn clusters(api: &ApiServer) -> Store<Parent> {
        let keep = |object: Object| Parent::new(ParentKind::CLUSTER, object.metadata, &[]);
        Store::watched(api, Query::metadata(ParentKind::CLUSTER.resource), Holding::Recent(Memo::default()), keep)
    }

    fn cluster() -> Value {
        json!({"metadata": {"namespace": "n", "name": "c", "uid": "u"}})
    }

    #[tokio::test(start_paused = true)]
    async fn while_discovery_fails_a_kind_is_what_it_was_last_known_to_be() {
        let store = clusters(&fake::api(|_, _| Answer::status(429)));
        let is_served = async || store.is_served(Instant::now() + Duration::from_secs(5)).await.ok();
        assert_eq!(is_served().await, None);
        for (event, expected) in [(Event::Absent, false), (Event::Heard, true)] {
            store.apply(event);
            store.apply(Event::Broken(ApiError::Timeout));
            assert_eq!(is_served().await, Some(expected));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn misses_share_one_read_whose_result_is_kept_only_while_a_watch_holds() {
        static READS: AtomicUsize = AtomicUsize::new(0);
        let store = clusters(&fake::api(|_, _| {
            READS.fetch_add(1, Relaxed);
            Answer::ok(cluster()).lasting(1)
        }));
        let find = async |uid| {
            store.find(ObjectRef { namespace: "n", name: "c", uid }, Search::patient("n")).await.unwrap().is_some()
        };
        assert_eq!((tokio::join!(find("u"), find("u")), READS.load(Relaxed)), ((true, true), 1));
        store.apply(Event::Heard);
        assert_eq!((find("u").await, find("u").await, READS.load(Relaxed)), (true, true, 2));
        assert_eq!((find("another").await, READS.load(Relaxed)), (false, 3));
        store.apply(Event::Broken(ApiError::Timeout));
        store.apply(Event::Heard);
        assert_eq!((find("u").await, READS.load(Relaxed)), (true, 4));
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_is_announced_once_even_if_a_live_read_saw_it_first() {
        static CHANGES: AtomicUsize = AtomicUsize::new(0);
        let store = clusters(&fake::api(|_, _| Answer::ok(cluster())));
        let _subscription = store.on_change(|_| _ = CHANGES.fetch_add(1, Relaxed));
        store.apply(Event::Heard);
        store.find(ObjectRef::named("n", "c"), Search::patient("n")).await.unwrap();
        assert_eq!(CHANGES.load(Relaxed), 0);
        (0..2).for_each(|_| store.apply(Event::Put(serde_json::from_str(&cluster().to_string()).unwrap())));
        assert_eq!(CHANGES.load(Relaxed), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn subscribers_start_again_after_a_watch_was_slow_to_open() {
        static RESETS: AtomicUsize = AtomicUsize::new(0);
        let start = Instant::now();
        let store = clusters(&fake::api(move |line, _| match fake::term_of(line) {
            Some(term) => Answer {
                body: String::new(),
                ..Answer::status(200).lasting(term).after(if start.elapsed().as_secs() == 10 { 5 } else { 0 })
            },
            None => Answer::ok(json!({"metadata": {"resourceVersion": "1"}})),
        }));
        let _subscription = store.on_change(|_| _ = RESETS.fetch_add(1, Relaxed));
        let mut tasks = JoinSet::new();
        store.follow(None, &mut tasks);
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert_eq!(RESETS.load(Relaxed), 2);
    }
}
