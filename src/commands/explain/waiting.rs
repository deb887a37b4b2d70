//! Gathers the evidence on why a pod or a Ray object waits. What can't be read is left out, with a warning.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use crate::{
    commands::live::{InspectError, Live},
    decide::{
        admission::report::PodReport,
        gang::pending::{
            Diagnosis, diagnose,
            evidence::{Evidence, condition_of, group_name, text_at},
        },
    },
    model::{
        names,
        parent::{Parent, ParentKind},
        pod::Pod,
        pod_group::{self, DEFAULT_QUEUE},
        policy::Scheduler,
        queue::QueueFault,
        string_map::StringMapExt,
    },
    sources::{
        inventory::search::Search,
        kube::{
            api_server::Query,
            resources::{self, EVENTS, NODES, POD_GROUPS, PODS, QUEUES, WORKLOADS},
        },
        pod_groups::error::GroupError,
    },
};

/// Queues nest less deeply than this.
const QUEUE_DEPTH_LIMIT: usize = 8;

pub struct Waiting<'a> {
    live: &'a Live,
    namespace: &'a str,
    /// The whole objects of the pods that wait for a node, by name.
    unplaced: HashMap<String, Value>,
}

/// What `Evidence` borrows.
#[derive(Default)]
struct Gathered {
    objects: Vec<Value>,
    workloads: Option<Vec<Value>>,
    events: Vec<Value>,
    queues: Vec<Value>,
    queue_fault: Option<QueueFault>,
}

impl Gathered {
    fn evidence<'a>(&'a self, queue_name: Option<&'a str>) -> Evidence<'a> {
        Evidence {
            objects: &self.objects,
            workloads: self.workloads.as_deref(),
            events: &self.events,
            queue_name,
            queues: &self.queues,
            queue_fault: self.queue_fault.clone(),
            ..Evidence::default()
        }
    }
}

impl<'a> Waiting<'a> {
    pub async fn load(live: &'a Live, namespace: &'a str) -> Result<Self, InspectError> {
        let query = Query {
            fields: Some("spec.nodeName=,status.phase=Pending".to_owned()),
            ..Query::whole(&PODS).within(namespace)
        };
        let pods: Vec<Value> =
            live.api.list_all(&query).await.map_err(|error| InspectError::Read("pods".to_owned(), error))?;
        let unplaced =
            pods.into_iter().filter_map(|pod| Some((text_at(&pod, "/metadata/name")?.to_owned(), pod))).collect();
        Ok(Self { live, namespace, unplaced })
    }

    pub fn unplaced(&self, pod: &Pod) -> Option<&Value> {
        self.unplaced.get(&*pod.metadata.name)
    }

    pub async fn of_pod(&self, pod: &Pod, report: &PodReport) -> Option<Diagnosis> {
        let Self { live, namespace, .. } = *self;
        let inventory = &live.admitter.inventory;
        let object = self.unplaced(pod)?;
        let is_on_volcano =
            inventory.settings.volcano_schedulers.iter().any(|name| Some(name.as_str()) == pod.scheduler());

        let (context, _) = inventory.context(pod, None, Search::patient(namespace)).await?;
        let name = group_name(object).filter(|_| is_on_volcano);
        let group = match name {
            Some(name) => live.try_read(&POD_GROUPS, namespace, name).await,
            None => None,
        };
        let stored = group.as_ref().filter(|group| !group.is_null());
        let is_ours = context.cluster().is_some_and(|cluster| name == Some(&pod_group::name_for(&cluster.uid)));
        let wanted = report.gang.size.as_ref().filter(|_| is_ours).map(|size| size.queue.as_deref());
        let queue =
            stored.map(|group| text_at(group, "/spec/queue")).or(wanted).map(|queue| queue.unwrap_or(DEFAULT_QUEUE));
        let mut gathered = self.gather(&context.chain, queue).await;
        for about in
            stored.into_iter().chain(Some(object).filter(|pod| condition_of(pod, "PodScheduled", "False").is_none()))
        {
            gathered.events.extend(self.events_of(about).await);
        }
        let nodes = live.try_list(&Query::whole(&NODES)).await;
        let is_member = |other: &&Pod| match name {
            Some(_) => other.metadata.annotations.value(names::GROUP_NAME) == name,
            None => other.metadata.owner_references == pod.metadata.owner_references,
        };
        diagnose(&Evidence {
            has_pods: true,
            pod: Some(object),
            is_on_volcano,
            group: group.as_ref(),
            members: live.pods.iter().filter(is_member).map(|member| (member, self.unplaced(member))).collect(),
            is_queue_unchecked: is_ours && (queue.is_none() || inventory.queues.list_error().is_some()),
            nodes: nodes.as_deref().map(Vec::as_slice),
            ..gathered.evidence(queue)
        })
    }

