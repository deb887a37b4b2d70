//! Why a workload waits. A rule gives a `Cause` with its facts, and this file has the words for it.

use serde::{Serialize, Serializer};
use serde_json::json;

use super::snapshot::AdmissionCheck;
use crate::model::{Quantity, QueueFault, Resources, Scheduler, requests::spell};

/// The documented `reason`, which scripts read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    Kueue,
    Suspended,
    Gated,
    GroupMissing,
    QueueMissing,
    QueueClosed,
    QueueNotLeaf,
    QueueQuota,
    ClusterFull,
    NoNodeFits,
    MembersMissing,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error("{object} is suspended")]
    Suspended { object: String },
    #[error("{object} is suspended, and Kueue has made no Workload for it in the queue {queue}")]
    NoWorkload { object: String, queue: String },
    #[error("{object} is suspended and is in Kueue's queue {queue}, but its Workload could not be read")]
    WorkloadUnread { object: String, queue: String },
    #[error("Kueue has not admitted the Workload {workload}: it is deactivated")]
    Deactivated { workload: String },
    #[error("Kueue has not admitted the Workload {workload}: it waits for the admission check {}", [&*check.name, &check.message].join(" ").trim_end())]
    AdmissionCheck { workload: String, check: AdmissionCheck },
    #[error("Kueue has not admitted the Workload {workload}: {}", said.as_deref().unwrap_or("it gives no reason yet"))]
    Unadmitted { workload: String, said: Option<String> },
    /// `pod` is `None` for the pod that is being explained.
    #[error("{} is held by the scheduling gates {}", or(pod.as_ref().map(|name| format!("Pod/{name}")), "it"), gates.join(", "))]
    Gated { pod: Option<String>, gates: Vec<String>, by_kueue: bool },

    #[error("it has no pod yet, and nothing says why")]
    NoPod,
    #[error("its operator cannot create the pods: {said}")]
    PodsRefused { said: String },
    #[error(
        "the gang has {has} of the {needs} pods{} that it waits for{}",
        after(" of the task ", task),
        after("; its operator says: ", said)
    )]
    MembersMissing { has: usize, needs: u32, task: Option<String>, said: Option<String>, some_lack_tasks: bool },
    #[error("it names no PodGroup")]
    NoGroupNamed(Scheduler),
    #[error("its PodGroup {name} does not exist in its namespace")]
    GroupMissing { name: String, is_ours: bool },
    #[error(
        "its PodGroup {name} does not exist in its namespace, and whether its queue is the cause could not be checked"
    )]
    GroupOrQueueMissing { name: String },

    #[error(transparent)]
    Queue(QueueFault),
    #[error("its queue could not be read, and raystamp has lately said \"{said}\"")]
    QueueUnread { said: String },
    #[error("the queue {queue} is short of {}: {asker} needs {}, and {} of the queue's {} is in use", lack.resource, lack.spell(lack.needs), lack.spell(lack.used), lack.spell(lack.limit))]
    OverCapability { queue: String, asker: Asker, lack: Lack },
    #[error("the queue {queue} has too little room left: {shortage}")]
    QueueReserved { queue: String, shortage: Shortage },
    #[error("{} counts the namespace's quota too: {said}", scheduler.name())]
    NamespaceQuota { scheduler: Scheduler, said: String },
    #[error("either its queue's capability or the nodes have too little room, and the queue could not be read: {0}")]
    QueueOrNodesFull(Shortage),

    #[error("the cluster is too small: {0}")]
    ClusterTooSmall(Shortage),
    #[error("the cluster is too small or too busy: {0}")]
    ClusterBusy(Shortage),
    #[error("the cluster is full: the pod needs {} {}, and its queue uses {} of the nodes' {}", .0.resource, .0.spell(.0.needs), .0.spell(.0.used), .0.spell(.0.limit))]
    QueueFillsNodes(Lack),
    #[error("the nodes are too few or too busy: {0}")]
    NodesBusy(NoRoom),
    #[error("{0}; there is no telling whether the nodes that it may use are busy or all too small")]
    NodesBusyOrSmall(NoRoom),
    #[error("Pod/{pod} fits no node: {misfit}")]
    NoNodeFits { pod: String, misfit: Misfit },

    #[error("{stage}, and the evidence doesn't say why")]
    Unknown { stage: Stage, has_quotes: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Asker {
    #[error("the pod")]
    Pod,
    #[error("the gang")]
    Gang,
}

/// What is needed of one resource, beside what is used of a limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Lack {
    pub resource: String,
    pub needs: Quantity,
    pub used: Quantity,
    pub limit: Quantity,
}

/// What a gang that is not let into its queue is short of.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Shortage {
    #[error("the gang needs {resource} {}{}", spell(resource, *needs), or(nodes.map(|all| format!(", and the nodes have {} in all", spell(resource, all))), ""))]
    Of { resource: String, needs: Quantity, nodes: Option<Quantity> },
    #[error("{} says \"{said}\"", scheduler.name())]
    Quoted { scheduler: Scheduler, said: String },
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("Pod/{pod} asks for {}, which no node has free ({said})", amounts(asks))]
pub struct NoRoom {
    pub pod: String,
    pub asks: Resources,
    pub said: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Misfit {
    #[error("{0}")]
    Quoted(String),
    #[error("its nodeSelector, or a taint or a cordon, rules out every node")]
    NoNodeIsOpen,
    #[error("it asks for {resource} {}, and the largest node that is open to it has {}", spell(resource, *needs), spell(resource, *largest))]
    TooLarge { resource: String, needs: Quantity, largest: Quantity },
    #[error("no node that is open to it has all that it asks for")]
    NoNodeHasAll,
}

/// How far a pod is known to have got.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Stage {
    #[error("its scheduler has not scheduled it")]
    Unscheduled,
    #[error("its PodGroup could not be read")]
    GroupUnread,
    #[error("{} has not let the group into its queue", .0.name())]
    NotEnqueued(Scheduler),
    #[error("the group is in its queue, but its pods are not scheduled")]
    Enqueued,
    #[error("the gang runs without this pod")]
    GangRuns,
}

