//! Why a workload doesn't run. A rule gives a `Cause` with its facts, and this file has the words for it.

use super::errors::{LastError, Message};
use super::status::{AdmissionCheck, Application};
use super::{EventKind, Summary, logs::LogName, ray_nodes::RayAmounts};
use crate::model::{Lack, Quantity, QueueFault, Resources, Scheduler, requests::spell};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    // Before there are pods.
    #[error("KubeRay has refused {object}: {said}")]
    Invalid { object: String, said: String, is_final: bool },
    #[error("{object} is suspended")]
    Suspended { object: String },
    #[error("{object} is suspended, and Kueue has made no Workload for it in the queue {queue}")]
    NoWorkload { object: String, queue: String },
    #[error("Kueue has made no Workload for {object}, {} the WorkloadPriorityClass {class} does not exist", if *is_sure { "since" } else { "most likely since" })]
    PriorityClassMissing { object: String, class: String, is_sure: bool },
    #[error("{object} is suspended and is in Kueue's queue {queue}, but its Workload could not be read")]
    WorkloadUnread { object: String, queue: String },
    #[error("Kueue has not started {object} (Workload {workload}): {hold}")]
    Kueue { object: String, workload: String, hold: KueueHold },
    #[error("{object} has not made its Ray object: it is in the phase {phase}{}", after(": ", said))]
    Wrapped { object: String, phase: String, said: Option<String> },
    #[error("its clusterSelector names the RayCluster {name}, which does not exist in its namespace")]
    ClusterMissing { name: String },
    #[error("{what} cannot be created, since the admission webhook {webhook} cannot be reached")]
    WebhookDown { what: &'static str, webhook: String },
    #[error("its operator cannot create {what}: {said}")]
    Refused { what: &'static str, said: String },
    #[error("the submitter cannot be created: {said}")]
    SubmitterRefused { said: String },
    #[error("{object} is being deleted, and {wait}")]
    Deleting { object: String, wait: Finalizing },

    // Before a pod has a node.
    #[error("Pod/{pod} is held by the scheduling gates {}", gates.join(", "))]
    Gated { pod: String, gates: Vec<String>, by_kueue: bool },
    #[error("the gang has {has} of the {needs} pods{} that it waits for{}", after(" of the task ", task), after("; Pod/", &outsider.as_ref().map(|pod| format!("{pod} is outside it"))))]
    MembersMissing { has: u32, needs: u32, task: Option<String>, outsider: Option<String>, some_lack_tasks: bool },
    #[error("it names no PodGroup{}", after(": ", said))]
    NoGroupNamed { scheduler: Scheduler, said: Option<String> },
    #[error("its PodGroup {name} does not exist in its namespace{}", after(": ", said))]
    GroupMissing { name: String, is_ours: bool, said: Option<String> },
    #[error(
        "its PodGroup {name} does not exist in its namespace, and whether its queue is the cause could not be checked"
    )]
    GroupOrQueueMissing { name: String },
    #[error(transparent)]
    Queue(QueueFault),
    #[error("the queue {queue} is short of {}: {asker} needs {}, and {} of the queue's {} is in use{holders}", lack.resource, spell(&lack.resource, lack.needs), spell(&lack.resource, lack.used), spell(&lack.resource, lack.limit))]
    OverCapability { queue: String, asker: Asker, lack: Lack, holders: Holders, limit: QueueLimit },
    #[error("the queue {queue} has too little room: {shortage}{holders}")]
    QueueFull { queue: String, shortage: Shortage, holders: Holders, limit: QueueLimit },
    #[error("the queue {queue} cannot get {resource} {}, since the nodes' {resource} is guaranteed to other queues{}", spell(resource, *needs), after(": ", others))]
    Guaranteed { queue: String, resource: String, needs: Quantity, others: Option<String> },
    #[error("{} counts the namespace's quota too: {said}", scheduler.name())]
    NamespaceQuota { scheduler: Scheduler, said: String },
    #[error("either its queue or the nodes have too little room, and not all of them could be read: {0}")]
    QueueOrNodesFull(Shortage),
    #[error("the cluster is too small: {0}")]
    ClusterTooSmall(Shortage),
    #[error("the cluster is too small or too busy: {0}")]
    ClusterBusy(Shortage),
    #[error("the nodes are too few or too busy: {0}")]
    NodesBusy(NoRoom),
    #[error("{0}; it is not known whether the nodes that it may use are busy or too small")]
    NodesBusyOrSmall(NoRoom),
    #[error("Pod/{pod} fits no node: {misfit}")]
    NoNodeFits { pod: String, misfit: Misfit },
    #[error("no device that matches the claims of Pod/{pod} is free ({said})")]
    DevicesBusy { pod: String, said: String },
    #[error("no GPU has as much memory free as Pod/{pod} asks for in gpu-memory ({said})")]
    NoGpuMemory { pod: String, said: String },
    #[error("no part of the gang's topology has room for it: {said}")]
    TopologyFull { said: String },
    #[error("the gang names a Topology that is not there: {said}")]
    TopologyMissing { said: String },
    #[error("a node is being added for Pod/{pod}: {said}")]
    ScalingUp { pod: String, said: String },
    #[error("the node autoscaler cannot add a node for Pod/{pod}: {said}")]
    ScaleUpRefused { pod: String, said: String },
    #[error("Pod/{pod} has waited for over ten minutes for a new node, and none has joined: {said}")]
    NodeNeverJoins { pod: String, said: String },

    // On its node.
    #[error("Pod/{pod} cannot get a volume: {said}")]
    Volume { pod: String, said: String },
    #[error("{place} cannot pull its image {image}{}", after(": ", said))]
    Image { place: Place, image: String, said: Option<String> },
    #[error("{object} cannot start: {said}")]
    Config { object: String, said: String },
    #[error("{place} was killed when it ran out of memory{}", limit.as_ref().map_or(String::new(), |limit| format!(", at its limit of {limit}")))]
    OutOfMemory { place: Place, limit: Option<String> },
    #[error("{}{place} exited with the code {code}{}{}", first(&said.error), meaning_of(*code), if said.error.is_none() { after(": ", &said.filled()) } else { String::new() })]
    Crash { place: Place, code: i32, said: Message, log: Option<LogName>, is_gone: bool },
    #[error("{error}; so {place} cannot join its head")]
    VersionMismatch { place: Place, error: LastError },
    #[error("its workers keep dying, and KubeRay deletes each with its log. The last one seen: {}", last.cause)]
    WorkersKeepDying { last: Summary },
    #[error("{}{fate}", how.as_ref().map_or("its head was lost: that pod was deleted or its node went away".to_owned(), |how| format!("its head was lost: {}", how.cause)))]
    HeadLost { how: Option<Summary>, fate: JobFate },
    #[error("its scheduler stopped the whole gang, since that stayed below its minimum")]
    GangStopped,
    #[error("{place} could not be started: {said}")]
    StartFailed { place: Place, said: String },
    #[error("{place} {}: {probe}", if *is_killed { "is killed again and again by its probe" } else { "runs, but is not ready" })]
    NotReady { place: Place, probe: String, is_killed: bool },
    #[error("Pod/{pod} {eviction}")]
    Evicted { pod: String, eviction: Eviction },
    #[error("{place} cannot reach a head at {address}")]
    WrongHead { place: Place, address: String },
    #[error("Pod/{pod} still waits in its init container {container}, although the head is ready")]
    HeadUnreached { pod: String, container: String },

    // The work itself.
    #[error("{}{object} has failed{}{}{}", first(error), after(" with ", why), how_it_ended(said, error, *signal), after(". Before that, ", &root.as_ref().map(|root| root.cause.clone())))]
    JobFailed {
        object: String,
        why: Option<String>,
        said: Option<String>,
        error: Option<LastError>,
        /// The exit code of an entrypoint that a signal killed.
        signal: Option<i32>,
        /// The command that shows its log.
        log: Option<String>,
        root: Option<Summary>,
    },
    #[error("Ray cannot place {demand}: {lack}")]
    RayResources { demand: Demand, lack: RayLack },
    #[error("{error}. The job goes on, and Ray may try that work again")]
    TasksKilled { error: LastError },
    #[error("Ray's worker processes die as they start{}", after(": ", said))]
    ProcessesDieAtStart { said: Option<String> },
    #[error(
        "Ray's worker processes keep dying, {count} times in the last few minutes{}",
        after(". Its log says: ", said)
    )]
    ProcessesKeepDying { count: usize, said: Option<String> },
    #[error("the head's dashboard is turned off, and KubeRay runs jobs and Serve applications through it")]
    NoDashboard,
    #[error("{}the Serve application {} is {}{}{}", first(&application.message.error), application.name, application.status, if application.message.error.is_none() { after(": ", &application.message.filled()) } else { String::new() }, old.as_ref().map_or(String::new(), |old| format!(". That is on the new cluster, and RayCluster/{old} is still the active one")))]
    ServeFailed { application: Application, old: Option<String> },
    #[error("the Ray cluster has too little {resource} for the Serve application {}: {}", application.name, application.message.text)]
    ServeUnscheduled { application: Application, resource: String, lack: RayLack },
    #[error("its upgrade waits, since RayCluster/{old} keeps its resources until the new cluster is ready, and {}", root.cause)]
    Upgrading { old: String, root: Summary },
    #[error("KubeRay cannot deploy its Serve applications: {said}")]
    ServeRefused { said: String },
    #[error("it was not ready in time, and KubeRay has stopped waiting: {said}")]
    ServeTimedOut { said: String },

    /// What raystamp's leader or the pod itself said earlier, in an event.
    #[error("{}", .0.cause)]
    Reported(Summary),
    #[error("{stage}{}", likely.as_ref().map_or(", and nothing says why".to_owned(), |said| format!("; the likely cause: {said}")))]
    Unknown { stage: Stage, likely: Option<String> },
    #[error("its {what} could not be read{}", after(", and KubeRay says: ", said))]
    Unread { what: &'static str, said: Option<String> },
}

