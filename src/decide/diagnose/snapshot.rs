//! The state of one workload, as far as it could be read. Every rule reads this and nothing else.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{self as core, Taint};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::logs::{Log, LogName};
use super::ray_nodes::{RayAmounts, RayNodes, amounts_in};
use super::{Audience, Event, PodState, now::Now, status::Status};
use crate::model::text::as_name;
use crate::model::{
    ClusterSpec, Object, Parent, ParentKind, PodGroup, Quantity, QueueFault, QueueUsage, RayObject, RayOwner, Read,
    Resources, Role, Scheduler, StringMapExt, fingerprint, metadata::part, names, syntax,
};

#[derive(Default)]
pub struct Snapshot {
    pub focus: Focus,
    /// The newer first. A RayService has two during an upgrade.
    pub clusters: Vec<Cluster>,
    /// The objects above them, nearest first: a RayJob or a RayService, and a RayCronJob.
    pub owners: Vec<ObjectState>,
    pub appwrapper: Option<ObjectState>,
    pub submitters: Vec<PodState>,
    pub submitter_job: Option<ObjectState>,
    pub are_pods_unread: bool,
    /// Kueue's, for those objects. `None` if they could not be read.
    pub workloads: Option<Vec<KueueWorkload>>,
    /// Whether the WorkloadPriorityClass that it names exists.
    pub priority_class: Read<()>,
    /// By the name that a pod gives, or that the cluster's pods will.
    pub groups: BTreeMap<String, GroupState>,
    /// By the uid of the object that they are about. Those of a pod or a Job that is gone are with its Ray object's.
    pub events: HashMap<String, Vec<Event>>,
    pub surroundings: Arc<Surroundings>,
    /// Whether the answer is for an event, which tells nothing that the namespace can't read, except its own queue's numbers.
    pub is_discreet: bool,
    pub namespace: String,
    /// Whether the logs were asked for. `logs` has those that could be read.
    pub wants_logs: bool,
    pub logs: BTreeMap<LogName, Log>,
    pub now: Now,
}

/// What the answer is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Focus {
    /// A RayCronJob stands for its newest job.
    #[default]
    Workload,
    Cluster,
    Pod(String),
}

pub struct Cluster {
    pub name: String,
    pub object: Read<ObjectState>,
    pub pods: Vec<PodState>,
    /// Whether some pods are in no count, since there are too many different ones.
    pub has_more_pods: bool,
}

/// A Ray object, an AppWrapper or a Job.
pub struct ObjectState {
    pub kind: &'static str,
    /// `None` for an AppWrapper or a Job.
    pub parent_kind: Option<ParentKind>,
    pub name: String,
    pub uid: String,
    pub created: Option<Timestamp>,
    pub owner: Option<RayOwner>,
    pub appwrapper: Option<String>,
    /// `Some` while it is being deleted.
    pub finalizers: Option<Vec<String>>,
    pub deleted: Option<Timestamp>,
    pub kueue_queue: Option<String>,
    pub kueue_priority_class: Option<String>,
    pub is_suspended: bool,
    pub delegate: Option<String>,
    pub selected_cluster: Option<String>,
    pub has_submitter_job: bool,
    pub entrypoint_asks: RayAmounts,
    pub ray_nodes: Option<RayNodes>,
    /// By the fingerprint of a worker group's name.
    pub workers: HashMap<u64, WorkerCounts>,
    pub status: Status,
}

#[derive(Clone, Copy, Default)]
pub struct WorkerCounts {
    /// To start with, to keep running, and as KubeRay makes them.
    pub at_start: u32,
    pub fewest: u32,
    pub made: u32,
}

#[derive(Default)]
pub struct GroupState {
    pub stored: Read<Arc<PodGroup>>,
    pub is_ours: bool,
    pub queue_name: Option<String>,
    pub queue_fault: Option<QueueFault>,
    /// Whether the queue is raystamp's to choose, and it could not be told whether that one is sound.
    pub is_queue_unchecked: bool,
}

/// What lies outside the namespace. It is read only for a pod that needs a node.
#[derive(Default)]
pub struct Surroundings {
    pub nodes: Option<Vec<Node>>,
    /// A scheduler has no entry if its queues could not be read.
    pub queues: BTreeMap<Scheduler, Vec<QueueUsage>>,
    /// The groups of all namespaces, likewise.
    pub groups: BTreeMap<Scheduler, Vec<Neighbour>>,
}

/// A PodGroup that holds part of its queue. The leader has one for every gang, so it is small.
pub struct Neighbour {
    pub namespace: String,
    pub name: String,
    /// The fingerprint of its uid.
    pub uid: u64,
    /// Such as `RayCluster/train`.
    pub owner: Option<String>,
    pub queue: String,
    /// `None` once it has started, since its queue then counts its pods.
    pub reserved: Option<Resources>,
}

pub struct Node {
    /// The fingerprint of each label.
    pub labels: Vec<u64>,
    pub taints: Vec<Taint>,
    pub created: Option<Timestamp>,
    pub allocatable: Resources,
}

