//! Reads from the caches' journals which clusters need reconciling. A cluster with no pod and no group needs nothing.

use std::{collections::HashSet, sync::Arc};

use super::members::{ClusterKey, Members, Touched};
use crate::model::{KeySource, Parent, Scheduler, StringMapExt, names};
use crate::sources::{Inventory, Journal, Record};

#[derive(Default)]
pub struct Concerned {
    pub changed: Vec<ClusterKey>,
    /// These can wait for those that have changed.
    pub backlog: Vec<ClusterKey>,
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
    pub fn take(&mut self, touched: Touched, members: &Members<'_>) -> Concerned {
        let inventory = self.inventory;
        let mut concerned = Concerned::default();
        let clusters = self.clusters.take();
        let is_resync = clusters.is_none() || matches!(touched, Touched::All);
        if let Touched::Some(keys) = touched {
            concerned.changed = keys;
        }
        let changed = clusters.into_iter().flatten().filter_map(|[old, new]| old.or(new));
        let keys = changed.map(|cluster| Arc::new((cluster.namespace.clone(), cluster.name.clone())));
        concerned.changed.extend(keys.filter(|key| members.knows(key)));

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
        concerned.every_gang |= is_resync || earlier != versions;
        if is_resync || earlier.first() != versions.first() {
            concerned.backlog.extend(members.clusters());
        } else if !relabelled.is_empty() {
            concerned.backlog.extend(members.clusters().filter(|key| relabelled.contains(&key.0)));
        }
        concerned
    }
}