impl Cause {
    /// The event that tells of it.
    pub fn event_kind(&self) -> EventKind {
        match self {
            Self::JobFailed { .. }
            | Self::ServeFailed { .. }
            | Self::ServeRefused { .. }
            | Self::ServeTimedOut { .. }
            | Self::GangStopped
            | Self::Evicted { eviction: Eviction::ShortGang, .. } => EventKind::WorkloadFailed,
            Self::Crash { .. }
            | Self::OutOfMemory { .. }
            | Self::NotReady { is_killed: true, .. }
            | Self::Evicted { .. }
            | Self::WorkersKeepDying { .. }
            | Self::HeadLost { .. }
            | Self::Reported(_) => EventKind::PodDied,
            _ => EventKind::NotStarting,
        }
    }

    pub fn error(&self) -> Option<&LastError> {
        match self {
            Self::Crash { said, .. } => said.error.as_deref(),
            Self::JobFailed { error, .. } => error.as_ref(),
            Self::ServeFailed { application, .. } => application.message.error.as_deref(),
            _ => None,
        }
    }

    /// The pod that the nodes have no place for.
    pub fn unplaced_pod(&self) -> Option<&str> {
        match self {
            Self::NoNodeFits { pod, .. } | Self::DevicesBusy { pod, .. } | Self::ScalingUp { pod, .. } => Some(pod),
            Self::NodesBusy(no_room) | Self::NodesBusyOrSmall(no_room) => Some(&no_room.pod),
            _ => None,
        }
    }

