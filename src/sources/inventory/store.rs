//! Where the objects of one kind are looked up: a watch cache for the server, and a fixed set for files and commands.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::Search;
use crate::model::Object;
use crate::sources::health::Readiness;
use crate::sources::kube::{
    ApiError, ApiServer, Asker, Cache, Changes, Found, Journal, ObjectRef, Query, Reader, Record, Records,
    reader::key_of,
};
use crate::sources::manifests::{Manifest, ManifestError};

/// Where an inventory's objects come from.
#[derive(Clone, Copy)]
pub enum ObjectSource<'a> {
    Watches(&'a ApiServer),
    /// One list of each kind, in this namespace or in all if it is empty.
    Lists(&'a ApiServer, &'a str),
    Files(&'a [Manifest]),
}

pub enum Store<T> {
    Watched(Cache<T>),
    /// There are no other objects.
    Fixed(Records<T>),
    NotInstalled,
    /// The list failed, so each object is read when it is first needed.
    Unlisted {
        reader: Box<Reader<T>>,
        error: ApiError,
        reads: Mutex<HashMap<String, Found<T>>>,
    },
}

impl ObjectSource<'_> {
    pub async fn store<T: Record>(
        self,
        query: Query,
        keep: impl Fn(Object) -> T + Send + Sync + 'static,
    ) -> Result<Store<T>, ManifestError> {
        let resource = query.resource;
        match self {
            Self::Watches(api) => Ok(Store::Watched(Cache::new(api, query, keep))),
            Self::Lists(api, namespace) => {
                let reader = Box::new(Reader { api: api.clone(), query, keep: Box::new(keep) });
                let listed = reader.list(if resource.is_namespaced { namespace } else { "" }).await;
                if !listed.as_ref().is_ok_and(|objects| !objects.is_empty())
                    && matches!(api.serves(resource).await, Ok(false))
                {
                    return Ok(Store::NotInstalled);
                }
                Ok(listed.map_or_else(|error| Store::Unlisted { reader, error, reads: Mutex::default() }, Store::Fixed))
            }
            Self::Files(manifests) => {
                let mut objects = Records::new();
                for manifest in manifests {
                    if manifest.is(resource.group_and_kind())? {
                        let mut object = manifest.object()?;
                        if !resource.is_namespaced {
                            object.metadata.namespace.clear();
                        }
                        objects.insert(key_of(&object), Arc::new(keep(object)));
                    }
                }
                Ok(Store::Fixed(objects))
            }
        }
    }
}

impl<T: Record> Store<T> {
    pub fn cache(&self) -> Option<&Cache<T>> {
        if let Self::Watched(cache) = self { Some(cache) } else { None }
    }

    /// The object, if memory has it and can be believed. It may be cut.
    pub fn cached(&self, wanted: ObjectRef<'_>) -> Option<Arc<T>> {
        match self {
            Self::Watched(cache) => cache.cached(wanted),
            Self::Fixed(objects) => objects.get(&wanted.key()).filter(|record| wanted.accepts(&***record)).cloned(),
            Self::NotInstalled | Self::Unlisted { .. } => None,
        }
    }

    pub fn is_left_out(&self, wanted: ObjectRef<'_>) -> bool {
        self.cache().is_some_and(|cache| cache.is_left_out(wanted))
    }

    pub async fn find(&self, wanted: ObjectRef<'_>, asker: Asker<'_>) -> Found<T> {
        match self {
            Self::Watched(cache) => cache.find(wanted, asker).await,
            Self::Fixed(_) | Self::NotInstalled => Ok(self.cached(wanted)),
            Self::Unlisted { reader, reads, .. } => {
                let known = reads.lock().get(&wanted.key()).cloned();
                let found = match known {
                    Some(found) => found,
                    None => reader.get(wanted.namespace, wanted.name).await,
                };
                reads.lock().insert(wanted.key(), found.clone());
                Ok(found?.filter(|record| wanted.accepts(&**record)))
            }
        }
    }

    /// Like `find`, but a watch's word is not enough.
    pub async fn read_live(&self, wanted: ObjectRef<'_>) -> Found<T> {
        match self {
            Self::Watched(cache) => cache.read_live(wanted).await,
            _ => self.find(wanted, Search::patient(wanted.namespace).asker()).await,
        }
    }

    /// Every object, or `None` if memory doesn't surely have them all.
    pub fn snapshot(&self) -> Option<Vec<Arc<T>>> {
        match self {
            Self::Watched(cache) => cache.snapshot(),
            Self::Fixed(objects) => Some(objects.values().cloned().collect()),
            Self::NotInstalled => Some(Vec::new()),
            Self::Unlisted { .. } => None,
        }
    }

    /// Every object, from the API server if a watch can't be believed.
    pub async fn all(&self, deadline: Instant) -> Result<Vec<Arc<T>>, ApiError> {
        match (self.snapshot(), self) {
            (None, Self::Watched(cache)) => {
                timeout_at(deadline, cache.list_live()).await.unwrap_or(Err(ApiError::Timeout))
            }
            (None, Self::Unlisted { error, .. }) => Err(error.clone()),
            (objects, _) => Ok(objects.unwrap_or_default()),
        }
    }

    /// Whether the cluster has this kind of object.
    pub async fn is_served(&self, deadline: Instant) -> Result<bool, ApiError> {
        match self {
            Self::Watched(cache) => cache.is_served(deadline).await,
            other => Ok(!matches!(other, Self::NotInstalled)),
        }
    }

    /// A number that moves with each change, or `None` if memory doesn't surely have every object.
    pub fn version(&self) -> Option<u64> {
        match self {
            Self::Watched(cache) => cache.version(),
            Self::Fixed(_) | Self::NotInstalled => Some(0),
            Self::Unlisted { .. } => None,
        }
    }

    pub fn was_served(&self) -> bool {
        self.cache().is_some_and(Cache::was_served)
    }

    pub fn changes(&self) -> Changes {
        self.cache().map(Cache::changes).unwrap_or_default()
    }

    pub fn journal(&self) -> Arc<Journal<T>> {
        self.cache().map(Cache::journal).unwrap_or_default()
    }

    /// Starts its watch, if it has one. With `readiness`, the server is not ready until the first whole answer.
    pub fn follow(&self, readiness: Option<&Readiness>, tasks: &mut JoinSet<()>) {
        if let Self::Watched(cache) = self {
            let loaded = readiness.map(|readiness| readiness.gate(cache.resource().name));
            tasks.spawn(cache.clone().follow(loaded.unwrap_or_default()));
        }
    }
}
