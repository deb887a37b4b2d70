//! Reads from the caches' journals which clusters want a look.

use std::{collections::HashSet, sync::Arc};

use tokio::time::Instant;

use super::{
    creation::may_be_sent_to_volcano,
    members::{Members, Place, Touched},
};
use crate::{
    model::{
        key_source::KeySource,
        names,
        parent::{Parent, ParentKind},
        string_map::StringMapExt,
    },
    sources::{inventory::Inventory, kube::changes::Journal},
};

#[derive(Default)]
pub struct Concerned {
    pub changed: Vec<Place>,
    /// These can wait for those that have changed.
    pub backlog: Vec<Place>,
    /// Those whose spec must be read, since only that says whether a template names Volcano.
    pub unread: Vec<Place>,
    pub every_gang: bool,
}

pub struct Triggers<'a> {
    inventory: &'a Inventory,
    clusters: Arc<Journal<Parent>>,
    above: [Arc<Journal<Parent>>; 3],
    namespaces: Arc<Journal<KeySource>>,
    /// Of the policies, the queues and the RuntimeClasses.
    versions: [Option<u64>; 3],
}

impl<'a> Triggers<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let above = [ParentKind::Job, ParentKind::Service, ParentKind::CronJob];
        Self {
            inventory,
            clusters: inventory.clusters.journal(),
            above: above.map(|kind| inventory.parents(kind).journal()),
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
            Touched::Some(places) => concerned.changed = places,
            Touched::All => concerned.backlog.extend(members.clusters()),
        }
        for [old, new] in clusters.into_iter().flatten() {
            let version = |cluster: &Arc<Parent>| (cluster.uid.clone(), cluster.generation);
            if old.as_ref().map(version) != new.as_ref().map(version) {
                concerned.unread.extend(new.as_deref().map(place_of));
            }
            concerned.changed.extend(old.or(new).as_deref().map(place_of));
        }

        // The namespaces where a cluster with no gang may now ask for one.
        let mut relabelled: HashSet<String> = HashSet::new();
        for journal in &self.above {
            let replaced = journal.take();
            concerned.every_gang |= replaced.is_none();
            for [old, new] in replaced.into_iter().flatten() {
                if let (Some(old), Some(new)) = (&old, &new)
                    && old.labels.value(names::SCHEDULER_NAME) != new.labels.value(names::SCHEDULER_NAME)
                {
                    relabelled.insert(new.namespace.clone());
                }
                concerned.changed.extend([old, new].iter().flatten().flat_map(|parent| members.below(&parent.uid)));
            }
        }
        let namespaces = self.namespaces.take();
        concerned.every_gang |= namespaces.is_none();
        relabelled.extend(namespaces.into_iter().flatten().filter_map(|[old, new]| Some(old.and(new)?.name.clone())));

        let versions =
            [inventory.policies.stored.version(), inventory.queues.version(), inventory.runtime_classes.version()];
        let earlier = std::mem::replace(&mut self.versions, versions);
        let has_new_policies = earlier.first() != versions.first();
        concerned.every_gang |= is_resync || earlier != versions;
        if !is_resync && !has_new_policies && relabelled.is_empty() {
            return concerned;
        }
        let (policies, _) = inventory.policies.current(Instant::now()).await;
        for cluster in inventory.clusters.snapshot().unwrap_or_default() {
            let place = place_of(&cluster);
            // A cluster that has its pods shows by them whether it has a gang.
            if is_resync && members.pods(&place).nth(1).is_none() {
                concerned.unread.push(place.clone());
            }
            let is_asked =
                has_new_policies && may_be_sent_to_volcano(inventory, std::slice::from_ref(&cluster), &policies);
            if is_resync || is_asked || relabelled.contains(&cluster.namespace) {
                concerned.backlog.push(place);
            }
        }
        concerned
    }
}

fn place_of(cluster: &Parent) -> Place {
    (cluster.namespace.clone(), cluster.name.clone())
}
