//! Objects of one kind: from a watch while that is healthy, and from shared live reads otherwise. kube's reflector can't
//! say when it is stale, and keeps whole objects.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use serde_json::value::RawValue;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use super::index::{Health, Index};
use super::watch::{self, Event};
use super::{
    ApiError, ApiServer, Changes, FairThrottle, Found, Journal, ObjectRef, Query, Reader, Record, Records, SharedCalls,
    changes::Replacement, reader::key_of,
};
use crate::model::{Object, Resource};
use crate::sources::health::{Gate, METRICS};

/// How long a look-up that may not read waits for the watch to bring the object.
const WATCH_DELAY: Duration = Duration::from_millis(500);

/// The share of the controllers, which no tenant's reviews can use up.
const OURSELVES: &str = "";

pub struct Cache<T>(Arc<Inner<T>>);

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

struct Inner<T> {
    reader: Reader<T>,
    index: RwLock<Index<T>>,
    /// Counts changes.
    changed: Sender<u64>,
    /// Each result comes with the time at which its read was sent.
    reads: SharedCalls<(Instant, Found<T>)>,
    throttle: FairThrottle,
    journals: Mutex<Vec<Weak<Journal<T>>>>,
    probes: SharedCalls<Result<bool, ApiError>>,
    /// The last definite answer to whether the cluster has this kind.
    was_served: Mutex<Option<bool>>,
}

impl<T: Record> Cache<T> {
    /// It reads live until `follow` runs.
    pub fn new(api: &ApiServer, query: Query, keep: impl Fn(Object) -> T + Send + Sync + 'static) -> Self {
        Self(Arc::new(Inner {
            reader: Reader { api: api.clone(), query, keep: Box::new(keep) },
            index: RwLock::new(Index::new(Health::Untrusted, HashMap::new())),
            changed: Sender::new(0),
            reads: SharedCalls::default(),
            throttle: FairThrottle::default(),
            journals: Mutex::default(),
            probes: SharedCalls::default(),
            was_served: Mutex::default(),
        }))
    }

