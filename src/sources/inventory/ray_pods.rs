//! The Ray pods that have not ended, in a few hundred bytes each. Only the leader holds them; other pods never leave the API server.

use std::{num::NonZeroU64, sync::Arc};

use internment::ArcIntern;
use k8s_openapi::jiff::Timestamp;
use tokio::task::JoinSet;

use super::pod_traits::PodTraits;
use crate::decide::bill;
use crate::decide::diagnose::{PodState, clock::NEWS, containers::Death, deaths, pod_state::PodStatus};
use crate::model::{
    Metadata, Object, PODS, Pod, Settings, fingerprint, metadata::part, names, requests::effective_request,
};
use crate::sources::kube::{ApiServer, Query};
use crate::sources::store::{Change, Holding, ObjectRef, Record, Store, Subscription};

pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

#[derive(PartialEq)]
pub struct RayPod {
    pub name: Box<str>,
    pub created: Option<Timestamp>,
    /// Whether it has finished, or is being deleted. It is watched until the end, to see how it ends.
    pub has_ended: bool,
    pub traits: ArcIntern<PodTraits>,
    /// What `keys_of` gives for it.
    pub keys: u64,
    /// While it has no node or is not ready, a fingerprint of its trouble.
    pub trouble: Option<NonZeroU64>,
    /// If it has died lately.
    pub death: Option<Box<Death>>,
    /// If the gauge is on. A pod that is being deleted holds its GPUs for as long as it likes.
    pub holding: Option<ArcIntern<bill::Holding>>,
}

impl Record for RayPod {
    fn cluster(&self) -> Option<&str> {
        self.traits.cluster.as_deref()
    }

    fn has_ended(&self) -> bool {
        self.has_ended && self.holding.is_none()
    }
}

impl RayPod {
    pub fn new(object: Object, settings: &Settings) -> Self {
        let status: PodStatus = part(&object.status).unwrap_or_default();
        let mut pod = Pod::read(&object);
        pod.requests = part(&object.spec).ok().and_then(|spec| effective_request(&spec, &[]).ok());
        let traits = ArcIntern::new(PodTraits::of(&pod, settings));
        let has_ended = pod.metadata.is_deleting() || status.has_finished();
        let is_troubled = !has_ended && (!pod.is_scheduled || (status.shows_trouble() && !status.is_ready()));
        let death =
            status.shows_trouble().then(|| deaths::of_pod(&PodState::read(&object, traits.pod(), settings))).flatten();
        Self {
            name: pod.metadata.name.as_str().into(),
            created: pod.metadata.creation_timestamp,
            has_ended,
            traits,
            keys: keys_of(&pod.metadata),
            trouble: is_troubled.then(|| NonZeroU64::MIN | status.likeness()),
            death: death.filter(|death| death.time.is_none_or(is_recent)).map(Box::new),
            holding: None,
        }
    }

    /// The earliest that it can have died. The death of a pod that the kubelet rejected has no time.
    pub fn died(&self) -> Option<Timestamp> {
        self.death.as_ref().and_then(|death| death.time.max(self.created))
    }

    /// It lacks every key that is not one of its traits.
    pub fn outline(&self) -> Pod {
        let mut pod = self.traits.pod();
        pod.metadata.name = self.name.to_string();
        pod.metadata.creation_timestamp = self.created;
        pod
    }
}

/// Whether a death at this time is still news.
pub fn is_recent(time: Timestamp) -> bool {
    Timestamp::now().duration_since(time) < NEWS
}

/// A fingerprint of all its labels, annotations and owners.
pub fn keys_of(pod: &Metadata) -> u64 {
    fingerprint((&pod.labels, &pod.annotations, &pod.owner_references))
}

/// A store for each label that marks Ray pods.
pub struct RayPods(pub Vec<Store<RayPod>>);

impl RayPods {
    /// `billed_by` has the keys of the gauge, if that is on.
    pub fn new(api: &ApiServer, settings: &Settings, billed_by: Option<&[String]>) -> Self {
        let store = |selector: String| {
            // The watch has no such selector, since it must show how a pod ends.
            let (query, holding) = (Query::whole(&PODS).labelled(selector), Holding::AllOnLeader(UNFINISHED));
            let (settings, keys) = (settings.clone(), billed_by.map(<[_]>::to_vec));
            Store::watched(api, query, holding, move |object| RayPod {
                holding: keys.as_ref().and_then(|keys| bill::Holding::of(&object, keys, &settings)).map(ArcIntern::new),
                ..RayPod::new(object, &settings)
            })
        };
        // A pod that drops its other labels must not leave the bill.
        let also = billed_by.map(|_| names::PROTECTED);
        Self(settings.pod_selectors(also).into_iter().map(store).collect())
    }

    /// Runs until dropped.
    pub async fn follow(&self) {
        let mut watches = JoinSet::new();
        self.0.iter().for_each(|store| store.follow(None, &mut watches));
        watches.join_all().await;
    }

    pub fn on_change(
        &self,
        subscriber: impl Fn(&Change<'_, RayPod>) + Clone + Send + Sync + 'static,
    ) -> Vec<Subscription> {
        self.0.iter().map(|store| store.on_change(subscriber.clone())).collect()
    }

    pub fn is_whole(&self) -> bool {
        self.0.iter().all(Store::is_whole)
    }

    /// Of one namespace, or of all if that is empty. `None` unless every list is whole.
    pub fn snapshot(&self, namespace: &str) -> Option<Vec<Arc<RayPod>>> {
        Some(self.with_those_that_are_leaving(namespace)?.into_iter().filter(|pod| !pod.has_ended).collect())
    }

    pub fn with_those_that_are_leaving(&self, namespace: &str) -> Option<Vec<Arc<RayPod>>> {
        Some(self.0.iter().map(|store| store.snapshot(namespace)).collect::<Option<Vec<_>>>()?.concat())
    }

    /// Those that are known so far. `cluster` is its `namespace/name`.
    pub fn of_cluster(&self, cluster: &str) -> Vec<Arc<RayPod>> {
        let keys = self.0.iter().flat_map(|store| store.of_cluster(cluster).into_iter().map(move |key| (store, key)));
        keys.filter_map(|(store, key)| store.held(ObjectRef::from_key(&key))).filter(|pod| !pod.has_ended).collect()
    }
}
