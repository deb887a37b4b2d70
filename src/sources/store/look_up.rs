//! Finds an object in the index, or else with a live read that all who wait for it share.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use serde_json::value::RawValue;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep, timeout_at};

use super::index::{Coverage, Health, Index};
use super::{Change, Found, ObjectRef, Record, Search};
use crate::model::Object;
use crate::sources::health::METRICS;
use crate::sources::kube::{ApiError, ApiServer, FairThrottle, Query, SharedCalls, Throttle, lists::ByNamespace};

/// How long a look-up that may not read waits for the watch to bring the object.
const WATCH_DELAY: Duration = Duration::from_millis(200);
/// A new leader reads every running cluster, and pods that are being created must not notice.
const CONTROLLER_READS_PER_SECOND: u32 = 50;

pub type Subscriber<T> = dyn Fn(&Change<'_, T>) + Send + Sync;

pub struct Store<T>(pub(super) Arc<Inner<T>>);

impl<T> Clone for Store<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

pub struct Inner<T> {
    /// `None` for files.
    pub api: Option<ApiServer>,
    pub query: Query,
    pub keep: Box<dyn Fn(Object) -> T + Send + Sync>,
    pub index: RwLock<Index<T>>,
    /// Counts changes.
    pub version: Sender<u64>,
    pub subscribers: Mutex<Vec<Weak<Subscriber<T>>>>,
    /// Of a fixed store: the namespaces that are still to come, and what it has had to read by name.
    pub rest: Mutex<Option<ByNamespace>>,
    pub answers: Mutex<HashMap<String, Found<T>>>,
    /// Each result comes with the time at which its read was sent.
    reads: SharedCalls<(Instant, Found<T>)>,
    probes: SharedCalls<Result<bool, ApiError>>,
    /// They are apart, so that a new leader's work costs no review its turn.
    review_throttle: FairThrottle,
    controller_throttle: FairThrottle,
}

impl<T: Record> Store<T> {
    pub(super) fn new(
        api: Option<&ApiServer>,
        query: Query,
        index: Index<T>,
        keep: impl Fn(Object) -> T + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Inner {
            api: api.cloned(),
            query,
            keep: Box::new(keep),
            index: RwLock::new(index),
            version: Sender::new(0),
            subscribers: Mutex::default(),
            rest: Mutex::default(),
            answers: Mutex::default(),
            reads: SharedCalls::default(),
            probes: SharedCalls::default(),
            review_throttle: FairThrottle::default(),
            controller_throttle: FairThrottle::new(Throttle::steady(CONTROLLER_READS_PER_SECOND)),
        }))
    }

    /// The object, if memory has it and can be believed.
    pub fn held(&self, wanted: ObjectRef<'_>) -> Option<Arc<T>> {
        self.0.index.read().get(&wanted.key()).filter(|record| wanted.accepts(&**record))
    }

    /// For an object that something names. It may have been made a moment ago, so a watch's word is not enough.
    pub async fn find(&self, wanted: ObjectRef<'_>, search: Search<'_>) -> Found<T> {
        if let Some(record) = self.held(wanted) {
            return Ok(Some(record));
        }
        if !search.live && !self.0.index.read().has_name(&wanted.key()) {
            return Ok(None);
        }
        // The watch may win the race, above all when a flood of misses has filled the throttle.
        let delivered = async {
            let _ = self.0.version.subscribe().wait_for(|_| self.held(wanted).is_some()).await;
            self.held(wanted)
        };
        tokio::select! {
            Some(record) = delivered => Ok(Some(record)),
            found = self.read_live(wanted, search) => found,
        }
    }

    /// For an object that only might exist. A list of its kind has the last word.
    pub async fn find_listed(&self, wanted: ObjectRef<'_>, search: Search<'_>) -> Found<T> {
        let is_listed = self.0.index.read().covers(wanted.namespace);
        self.find(wanted, if is_listed { search.without_reads() } else { search }).await
    }

    /// Asks the API server, whatever memory says.
    pub async fn read_live(&self, wanted: ObjectRef<'_>, search: Search<'_>) -> Found<T> {
        if self.0.index.read().health == Health::Fixed {
            return self.read_once(wanted).await;
        }
        timeout_at(search.deadline, self.read_shared(wanted, search)).await.unwrap_or(Err(ApiError::Timeout))
    }

    async fn read_shared(&self, wanted: ObjectRef<'_>, search: Search<'_>) -> Found<T> {
        let asked = Instant::now();
        loop {
            let read = self.clone().read_in_turn(wanted.key(), search.payer.to_owned(), search.is_review);
            let (sent, found) = self.0.reads.join(&wanted.key(), read).await;
            match &found {
                // Two namespaces may ask for one Queue.
                Err(ApiError::OverShare(other)) if other != search.payer && other != wanted.namespace => continue,
                Err(ApiError::OverShare(_)) => sleep(WATCH_DELAY).await,
                _ => {}
            }
            let found = found?.filter(|record| wanted.accepts(&**record));
            // "Not there" from a read that was sent before we asked may predate the object.
            if found.is_some() || sent >= asked {
                return Ok(found);
            }
        }
    }

    async fn read_in_turn(self, key: String, payer: String, is_review: bool) -> (Instant, Found<T>) {
        let (wanted, mut sent) = (ObjectRef::from_key(&key), Instant::now());
        let read = async {
            sent = Instant::now();
            self.learn(wanted, self.read(wanted)).await
        };
        let throttle = if is_review { &self.0.review_throttle } else { &self.0.controller_throttle };
        let found = throttle.paced(&payer, read).await;
        (sent, found)
    }

    /// A command's calls must not grow with its pods, so it keeps even a failure.
    async fn read_once(&self, wanted: ObjectRef<'_>) -> Found<T> {
        if self.0.index.read().covers(wanted.namespace) {
            return Ok(self.held(wanted));
        }
        let known = self.0.answers.lock().get(&wanted.key()).cloned();
        let found = match known {
            Some(found) => found,
            None => self.read(wanted).await,
        };
        self.0.answers.lock().insert(wanted.key(), found.clone());
        Ok(found?.filter(|record| wanted.accepts(&**record)))
    }

    async fn read(&self, wanted: ObjectRef<'_>) -> Found<T> {
        let Inner { api: Some(api), query, .. } = &*self.0 else { return Ok(None) };
        let json = api.get(query, wanted.namespace, wanted.name).await;
        let result = json.as_ref().map_or("error", |json| if json.is_some() { "found" } else { "not_found" });
        METRICS.live_read(query.resource.name, result);
        Ok(json?.map(|json| self.parse(&json)).transpose()?)
    }

    fn parse(&self, json: &str) -> serde_json::Result<Arc<T>> {
        Ok(Arc::new((self.0.keep)(serde_json::from_str(json)?)))
    }

    /// Runs a write of ours, and answers with its result until the watch catches up.
    pub async fn remember(
        &self,
        wanted: ObjectRef<'_>,
        write: impl Future<Output = Result<Box<RawValue>, ApiError>>,
    ) -> Found<T> {
        self.learn(wanted, async { Ok(Some(self.parse(write.await?.get())?)) }).await
    }

    async fn learn(&self, wanted: ObjectRef<'_>, request: impl Future<Output = Found<T>>) -> Found<T> {
        let sent = Instant::now();
        // A watch by label would report no change to an object that lacks the label.
        if self.0.query.labels.is_none() {
            self.0.index.write().begin_read(wanted.key(), sent);
        }
        let record = request.await?;
        self.0.index.write().finish_read(&wanted.key(), sent, record.clone());
        Ok(record)
    }

    /// Every object of a namespace, or of all if that is empty. `None` if memory doesn't surely have them all.
    pub fn snapshot(&self, namespace: &str) -> Option<Vec<Arc<T>>> {
        let index = self.0.index.read();
        let prefix = if namespace.is_empty() { String::new() } else { ObjectRef::named(namespace, "").key() };
        index.covers(namespace).then(|| index.starting_with(&prefix).map(|(_, record)| record.cloned()).collect())?
    }

    /// Every object, from the API server if a watch can't be believed.
    pub async fn all(&self, deadline: Instant) -> Result<Vec<Arc<T>>, ApiError> {
        if let Coverage::Failed(error) = &self.0.index.read().coverage {
            return Err(error.clone());
        }
        match self.snapshot("") {
            Some(objects) => Ok(objects),
            None => timeout_at(deadline, self.list_live()).await.unwrap_or(Err(ApiError::Timeout)),
        }
    }

    pub async fn list_live(&self) -> Result<Vec<Arc<T>>, ApiError> {
        let Inner { api: Some(api), query, .. } = &*self.0 else { return Ok(self.snapshot("").unwrap_or_default()) };
        let mut objects = Vec::new();
        let list = api.list(query, |json| self.parse(json).map(|record| objects.push(record)));
        let error = self.0.review_throttle.paced("", list).await.err().filter(|error| !error.is_not_served());
        METRICS.live_read(query.resource.name, if error.is_some() { "error" } else { "found" });
        error.map_or(Ok(objects), Err)
    }

    /// Whether the cluster has this kind of object. If that can't be told now, it is the last definite answer.
    pub async fn is_served(&self, deadline: Instant) -> Result<bool, ApiError> {
        let (health, store) = (self.0.index.read().health, self.clone());
        let (Some(api), Health::Untrusted | Health::Absent) = (self.0.api.clone(), health) else {
            return Ok(self.was_served() != Some(false));
        };
        let probe = self.0.probes.join("", async move {
            let is_served = store.0.review_throttle.paced("", api.serves(store.0.query.resource)).await?;
            store.0.index.write().was_served = Some(is_served);
            Ok(is_served)
        });
        let answer = timeout_at(deadline, probe).await.unwrap_or(Err(ApiError::Timeout));
        answer.or_else(|error| self.was_served().ok_or(error))
    }

    /// The last definite answer to whether the cluster has this kind.
    pub fn was_served(&self) -> Option<bool> {
        self.0.index.read().was_served
    }

    /// Whether memory surely has the name of every object.
    pub fn is_whole(&self) -> bool {
        self.0.index.read().is_whole()
    }

    pub fn has_name_like(&self, start: ObjectRef<'_>) -> bool {
        self.0.index.read().starting_with(&start.key()).next().is_some()
    }

    /// As `namespace/name`, the clusters that some object belongs to.
    pub fn clusters(&self) -> Vec<Arc<str>> {
        self.0.index.read().clusters().cloned().collect()
    }

    /// As `namespace/name`, the objects that belong to one of those.
    pub fn of_cluster(&self, cluster: &str) -> Vec<Arc<str>> {
        self.0.index.read().keys_of(cluster).cloned().collect()
    }
}
