//! Reads from the caches' journals which clusters need reconciling.

use std::{collections::HashSet, sync::Arc};

use super::creation::may_be_sent_to;
use super::members::{ClusterKey, Members, Touched};
use crate::model::{KeySource, Parent, Scheduler, StringMapExt, names};
use crate::sources::{Inventory, Journal, Record, Search};

#[derive(Default)]
pub struct Concerned {
    pub changed: Vec<ClusterKey>,
    /// These can wait for those that have changed.
    pub backlog: Vec<ClusterKey>,
    /// Those whose spec must be read, since only that says whether a template names the scheduler.
    pub unread: Vec<ClusterKey>,
    pub every_gang: bool,
}

pub struct Triggers<'a> {
    inventory: &'a Inventory,
    clusters: Arc<Journal<Parent>>,
    scheduler: Scheduler,
    above: Vec<Arc<Journal<Parent>>>,
    namespaces: Arc<Journal<KeySource>>,
    /// Of the policies, the queues and the RuntimeClasses.
    versions: [Option<u64>; 3],
}

impl<'a> Triggers<'a> {
    pub fn new(inventory: &'a Inventory, scheduler: Scheduler) -> Self {
        let above = inventory.settings.kinds().filter(|kind| !kind.is_cluster());
        Self {
            inventory,
            scheduler,
            clusters: inventory.clusters().journal(),
            above: above.map(|kind| inventory.parents(kind).journal()).collect(),
            namespaces: inventory.namespaces.journal(),
            versions: [None; 3],
        }
    }

    /// `touched` is what has become of pods and groups.
    pub async fn take(&mut self, touched: Touched, members: &Members<'_>) -> Concerned {
        let inventory = self.inventory;
        let mut concerned = Concerned::default();
        let clusters = self.clusters.take();
        let is_resync = clusters.is_none() || matches!(touched, Touched::All);
        match touched {
            Touched::Some(keys) => concerned.changed = keys,
            Touched::All => concerned.backlog.extend(members.clusters()),
        }
        for [old, new] in clusters.into_iter().flatten() {
            let version = |cluster: &Arc<Parent>| (cluster.uid.clone(), cluster.generation);
            if old.as_ref().map(version) != new.as_ref().map(version) {
                concerned.unread.extend(new.as_deref().map(cluster_key));
            }
            concerned.changed.extend(old.or(new).as_deref().map(cluster_key));
        }

        // The namespaces where a cluster with no gang may now ask for one.
        let mut relabelled: HashSet<String> = HashSet::new();
        for journal in &self.above {
            let replaced = journal.take();
            concerned.every_gang |= replaced.is_none();
            for [old, new] in replaced.into_iter().flatten() {
                if let (Some(old), Some(new)) = (&old, &new)
                    && (old.is_cut()
                        || new.is_cut()
                        || old.labels.value(names::SCHEDULER_NAME) != new.labels.value(names::SCHEDULER_NAME))
                {
                    relabelled.insert(new.namespace.clone());
                }
                concerned.changed.extend([old, new].iter().flatten().flat_map(|parent| members.below(&parent.uid)));
            }
        }
        let namespaces = self.namespaces.take();
        concerned.every_gang |= namespaces.is_none();
        relabelled.extend(namespaces.into_iter().flatten().filter_map(|[old, new]| Some(old.and(new)?.name.clone())));

        let versions = [
            inventory.policies.stored.version(),
            inventory.of(self.scheduler).queues.version(),
            inventory.runtime_classes.version(),
        ];
        let earlier = std::mem::replace(&mut self.versions, versions);
        let has_new_policies = earlier.first() != versions.first();
        concerned.every_gang |= is_resync || earlier != versions;
        if !is_resync && !has_new_policies && relabelled.is_empty() {
            return concerned;
        }
        let (policies, _) = inventory.policies.current(Search::patient("").briefly()).await;
        for cluster in inventory.clusters().snapshot().unwrap_or_default() {
            let key = cluster_key(&cluster);
            // A cluster that has its pods shows by them whether it has a gang.
            if is_resync && !members.has_several_pods(&key) {
                concerned.unread.push(key.clone());
            }
            let is_asked = has_new_policies
                && may_be_sent_to(self.scheduler, inventory, std::slice::from_ref(&cluster), &policies, true);
            if is_resync || is_asked || relabelled.contains(&cluster.namespace) {
                concerned.backlog.push(key);
            }
        }
        concerned
    }
}

fn cluster_key(cluster: &Parent) -> ClusterKey {
    Arc::new((cluster.namespace.clone(), cluster.name.clone()))
}
