//! Objects of one kind: from a watch while that is healthy, and from shared live reads otherwise.

use std::{collections::HashMap, sync::Arc};

use futures::TryFutureExt;
use parking_lot::RwLock;
use serde_json::value::RawValue;
use tokio::{
    sync::watch::Sender,
    time::{Instant, timeout_at},
};
use tracing::{info, warn};

use super::{
    api::{Api, ApiError, Query},
    changes::Changes,
    flights::Flights,
    metrics::METRICS,
    readiness::Gate,
    throttle::Throttle,
    watch::{self, Event, SILENCE},
};
use crate::model::metadata::Object;

/// What a cache keeps of an object.
pub trait Record: Send + Sync + 'static {
    fn uid(&self) -> &str;
}

/// The object to find.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    /// Empty to take whichever object has the name.
    pub uid: &'a str,
}

impl<'a> Wanted<'a> {
    pub fn named(namespace: &'a str, name: &'a str) -> Self {
        Self { namespace, name, uid: "" }
    }

    fn key(self) -> String {
        [self.namespace, "/", self.name].concat()
    }

    /// An object from a file may have no uid.
    fn accepts(self, record: &impl Record) -> bool {
        self.uid.is_empty() || record.uid().is_empty() || self.uid == record.uid()
    }
}

pub type Found<T> = Result<Option<Arc<T>>, ApiError>;

pub struct Cache<T>(Arc<Inner<T>>);

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

