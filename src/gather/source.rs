//! Where the objects and logs of a snapshot are read: in a cluster, or in saved files.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;

use super::saved::{Recording, SavedFiles};
use crate::decide::diagnose::logs::{Log, LogName};
use crate::decide::diagnose::now::Now;
use crate::model::{Object, Read, Resource};
use crate::sources::{ApiError, ApiServer, FairThrottle, Manifest, Query};

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The leader's reads take turns with those for other namespaces.
    Cluster(&'a ApiServer, Option<&'a FairThrottle>),
    Files(&'a SavedFiles<'a>),
}

pub struct Source<'a> {
    pub origin: Origin<'a>,
    pub namespace: &'a str,
    /// A line for each kind that could not be read.
    pub unread: Mutex<BTreeSet<String>>,
    /// The resources that were looked for in files which have none.
    pub unsaved: Mutex<BTreeSet<&'static str>>,
    /// Whether a read failed for a reason that may pass.
    pub has_failed: Mutex<bool>,
    pub recording: Option<Mutex<Recording>>,
}

impl<'a> Source<'a> {
    pub fn new(origin: Origin<'a>, namespace: &'a str) -> Self {
        let (unread, unsaved, has_failed) = Default::default();
        Self { origin, namespace, unread, unsaved, has_failed, recording: None }
    }

    async fn paced<T>(
        &self,
        throttle: Option<&FairThrottle>,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        match throttle {
            Some(throttle) => throttle.paced(self.namespace, call).await,
            None => call.await,
        }
    }

    fn record(&self, add: impl FnOnce(&mut Recording)) {
        if let Some(recording) = &self.recording {
            add(&mut recording.lock());
        }
    }

    pub async fn get(&self, resource: &'static Resource, name: &str) -> Read<Object> {
        let namespace = if resource.is_namespaced { self.namespace } else { "" };
        let json = match self.origin {
            Origin::Cluster(api, throttle) => {
                let read = self.paced(throttle, api.get(&Query::whole(resource), namespace, name)).await;
                read.inspect_err(|error| self.note(resource, error)).ok()
            }
            Origin::Files(files) => self.saved(files, resource).map(|all| {
                let is_it = |own: &&&Manifest| {
                    own.child("metadata").text("name") == name && (namespace.is_empty() || own.namespace() == namespace)
                };
                all.iter().rfind(is_it).map(|manifest| manifest.json().into_owned())
            }),
        };
        let Some(json) = json else { return Read::Failed };
        self.record(|recording| {
            recording.resources.insert(resource.name.to_owned());
            json.iter().for_each(|json| recording.add(resource, json));
        });
        json.map_or(Read::Missing, |json| serde_json::from_str(&json).map_or(Read::Failed, Read::Found))
    }

    /// Returns whether all could be read. A kind that isn't installed has no objects. Files ignore selectors.
    pub async fn list(&self, query: &Query, visit: impl FnMut(&str) -> serde_json::Result<()>) -> bool {
        self.try_list(query, visit).await.inspect_err(|error| self.note(query.resource, error)).unwrap_or(false)
    }

    /// The same, for a list whose failure is worth no warning.
    pub async fn try_list(
        &self,
        query: &Query,
        mut visit: impl FnMut(&str) -> serde_json::Result<()>,
    ) -> Result<bool, ApiError> {
        let resource = query.resource;
        // One object of another shape must not hide the rest.
        let mut visit = |json: &str| {
            self.record(|recording| recording.add(resource, json));
            visit(json).or(Ok(()))
        };
        match self.origin {
            Origin::Cluster(api, throttle) => {
                if let Err(error) = self.paced(throttle, api.list(query, visit)).await
                    && !error.is_not_served()
                    && !matches!(api.serves(resource).await, Ok(false))
                {
                    return Err(error);
                }
                self.record(|recording| _ = recording.resources.insert(resource.name.to_owned()));
                Ok(true)
            }
            Origin::Files(files) => {
                let Some(all) = self.saved(files, resource) else { return Ok(false) };
                let own =
                    all.iter().filter(|manifest| query.namespace.is_empty() || manifest.namespace() == query.namespace);
                own.for_each(|manifest| drop(visit(&manifest.json())));
                Ok(true)
            }
        }
    }

    pub async fn log(&self, name: &LogName) -> Option<Log> {
        let LogName { pod, container, is_previous } = name;
        let read = match self.origin {
            Origin::Cluster(api, _) => {
                api.log(self.namespace, pod, container, *is_previous).await.map_err(|error| error.briefly())
            }
            Origin::Files(files) => files.log(name).ok_or_else(|| format!("there is no file {}", name.file())),
        };
        let note = |cause: &String| {
            self.unread.lock().insert(format!("could not read the log of {container} in Pod/{pod}: {cause}"));
        };
        let bytes = read.inspect_err(note).ok()?;
        let log = Log::read(&bytes);
        self.record(|recording| drop(recording.logs.insert(name.clone(), bytes)));
        Some(log)
    }

    fn saved(&self, files: &'a SavedFiles<'a>, resource: &Resource) -> Option<&'a [&'a Manifest]> {
        self.unsaved.lock().extend(self.lacks(resource).then_some(resource.name));
        files.of(resource)
    }

    /// Whether these are files that may have been saved without this resource.
    pub fn lacks(&self, resource: &Resource) -> bool {
        matches!(self.origin, Origin::Files(files) if files.of(resource).is_none())
    }

    /// Files of kubectl's show only the earliest that it can be, by their own times.
    pub fn now(&self) -> Now {
        match self.origin {
            Origin::Cluster(..) => Now::exactly(Timestamp::now()),
            Origin::Files(files) => {
                files.record.time.map_or(Now { earliest: None, latest: Some(Timestamp::now()) }, Now::exactly)
            }
        }
    }

    pub fn note(&self, resource: &Resource, error: &ApiError) {
        *self.has_failed.lock() |= !error.has_code(403);
        self.unread.lock().insert(format!("could not read {}: {}", resource.name, error.briefly()));
    }
}
