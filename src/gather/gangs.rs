//! Adds what a pod that has no node depends on: Kueue's Workloads, its PodGroup, the queues and the nodes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{Gatherer, pods::any_of};
use crate::decide::diagnose::snapshot::{Cluster, GroupState, KueueWorkload, Neighbour, Node, Surroundings};
use crate::decide::{GangRequest, GroupFormat, Peer, Snapshot, Stage};
use crate::decide::{
    diagnose::{PodState, status::Status},
    gang,
};
use crate::model::{
    CLUSTER_QUEUES, LOCAL_QUEUES, NAMESPACES, NODES, Object, POLICIES, QueueFault, Read, Resource, Scheduler,
    StringMapExt, WORKLOAD_PRIORITY_CLASSES, WORKLOADS, metadata::part, names, pod_group,
};
use crate::sources::{GroupError, ObjectRef, Query, Search};

/// Of one cluster. Its pods name one, or two after a restore.
const GROUP_LIMIT: usize = 8;

impl Gatherer<'_> {
    pub(super) async fn add_workloads(&self, snapshots: &mut [Snapshot]) {
        let uids_of = |snapshot: &Snapshot| -> Vec<String> {
            snapshot.objects().chain(&snapshot.appwrapper).map(|object| object.uid.clone()).collect()
        };
        let may_be_held = |snapshot: &&mut Snapshot| {
            snapshot.objects().chain(&snapshot.appwrapper).any(|object| object.is_suspended)
                || snapshot.pods().any(|pod| !pod.gates.is_empty())
                || (snapshot.pods().any(PodState::needs_node)
                    && snapshot.objects().any(|object| object.kueue_queue.is_some()))
        };
        let mut held: Vec<(Vec<String>, &mut Snapshot)> =
            snapshots.iter_mut().filter(may_be_held).map(|snapshot| (uids_of(snapshot), snapshot)).collect();
        let Some(selector) = any_of(names::KUEUE_JOB_UID, held.iter().flat_map(|(uids, _)| uids)) else { return };
        let sort = |json: &str| {
            let object: Object = serde_json::from_str(json)?;
            let uid = object.metadata.labels.value(names::KUEUE_JOB_UID);
            for (_, snapshot) in held.iter_mut().filter(|(uids, _)| uids.iter().any(|own| Some(&**own) == uid)) {
                let workloads = snapshot.workloads.get_or_insert_default();
                workloads.extend((workloads.len() < GROUP_LIMIT).then(|| KueueWorkload::read(&object)));
            }
            Ok(())
        };
        if self.source.list(&Query::whole(&WORKLOADS).within(self.source.namespace).labelled(selector), sort).await {
            for (_, snapshot) in held {
                snapshot.workloads.get_or_insert_default();
            }
        }
        let mut statuses = HashMap::new();
        for snapshot in snapshots {
            self.add_kueues_objects(snapshot, &mut statuses).await;
        }
    }

    /// Only those that can say what the Workload doesn't. `statuses` has what was read for other snapshots.
    async fn add_kueues_objects(
        &self,
        snapshot: &mut Snapshot,
        statuses: &mut HashMap<(&'static str, String), Read<Arc<Status>>>,
    ) {
        let mut status_of = async |resource: &'static Resource, name: &str| {
            let key = (resource.name, name.to_owned());
            if !statuses.contains_key(&key) {
                let read = self.source.get(resource, name).await;
                statuses.insert(key.clone(), read.map(|object| Arc::new(part(&object.status).unwrap_or_default())));
            }
            statuses.get(&key).cloned().unwrap_or_default()
        };
        let class =
            snapshot.objects().chain(&snapshot.appwrapper).find_map(|object| object.kueue_priority_class.clone());
        if let (Some(class), Some([])) = (class, snapshot.workloads.as_deref()) {
            snapshot.priority_class = status_of(&WORKLOAD_PRIORITY_CLASSES, &class).await.map(drop);
        }
        for workload in snapshot.workloads.iter_mut().flatten() {
            if let Some(name) = workload.inactive_queue() {
                let status = status_of(&CLUSTER_QUEUES, name).await.into_found();
                workload.queue_fault =
                    status.and_then(|status| Some(status.conditions.message("Active", "False")?.to_owned()));
            } else if workload.is_in_line() {
                workload.queue_status = status_of(&LOCAL_QUEUES, &workload.queue).await.into_found();
            }
        }
    }

    pub(super) async fn add_groups(&self, snapshot: &mut Snapshot) {
        for cluster in &snapshot.clusters {
            let named = cluster
                .pods
                .iter()
                .filter_map(|pod| Some((pod.gang?, gang::backend(pod.gang?).groups.group_of(&pod.outline)?)));
            for (scheduler, name) in BTreeSet::from_iter(named).into_iter().take(GROUP_LIMIT) {
                snapshot
                    .groups
                    .insert(name.to_owned(), self.group(&gang::backend(scheduler).groups, name, cluster).await);
            }
            // Its events may say what became of the pods.
            if let (Some(object), true) = (cluster.stored(), cluster.pods.is_empty()) {
                let name = pod_group::name_for(&object.uid);
                let search = Search::patient(self.source.namespace).without_reads();
                for format in gang::formats() {
                    if let Ok(Some(group)) = self.admitter.inventory.listed_group(format, &name, search).await {
                        let state = GroupState { stored: Read::Found(group), is_ours: true, ..GroupState::default() };
                        snapshot.groups.insert(name.clone(), state);
                    }
                }
            }
        }
    }

    async fn group(&self, format: &'static GroupFormat, name: &str, cluster: &Cluster) -> GroupState {
        let inventory = &self.admitter.inventory;
        let stores = inventory.of(format.scheduler);
        let search = Search::patient(self.source.namespace);
        let is_ours = cluster.stored().is_some_and(|object| pod_group::name_for(&object.uid) == name);
        let stored = match inventory.listed_group(format, name, search).await {
            Ok(None) if self.source.lacks(format.resource) => {
                // No group is made for a queue that is at fault, so a file may well hold none.
                self.source.unsaved.lock().insert(format.resource.name);
                if is_ours { Read::Missing } else { Read::Failed }
            }
            Ok(found) => Read::of(found),
            Err(error) => {
                self.source.note(format.resource, &error);
                Read::Failed
            }
        };
        let mut queue_name = stored.found().map(|group| group.fields.queue_name().to_owned());
        if !cluster.pods.iter().any(|pod| pod.needs_node()) {
            return GroupState { stored, is_ours, queue_name, ..GroupState::default() };
        }
        if is_ours && matches!(stored, Read::Missing) {
            queue_name = self.planned_queue(format, name, cluster, search).await;
        }
        let is_saved = !self.source.lacks(gang::backend(format.scheduler).queues);
        let queues = if is_saved { stores.queues.all(search.deadline).await.ok() } else { None };
        let mut queue_fault = None;
        if let Some(queue) = &queue_name {
            queue_fault = match inventory.check_queue(format.scheduler, queue, search).await {
                Err(GroupError::Queue(fault)) => Some(fault),
                _ if inventory.is_from_files
                    && queues.as_ref().is_some_and(|all| all.iter().all(|other| other.name != *queue)) =>
                {
                    Some(QueueFault::Missing(queue.clone()))
                }
                _ => None,
            };
        }
        // Files may lack the group because it was not saved, and the policies that choose its queue too.
        let is_queue_unchecked = is_ours && (queue_name.is_none() || queues.is_none() || self.source.lacks(&POLICIES));
        GroupState { stored, is_ours, queue_name, queue_fault, is_queue_unchecked }
    }

    /// The queue of our group for this cluster, which has not been made.
    async fn planned_queue(
        &self,
        format: &'static GroupFormat,
        name: &str,
        cluster: &Cluster,
        search: Search<'_>,
    ) -> Option<String> {
        let inventory = &self.admitter.inventory;
        let parent =
            inventory.clusters().find(ObjectRef::named(search.namespace, &cluster.name), search).await.ok()??;
        let spec = &parent.spec.clone()?;
        let (chain, None) = &inventory.chain(parent, search).await else { return None };
        let (policies, None) = &inventory.policies.current(search).await else { return None };
        let members = cluster.live_nodes().filter(|pod| format.group_of(&pod.outline) == Some(name));
        let peers: Vec<Peer<'_>> = members
            .map(|pod| Peer { pod: &pod.outline, role: pod.role, is_member: true, task: format.task_of(&pod.outline) })
            .collect();
        let request = GangRequest {
            format,
            chain,
            spec,
            policies,
            peers: &peers,
            stage: Stage::NEW,
            may_evict: false,
            restored_name: None,
        };
        Some(self.admitter.plan_group(request, search).await.ok()?.fields.queue_name().to_owned())
    }

    /// Reads again, for `--save`, what the snapshot has from the inventory.
    pub async fn record_groups(&self, snapshot: &Snapshot) {
        for name in snapshot.groups.keys() {
            for format in gang::formats()
                .filter(|format| self.admitter.inventory.of(format.scheduler).groups.was_served() != Some(false))
            {
                self.source.get(format.resource, name).await;
            }
        }
        if snapshot.groups.values().any(|group| group.stored.found().is_none()) {
            self.source.get(&NAMESPACES, self.source.namespace).await;
            let _ = self.source.try_list(&Query::whole(&POLICIES), |_| Ok(())).await;
        }
    }

    /// With the queues and the groups of these schedulers.
    pub async fn surroundings(&self, schedulers: BTreeSet<Scheduler>) -> Surroundings {
        let mut surroundings = Surroundings::default();
        let mut nodes = Vec::new();
        let is_read = self
            .source
            .list(&Query::whole(&NODES), |json| serde_json::from_str(json).map(|node| nodes.push(Node::read(node))))
            .await;
        surroundings.nodes = is_read.then_some(nodes);
        for scheduler in schedulers {
            let backend = gang::backend(scheduler);
            let mut queues = Vec::new();
            let add = |json: &str| serde_json::from_str(json).map(|queue| queues.push((backend.read_queue)(&queue)));
            if !self.source.list(&Query::whole(backend.queues), add).await {
                continue;
            }
            surroundings.queues.insert(scheduler, queues);
            let mut groups = Vec::new();
            let add = |json: &str| {
                let mut group = backend.groups.read(&serde_json::from_str(json)?);
                // An object in a file may name none.
                if group.namespace.is_empty() {
                    self.source.namespace.clone_into(&mut group.namespace);
                }
                groups.extend(Neighbour::of(group));
                Ok(())
            };
            // Few may read the groups of every namespace, so that is worth no warning.
            if self.source.try_list(&Query::whole(backend.groups.resource), add).await.is_ok() {
                surroundings.groups.insert(scheduler, groups);
            }
        }
        surroundings
    }
}