struct Inner<T> {
    query: Query,
    api: Option<Api>,
    keep: Box<dyn Fn(Object<'_>) -> T + Send + Sync>,
    state: RwLock<State<T>>,
    /// Counts changes.
    changed: Sender<u64>,
    /// Each result comes with the time at which its read was sent.
    reads: Flights<(Instant, Found<T>)>,
    throttle: Throttle,
}

struct State<T> {
    health: Health,
    objects: HashMap<String, Arc<T>>,
    /// Live reads that the watch hasn't caught up with. `None` is a read under way. Any event for
    /// the key removes its entry, so an old read can never cover a newer event.
    ahead: HashMap<String, (Instant, Option<Arc<T>>)>,
}

impl<T> State<T> {
    fn latest(&self, key: &str) -> Option<&Arc<T>> {
        let ahead = self.ahead.get(key).filter(|(sent, _)| sent.elapsed() < SILENCE);
        ahead.and_then(|(_, record)| record.as_ref()).or_else(|| self.objects.get(key))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Health {
    /// `objects` is all there is: they came from files, or from one list.
    Complete,
    /// Last heard from at this time.
    Watching(Instant),
    Absent,
    Untrusted,
}

impl Health {
    fn is_trusted(self) -> bool {
        match self {
            Self::Complete | Self::Absent => true,
            Self::Watching(heard) => heard.elapsed() < SILENCE,
            Self::Untrusted => false,
        }
    }
}

impl<T: Record> Cache<T> {
    /// Without an API it holds what `insert` gives it. With one it reads live until `follow` runs.
    pub fn new(api: Option<&Api>, query: Query, keep: impl Fn(Object<'_>) -> T + Send + Sync + 'static) -> Self {
        let health = if api.is_some() { Health::Untrusted } else { Health::Complete };
        Self(Arc::new(Inner {
            query,
            api: api.cloned(),
            keep: Box::new(keep),
            state: RwLock::new(State { health, objects: HashMap::new(), ahead: HashMap::new() }),
            changed: Sender::new(0),
            reads: Flights::default(),
            throttle: Throttle::default(),
        }))
    }

    pub fn insert(&self, object: Object<'_>) {
        let (key, record) = self.entry(object);
        self.0.state.write().objects.insert(key, record);
        self.announce();
    }

    /// The object, if memory has it and can be believed.
    pub fn cached(&self, wanted: Wanted<'_>) -> Option<Arc<T>> {
        let key = wanted.key();
        let state = self.0.state.read();
        if !state.health.is_trusted() {
            return None;
        }
        let record = state.latest(&key)?;
        wanted.accepts(&**record).then(|| Arc::clone(record))
    }

    pub async fn find(&self, wanted: Wanted<'_>, deadline: Instant) -> Found<T> {
        if let Some(record) = self.cached(wanted) {
            return Ok(Some(record));
        }
        let complete = self.0.state.read().health == Health::Complete;
        match &self.0.api {
            Some(api) if !complete => {
                // Boxed, so that the usual cached path has a small future.
                let live = Box::pin(timeout_at(deadline, self.find_live(api, wanted)));
                live.await.unwrap_or(Err(ApiError::Timeout))
            }
            _ => Ok(None),
        }
    }

    async fn find_live(&self, api: &Api, wanted: Wanted<'_>) -> Found<T> {
        let read = async {
            let asked = Instant::now();
            loop {
                let read = self.clone().read(api.clone(), wanted.namespace.to_owned(), wanted.name.to_owned());
                let (sent, found) = self.0.reads.join(&wanted.key(), read).await;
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

    async fn read(self, api: Api, namespace: String, name: String) -> (Instant, Found<T>) {
        self.0.throttle.turn().await;
        let sent = Instant::now();
        let found = self.learn(Wanted::named(&namespace, &name), api.get(&self.0.query, &namespace, &name)).await;
        let result = found.as_ref().map_or("error", |found| if found.is_some() { "found" } else { "not_found" });
        METRICS.live_read(self.0.query.resource.name, result);
        (sent, found)
    }

    /// Runs a write of ours, and answers with its result until the watch catches up.
    pub async fn remember(
        &self,
        wanted: Wanted<'_>,
        write: impl Future<Output = Result<Box<RawValue>, ApiError>>,
    ) -> Found<T> {
        self.learn(wanted, write.map_ok(|json| Some(json.get().to_owned()))).await
    }

    async fn learn(
        &self,
        wanted: Wanted<'_>,
        request: impl Future<Output = Result<Option<String>, ApiError>>,
    ) -> Found<T> {
        {
            let mut state = self.0.state.write();
            state.ahead.retain(|_, (sent, _)| sent.elapsed() < SILENCE);
            state.ahead.insert(wanted.key(), (Instant::now(), None));
        }
        let Some(json) = request.await? else { return Ok(None) };
        let record = Arc::new((self.0.keep)(serde_json::from_str(&json)?));
        let mut state = self.0.state.write();
        // With no watch, nothing would report a change to it.
        if let (Health::Watching(_), Some(entry)) = (state.health, state.ahead.get_mut(&wanted.key())) {
            entry.1 = Some(Arc::clone(&record));
        }
        Ok(Some(record))
    }

    /// Every object, or `None` if memory can't be believed.
    pub fn snapshot(&self) -> Option<Vec<Arc<T>>> {
        let state = self.0.state.read();
        let keys = state.objects.keys().chain(state.ahead.keys().filter(|key| !state.objects.contains_key(*key)));
        state.health.is_trusted().then(|| keys.filter_map(|key| state.latest(key)).cloned().collect())
    }

    /// A number that moves with each change, or `None` if memory can't be believed.
    pub fn version(&self) -> Option<u64> {
        let version = *self.0.changed.borrow();
        self.0.state.read().health.is_trusted().then_some(version)
    }

    /// Every object in `namespace`, or in all if that is empty, from the API server.
    pub async fn list_live(&self, namespace: &str) -> Result<HashMap<String, Arc<T>>, ApiError> {
        let mut objects = HashMap::new();
        let Some(api) = &self.0.api else { return Ok(objects) };
        let query = Query { labels: None, ..self.0.query.clone().within(namespace) };
        let listed = api
            .list(&query, |json| serde_json::from_str(json).map(|object| objects.extend([self.entry(object)])))
            .await;
        let error = listed.err().filter(|error| *error != ApiError::NotServed);
        METRICS.live_read(query.resource.name, if error.is_some() { "error" } else { "found" });
        error.map_or(Ok(objects), Err)
    }

    /// Answers from one list from now on, if the list succeeds.
    pub async fn preload(&self, namespace: &str) {
        if let Ok(objects) = self.list_live(namespace).await {
            *self.0.state.write() = State { health: Health::Complete, objects, ahead: HashMap::new() };
            self.announce();
        }
    }

    pub fn changes(&self) -> Changes {
        Changes::from(self.0.changed.subscribe())
    }

    /// Keeps the cache current until dropped. `loaded` opens at the first whole answer, and stays open.
    pub async fn follow(self, loaded: Gate) {
        let Some(api) = &self.0.api else { return loaded.open() };
        let resource = self.0.query.resource.name;
        let status = METRICS.cache(resource, self.0.query.labels.as_deref());
        let mut listed = HashMap::new();
        let mut said = "";
        watch::follow(api, &self.0.query, |event| {
            match &event {
                Event::Synced if said != "watching" => {
                    said = "watching";
                    info!(resource, objects = listed.len(), "watching");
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
            if let Some((health, objects)) = self.apply(event, &mut listed) {
                status.report(health.is_trusted(), objects);
                if health.is_trusted() {
                    loaded.open();
                }
            }
        })
        .await;
    }

    /// Returns the new health and size, unless the event only adds to a list in progress.
    fn apply(&self, event: Event<'_>, listed: &mut HashMap<String, Arc<T>>) -> Option<(Health, usize)> {
        let watching = Health::Watching(Instant::now());
        let changed = !matches!(event, Event::Heard);
        let restart = |health: Health, objects: HashMap<String, Arc<T>>| {
            *self.0.state.write() = State { health, objects, ahead: HashMap::new() };
        };
        let replace = |key: String, record: Option<Arc<T>>| {
            let mut state = self.0.state.write();
            state.health = watching;
            state.ahead.remove(&key);
            match record {
                Some(record) => state.objects.insert(key, record),
                None => state.objects.remove(&key),
            };
        };
        match event {
            Event::Listing => {
                listed.clear();
                return None;
            }
            Event::Listed(object) => {
                listed.extend([self.entry(object)]);
                return None;
            }
            Event::Synced => restart(watching, std::mem::take(listed)),
            Event::Absent => restart(Health::Absent, HashMap::new()),
            // Dropped now, so that the next list doesn't double our memory.
            Event::Broken(_) => restart(Health::Untrusted, HashMap::new()),
            Event::Heard => self.0.state.write().health = watching,
            Event::Applied(object) => {
                let (key, record) = self.entry(object);
                replace(key, Some(record));
            }
            Event::Deleted(object) => replace(key_of(&object), None),
        }
        if changed {
            self.announce();
        }
        let state = self.0.state.read();
        Some((state.health, state.objects.len()))
    }

    fn announce(&self) {
        self.0.changed.send_modify(|version| *version += 1);
    }

    fn entry(&self, object: Object<'_>) -> (String, Arc<T>) {
        (key_of(&object), Arc::new((self.0.keep)(object)))
    }
}

fn key_of(object: &Object<'_>) -> String {
    Wanted::named(&object.metadata.namespace, &object.metadata.name).key()
}
