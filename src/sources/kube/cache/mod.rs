//! Objects of one kind: from a watch while that is healthy, and from shared live reads otherwise. kube's reflector can't
//! say when it is stale, and keeps whole objects.

mod feed;

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use serde_json::value::RawValue;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep, timeout_at};

use super::index::{Health, Index};
use super::kept::{Entry, Kept};
use super::memory::{CACHE_MEMORY, Pool, REQUEST_MEMORY};
use super::{
    ApiError, ApiServer, Changes, FairThrottle, Found, Journal, ObjectRef, Query, Reader, Record, SharedCalls,
    reader::namespace_in, shares::report_limited,
};
use crate::model::{Object, Resource};

/// How long a look-up that may not read waits for the watch to bring the object.
const WATCH_DELAY: Duration = Duration::from_millis(200);

/// The share of the controllers, which no tenant's reviews can use up.
const OURSELVES: &str = "";

/// Who needs an object.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    /// A read counts against this namespace's share.
    pub namespace: &'a str,
    pub deadline: Instant,
    /// A review believes only a watch that was heard a moment ago.
    pub is_review: bool,
}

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
            index: RwLock::new(Index::new(Health::Untrusted, Kept::default())),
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

    /// The object, if memory has it and can be believed. It may be cut.
    pub fn cached(&self, wanted: ObjectRef<'_>) -> Option<Arc<T>> {
        self.0.index.read().get(&wanted.key()).filter(|record| wanted.accepts(&***record)).cloned()
    }

    /// Whether the object exists, and its namespace has no room for a record of it.
    pub fn is_left_out(&self, wanted: ObjectRef<'_>) -> bool {
        self.0.index.read().objects.is_left_out(&wanted.key())
    }

    /// Whether an object with this [`Record::trace`] is left out.
    pub fn has_left_out(&self, namespace: &str, trace: &str) -> bool {
        self.0.index.read().objects.has_left_out(namespace, trace)
    }

    /// Every object with this trace, from the API server. `terms` are added to the watch's label selector.
    pub async fn list_traced(&self, namespace: &str, trace: &str, terms: &str) -> Result<Vec<Arc<T>>, ApiError> {
        let Reader { api, query, .. } = &self.0.reader;
        let query = query.clone().within(namespace).labelled(query.labels.clone().unwrap_or_default() + terms);
        let mut share = REQUEST_MEMORY.share_of(namespace);
        let mut found = Some(Vec::new());
        let visit = |json: &str| {
            let (_, Entry { record, .. }) = self.0.reader.entry(serde_json::from_str(json)?);
            if record.trace() == trace {
                match &mut found {
                    Some(found) if share.resize(share.bytes() + record.least_weight()) => found.push(record),
                    _ => found = None,
                }
            }
            Ok(())
        };
        self.0.throttle.paced(namespace, api.list(&query, visit)).await?;
        found.ok_or_else(|| {
            report_limited(namespace, "requests");
            ApiError::OverShare(namespace.to_owned())
        })
    }

    pub fn is_fresh(&self) -> bool {
        self.0.index.read().is_fresh()
    }

    fn usable(&self, wanted: ObjectRef<'_>, asker: Asker<'_>) -> Option<Arc<T>> {
        self.cached(wanted).filter(|record| !record.is_cut() && (!asker.is_review || self.is_fresh()))
    }

    /// The whole object.
    pub async fn find(&self, wanted: ObjectRef<'_>, asker: Asker<'_>) -> Found<T> {
        if let Some(record) = self.usable(wanted, asker) {
            return Ok(Some(record));
        }
        timeout_at(asker.deadline, self.find_live(wanted, asker)).await.unwrap_or(Err(ApiError::Timeout))
    }

    async fn find_live(&self, wanted: ObjectRef<'_>, asker: Asker<'_>) -> Found<T> {
        let read = async {
            let asked = Instant::now();
            loop {
                let read =
                    self.clone().read(wanted.namespace.to_owned(), wanted.name.to_owned(), asker.namespace.to_owned());
                let (sent, found) = self.0.reads.join(&wanted.key(), read).await;
                match &found {
                    // Two namespaces may ask for one Queue.
                    Err(ApiError::OverShare(other)) if other != asker.namespace && other != wanted.namespace => {
                        continue;
                    }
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
                if let Some(record) = self.usable(wanted, asker) {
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
        let mut sent = Instant::now();
        let read = async {
            sent = Instant::now();
            self.learn(ObjectRef::named(&namespace, &name), self.0.reader.get(&namespace, &name)).await
        };
        let found = self.0.throttle.paced(&asker, read).await;
        (sent, found)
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
        let kept = record.clone().map(|record| fit(wanted.namespace, record));
        let is_cut = kept.as_ref().is_some_and(|kept| kept.is_cut());
        self.0.index.write().finish_read(&wanted.key(), sent, kept);
        if is_cut && !record.as_ref().is_some_and(|whole| charge(&REQUEST_MEMORY, wanted.namespace, &**whole)) {
            report_limited(wanted.namespace, "requests");
            return Err(ApiError::OverShare(wanted.namespace.to_owned()));
        }
        Ok(record)
    }

    /// Every object, or `None` if memory can't be believed. Some may be cut.
    pub fn snapshot(&self) -> Option<Vec<Arc<T>>> {
        self.0.index.read().all()
    }

    /// The same without live reads, so that each has come through the journal.
    pub fn watched(&self) -> Option<Vec<Arc<T>>> {
        let index = self.0.index.read();
        index.is_trusted().then(|| index.objects.iter().map(|(_, record)| Arc::clone(record)).collect())
    }

    /// The same, of one namespace.
    pub fn watched_in(&self, namespace: &str) -> Option<Vec<Arc<T>>> {
        let index = self.0.index.read();
        let own = index.objects.iter().filter(|(key, _)| namespace_in(key) == namespace);
        index.is_trusted().then(|| own.map(|(_, record)| Arc::clone(record)).collect())
    }

    /// A number that moves with each change, or `None` if memory can't be believed.
    pub fn version(&self) -> Option<u64> {
        let version = *self.0.changed.borrow();
        self.0.index.read().is_trusted().then_some(version)
    }

    /// Every object, from the API server.
    pub async fn list_live(&self) -> Result<Vec<Arc<T>>, ApiError> {
        Ok(self.0.throttle.paced(OURSELVES, self.0.reader.list("")).await?.into_values().collect())
    }

    pub fn was_served(&self) -> bool {
        *self.0.was_served.lock() == Some(true)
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
        if matches!(self.0.index.read().health, Health::Watching(..)) {
            return Ok(true);
        }
        let cache = self.clone();
        let probe = self.0.probes.join("", async move {
            let Reader { api, query, .. } = &cache.0.reader;
            let is_served = cache.0.throttle.paced(OURSELVES, api.serves(query.resource)).await?;
            *cache.0.was_served.lock() = Some(is_served);
            Ok(is_served)
        });
        let answer = timeout_at(deadline, probe).await.unwrap_or(Err(ApiError::Timeout));
        answer.or_else(|error| self.0.was_served.lock().ok_or(error))
    }
}

fn charge(pool: &'static Pool, namespace: &str, record: &impl Record) -> bool {
    record.footprint().is_none_or(|footprint| pool.charge(namespace, footprint, record.weight()))
}

/// As much of the record as its namespace has room for.
fn fit<T: Record>(namespace: &str, record: Arc<T>) -> Arc<T> {
    if charge(&CACHE_MEMORY, namespace, &*record) {
        return record;
    }
    report_limited(namespace, "cache");
    record.cut().map_or(record, Arc::new)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use serde_json::json;

    use super::*;
    use crate::model::{Parent, ParentKind};
    use crate::sources::kube::fake::{self, Answer};
    use crate::sources::kube::watch::{self, Event};

    #[tokio::test(start_paused = true)]
    async fn while_discovery_fails_a_kind_is_what_it_was_last_known_to_be() {
        let api = fake::api(|_, _| Answer::status(429));
        let cache = Cache::new(&api, Query::metadata(ParentKind::CLUSTER.resource), |object| {
            Parent::new(ParentKind::CLUSTER, object.metadata, &[])
        });
        let is_served = async || cache.is_served(Instant::now() + Duration::from_secs(5)).await.ok();
        assert_eq!(is_served().await, None);
        for (event, expected) in [(Event::Absent, false), (Event::Heard(watch::SILENCE), true)] {
            cache.apply(event, &mut Kept::default());
            cache.apply(Event::Broken(ApiError::Timeout), &mut Kept::default());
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
            Parent::new(ParentKind::CLUSTER, object.metadata, &[])
        });
        let find = async |uid| {
            let deadline = Instant::now() + Duration::from_secs(5);
            let asker = Asker { namespace: "n", deadline, is_review: true };
            cache.find(ObjectRef { namespace: "n", name: "c", uid }, asker).await.unwrap().is_some()
        };
        assert_eq!((tokio::join!(find("u"), find("u")), READS.load(Relaxed)), ((true, true), 1));
        cache.apply(Event::Heard(watch::SILENCE), &mut Kept::default());
        assert_eq!((find("u").await, find("u").await, READS.load(Relaxed)), (true, true, 2));
        assert_eq!((find("another").await, READS.load(Relaxed)), (false, 3));

        // The long watch of an idle replica is good enough for a controller, and not for a review.
        cache.apply(Event::Heard(Duration::from_secs(103)), &mut Kept::default());
        let object = serde_json::from_str(r#"{"metadata": {"namespace": "n", "name": "c", "uid": "u"}}"#).unwrap();
        cache.apply(Event::Applied(object), &mut Kept::default());
        assert_eq!((find("u").await, READS.load(Relaxed)), (true, 3));
        sleep(watch::SILENCE).await;
        assert!(cache.cached(ObjectRef::named("n", "c")).is_some());
        assert_eq!((find("u").await, READS.load(Relaxed)), (true, 4));
    }
}
