//! The metadata of live Ray pods, and whether each has a node. Only the leader holds it; other pods never leave the API server.

use std::sync::Arc;

use crate::model::{Incoming, Metadata, Object, PODS, Pod, Settings, metadata::part};
use crate::sources::health::Gate;
use crate::sources::kube::{ApiServer, Cache, Changes, Journal, Query, Record};

pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

impl Record for Pod {}

fn keep(object: Object) -> Pod {
    let metadata = Metadata { managed_fields: Vec::new(), ..object.metadata };
    Incoming { metadata: Some(metadata), spec: part(&object.spec).ok() }.into_pod()
}

pub struct RayPods(Vec<Cache<Pod>>);

impl RayPods {
    /// A selector can't say "or", so each label has its own watch, which leaves out the earlier ones' pods.
    pub fn new(api: &ApiServer, settings: &Settings) -> Self {
        let labels: Vec<&str> = settings.watched_labels().collect();
        let cache = |(index, label): (usize, &&str)| {
            let earlier: String = labels.iter().take(index).map(|earlier| format!(",!{earlier}")).collect();
            let query = Query {
                fields: Some(UNFINISHED.to_owned()),
                ..Query::whole(&PODS).labelled(format!("{label}{earlier}"))
            };
            Cache::new(api, query, keep)
        };
        Self(labels.iter().enumerate().map(cache).collect())
    }

    /// Runs until dropped.
    pub async fn follow(&self) {
        futures::future::join_all(self.0.iter().map(|cache| cache.clone().follow(Gate::default()))).await;
    }

    /// The pods that aren't being deleted. `None` while any watch is broken.
    pub fn snapshot(&self) -> Option<Vec<Arc<Pod>>> {
        let pods: Vec<_> = self.0.iter().map(Cache::snapshot).collect::<Option<_>>()?;
        Some(pods.into_iter().flatten().filter(|pod| !pod.metadata.is_deleting()).collect())
    }

    pub fn is_trusted(&self) -> bool {
        self.0.iter().all(|cache| cache.version().is_some())
    }

    pub fn journals(&self) -> Vec<Arc<Journal<Pod>>> {
        self.0.iter().map(Cache::journal).collect()
    }

    pub fn changes(&self) -> Changes {
        self.0.iter().map(Cache::changes).fold(Changes::default(), Changes::and)
    }
}
