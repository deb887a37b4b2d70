//! Reads objects of one kind from the API server, and keeps only a record of each.

use std::{collections::HashMap, sync::Arc};

use super::{ApiError, ApiServer, Query, kept::Entry, memory::Pool};
use crate::model::{Footprint, Object};
use crate::sources::health::METRICS;

/// What a cache keeps of an object.
pub trait Record: PartialEq + Sized + Send + Sync + 'static {
    /// Empty for a kind that nothing refers to by uid.
    fn uid(&self) -> &str {
        ""
    }

    /// A cache that leaves this record out remembers a hash of this text, and can then say that it lacks such an object.
    fn trace(&self) -> &str {
        self.uid()
    }

    /// `None` for a kind whose size no tenant decides.
    fn footprint(&self) -> Option<&Footprint> {
        None
    }

    /// Where `least_weight` counts. `None` for a kind that no tenant can make.
    fn pool() -> Option<&'static Pool> {
        None
    }

    /// The bytes that it takes in the caches and the controllers, even when it is cut.
    fn least_weight(&self) -> usize {
        0
    }

    /// The bytes that `cut` frees.
    fn weight(&self) -> usize {
        0
    }

    /// What a cache keeps when it has no room for the whole.
    fn cut(&self) -> Option<Self> {
        None
    }

    fn is_cut(&self) -> bool {
        self.footprint().is_some_and(|footprint| footprint.is_cut)
    }
}

/// The object to find.
#[derive(Clone, Copy)]
pub struct ObjectRef<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    /// Empty to take whichever object has the name.
    pub uid: &'a str,
}

impl<'a> ObjectRef<'a> {
    pub fn named(namespace: &'a str, name: &'a str) -> Self {
        Self { namespace, name, uid: "" }
    }

    pub fn key(self) -> String {
        [self.namespace, "/", self.name].concat()
    }

    /// An object from a file may have no uid.
    pub fn accepts(self, record: &impl Record) -> bool {
        self.uid.is_empty() || record.uid().is_empty() || self.uid == record.uid()
    }
}

pub type Found<T> = Result<Option<Arc<T>>, ApiError>;
/// By `namespace/name`.
pub type Records<T> = HashMap<String, Arc<T>>;

pub struct Reader<T> {
    pub api: ApiServer,
    pub query: Query,
    pub keep: Box<dyn Fn(Object) -> T + Send + Sync>,
}

impl<T> Reader<T> {
    pub async fn get(&self, namespace: &str, name: &str) -> Found<T> {
        let read =
            async { self.api.get(&self.query, namespace, name).await?.map(|json| self.parse(&json)).transpose() };
        let found = read.await;
        let result = found.as_ref().map_or("error", |found| if found.is_some() { "found" } else { "not_found" });
        METRICS.live_read(self.query.resource.name, result);
        found
    }

    /// Every object in `namespace`, or in all if that is empty, whatever its labels.
    pub async fn list(&self, namespace: &str) -> Result<Records<T>, ApiError> {
        let mut objects = Records::new();
        let query = Query { labels: None, ..self.query.clone().within(namespace) };
        let mut add = |(key, entry): (String, Entry<T>)| drop(objects.insert(key, entry.record));
        let listed =
            self.api.list(&query, |json| serde_json::from_str(json).map(|object| add(self.entry(object)))).await;
        let error = listed.err().filter(|error| !error.is_not_served());
        METRICS.live_read(query.resource.name, if error.is_some() { "error" } else { "found" });
        error.map_or(Ok(objects), Err)
    }

    pub fn parse(&self, json: &str) -> Result<Arc<T>, ApiError> {
        Ok(Arc::new((self.keep)(serde_json::from_str(json)?)))
    }

    pub fn entry(&self, object: Object) -> (String, Entry<T>) {
        let version = object.metadata.resource_version.parse().unwrap_or_default();
        (key_of(&object), Entry { record: Arc::new((self.keep)(object)), version })
    }
}

pub fn key_of(object: &Object) -> String {
    ObjectRef::named(&object.metadata.namespace, &object.metadata.name).key()
}

pub fn namespace_in(key: &str) -> &str {
    key.split_once('/').map_or("", |(namespace, _)| namespace)
}
