//! Where the objects of a snapshot are read: in a cluster, or in saved files.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::model::{Object, Read, Resource};
use crate::sources::{ApiError, ApiServer, FairThrottle, Manifest, Query};

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The leader's reads take turns with those for other namespaces.
    Cluster(&'a ApiServer, Option<&'a FairThrottle>),
    Files(&'a [Manifest]),
}

pub struct Source<'a> {
    pub origin: Origin<'a>,
    pub namespace: &'a str,
    /// A line for each kind that could not be read.
    pub unread: Mutex<BTreeSet<String>>,
    /// Whether a read failed for a reason that may pass.
    pub has_failed: Mutex<bool>,
}

impl<'a> Source<'a> {
    pub fn new(origin: Origin<'a>, namespace: &'a str) -> Self {
        Self { origin, namespace, unread: Mutex::default(), has_failed: Mutex::default() }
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

    pub async fn get(&self, resource: &'static Resource, name: &str) -> Read<Object> {
        let namespace = if resource.is_namespaced { self.namespace } else { "" };
        let Origin::Cluster(api, throttle) = self.origin else {
            let mut found = None;
            let query = Query::whole(resource).within(namespace);
            let is_read = self.list(&query, |json| {
                let object: Object = serde_json::from_str(json)?;
                if object.metadata.name == name {
                    found = Some(object);
                }
                Ok(())
            });
            return if is_read.await { Read::of(found) } else { Read::Failed };
        };
        let read = self.paced(throttle, api.read(resource, namespace, name)).await;
        read.inspect_err(|error| self.note(resource, error)).map_or(Read::Failed, Read::of)
    }

    /// Returns whether all could be read. A kind that isn't installed has no objects. Files ignore selectors.
    pub async fn list(&self, query: &Query, mut visit: impl FnMut(&str) -> serde_json::Result<()>) -> bool {
        let resource = query.resource;
        // One object of another shape must not hide the rest.
        let mut visit = |json: &str| visit(json).or(Ok(()));
        match self.origin {
            Origin::Cluster(api, throttle) => match self.paced(throttle, api.list(query, visit)).await {
                Err(error) if !error.is_not_served() && !matches!(api.serves(resource).await, Ok(false)) => {
                    self.note(resource, &error);
                    false
                }
                _ => true,
            },
            Origin::Files(manifests) => {
                let of_kind: Vec<&Manifest> = manifests
                    .iter()
                    .filter(|manifest| manifest.group_and_kind() == resource.group_and_kind())
                    .collect();
                let own = of_kind
                    .iter()
                    .filter(|manifest| query.namespace.is_empty() || manifest.namespace() == query.namespace);
                own.for_each(|manifest| drop(visit(&manifest.json())));
                // There may be none, or they may not have been saved.
                if of_kind.is_empty() {
                    self.note_unsaved(resource);
                }
                !of_kind.is_empty()
            }
        }
    }

    pub fn note_unsaved(&self, resource: &Resource) {
        self.unread.lock().insert(format!("the files hold no {}", resource.name));
    }

    pub fn note(&self, resource: &Resource, error: &ApiError) {
        *self.has_failed.lock() |= !error.has_code(403);
        self.unread.lock().insert(format!("could not read {}: {}", resource.name, error.briefly()));
    }
}