    pub fn resource(&self) -> &'static Resource {
        self.0.reader.query.resource
    }

    /// The object, if memory has it and can be believed.
    pub fn cached(&self, wanted: ObjectRef<'_>) -> Option<Arc<T>> {
        self.0.index.read().get(&wanted.key()).filter(|record| wanted.accepts(&***record)).cloned()
    }

    /// A read counts against the share of the namespace `asker`.
    pub async fn find(&self, wanted: ObjectRef<'_>, asker: &str, deadline: Instant) -> Found<T> {
        if let Some(record) = self.cached(wanted) {
            return Ok(Some(record));
        }
        timeout_at(deadline, self.find_live(wanted, asker)).await.unwrap_or(Err(ApiError::Timeout))
    }

    async fn find_live(&self, wanted: ObjectRef<'_>, asker: &str) -> Found<T> {
        let read = async {
            let asked = Instant::now();
            loop {
                let read = self.clone().read(wanted.namespace.to_owned(), wanted.name.to_owned(), asker.to_owned());
                let (sent, found) = self.0.reads.join(&wanted.key(), read).await;
                match &found {
                    // Two namespaces may ask for one Queue.
                    Err(ApiError::OverShare(other)) if other != asker => continue,
                    Err(ApiError::OverShare(_)) => sleep(WATCH_DELAY).await,
                    _ => {}
                }
                let found = found?.filter(|record| wanted.accepts(&**record));
                // "Not there" from a read that was sent before we asked may predate the object.
                if found.is_some() || sent >= asked {
                    return Ok(found);
                }
            }
        };
        // The watch may win the race, above all when a flood of misses has filled the throttle.
        let delivered = async {
            let mut changes = self.0.changed.subscribe();
            loop {
                if let Some(record) = self.cached(wanted) {
                    return record;
                }
                let _ = changes.changed().await;
            }
        };
        tokio::select! {
            biased;
            record = delivered => Ok(Some(record)),
            found = read => found,
        }
    }

    async fn read(self, namespace: String, name: String, asker: String) -> (Instant, Found<T>) {
        if let Err(error) = self.0.throttle.turn(&asker).await {
            return (Instant::now(), Err(error));
        }
        (Instant::now(), self.learn(ObjectRef::named(&namespace, &name), self.0.reader.get(&namespace, &name)).await)
    }

    /// Asks the API server, whatever memory says.
    pub async fn read_live(&self, wanted: ObjectRef<'_>) -> Found<T> {
        let (_, found) =
            self.clone().read(wanted.namespace.to_owned(), wanted.name.to_owned(), OURSELVES.to_owned()).await;
        Ok(found?.filter(|record| wanted.accepts(&**record)))
    }

    /// Runs a write of ours, and answers with its result until the watch catches up.
    pub async fn remember(
        &self,
        wanted: ObjectRef<'_>,
        write: impl Future<Output = Result<Box<RawValue>, ApiError>>,
    ) -> Found<T> {
        self.learn(wanted, async { self.0.reader.parse(write.await?.get()).map(Some) }).await
    }

    async fn learn(&self, wanted: ObjectRef<'_>, request: impl Future<Output = Found<T>>) -> Found<T> {
        let sent = Instant::now();
        self.0.index.write().begin_read(wanted.key(), sent);
        let record = request.await?;
        self.0.index.write().finish_read(&wanted.key(), sent, record.clone());
        Ok(record)
    }

    /// Every object, or `None` if memory can't be believed.
    pub fn snapshot(&self) -> Option<Vec<Arc<T>>> {
        self.0.index.read().all()
    }

    /// The same without live reads, so that each has come through the journal.
    pub fn watched(&self) -> Option<Vec<Arc<T>>> {
        let index = self.0.index.read();
        index.is_trusted().then(|| index.objects.values().cloned().collect())
    }

    /// A number that moves with each change, or `None` if memory can't be believed.
    pub fn version(&self) -> Option<u64> {
        let version = *self.0.changed.borrow();
        self.0.index.read().is_trusted().then_some(version)
    }

    /// Every object, from the API server.
    pub async fn list_live(&self) -> Result<Vec<Arc<T>>, ApiError> {
        self.0.throttle.turn(OURSELVES).await?;
        Ok(self.0.reader.list("").await?.into_values().collect())
    }

    pub fn changes(&self) -> Changes {
        Changes(vec![self.0.changed.subscribe()])
    }

    /// For a controller that looks only at what has changed. It is written for as long as it is held.
    pub fn journal(&self) -> Arc<Journal<T>> {
        let journal = Arc::default();
        self.0.journals.lock().push(Arc::downgrade(&journal));
        journal
    }

    /// The same as `is_served`, going by the watch alone.
    pub fn is_installed(&self) -> bool {
        self.0.index.read().health != Health::Absent
    }

    /// Whether the cluster has this kind of object. If that can't be told now, it is the last definite answer.
    pub async fn is_served(&self, deadline: Instant) -> Result<bool, ApiError> {
        if matches!(self.0.index.read().health, Health::Watching(_)) {
            return Ok(true);
        }
        let cache = self.clone();
        let probe = self.0.probes.join("", async move {
            cache.0.throttle.turn(OURSELVES).await?;
            let is_served = cache.0.reader.api.serves(cache.0.reader.query.resource).await?;
            *cache.0.was_served.lock() = Some(is_served);
            Ok(is_served)
        });
        let answer = timeout_at(deadline, probe).await.unwrap_or(Err(ApiError::Timeout));
        answer.or_else(|error| self.0.was_served.lock().ok_or(error))
    }

    /// Keeps the cache current until dropped. `loaded` opens at the first whole answer, and stays open.
    pub async fn follow(self, loaded: Gate) {
        let Reader { api, query, .. } = &self.0.reader;
        let resource = query.resource.name;
        let status = METRICS.cache(resource, query.labels.as_deref());
        let mut listed = HashMap::new();
        let mut said = "";
        watch::follow(api, query, |event| {
            match &event {
                Event::Heard if said != "watching" => {
                    said = "watching";
                    info!(resource, objects = self.0.index.read().objects.len(), "watching");
                }
                Event::Absent if said != "absent" => {
                    said = "absent";
                    info!(resource, "not installed; will keep looking for it");
                }
                Event::Broken(error) => {
                    said = "broken";
                    warn!(resource, %error, "the watch is broken; reading live until it is back");
                    loaded.explain(error);
                }
                _ => {}
            }
            self.apply(event, &mut listed);
            let index = self.0.index.read();
            status.report(index.is_trusted(), index.objects.len());
            if index.is_trusted() {
                loaded.open();
            }
        })
        .await;
    }

    /// `listed` holds a list in progress.
    fn apply(&self, event: Event, listed: &mut Records<T>) {
        let watching = Health::Watching(Instant::now());
        let index = || self.0.index.write();
        let restart = |health: Health, objects: Records<T>| {
            let was_absent = std::mem::replace(&mut *index(), Index::new(health, objects)).health == Health::Absent;
            if !(was_absent && health == Health::Absent) {
                self.record(None);
            }
        };
        let replace = |key: String, record: Option<Arc<T>>| {
            // Most events change nothing that we keep, such as a cluster's status.
            let kept = self.0.index.read().objects.get(&key).filter(|kept| Some(*kept) == record.as_ref()).cloned();
            let is_news = kept.is_none();
            let old = index().apply(key, kept.or_else(|| record.clone()));
            if is_news {
                self.record(Some([old, record]));
            }
        };
        match event {
            Event::Listing => {
                listed.clear();
                // Dropped now, so that the list doesn't double our memory.
                index().objects = HashMap::new();
            }
            Event::Listed(object) => listed.extend([self.0.reader.entry(object)]),
            Event::Synced => restart(Health::Untrusted, std::mem::take(listed)),
            Event::Heard => {
                *self.0.was_served.lock() = Some(true);
                if std::mem::replace(&mut index().health, watching) == Health::Untrusted {
                    self.record(None);
                }
            }
            Event::Absent => {
                *self.0.was_served.lock() = Some(false);
                restart(Health::Absent, HashMap::new());
            }
            Event::Broken(_) => {
                let objects = std::mem::take(&mut index().objects);
                if let Some((namespace, name)) = objects.keys().next().and_then(|key| key.split_once('/')) {
                    let Reader { api, query, .. } = &self.0.reader;
                    api.presence.set_witness(query.resource, Some((namespace.to_owned(), name.to_owned())));
                }
                restart(Health::Untrusted, objects);
            }
            Event::Applied(object) => {
                let (key, record) = self.0.reader.entry(object);
                replace(key, Some(record));
            }
            Event::Deleted(object) => replace(key_of(&object), None),
        }
    }

    fn record(&self, change: Option<Replacement<T>>) {
        self.0
            .journals
            .lock()
            .retain(|journal| journal.upgrade().inspect(|journal| journal.note(change.clone())).is_some());
        self.0.changed.send_modify(|version| *version += 1);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use serde_json::json;

    use super::super::reader::{ObjectRef, Records};
    use super::*;
    use crate::model::{Parent, ParentKind};
    use crate::sources::kube::fake::{self, Answer};

    #[tokio::test(start_paused = true)]
    async fn while_discovery_fails_a_kind_is_what_it_was_last_known_to_be() {
        let api = fake::api(|_, _| Answer::status(429));
        let cache = Cache::new(&api, Query::metadata(ParentKind::CLUSTER.resource), |object| {
            Parent::new(ParentKind::CLUSTER, object.metadata)
        });
        let is_served = async || cache.is_served(Instant::now() + Duration::from_secs(5)).await.ok();
        assert_eq!(is_served().await, None);
        for (event, expected) in [(Event::Absent, false), (Event::Heard, true)] {
            cache.apply(event, &mut Records::new());
            cache.apply(Event::Broken(ApiError::Timeout), &mut Records::new());
            assert_eq!(is_served().await, Some(expected));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn misses_share_one_read_and_only_a_watched_cache_keeps_its_result() {
        static READS: AtomicUsize = AtomicUsize::new(0);
        let api = fake::api(|_, _| {
            READS.fetch_add(1, Relaxed);
            Answer::ok(json!({"metadata": {"name": "c", "uid": "u"}})).lasting(1)
        });
        let cache = Cache::new(&api, Query::metadata(ParentKind::CLUSTER.resource), |object| {
            Parent::new(ParentKind::CLUSTER, object.metadata)
        });
        let find = async |uid| {
            let deadline = Instant::now() + Duration::from_secs(5);
            cache.find(ObjectRef { namespace: "n", name: "c", uid }, "n", deadline).await.unwrap().is_some()
        };
        assert_eq!((tokio::join!(find("u"), find("u")), READS.load(Relaxed)), ((true, true), 1));
        cache.apply(Event::Heard, &mut Records::new());
        assert_eq!((find("u").await, find("u").await, READS.load(Relaxed)), (true, true, 2));
        assert_eq!((find("another").await, READS.load(Relaxed)), (false, 3));
    }
}
