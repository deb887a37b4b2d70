//! What a store keeps of an object, and how one is named.

use std::sync::Arc;

use crate::model::Object;
use crate::sources::kube::ApiError;

pub trait Record: PartialEq + Send + Sync + 'static {
    /// Empty for a kind that nothing refers to by uid.
    fn uid(&self) -> &str {
        ""
    }

    /// About how many bytes it points to. It matters only for a kind in the memo.
    fn weight(&self) -> usize {
        0
    }

    /// The name of the RayCluster that it belongs to, for `Store::of_cluster`.
    fn cluster(&self) -> Option<&str> {
        None
    }

    /// Subscribers hear of such a record, and the store doesn't keep it.
    fn has_ended(&self) -> bool {
        false
    }
}

pub enum Change<'a, T> {
    /// `old` is what the store held. `is_listed` says that the object may not have changed for long.
    Put {
        old: Option<&'a Arc<T>>,
        new: &'a Arc<T>,
        is_listed: bool,
    },
    Deleted(&'a Arc<T>),
    /// The store can be believed again, and anything may have changed.
    Reset,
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

    pub fn of(object: &'a Object) -> Self {
        Self::named(&object.metadata.namespace, &object.metadata.name)
    }

    pub fn from_key(key: &'a str) -> Self {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        Self::named(namespace, name)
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
