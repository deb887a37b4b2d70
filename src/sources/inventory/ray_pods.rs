//! The Ray pods, in a few hundred bytes each. Only the leader holds them; other pods never leave the API server.

use std::{collections::HashSet, num::NonZeroU64, sync::Arc};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::pod_traits::{KnownTraits, PodTraits};
use crate::decide::diagnose::{Cause, PodState, deaths, pod_state::PodStatus};
use crate::decide::gang::named_group;
use crate::model::{
    Incoming, Metadata, Object, PODS, Pod, Settings, fingerprint, metadata::part, names, requests::effective_request,
    syntax,
};
use crate::sources::health::Gate;
use crate::sources::kube::memory::{POD_MEMORY, Pool};
use crate::sources::kube::{ApiError, ApiServer, Cache, Changes, Journal, Query, Record};

pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// For a record and its entries in maps.
const RECORD_BYTES: usize = 256;
/// For a cause, with the words that it quotes.
const DEATH_BYTES: usize = 1024;
const RECENT: SignedDuration = SignedDuration::from_mins(2);

#[derive(PartialEq)]
pub struct RayPod {
    pub name: Box<str>,
    pub created: Option<Timestamp>,
    /// Whether it has finished, or is being deleted. It is watched until the end, to see how it ends.
    pub has_ended: bool,
    pub traits: Arc<PodTraits>,
    /// What `keys_of` gives for it.
    pub keys: u64,
    /// While it has no node or is not ready, a fingerprint of its trouble.
    pub trouble: Option<NonZeroU64>,
    /// If it died a moment ago.
    pub death: Option<Box<Cause>>,
}

impl Record for RayPod {
    /// The name of its cluster, while it is in a gang.
    fn trace(&self) -> &str {
        match &self.traits.cluster {
            Some(cluster) if !self.has_ended && named_group(&self.traits.pod().metadata.annotations).is_some() => {
                cluster
            }
            _ => "",
        }
    }

    fn pool() -> Option<&'static Pool> {
        Some(&POD_MEMORY)
    }

    /// As if no other pod had its traits, since a tenant decides that.
    fn least_weight(&self) -> usize {
        RECORD_BYTES + self.traits.weight() + if self.death.is_some() { DEATH_BYTES } else { 0 }
    }
}

impl RayPod {
    fn new(object: Object, settings: &Settings, known: &Mutex<KnownTraits>) -> Self {
        let status: PodStatus = part(&object.status).unwrap_or_default();
        let mut pod = Incoming { metadata: Some(object.metadata.clone()), spec: part(&object.spec).ok() }.into_pod();
        pod.requests = part(&object.spec).ok().and_then(|spec| effective_request(&spec, &[]).ok());
        let traits = known.lock().share(PodTraits::of(&pod, settings));
        let has_ended = pod.metadata.is_deleting() || status.has_finished();
        let is_troubled = !has_ended && (!pod.is_scheduled || (status.shows_trouble() && !status.is_ready()));
        let death =
            status.shows_trouble().then(|| deaths::of_pod(&PodState::read(&object, traits.pod(), settings))).flatten();
        let is_recent = |time: Timestamp| Timestamp::now().duration_since(time) < RECENT;
        Self {
            name: pod.metadata.name.as_str().into(),
            created: pod.metadata.creation_timestamp,
            has_ended,
            traits,
            keys: keys_of(&pod.metadata),
            trouble: is_troubled.then(|| NonZeroU64::MIN | status.likeness()),
            death: death.filter(|death| death.time.is_none_or(is_recent)).map(|death| Box::new(death.cause)),
        }
    }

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
    pub fn new(api: &ApiServer, settings: &Settings) -> Self {
        let cache = |selector: String| {
            let query = Query::whole(&PODS).labelled(selector);
            let (settings, known) = (settings.clone(), Mutex::new(KnownTraits::default()));
            Cache::new(api, query, move |object| RayPod::new(object, &settings, &known))
        };
        Self(settings.pod_selectors().into_iter().map(cache).collect())
    }

    /// Runs until dropped.
    pub async fn follow(&self) {
        futures::future::join_all(self.0.iter().map(|cache| cache.clone().follow(Gate::default()))).await;
    }

    /// The pods that have not ended. `None` while any watch is broken.
    pub fn snapshot(&self) -> Option<Vec<Arc<RayPod>>> {
        self.live(Cache::watched)
    }

    pub fn of_namespace(&self, namespace: &str) -> Option<Vec<Arc<RayPod>>> {
        self.live(|cache| cache.watched_in(namespace))
    }

    fn live(&self, read: impl Fn(&Cache<RayPod>) -> Option<Vec<Arc<RayPod>>>) -> Option<Vec<Arc<RayPod>>> {
        let pods: Vec<_> = self.0.iter().map(read).collect::<Option<_>>()?;
        Some(pods.into_iter().flatten().filter(|pod| !pod.has_ended).collect())
    }

    /// Whether the namespace had no room for some pods of this cluster's gang.
    pub fn has_left_out(&self, namespace: &str, cluster: &str) -> bool {
        self.0.iter().any(|cache| cache.has_left_out(namespace, cluster))
    }

    /// Reads those from the API server, and adds them to the cluster's other `pods`.
    pub async fn add_left_out(
        &self,
        pods: &mut Vec<Arc<RayPod>>,
        namespace: &str,
        cluster: &str,
        settings: &Settings,
    ) -> Result<(), ApiError> {
        for (cache, label) in self.0.iter().zip(settings.watched_labels()) {
            if !cache.has_left_out(namespace, cluster) {
                continue;
            }
            let names_cluster =
                ![names::GANG_MEMBER, names::SUBMITTER].contains(&label) && syntax::is_label_value(cluster);
            let terms = if names_cluster { format!(",{label}={cluster}") } else { String::new() };
            let mut read = cache.list_traced(namespace, cluster, &terms).await?;
            let known: HashSet<&str> = pods.iter().map(|pod| &*pod.name).collect();
            read.retain(|pod| !known.contains(&*pod.name));
            pods.extend(read);
        }
        Ok(())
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
