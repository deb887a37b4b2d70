//! Every change that brings a reconcile, and which clusters it concerns.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;

use crate::model::{Scheduler, fingerprint};
use crate::services::controllers::work_queue::Keys;
use crate::sources::{Inventory, ObjectRef, RayPods, Subscription};

/// A cluster's `namespace/name`.
pub type ClusterKey = Arc<str>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Task {
    Cluster(ClusterKey),
    /// Of one namespace, or of all if that is empty.
    EveryCluster(String),
}

impl Task {
    pub fn namespace(&self) -> &str {
        match self {
            Self::Cluster(key) => ObjectRef::from_key(key).namespace,
            Self::EveryCluster(namespace) => namespace,
        }
    }
}

/// The clusters by each object of their chain, as their last reconcile found it. Objects that share a name count as one.
#[derive(Clone, Default)]
pub struct Owners(Arc<Mutex<BTreeSet<(u64, ClusterKey)>>>);

impl Owners {
    pub fn key(namespace: &str, name: &str) -> u64 {
        fingerprint((namespace, name))
    }

    pub fn replace(&self, cluster: &ClusterKey, old: &[u64], new: &[u64]) {
        let mut all = self.0.lock();
        old.iter().for_each(|owner| _ = all.remove(&(*owner, Arc::clone(cluster))));
        all.extend(new.iter().map(|owner| (*owner, Arc::clone(cluster))));
    }

    fn below(&self, namespace: &str, name: &str) -> Vec<Task> {
        let (all, owner) = (self.0.lock(), Self::key(namespace, name));
        let own = all.range((owner, ClusterKey::default())..).take_while(|(other, _)| *other == owner);
        own.map(|(_, cluster)| Task::Cluster(Arc::clone(cluster))).collect()
    }
}

pub fn subscribe(
    inventory: &Inventory,
    scheduler: Scheduler,
    pods: &RayPods,
    owners: &Owners,
    keys: &Keys<Task>,
) -> Vec<Subscription> {
    let all = || Task::EveryCluster(String::new());
    let cluster = |namespace: &str, name: &str| Task::Cluster(ObjectRef::named(namespace, name).key().into());
    let (stores, of_groups) = (inventory.of(scheduler), owners.clone());
    let mut subscriptions = vec![
        keys.follow(&inventory.policies.stored, all(), move |_| [all()]),
        keys.follow(&inventory.runtime_classes, all(), move |_| [all()]),
        keys.follow(&stores.queues, all(), move |_| [all()]),
        keys.follow(&inventory.namespaces, all(), |namespace| [Task::EveryCluster(namespace.name.clone())]),
        keys.follow(&stores.groups, all(), move |group| match group.cluster_name() {
            Some(name) => vec![cluster(&group.namespace, name)],
            // A group of KubeRay's is found by its owner.
            None => {
                group.owners.iter().flatten().flat_map(|owner| of_groups.below(&group.namespace, &owner.name)).collect()
            }
        }),
        keys.follow(inventory.clusters(), all(), move |own| [cluster(&own.namespace, &own.name)]),
    ];
    for store in &pods.0 {
        subscriptions.push(keys.follow(store, all(), move |pod| {
            pod.traits.cluster.as_ref().map(|name| cluster(&pod.traits.namespace, name))
        }));
    }
    for kind in inventory.settings.kinds().filter(|kind| !kind.is_cluster()) {
        let (store, owners) = (inventory.parents(kind), owners.clone());
        subscriptions.push(keys.follow(store, all(), move |owner| owners.below(&owner.namespace, &owner.name)));
    }
    for store in &inventory.appwrappers {
        let owners = owners.clone();
        subscriptions.push(keys.follow(store, all(), move |owner| owners.below(&owner.namespace, &owner.name)));
    }
    subscriptions
}