    /// `queue` is the one that its gang would go to.
    pub async fn of_object(&self, object: Parent, has_pods: bool, queue: Option<&str>) -> Option<Diagnosis> {
        let inventory = &self.live.admitter.inventory;
        let mut lowest = Arc::new(object);
        // What stops a RayJob or a RayService may show only on its cluster.
        for kind in [ParentKind::Job, ParentKind::Cluster] {
            let children = inventory.parents(kind).snapshot().unwrap_or_default().into_iter();
            let owned = children.filter(|child| child.owner.as_ref().is_some_and(|owner| owner.uid == lowest.uid));
            lowest = owned.max_by(|a, b| a.name.cmp(&b.name)).unwrap_or(lowest);
        }
        let (chain, _) = inventory.chain(lowest, Search::patient(self.namespace)).await;
        let gathered = self.gather(&chain, queue).await;
        diagnose(&Evidence { has_pods, ..gathered.evidence(queue) })
    }

    async fn gather(&self, chain: &[Arc<Parent>], queue: Option<&str>) -> Gathered {
        let Self { live, namespace, .. } = *self;
        let mut gathered = Gathered::default();
        for parent in chain {
            let object =
                live.try_read(resources::of_parent(parent.kind), namespace, &parent.name).await.unwrap_or_default();
            gathered.events.extend(self.events_of(&object).await);
            gathered.objects.extend(Some(object).filter(|object| !object.is_null()));
        }
        let uids: Vec<&str> = chain.iter().map(|parent| &*parent.uid).collect();
        if !uids.is_empty() {
            let query = Query::whole(&WORKLOADS)
                .within(namespace)
                .labelled(format!("kueue.x-k8s.io/job-uid in ({})", uids.join(",")));
            gathered.workloads = live.try_list(&query).await.map(Arc::unwrap_or_clone);
        }
        let Some(queue) = queue else { return gathered };
        if let Err(GroupError::Queue(fault)) =
            live.admitter.inventory.check_queue(Scheduler::Volcano, queue, Search::patient(namespace)).await
        {
            gathered.queue_fault = Some(fault);
        }
        let mut next = Some(queue.to_owned());
        while let Some(name) = next.take().filter(|_| gathered.queues.len() < QUEUE_DEPTH_LIMIT)
            && let Some(queue) = live.try_read(&QUEUES, "", &name).await.filter(|queue| !queue.is_null())
        {
            next = text_at(&queue, "/spec/parent").map(str::to_owned);
            gathered.queues.push(queue);
        }
        gathered
    }

    /// By uid, since an earlier object of the same name leaves its events behind.
    async fn events_of(&self, object: &Value) -> Vec<Value> {
        let Some(uid) = text_at(object, "/metadata/uid") else { return Vec::new() };
        let query =
            Query { fields: Some(format!("involvedObject.uid={uid}")), ..Query::whole(&EVENTS).within(self.namespace) };
        self.live.try_list(&query).await.map(Arc::unwrap_or_clone).unwrap_or_default()
    }
}
