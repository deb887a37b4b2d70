//! Fills a store once, from files or from a list. A list of every namespace is taken one namespace at a time.

use std::sync::Arc;

use super::index::{Coverage, Health, Holding, Index};
use super::{ObjectRef, Record, Store, memo::Held};
use crate::model::Object;
use crate::sources::kube::{ApiError, ApiServer, Query, lists::ByNamespace};
use crate::sources::manifests::{Manifest, ManifestError};

/// Where an inventory's objects come from.
#[derive(Clone, Copy)]
pub enum ObjectSource<'a> {
    Watches(&'a ApiServer),
    /// One list of each kind, in this namespace. If that is empty, `Store::turn_to` chooses each in turn.
    Lists(&'a ApiServer, &'a str),
    /// For a command that needs few objects. Only the kinds that a server holds whole are listed.
    Reads(&'a ApiServer),
    Files(&'a [Manifest]),
}

impl ObjectSource<'_> {
    /// The query's labels are only for a watch.
    pub async fn store<T: Record>(
        self,
        query: Query,
        holding: &Holding,
        keep: impl Fn(Object) -> T + Send + Sync + 'static,
    ) -> Result<Store<T>, ManifestError> {
        let resource = query.resource;
        let index = Index::new(resource.name, Holding::All, Health::Fixed);
        match self {
            Self::Watches(api) => Ok(Store::watched(api, query, holding.clone(), keep)),
            Self::Reads(api) => {
                let store = Store::new(Some(api), query, index, keep);
                if matches!(holding, Holding::All) {
                    store.begin_list(api).await;
                }
                Ok(store)
            }
            Self::Lists(api, namespace) => {
                let query = Query { labels: None, ..query.within(if resource.is_namespaced { namespace } else { "" }) };
                let store = Store::new(Some(api), query, index, keep);
                store.begin_list(api).await;
                Ok(store)
            }
            Self::Files(manifests) => {
                let store = Store::new(None, query, index, keep);
                for manifest in manifests {
                    if manifest.is(resource.group_and_kind())? {
                        let mut object = manifest.object()?;
                        if !resource.is_namespaced {
                            object.metadata.namespace.clear();
                        }
                        store.add(object);
                    }
                }
                store.0.index.write().coverage = Coverage::Whole;
                Ok(store)
            }
        }
    }
}

impl<T: Record> Store<T> {
    fn add(&self, object: Object) {
        self.insert(&ObjectRef::of(&object).key(), Arc::new((self.0.keep)(object)));
    }

    pub fn insert(&self, key: &str, record: Arc<T>) {
        self.0.index.write().put(key, Some(Held { record, is_announced: true }));
    }

    async fn begin_list(&self, api: &ApiServer) {
        let query = &self.0.query;
        let mut list = ByNamespace::new(api, query);
        let first = list.next_namespace().await;
        if !matches!(first, Ok(Some(_))) && matches!(api.serves(query.resource).await, Ok(false)) {
            let mut index = self.0.index.write();
            (index.was_served, index.coverage) = (Some(false), Coverage::Whole);
            return;
        }
        let coverage = match first {
            Ok(Some(_)) if query.resource.is_namespaced && query.namespace.is_empty() => {
                *self.0.rest.lock() = Some(list);
                return;
            }
            Ok(_) => self.take(&mut list, &query.namespace).await.map_or_else(Coverage::Failed, |()| Coverage::Whole),
            Err(error) => Coverage::Failed(error),
        };
        self.0.index.write().coverage = coverage;
    }

    /// Drops the namespace that it holds, and takes a later one. After a failure, it reads each object when it is needed.
    pub async fn turn_to(&self, namespace: &str) {
        if self.0.index.read().covers(namespace) {
            return;
        }
        self.0.answers.lock().clear();
        let Some(mut list) = self.0.rest.lock().take() else { return };
        self.0.index.write().clear();
        let taken = self.take(&mut list, namespace).await;
        *self.0.rest.lock() = taken.is_ok().then_some(list);
        self.0.index.write().coverage =
            taken.map_or_else(Coverage::Failed, |()| Coverage::Namespace(namespace.to_owned()));
    }

    async fn take(&self, list: &mut ByNamespace, namespace: &str) -> Result<(), ApiError> {
        while let Some(object) = list.next_in(namespace).await? {
            self.add(object);
        }
        Ok(())
    }
}