pub struct KueueWorkload {
    pub name: String,
    pub created: Option<Timestamp>,
    pub is_active: bool,
    pub queue: String,
    /// That of its LocalQueue, if Kueue has given it no reason.
    pub queue_status: Option<Arc<Status>>,
    /// Why its ClusterQueue is inactive.
    pub queue_fault: Option<String>,
    /// The keys that its owner's own templates select nodes by. Kueue adds those of the flavors.
    pub selector_keys: BTreeSet<String>,
    pub status: Status,
}

impl ObjectState {
    /// For an AppWrapper or a Job.
    pub fn read(kind: &'static str, object: &Object) -> Self {
        #[derive(Default, serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            suspend: Option<bool>,
            entrypoint_num_cpus: Option<f64>,
            entrypoint_num_gpus: Option<f64>,
            entrypoint_resources: Option<String>,
        }
        let spec: Spec = part(&object.spec).unwrap_or_default();
        let mut entrypoint_asks = amounts_in(&spec.entrypoint_resources.unwrap_or_default());
        for (name, amount) in [("CPU", spec.entrypoint_num_cpus), ("GPU", spec.entrypoint_num_gpus)] {
            entrypoint_asks.extend(amount.filter(|amount| *amount > 0.0).map(|amount| (name.to_owned(), amount)));
        }
        let metadata = &object.metadata;
        Self {
            kind,
            parent_kind: None,
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            created: metadata.creation_timestamp,
            owner: None,
            appwrapper: None,
            finalizers: metadata.is_deleting().then(|| metadata.finalizers.iter().take(8).cloned().collect()),
            kueue_queue: metadata.labels.filled(names::KUEUE_QUEUE).map(str::to_owned),
            kueue_priority_class: metadata.labels.filled(names::KUEUE_PRIORITY_CLASS).map(str::to_owned),
            deleted: metadata.deletion_timestamp,
            is_suspended: spec.suspend == Some(true),
            entrypoint_asks,
            ray_nodes: None,
            delegate: None,
            selected_cluster: None,
            has_submitter_job: false,
            workers: HashMap::new(),
            status: part(&object.status).unwrap_or_default(),
        }
    }

    pub fn of_parent(kind: ParentKind, object: Object) -> Self {
        let mut state = Self { parent_kind: Some(kind), ..Self::read(kind.as_str(), &object) };
        let Parent { owner, appwrapper, .. } = Parent::new(kind, object.metadata.clone(), &[]);
        (state.owner, state.appwrapper) = (owner, appwrapper);
        if kind == ParentKind::CLUSTER {
            state.ray_nodes = RayNodes::read(&object);
        }
        let Ok(RayObject { spec, .. }) = RayObject::new(kind, object) else { return state };
        // A suspended RayCronJob only makes no more jobs, and its template says nothing of itself.
        state.is_suspended |= !kind.is_periodic() && spec.is_suspended();
        state.delegate = spec.delegate().map(as_name);
        state.selected_cluster = spec.cluster_selector.filled(names::RAY_CLUSTER).map(as_name);
        state.has_submitter_job = kind == ParentKind::JOB && matches!(&*spec.submission_mode, "" | "K8sJobMode");
        for template in ClusterSpec::expected(&spec, false).templates.iter().flatten() {
            if template.role == Role::Worker {
                let counts = WorkerCounts { at_start: template.pods, fewest: template.fewest, made: template.made };
                state.workers.insert(fingerprint(&*template.group), counts);
            }
        }
        state
    }

    /// Such as `RayJob/train`.
    pub fn title(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }

    pub fn is_declared(&self) -> bool {
        self.parent_kind.is_some_and(|kind| !kind.is_rays())
    }

    pub fn is(&self, kind: ParentKind) -> bool {
        self.parent_kind == Some(kind)
    }
}

impl Cluster {
    pub fn stored(&self) -> Option<&ObjectState> {
        self.object.found()
    }

    /// Its heads and workers that have neither finished nor been deleted.
    pub fn live_nodes(&self) -> impl Iterator<Item = &PodState> + Clone {
        self.pods.iter().filter(|pod| pod.role.is_node() && pod.is_live())
    }
}

impl Neighbour {
    /// `None` if it holds nothing.
    pub fn of(group: PodGroup) -> Option<Self> {
        let PodGroup { namespace, name, uid, owners, status, fields, .. } = group;
        let is_done = matches!(&*status.phase, "Completed" | "Succeeded");
        (status.is_enqueued && !is_done).then(|| Self {
            namespace,
            name,
            uid: fingerprint(&uid),
            owner: owners.iter().flatten().next().map(|owner| format!("{}/{}", owner.kind.as_str(), owner.name)),
            queue: fields.queue_name().to_owned(),
            reserved: (!status.has_started).then_some(fields.size.resources),
        })
    }

    pub fn has_started(&self) -> bool {
        self.reserved.is_none()
    }
}

