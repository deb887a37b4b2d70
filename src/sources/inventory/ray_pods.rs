//! The live Ray pods, in a few hundred bytes each. Only the leader holds them; other pods never leave the API server.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;

use super::pod_traits::{KnownTraits, PodTraits};
use crate::model::{Incoming, Metadata, Object, PODS, Pod, Settings, fingerprint, metadata::part};
use crate::sources::health::Gate;
use crate::sources::kube::{ApiServer, Cache, Changes, Journal, Query, Record};

pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

#[derive(PartialEq)]
pub struct RayPod {
    pub name: Box<str>,
    pub created: Option<Timestamp>,
    pub is_deleting: bool,
    pub traits: Arc<PodTraits>,
    /// What `keys_of` gives for it.
    pub keys: u64,
}

impl Record for RayPod {}

impl RayPod {
    /// It lacks every key that is not one of its traits.
    pub fn outline(&self) -> Pod {
        let mut pod = self.traits.pod();
        pod.metadata.name = self.name.to_string();
        pod.metadata.creation_timestamp = self.created;
        pod
    }
}

pub fn read_pod(object: Object) -> Pod {
    Incoming { metadata: Some(object.metadata), spec: part(&object.spec).ok() }.into_pod()
}

/// A fingerprint of all its labels, annotations and owners.
pub fn keys_of(pod: &Metadata) -> u64 {
    fingerprint((&pod.labels, &pod.annotations, &pod.owner_references))
}

pub struct RayPods(Vec<Cache<RayPod>>);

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
            let (settings, known) = (settings.clone(), Mutex::new(KnownTraits::default()));
            Cache::new(api, query, move |object| {
                let pod = read_pod(object);
                RayPod {
                    name: pod.metadata.name.as_str().into(),
                    created: pod.metadata.creation_timestamp,
                    is_deleting: pod.metadata.is_deleting(),
                    traits: known.lock().share(PodTraits::of(&pod, &settings)),
                    keys: keys_of(&pod.metadata),
                }
            })
        };
        Self(labels.iter().enumerate().map(cache).collect())
    }

    /// Runs until dropped.
    pub async fn follow(&self) {
        futures::future::join_all(self.0.iter().map(|cache| cache.clone().follow(Gate::default()))).await;
    }

    /// The pods that aren't being deleted. `None` while any watch is broken.
    pub fn snapshot(&self) -> Option<Vec<Arc<RayPod>>> {
        self.live(Cache::watched)
    }

    pub fn of_namespace(&self, namespace: &str) -> Option<Vec<Arc<RayPod>>> {
        self.live(|cache| cache.watched_in(namespace))
    }

    fn live(&self, read: impl Fn(&Cache<RayPod>) -> Option<Vec<Arc<RayPod>>>) -> Option<Vec<Arc<RayPod>>> {
        let pods: Vec<_> = self.0.iter().map(read).collect::<Option<_>>()?;
        Some(pods.into_iter().flatten().filter(|pod| !pod.is_deleting).collect())
    }

    pub fn is_trusted(&self) -> bool {
        self.0.iter().all(|cache| cache.version().is_some())
    }

    pub fn journals(&self) -> Vec<Arc<Journal<RayPod>>> {
        self.0.iter().map(Cache::journal).collect()
    }

    pub fn changes(&self) -> Changes {
        self.0.iter().map(Cache::changes).fold(Changes::default(), Changes::and)
    }
}