    /// Whether no worker that is starting can end it.
    pub fn outlasts_new_workers(&self) -> bool {
        matches!(self, Self::TasksKilled { .. } | Self::ProcessesDieAtStart { .. } | Self::ProcessesKeepDying { .. })
            || matches!(self, Self::RayResources { lack, .. } if !lack.may_pass())
    }

    pub fn lacks_probe_command(&self) -> bool {
        let signs = ["command not found", ": not found", "executable file not found"];
        matches!(self, Self::NotReady { probe, .. } if signs.iter().any(|sign| probe.contains(sign)))
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{} of Pod/{pod}", if container.is_empty() { "Ray's container".to_owned() } else { format!("the container {container}") })]
pub struct Place {
    pub pod: String,
    /// Empty for Ray's own, in a pod that is gone.
    pub container: String,
}

/// What became of the job that ran when its head was lost.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum JobFate {
    #[error("")]
    Unknown,
    #[error(". The running job was lost with it")]
    Lost,
    #[error(". The job began again from the start")]
    BeganAgain,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{what} ({})", asks.iter().map(|(name, amount)| format!("{name} {amount}")).collect::<Vec<_>>().join(", "))]
pub struct Demand {
    pub what: String,
    pub asks: RayAmounts,
}

/// Why a Ray cluster has no room for a demand.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RayLack {
    #[error("no worker group has {0}")]
    NoGroupHas(String),
    #[error("no pod of the cluster has more {1} than {0}")]
    TooLarge(f64, String),
    #[error("no worker group has all of that in one pod")]
    NoGroupHasAll,
    #[error("no free worker has the labels {0}")]
    Labels(String),
    #[error("the worker group {0} would suit it, and may have no pod")]
    NoReplicas(String),
    #[error("the worker group {group} has too little room, even at its maxReplicas of {max}")]
    AtMost { group: String, max: i64 },
    /// With no `group`, only the head suits it.
    #[error("{} has too little room{}", group.as_ref().map_or("only the head would suit it, and that".to_owned(), |group| format!("the worker group {group}")), if *is_autoscaled { "" } else { ", and autoscaling is off" })]
    Fixed { group: Option<String>, is_autoscaled: bool },
    #[error("no worker offers that, or each that does is busy")]
    Unclear,
}

impl RayLack {
    /// Whether it ends once other work has.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::AtMost { .. } | Self::Fixed { .. } | Self::Labels(_) | Self::Unclear)
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum KueueHold {
    #[error(
        "it is deactivated{}{}",
        after(": ", said),
        after(". The most common reason for its evictions was ", evicted_for)
    )]
    Deactivated { said: Option<String>, evicted_for: Option<String> },
    #[error("it waits for the admission check {}", [&*.0.name, &.0.message].join(": ").trim_end_matches(": "))]
    Check(AdmissionCheck),
    #[error("it was evicted for {why}: {said}{}", after(". Now: ", now))]
    Evicted { why: String, said: String, now: Option<String> },
    #[error("it could not be started: {0}")]
    FailedToStart(String),
    #[error("it is admitted, but Kueue has not resumed it")]
    NotResumed,
    #[error("{0}")]
    Unadmitted(String),
    /// With the workloads that wait there, and those that run.
    #[error("it waits for its turn in the queue {queue}{}", counts.map_or(String::new(), |(pending, admitted)| format!(", which has {pending} pending and {admitted} admitted")))]
    InLine { queue: String, counts: Option<(u32, u32)> },
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Finalizing {
    #[error("its finalizer waits for the Redis cleanup Job{}", after(": ", .0))]
    RedisCleanup(Option<String>),
    #[error("its finalizer {0} waits for KubeRay")]
    KubeRay(String),
    #[error("it waits for its pods and other dependents to go")]
    Dependents,
    #[error("the finalizer {0} holds it")]
    Other(String),
    #[error("nothing holds it")]
    Nothing,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Eviction {
    #[error("was evicted by its node: {0}")]
    ByKubelet(String),
    #[error("was rejected by its node: {0}")]
    Rejected(String),
    /// A scheduler's own message may name a workload of another namespace.
    #[error("was preempted by its scheduler, for other work")]
    Preempted,
    #[error("was evicted by its scheduler, since its gang stayed below its minimum")]
    ShortGang,
    #[error("was evicted through the API, as when a node is drained or scaled down")]
    Drained,
    #[error("has lost its node{}", after(": ", .0))]
    NodeLost(Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Asker {
    #[error("the pod")]
    Pod,
    #[error("the gang")]
    Gang,
}

/// Which of a queue's settings is too low.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum QueueLimit {
    #[error("capability")]
    Capability,
    #[error("limit")]
    Limit,
    #[error("quota")]
    NonPreemptibleQuota,
}

/// Who has a queue's room.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holders {
    pub named: Vec<String>,
    pub unnamed: usize,
    /// One of them that has no running pod, so that waiting may not help.
    pub idle: Option<String>,
}

impl std::fmt::Display for Holders {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let others = (self.unnamed > 0).then(|| format!("{} other gang(s)", self.unnamed));
        let all: Vec<String> = self.named.iter().cloned().chain(others).collect();
        if all.is_empty() { Ok(()) } else { write!(formatter, "; it is held by {}", all.join(", ")) }
    }
}

/// What a gang that is not let into its queue is short of.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Shortage {
    #[error("the gang needs {resource} {}{}", spell(resource, *needs), after(", and the nodes have ", &nodes.map(|all| spell(resource, all) + " in all")))]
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
    #[error("its nodeSelector matches no node")]
    NoNodeSelected,
    #[error("Kueue gave it a ResourceFlavor with the label {0}, which no node has")]
    FlavorLabel(String),
    #[error("it does not tolerate {} of the nodes that would suit it", .0.as_ref().map_or("a taint".to_owned(), |key| format!("the taint {key}")))]
    Tainted(Option<String>),
    #[error("the nodes that would suit it are cordoned, not ready or being removed")]
    NodesDown,
    #[error("it asks for {resource} {}, and {}", spell(resource, *needs), largest.map_or("no node that it may use has that much".to_owned(), |most| format!("the largest node that it may use has {}", spell(resource, most))))]
    TooLarge { resource: String, needs: Quantity, largest: Option<Quantity> },
    #[error("it asks for {0}, which no node that it may use offers")]
    NotOffered(String),
    #[error("no node that it may use has all that it asks for")]
    NoNodeHasAll,
}

