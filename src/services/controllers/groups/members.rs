//! The pods and the groups of each cluster, kept up from the caches' journals so that no change costs a look at all.

use std::collections::{BTreeSet, HashMap};
use std::{cmp::Reverse, sync::Arc};

use crate::model::{Pod, PodGroup};
use crate::sources::{Cache, Journal, RayPod, RayPods};

/// A cluster's namespace and name. Several maps and queues hold each.
pub type ClusterKey = Arc<(String, String)>;

pub enum Touched {
    Some(Vec<ClusterKey>),
    All,
}

/// Records by their cluster. A record is told by its address, so an event that is applied twice changes nothing.
struct ByCluster<T>(HashMap<ClusterKey, HashMap<usize, Arc<T>>>);

impl<T> ByCluster<T> {
    fn put(&mut self, key: ClusterKey, record: &Arc<T>, is_current: bool) {
        let records = self.0.entry(key.clone()).or_default();
        let address = Arc::as_ptr(record).addr();
        if is_current {
            records.insert(address, Arc::clone(record));
        } else {
            records.remove(&address);
        }
        if records.is_empty() {
            self.0.remove(&key);
        }
    }

    fn get<'s>(&'s self, key: &ClusterKey) -> impl Iterator<Item = &'s Arc<T>> + use<'s, T> {
        self.0.get(key).into_iter().flat_map(HashMap::values)
    }
}

/// One cluster's pods and groups at one moment.
pub struct ClusterObjects {
    pub key: ClusterKey,
    pub pods: Vec<Arc<RayPod>>,
    pub groups: Vec<Arc<PodGroup>>,
}

/// The newest of the pods that are alike stands for each of them.
pub fn outlines_of(mut pods: Vec<Arc<RayPod>>) -> Vec<Arc<Pod>> {
    pods.sort_by(|a, b| (Reverse(a.created), &a.name).cmp(&(Reverse(b.created), &b.name)));
    let mut outlines = HashMap::new();
    let outline = |pod: &Arc<RayPod>| {
        Arc::clone(outlines.entry(Arc::as_ptr(&pod.traits)).or_insert_with(|| Arc::new(pod.outline())))
    };
    pods.iter().map(outline).collect()
}

pub struct Members<'a> {
    pod_source: &'a RayPods,
    group_source: &'a Cache<PodGroup>,
    pod_journals: Vec<Arc<Journal<RayPod>>>,
    group_journal: Arc<Journal<PodGroup>>,
    is_whole: bool,

    pods: ByCluster<RayPod>,
    groups: ByCluster<PodGroup>,
    /// For each cluster with a gang, the uids of its chain; and the same the other way round.
    chains: HashMap<ClusterKey, Vec<String>>,
    below: BTreeSet<(String, ClusterKey)>,
}

impl<'a> Members<'a> {
    pub fn new(pod_source: &'a RayPods, group_source: &'a Cache<PodGroup>) -> Self {
        Self {
            pod_source,
            group_source,
            pod_journals: pod_source.journals(),
            group_journal: group_source.journal(),
            is_whole: false,
            pods: ByCluster(HashMap::new()),
            groups: ByCluster(HashMap::new()),
            chains: HashMap::new(),
            below: BTreeSet::new(),
        }
    }

