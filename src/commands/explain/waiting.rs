//! Takes the snapshot of a pod or a Ray object that waits. What can't be read is left out, with a warning.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use crate::commands::live::{InspectError, Live};
use crate::decide::diagnose::{diagnose, objects};
use crate::decide::gang::{self, choice, placement};
use crate::decide::{Diagnosis, Event, GroupFormat, Member, PodReport, Snapshot, WaitingPod};
use crate::model::{EVENTS, NODES, Object, PODS, Parent, Pod, WORKLOADS, names};
use crate::sources::{GroupError, Query, Search};

/// Queues nest less deeply than this.
const QUEUE_DEPTH_LIMIT: usize = 8;

pub struct Waiting<'a> {
    live: &'a Live,
    namespace: &'a str,
    /// The pods that wait for a node, by name.
    unscheduled: HashMap<String, Arc<WaitingPod>>,
}

impl<'a> Waiting<'a> {
    pub async fn load(live: &'a Live, namespace: &'a str) -> Result<Self, InspectError> {
        let query = Query {
            fields: Some("spec.nodeName=,status.phase=Pending".to_owned()),
            ..Query::whole(&PODS).within(namespace)
        };
        let pods: Vec<Value> =
            live.api.list_all(&query).await.map_err(|error| InspectError::Read("pods".to_owned(), error))?;
        let unscheduled =
            pods.iter().filter_map(objects::waiting_pod).map(|pod| (pod.name.clone(), Arc::new(pod))).collect();
        Ok(Self { live, namespace, unscheduled })
    }

    pub fn unscheduled(&self, pod: &Pod) -> Option<&Arc<WaitingPod>> {
        self.unscheduled.get(&pod.metadata.name)
    }

    pub async fn of_pod(&self, pod: &Pod, report: &PodReport) -> Option<Diagnosis> {
        let Self { live, namespace, .. } = *self;
        let inventory = &live.admitter.inventory;
        let waiting = self.unscheduled(pod)?;
        let (context, _) = inventory.context(pod, None, Search::patient(namespace)).await?;
        let on = pod.scheduler().and_then(|name| choice::named(name, &inventory.settings));
        let format = on.map(|(scheduler, _)| &gang::backend(scheduler).groups);
        let group_name = format.and_then(|format| format.group_of(pod));

        let mut snapshot = self.of_chain(&context.chain).await;
        if let (Some(format), Some(name)) = (format, group_name) {
            let read = live.try_read(format.resource, namespace, name).await;
            snapshot.group = read.map(|json| Object::deserialize(&json).ok().map(|object| format.read(&object)));
            let is_ours = placement::is_our_group(name, &context);
            let mut queue = snapshot.stored_group().map(|group| group.fields.queue_name().to_owned());
            if is_ours {
                queue = queue.or_else(|| Some(report.gang.size.as_ref()?.queue_name.clone()));
                snapshot.is_queue_unchecked =
                    queue.is_none() || inventory.of(format.scheduler).queues.version().is_none();
            }
            if let Some(queue) = queue {
                self.add_queue(&mut snapshot, format, queue).await;
            }
            if let Some(group) = snapshot.stored_group() {
                snapshot.events.extend(self.events_of(&group.uid).await);
            }
        }
        if waiting.status.condition("PodScheduled", "False").is_none() {
            snapshot.events.extend(self.events_of(&waiting.uid).await);
        }
        let is_member = |other: &&Pod| match format.zip(group_name) {
            Some((format, name)) => format.group_of(other) == Some(name),
            None => other.metadata.owner_references == pod.metadata.owner_references,
        };
        let member = |pod: &Pod| Member {
            worker_group: pod.metadata.labels.get(names::RAY_GROUP).cloned(),
            task: format.and_then(|format| format.task_of(pod)).map(str::to_owned),
            waiting: self.unscheduled(pod).cloned(),
        };
        let snapshot = Snapshot {
            has_pods: true,
            pod: Some(Arc::clone(waiting)),
            group_name: gang::named_group(&pod.metadata.annotations).map(str::to_owned),
            members: live.pods.iter().filter(is_member).map(member).collect(),
            nodes: self.list(&Query::whole(&NODES), objects::node).await,
            ..snapshot
        };
        diagnose(&snapshot, format.map(|format| format.why_pending))
    }

    /// `reports` are those of the pods that it will have, if it has none yet.
    pub async fn of_object(&self, object: Parent, has_pods: bool, reports: &[PodReport]) -> Option<Diagnosis> {
        let inventory = &self.live.admitter.inventory;
        let mut lowest = Arc::new(object);
        // What stops a RayJob or a RayService may show only on its cluster.
        while let Some(child) = lowest.kind.child {
            let children = inventory.parents(child.kind).snapshot().unwrap_or_default().into_iter();
            let owned = children.filter(|child| child.owner.as_ref().is_some_and(|owner| owner.uid == lowest.uid));
            let Some(newest) = owned.max_by(|a, b| a.name.cmp(&b.name)) else { break };
            lowest = newest;
        }
        let (chain, _) = inventory.chain(lowest, Search::patient(self.namespace)).await;
        let mut snapshot = Snapshot { has_pods, ..self.of_chain(&chain).await };
        if let Some(size) = reports.iter().find_map(|report| report.gang.size.as_ref()) {
            let format = &gang::backend(size.scheduler).groups;
            self.add_queue(&mut snapshot, format, size.queue_name.clone()).await;
        }
        diagnose(&snapshot, None)
    }

    async fn of_chain(&self, chain: &[Arc<Parent>]) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for parent in chain {
            let json = self.live.try_read(parent.kind.resource, self.namespace, &parent.name).await;
            if let Some(state) = json.and_then(|json| objects::ray_state(parent.kind, &json)) {
                snapshot.events.extend(self.events_of(&state.object.metadata.uid).await);
                snapshot.objects.push(state);
            }
        }
        let uids: Vec<&str> = chain.iter().map(|parent| &*parent.uid).collect();
        if !uids.is_empty() {
            let selector = format!("kueue.x-k8s.io/job-uid in ({})", uids.join(","));
            snapshot.workloads = self
                .list(&Query::whole(&WORKLOADS).within(self.namespace).labelled(selector), objects::kueue_workload)
                .await;
        }
        snapshot
    }

    async fn add_queue(&self, snapshot: &mut Snapshot, format: &GroupFormat, name: String) {
        let checked =
            self.live.admitter.inventory.check_queue(format.scheduler, &name, Search::patient(self.namespace)).await;
        if let Err(GroupError::Queue(fault)) = checked {
            snapshot.queue_fault = Some(fault);
        }
        let mut next = Some(name.clone());
        snapshot.queue_name = Some(name);
        while snapshot.queues.len() < QUEUE_DEPTH_LIMIT
            && let Some(name) = next
            && let Some(json) = self.live.try_read(gang::backend(format.scheduler).queues, "", &name).await
            && let Ok(object) = Object::deserialize(&json)
        {
            let queue = (format.read_usage)(&object);
            next = queue.parent.clone();
            snapshot.queues.push(queue);
        }
    }

    /// By uid, since an earlier object of the same name leaves its events behind.
    async fn events_of(&self, uid: &str) -> Vec<Event> {
        let query =
            Query { fields: Some(format!("involvedObject.uid={uid}")), ..Query::whole(&EVENTS).within(self.namespace) };
        self.list(&query, objects::event).await.unwrap_or_default()
    }

    async fn list<T>(&self, query: &Query, read: fn(&Value) -> Option<T>) -> Option<Vec<T>> {
        Some(self.live.try_list(query).await?.iter().filter_map(read).collect())
    }
}