impl Node {
    pub fn read(core::Node { metadata, spec, status }: core::Node) -> Self {
        let amounts = status.and_then(|status| status.allocatable).into_iter().flatten();
        Self {
            labels: metadata.labels.iter().flatten().map(fingerprint).collect(),
            created: metadata.creation_timestamp.map(|time| time.0),
            taints: spec.and_then(|spec| spec.taints).unwrap_or_default(),
            allocatable: amounts.map(|(name, amount)| (name, amount.0.parse().unwrap_or_default())).collect(),
        }
    }
}

impl KueueWorkload {
    /// Whether Kueue has neither given it quota nor said why not.
    pub fn is_in_line(&self) -> bool {
        let conditions = &self.status.conditions;
        let refusal = conditions.get("QuotaReserved", "False").filter(|refusal| refusal.reason != "PendingEvaluation");
        !conditions.holds("QuotaReserved") && refusal.is_none_or(|refusal| refusal.message.is_empty())
    }

    /// Kueue names the ClusterQueue of a Workload that it has not admitted only in words.
    pub fn inactive_queue(&self) -> Option<&str> {
        let said = self.status.conditions.message("QuotaReserved", "False")?;
        said.strip_prefix("ClusterQueue ")?.strip_suffix(" is inactive").filter(|name| syntax::is_object_name(name))
    }

    pub fn read(object: &Object) -> Self {
        let spec: Value = part(&object.spec).unwrap_or_default();
        let pod_sets = spec.get("podSets").and_then(Value::as_array).into_iter().flatten();
        let selectors = pod_sets.filter_map(|pods| pods.pointer("/template/spec/nodeSelector")?.as_object());
        Self {
            name: object.metadata.name.clone(),
            created: object.metadata.creation_timestamp,
            is_active: spec.get("active") != Some(&Value::Bool(false)),
            queue: as_name(spec.get("queueName").and_then(Value::as_str).unwrap_or_default()),
            queue_status: None,
            queue_fault: None,
            selector_keys: selectors.flat_map(|selector| selector.keys()).take(64).map(|key| as_name(key)).collect(),
            status: part(&object.status).unwrap_or_default(),
        }
    }
}

impl Snapshot {
    /// The Ray objects, nearest first.
    pub fn objects(&self) -> impl DoubleEndedIterator<Item = &ObjectState> {
        self.clusters.iter().filter_map(Cluster::stored).chain(&self.owners)
    }

    /// The RayJob or the RayService.
    pub fn owner(&self) -> Option<&ObjectState> {
        self.owners.first().filter(|owner| owner.parent_kind.is_some_and(|kind| !kind.is_periodic()))
    }

    pub fn pods(&self) -> impl Iterator<Item = &PodState> {
        self.clusters.iter().flat_map(|cluster| &cluster.pods).chain(&self.submitters)
    }

    pub fn events_of(&self, uid: &str) -> impl Iterator<Item = &Event> + use<'_> {
        self.events.get(uid).into_iter().flatten()
    }

    pub fn latest_event(&self, uid: &str, is_wanted: impl Fn(&Event) -> bool) -> Option<&Event> {
        self.events_of(uid).filter(|event| is_wanted(event)).max_by_key(|event| event.last_seen)
    }

    /// On any of the Ray objects.
    pub fn latest_object_event(&self, is_wanted: impl Fn(&Event) -> bool) -> Option<&Event> {
        let all = self.objects().flat_map(|object| self.events_of(&object.uid));
        all.filter(|event| is_wanted(event)).max_by_key(|event| event.last_seen)
    }

    /// Whether a pod that waits now was there when this was last said. A PodGroup keeps the events of its earlier waits.
    pub fn is_of_present_wait(&self, event: &Event) -> bool {
        self.pods().any(|pod| pod.needs_node() && event.is_since(pod.created))
    }

    /// What its scheduler last said of a pod.
    pub fn complaint_of<'a>(&'a self, pod: &'a PodState) -> Option<&'a str> {
        let is_complaint = |event: &Event| {
            matches!(&*event.reason, "FailedScheduling" | "Unschedulable")
                && !event.message.starts_with("Failed to schedule pod")
        };
        let from_event = || Some(&*self.latest_event(&pod.uid, is_complaint)?.message);
        pod.status.conditions.message("PodScheduled", "False").or_else(from_event)
    }

    /// Of the newer cluster.
    pub fn ray_nodes(&self) -> Option<&RayNodes> {
        self.clusters.first()?.stored()?.ray_nodes.as_ref()
    }

    pub fn has_no_dashboard(&self) -> bool {
        self.ray_nodes().is_some_and(|nodes| nodes.has_no_dashboard)
    }

    pub fn audience(&self) -> Audience<'_> {
        // A RayJob's selected cluster has templates of its own.
        let owner = self.owner().filter(|owner| {
            owner.selected_cluster.is_none() || self.clusters.iter().all(|cluster| cluster.stored().is_none())
        });
        Audience {
            namespace: &self.namespace,
            kind: owner.or(self.objects().next()).and_then(|object| object.parent_kind),
        }
    }
}

pub fn amount_in(resources: &Resources, name: &str) -> Quantity {
    resources.get(name).copied().unwrap_or_default()
}