    /// `None` while a watch is broken, and nothing may be concluded from what is missing.
    pub fn catch_up(&mut self) -> Option<Touched> {
        let pods: Vec<_> = self.pod_journals.iter().map(|journal| journal.take()).collect();
        let news = pods.into_iter().collect::<Option<Vec<_>>>().zip(self.group_journal.take());
        let is_trusted =
            self.pod_source.is_trusted() && self.group_source.is_installed() && self.group_source.version().is_some();
        if let Some((pods, groups)) = news.filter(|_| self.is_whole && is_trusted) {
            let mut touched = Vec::new();
            for [old, new] in pods.into_iter().flatten() {
                let keys = [self.put_pod(old.as_ref(), false), self.put_pod(new.as_ref(), true)];
                let is_unchanged = match (old, new) {
                    (Some(old), Some(new)) => {
                        old.has_ended == new.has_ended && (old.has_ended || old.traits == new.traits)
                    }
                    (Some(old), None) => old.has_ended,
                    (None, _) => false,
                };
                if !is_unchanged {
                    touched.extend(keys.into_iter().flatten());
                }
            }
            for [old, new] in groups {
                // A group of KubeRay's is of no one cluster, so it is found by its owner.
                touched.extend(new.iter().chain(&old).take(1).flat_map(|group| self.owners_of(group)));
                touched.extend(
                    [self.put_group(old.as_ref(), false), self.put_group(new.as_ref(), true)].into_iter().flatten(),
                );
            }
            return Some(Touched::Some(touched));
        }
        self.is_whole = false;
        self.pods.0.clear();
        self.groups.0.clear();
        // A scheduler that is not installed must cost no memory.
        if !self.group_source.is_installed() {
            return None;
        }
        self.pod_source.snapshot()?.iter().for_each(|pod| drop(self.put_pod(Some(pod), true)));
        // Not the cache's own live reads, which no event would remove again.
        self.group_source.watched()?.iter().for_each(|group| drop(self.put_group(Some(group), true)));
        self.is_whole = true;
        Some(Touched::All)
    }

    pub fn clusters(&self) -> impl Iterator<Item = ClusterKey> {
        self.pods.0.keys().chain(self.groups.0.keys()).chain(self.chains.keys()).cloned()
    }

    fn owners_of(&self, group: &PodGroup) -> Vec<ClusterKey> {
        group.owners.iter().flatten().flat_map(|owner| self.below(&owner.uid)).collect()
    }

    /// False from when a watch breaks until it is back.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub fn knows(&self, cluster: &ClusterKey) -> bool {
        self.pods.0.contains_key(cluster) || self.groups.0.contains_key(cluster) || self.chains.contains_key(cluster)
    }

    pub fn of(&self, key: ClusterKey) -> ClusterObjects {
        ClusterObjects {
            pods: self.pods.get(&key).cloned().collect(),
            groups: self.groups.get(&key).cloned().collect(),
            key,
        }
    }

    /// The clusters with a gang whose chain has this object.
    pub fn below(&self, uid: &str) -> Vec<ClusterKey> {
        let from = self.below.range((uid.into(), ClusterKey::default())..);
        from.take_while(|(other, _)| **other == *uid).map(|(_, key)| key.clone()).collect()
    }

    /// Returns whether the cluster has a new owner.
    pub fn set_chain(&mut self, cluster: &ClusterKey, uids: Vec<String>) -> bool {
        let earlier = self.chains.remove(cluster).unwrap_or_default();
        let has_new_owner = uids.iter().skip(1).any(|uid| !earlier.contains(uid));
        for uid in earlier {
            self.below.remove(&(uid, cluster.clone()));
        }
        if !uids.is_empty() {
            self.below.extend(uids.iter().map(|uid| (uid.clone(), cluster.clone())));
            self.chains.insert(cluster.clone(), uids);
        }
        has_new_owner
    }

    fn put_pod(&mut self, pod: Option<&Arc<RayPod>>, is_current: bool) -> Option<ClusterKey> {
        let pod = pod?;
        let key: ClusterKey = Arc::new((pod.traits.namespace.clone(), pod.traits.cluster.clone()?));
        self.pods.put(key.clone(), pod, is_current && !pod.has_ended);
        Some(key)
    }

    fn put_group(&mut self, group: Option<&Arc<PodGroup>>, is_current: bool) -> Option<ClusterKey> {
        let key = Arc::new((group?.namespace.clone(), group?.cluster_name()?.to_owned()));
        self.groups.put(key.clone(), group?, is_current);
        Some(key)
    }
}
