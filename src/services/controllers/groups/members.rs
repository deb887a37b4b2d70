//! The pods and the groups of each cluster, kept up from the caches' journals so that no change costs a look at all.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    model::{
        pod::Pod,
        pod_group::{GroupOwner, PodGroup},
    },
    sources::{
        inventory::{Inventory, ray_pods::RayPods},
        kube::changes::Journal,
    },
};

/// A namespace, and a name in it.
pub type Place = (String, String);

pub enum Touched {
    Some(Vec<Place>),
    All,
}

/// Records by place. A record is told by its address, so an event that is applied twice changes nothing.
struct Shelf<T>(HashMap<Place, HashMap<usize, Arc<T>>>);

impl<T> Shelf<T> {
    fn put(&mut self, place: Place, record: &Arc<T>, is_current: bool) {
        let records = self.0.entry(place.clone()).or_default();
        let address = Arc::as_ptr(record).addr();
        if is_current {
            records.insert(address, Arc::clone(record));
        } else {
            records.remove(&address);
        }
        if records.is_empty() {
            self.0.remove(&place);
        }
    }

    fn get<'s>(&'s self, place: &Place) -> impl Iterator<Item = &'s Arc<T>> + use<'s, T> {
        self.0.get(place).into_iter().flat_map(HashMap::values)
    }
}

pub struct Members<'a> {
    inventory: &'a Inventory,
    source: &'a RayPods,
    pod_journals: Vec<Arc<Journal<Pod>>>,
    group_journal: Arc<Journal<PodGroup>>,
    is_whole: bool,
    /// Both by the cluster's name.
    pods: Shelf<Pod>,
    groups: Shelf<PodGroup>,
    /// For each cluster with a gang, the uids of its chain; and the same the other way round.
    chains: HashMap<Place, Vec<String>>,
    below: BTreeSet<(String, Place)>,
}

impl<'a> Members<'a> {
    pub fn new(inventory: &'a Inventory, source: &'a RayPods) -> Self {
        Self {
            inventory,
            source,
            pod_journals: source.journals(),
            group_journal: inventory.groups.journal(),
            is_whole: false,
            pods: Shelf(HashMap::new()),
            groups: Shelf(HashMap::new()),
            chains: HashMap::new(),
            below: BTreeSet::new(),
        }
    }

    /// `None` while a watch is broken, and nothing may be concluded from what is missing.
    pub fn catch_up(&mut self) -> Option<Touched> {
        let pods: Vec<_> = self.pod_journals.iter().map(|journal| journal.take()).collect();
        let news = pods.into_iter().collect::<Option<Vec<_>>>().zip(self.group_journal.take());
        let is_trusted = self.source.is_trusted() && self.inventory.groups.version().is_some();
        if let Some((pods, groups)) = news.filter(|_| self.is_whole && is_trusted) {
            let mut touched = Vec::new();
            for [old, new] in pods.into_iter().flatten() {
                let places = [self.put_pod(old.as_ref(), false), self.put_pod(new.as_ref(), true)];
                if !old.zip(new).is_some_and(|(old, new)| is_alike(&old, &new)) {
                    touched.extend(places.into_iter().flatten());
                }
            }
            for [old, new] in groups {
                // A group of KubeRay's that comes or goes decides whether its owner needs one of ours.
                if let (Some(group), None) | (None, Some(group)) = (&old, &new) {
                    touched.extend(self.owners_of(group));
                }
                touched.extend(
                    [self.put_group(old.as_ref(), false), self.put_group(new.as_ref(), true)].into_iter().flatten(),
                );
            }
            return Some(Touched::Some(touched));
        }
        self.is_whole = false;
        self.pods.0.clear();
        self.groups.0.clear();
        self.source.snapshot()?.iter().for_each(|pod| drop(self.put_pod(Some(pod), true)));
        // Not the cache's own live reads, which no event would take off the shelf again.
        self.inventory.groups.watched()?.iter().for_each(|group| drop(self.put_group(Some(group), true)));
        self.is_whole = true;
        Some(Touched::All)
    }

    pub fn clusters(&self) -> impl Iterator<Item = Place> {
        self.pods.0.keys().chain(self.groups.0.keys()).chain(self.chains.keys()).cloned()
    }

    fn owners_of(&self, group: &PodGroup) -> Vec<Place> {
        let below = |owner: &GroupOwner| match owner {
            GroupOwner::Ray(owner) => self.below(&owner.uid),
            GroupOwner::Other => Vec::new(),
        };
        group.owners.iter().flat_map(below).collect()
    }

    pub fn pods(&self, cluster: &Place) -> impl Iterator<Item = &Pod> {
        self.pods.get(cluster).map(|pod| &**pod)
    }

    pub fn groups(&self, cluster: &Place) -> impl Iterator<Item = &PodGroup> {
        self.groups.get(cluster).map(|group| &**group)
    }

    /// The clusters with a gang whose chain has this object.
    pub fn below(&self, uid: &str) -> Vec<Place> {
        let from = self.below.range((uid.into(), Place::default())..);
        from.take_while(|(other, _)| **other == *uid).map(|(_, place)| place.clone()).collect()
    }

    pub fn set_chain(&mut self, cluster: &Place, uids: Vec<String>) {
        for uid in self.chains.remove(cluster).into_iter().flatten() {
            self.below.remove(&(uid, cluster.clone()));
        }
        if !uids.is_empty() {
            self.below.extend(uids.iter().map(|uid| (uid.clone(), cluster.clone())));
            self.chains.insert(cluster.clone(), uids);
        }
    }

    fn put_pod(&mut self, pod: Option<&Arc<Pod>>, is_current: bool) -> Option<Place> {
        let pod = pod.filter(|pod| !pod.metadata.is_deleting())?;
        let place: Place = (pod.metadata.namespace.clone(), pod.link(&self.inventory.settings)?.cluster_name()?.into());
        self.pods.put(place.clone(), pod, is_current);
        Some(place)
    }

    fn put_group(&mut self, group: Option<&Arc<PodGroup>>, is_current: bool) -> Option<Place> {
        let place = (group?.namespace.clone(), group?.cluster()?.name.clone());
        self.groups.put(place.clone(), group?, is_current);
        Some(place)
    }
}

/// Whether only what no gang depends on has changed, such as the status.
fn is_alike(old: &Pod, new: &Pod) -> bool {
    (old.is_placed, old.metadata.is_deleting(), &old.metadata.labels, &old.metadata.annotations)
        == (new.is_placed, new.metadata.is_deleting(), &new.metadata.labels, &new.metadata.annotations)
}