/// How far a workload is known to have got.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Stage {
    #[error("it has no pod yet")]
    NoPod,
    #[error("it has no pod that raystamp selects")]
    NoSelectedPod,
    #[error("it lacks some of its pods")]
    FewPods,
    #[error("its scheduler {0} has not scheduled it")]
    Unscheduled(String),
    #[error("{} has not let the group into its queue", .0.name())]
    NotEnqueued(Scheduler),
    #[error("the group is in its queue, but its pods are not scheduled")]
    Enqueued,
    #[error("the gang runs without this pod")]
    GangRuns,
    #[error("{0}")]
    HardTopology(Box<Stage>),
    #[error("{0} workers in a row were deleted, and made again, before they had started")]
    WorkersDeleted(u32),
    #[error("Pod/{pod} is on its node, and {doing}")]
    OnNode { pod: String, doing: String },
    #[error("its cluster is ready, and the job does not run yet")]
    JobNotRunning,
    #[error("KubeRay cannot get the job's status from the Ray dashboard")]
    DashboardUnreached,
    #[error("its cluster is ready, and it does not serve yet")]
    NotServing,
    #[error("its Serve application is not deployed yet")]
    Deploying,
}

fn meaning_of(exit_code: i32) -> &'static str {
    match exit_code {
        126 => " (its command cannot be run)",
        127 => " (a command was not found)",
        134 => " (SIGABRT)",
        137 => " (SIGKILL)",
        139 => " (SIGSEGV)",
        143 => " (SIGTERM)",
        _ => "",
    }
}

fn amounts(resources: &Resources) -> String {
    let each: Vec<String> = resources.iter().map(|(name, amount)| format!("{name} {}", spell(name, *amount))).collect();
    if each.is_empty() { "room".to_owned() } else { each.join(", ") }
}

/// The line that killed it comes first.
fn first(error: &Option<impl std::fmt::Display>) -> String {
    error.as_ref().map(|error| format!("{}; ", error.to_string().trim_end_matches('.'))).unwrap_or_default()
}

fn how_it_ended(said: &Option<String>, error: &Option<LastError>, signal: Option<i32>) -> String {
    match (signal, error) {
        (Some(code), _) => format!(
            ": its entrypoint was killed, with the code {code}{}",
            meaning_of(if code < 0 { 128_i32.saturating_sub(code) } else { code })
        ),
        (None, Some(_)) => String::new(),
        (None, None) => after(": ", said),
    }
}

fn after(lead: &str, text: &Option<String>) -> String {
    text.as_ref().map(|text| format!("{lead}{text}")).unwrap_or_default()
}