impl Cause {
    pub fn reason(&self) -> WaitReason {
        self.reason_and_fix().0
    }

    pub fn fix(&self) -> String {
        let fix = self.reason_and_fix().1;
        if let Self::NoGroupNamed(scheduler) = self {
            format!("{fix}, and check that {}'s controller runs", scheduler.name())
        } else {
            fix.to_owned()
        }
    }

    fn reason_and_fix(&self) -> (WaitReason, &'static str) {
        use WaitReason::*;
        match self {
            Self::Suspended { .. } => (Suspended, "set suspend to false in its spec"),
            Self::NoWorkload { .. } => {
                (Suspended, "check that Kueue runs and manages this kind, or else set suspend to false")
            }
            Self::WorkloadUnread { .. } => {
                (Unknown, "ask someone who may read Workloads to run this, or see the object's events")
            }
            Self::Deactivated { .. } => (Kueue, "set spec.active to true on the Workload"),
            Self::AdmissionCheck { .. } => (Kueue, "wait for that check, or fix its controller"),
            Self::Unadmitted { .. } => {
                (Kueue, "wait for quota, or have the queue that the Workload names created, resumed or given more")
            }
            Self::Gated { by_kueue: true, .. } => {
                (Kueue, "Kueue lifts its gates once it has admitted the workload; never remove them by hand")
            }
            Self::Gated { .. } => (Gated, "have whatever set the gates lift them"),
            Self::NoPod => (Unknown, "check that KubeRay runs and watches this namespace, and read its log"),
            Self::MembersMissing { some_lack_tasks: true, .. } => {
                (MembersMissing, "some pods lack their task: run raystamp audit --fix")
            }
            Self::PodsRefused { .. } | Self::MembersMissing { .. } => (
                MembersMissing,
                "remove what stops the operator from creating the pods, such as a ResourceQuota, or lower the gang's minimum",
            ),
            Self::NoGroupNamed(_) => (Unknown, "delete the pod so that its replacement is stamped"),
            Self::GroupMissing { is_ours: true, .. } => (
                GroupMissing,
                "raystamp makes this group: check that it runs and enforces, and see the cluster's PodGroupFailed events",
            ),
            Self::GroupMissing { .. } => {
                (GroupMissing, "create the group there, or remove the name from the pod template")
            }
            Self::GroupOrQueueMissing { .. } => (Unknown, "ask someone who may read policies and queues to run this"),
            Self::Queue(QueueFault::Misnamed | QueueFault::Missing(_) | QueueFault::Orphan(..)) => {
                (QueueMissing, "create the Queue, or name one that exists")
            }
            Self::Queue(QueueFault::NotOpen(..)) => (QueueClosed, "open the Queue, or name another"),
            Self::Queue(QueueFault::NotLeaf(_)) => (QueueNotLeaf, "name a queue that has no children"),
            Self::QueueUnread { .. } | Self::QueueOrNodesFull(_) => {
                (Unknown, "ask someone who may read queues and nodes to run this")
            }
            Self::OverCapability { lack, .. } if lack.needs > lack.limit => {
                (QueueQuota, "raise the queue's capability, or use another queue")
            }
            Self::OverCapability { .. } | Self::QueueReserved { .. } => {
                (QueueQuota, "raise the queue's capability, wait for its other work to end, or use another queue")
            }
            Self::NamespaceQuota { .. } => (QueueQuota, "raise the namespace's ResourceQuota"),
            Self::ClusterTooSmall(_) => (ClusterFull, "add nodes, or make the workload smaller"),
            Self::ClusterBusy(_) | Self::QueueFillsNodes(_) | Self::NodesBusy(_) => {
                (ClusterFull, "add nodes, free some by ending other work, or make the workload smaller")
            }
            Self::NodesBusyOrSmall(_) => (Unknown, "compare the pod's requests with the size of those nodes"),
            Self::NoNodeFits { .. } => {
                (NoNodeFits, "change the pod's requests, selectors or tolerations, or add a node that suits it")
            }
            Self::Unknown { has_quotes: true, .. } => {
                (Unknown, "read the evidence below, and then the scheduler's log")
            }
            Self::Unknown { .. } => (Unknown, "check that its scheduler runs, and read that scheduler's log"),
        }
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([
            ("reason", json!(self.reason())),
            ("cause", json!(self.to_string())),
            ("fix", json!(self.fix())),
        ])
    }
}

impl Lack {
    fn spell(&self, amount: Quantity) -> String {
        spell(&self.resource, amount)
    }
}

fn amounts(resources: &Resources) -> String {
    let each: Vec<String> = resources.iter().map(|(name, amount)| format!("{name} {}", spell(name, *amount))).collect();
    if each.is_empty() { "room".to_owned() } else { each.join(", ") }
}

fn or(text: Option<String>, otherwise: &str) -> String {
    text.unwrap_or_else(|| otherwise.to_owned())
}

fn after(lead: &str, text: &Option<String>) -> String {
    or(text.as_ref().map(|text| format!("{lead}{text}")), "")
}
