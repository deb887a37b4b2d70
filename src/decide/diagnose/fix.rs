//! The documented `reason` of each cause, and what to do about it.

use super::cause::{Eviction, Finalizing, Holders, KueueHold, Misfit, QueueLimit, RayLack, Stage};
use super::errors::{ErrorKind, LastError, Message};
use super::logs::LogName;
use super::{Cause, ReasonCode, Summary};
use crate::model::{ParentKind, QueueFault};

/// Whose objects a fix speaks of.
#[derive(Clone, Copy)]
pub struct Audience<'a> {
    pub namespace: &'a str,
    /// The kind whose spec has the pod templates.
    pub kind: Option<ParentKind>,
}

impl Audience<'_> {
    /// KubeRay replaces no pod of a RayCluster for an edit, and passes no edit of a RayJob on to its cluster.
    fn with_edit(self, fix: &str) -> String {
        match self.kind {
            Some(ParentKind::CLUSTER) => format!("{fix}. After an edit of a pod template, delete that template's pods"),
            Some(ParentKind::JOB) => format!("{fix}. For an edit to take effect, delete the RayJob and apply it again"),
            _ => fix.to_owned(),
        }
    }
}

impl Cause {
    pub fn reason(&self) -> ReasonCode {
        self.reason_and_fix(Audience { namespace: "", kind: None }).0
    }

    pub fn summary(&self, audience: Audience<'_>) -> Summary {
        let (reason, fix) = self.reason_and_fix(audience);
        Summary { reason, cause: self.to_string(), fix }
    }

    fn reason_and_fix(&self, audience: Audience<'_>) -> (ReasonCode, String) {
        use ReasonCode::*;
        let namespace = audience.namespace;
        let edit = |fix: &str| audience.with_edit(fix);
        match self {
            Self::Invalid { is_final: true, .. } => (Invalid, "correct that, then delete the object and apply it again".into()),
            Self::Invalid { .. } => (Invalid, "correct that in its spec; for another name, delete it and apply it again".into()),
            Self::Suspended { .. } => (Suspended, "set suspend to false in its spec".into()),
            Self::NoWorkload { .. } => (
                Suspended,
                "ask an administrator to check that Kueue runs and manages this kind and this namespace, and to read its log".into(),
            ),
            Self::PriorityClassMissing { .. } => {
                (Kueue, "correct the label kueue.x-k8s.io/priority-class, or ask an administrator to create that class".into())
            }
            Self::WorkloadUnread { .. } => (Unknown, "ask someone who may read Workloads to run this, or see the object's events".into()),
            Self::Kueue { hold, .. } => (Kueue, for_kueue(hold, audience)),
            Self::Wrapped { phase, .. } if phase == "Failed" => (JobFailed, "remove that cause, then delete the AppWrapper and apply it again".into()),
            Self::Wrapped { .. } => (Unknown, "check that the AppWrapper controller runs, and read its log".into()),
            Self::ClusterMissing { .. } => (ClusterMissing, "create that RayCluster, or delete the RayJob and apply it again with the right name".into()),
            Self::WebhookDown { webhook, .. } if webhook.ends_with(".raystamp.io") => {
                (WebhookDown, "have an administrator run raystamp doctor and bring raystamp back. The operator then tries again".into())
            }
            Self::WebhookDown { .. } => (WebhookDown, "have an administrator bring that webhook's server back. The operator then tries again".into()),
            Self::Refused { said, .. } => (MembersMissing, for_refusal(said, audience)),
            Self::SubmitterRefused { said } => {
                (SubmitterRefused, format!("{}. The submitter's template is spec.submitterPodTemplate", for_refusal(said, audience)))
            }
            Self::Deleting { wait, .. } => (Deleting, for_finalizer(wait)),
            Self::Gated { by_kueue: true, .. } => (Kueue, "Kueue lifts its gates once it has admitted the workload; never remove them by hand".into()),
            Self::Gated { .. } => (Gated, "ask whoever runs the controller that set the gates to remove them".into()),
            Self::MembersMissing { outsider: Some(_), .. } => {
                (MembersMissing, edit("delete that pod. If its replacement is outside too, put its template on the gang's scheduler"))
            }
            Self::MembersMissing { some_lack_tasks: true, .. } => (MembersMissing, "some pods lack their task: run raystamp audit --fix".into()),
            Self::MembersMissing { .. } => (
                MembersMissing,
                "remove what stops the operator from creating the pods, such as a ResourceQuota, or lower the gang's minimum".into(),
            ),
            Self::NoGroupNamed { said: Some(_), .. } => (Unknown, edit("correct what that message names")),
            Self::NoGroupNamed { scheduler, .. } => {
                (Unknown, format!("delete the pod so that its replacement is stamped, and check that {}'s controller runs", scheduler.name()))
            }
            Self::GroupMissing { is_ours: true, .. } => {
                (GroupMissing, "raystamp makes this group: check that it runs and enforces, and see the cluster's PodGroupFailed events".into())
            }
            Self::GroupMissing { .. } => (GroupMissing, edit("create the group there, or remove its name from the pod template")),
            Self::GroupOrQueueMissing { .. } => (Unknown, "ask someone who may read policies and queues to run this".into()),
            Self::Queue(QueueFault::Misnamed | QueueFault::Missing(_) | QueueFault::Orphan(..)) => (QueueMissing, "ask an administrator to create the Queue, or correct its name where that is set: on the workload, or in a RayPodPolicy".into()),
            Self::Queue(QueueFault::NotOpen(..)) => (QueueClosed, "ask an administrator to open the Queue".into()),
            Self::Queue(QueueFault::NotLeaf(_)) => (QueueNotLeaf, "name a queue that has no children. If a RayPodPolicy sets the queue, an administrator has to do that".into()),
            Self::OverCapability { lack, limit, holders, .. } => (QueueQuota, for_queue(*limit, lack.needs <= lack.limit, holders)),
            Self::QueueFull { limit, holders, .. } => (QueueQuota, for_queue(*limit, holders.named.len() + holders.unnamed > 0, holders)),
            Self::Guaranteed { .. } => (QueueQuota, "make the workload smaller, or ask an administrator to lower the other queues' guarantees".into()),
            Self::NamespaceQuota { .. } => (QueueQuota, "ask an administrator to raise the namespace's ResourceQuota".into()),
            Self::QueueOrNodesFull(_) | Self::Unread { .. } => (Unknown, "ask someone who may read more to run this, or save more kinds in the file".into()),
            Self::ClusterTooSmall(_) => (ClusterFull, "add nodes, or make the workload smaller".into()),
            Self::ClusterBusy(_) | Self::NodesBusy(_) => (ClusterFull, "add nodes, free some by ending other work, or make the workload smaller".into()),
            Self::NodesBusyOrSmall(_) => (Unknown, "compare the pod's requests and tolerations with those nodes".into()),
            Self::NoNodeFits { misfit: misfit @ (Misfit::NodesDown | Misfit::FlavorLabel(_)), .. } => (NoNodeFits, for_misfit(misfit).into()),
            Self::NoNodeFits { misfit, .. } => (NoNodeFits, edit(for_misfit(misfit))),
            Self::DevicesBusy { .. } => (ClusterFull, "wait for other work to free a device. If none is in use, compare the claim's class and selectors with the ResourceSlices".into()),
            Self::NoGpuMemory { .. } => (ClusterFull, edit("wait for other work to end. If that is more than one GPU has, lower the annotation gpu-memory")),
            Self::TopologyFull { .. } => (ClusterFull, "wait for room, make the gang smaller, or require a wider level of the topology".into()),
            Self::TopologyMissing { .. } => (Config, edit("correct the annotation kai.scheduler/topology, or ask an administrator to create that Topology")),
            Self::ScalingUp { .. } => (ScalingUp, "nothing is wrong: wait for the node".into()),
            Self::ScaleUpRefused { .. } => {
                (ScaleUpFailed, "ask an administrator to raise the cloud's quota or the node pool's limit, or to allow another zone or machine type".into())
            }
            Self::NodeNeverJoins { .. } => (
                ScaleUpFailed,
                "ask an administrator to see why the new nodes don't join or get ready: in Karpenter's NodeClaims, or the cluster autoscaler's status".into(),
            ),
            Self::Volume { said, .. } => (Volume, edit(for_volume(said))),
            Self::Image { said, .. } => (Image, edit(for_image(said.as_deref().unwrap_or_default()))),
            Self::Config { said, .. } if said.contains("not found") || said.contains("Missing") || said.contains("couldn't find key") || said.contains("not exist") => {
                (Config, edit("create what is missing in this namespace, or correct its name in the pod template"))
            }
            Self::Config { .. } => (Config, edit("correct what that message names in the pod template")),
            Self::OutOfMemory { place, .. } if place.container == "autoscaler" => (OutOfMemory, edit("raise the memory limit in the cluster's autoscalerOptions.resources")),
            Self::OutOfMemory { limit: Some(_), .. } => (OutOfMemory, edit("raise that container's memory limit, or have it use less")),
            Self::OutOfMemory { .. } => (OutOfMemory, edit("give that container a memory request and limit that cover what it uses")),
            Self::Crash { said: Message { error: Some(error), .. }, .. } if let Some(known) = for_error(error, audience) => known,
            Self::Crash { said, log, is_gone, .. } => {
                let read = match log {
                    _ if said.error.is_some() => "correct that error".to_owned(),
                    Some(log) if !is_gone => format!("correct what its log shows: {}", log_command(log, namespace)),
                    _ => KEEP_LAST_LINES.to_owned(),
                };
                (Crash, edit(&read))
            }
            Self::VersionMismatch { .. } => (VersionMismatch, edit(SAME_VERSIONS)),
            Self::WorkersKeepDying { last } | Self::HeadLost { how: Some(last), .. } => (last.reason, last.fix.clone()),
            Self::HeadLost { .. } => (
                Evicted,
                "find who deleted the head, and keep it off nodes that come and go. Have the job save checkpoints, and resume from them".into(),
            ),
            Self::GangStopped => (Evicted, for_eviction(&Eviction::ShortGang, audience)),
            Self::StartFailed { .. } => (Crash, edit("correct the container's command, image or mounts")),
            Self::NotReady { .. } if self.lacks_probe_command() => (NotReady, edit("use an image that has the probe's command, or give the container probes of its own")),
            Self::NotReady { place, .. } => (
                NotReady,
                edit(&format!("see why it doesn't answer: kubectl logs -n {namespace} {} -c {}. If it is only slow, give the probe more time", place.pod, place.container)),
            ),
            Self::Evicted { eviction, .. } => (Evicted, for_eviction(eviction, audience)),
            Self::HeadUnreached { pod, container } => (
                Unknown,
                format!("read why: kubectl logs -n {namespace} {pod} -c {container}. It may run another version of Ray, or DNS, NetworkPolicies or a service mesh may keep it from the head's Service"),
            ),
            Self::WrongHead { .. } => (
                NotReady,
                edit("remove any address from the group's rayStartParams or command, since KubeRay sets it. If that one is the head's, check the NetworkPolicies"),
            ),
            Self::JobFailed { root: Some(root), .. } => (root.reason, root.fix.clone()),
            Self::JobFailed { why: Some(why), .. } if why.ends_with("DeadlineExceeded") => {
                (JobFailed, "raise that deadline or remove what delayed the job, then delete the RayJob and apply it again".into())
            }
            Self::JobFailed { error: Some(error), .. } if let Some((reason, fix)) = for_error(error, audience) => {
                // The cluster of a job with a clusterSelector is edited by itself.
                let has_own_cluster = audience.kind == Some(ParentKind::JOB);
                (reason, if has_own_cluster { fix } else { format!("{fix}. To run the job again, delete the RayJob and apply it again") })
            }
            Self::JobFailed { error, signal, log, .. } => {
                let read = log.as_ref().map_or("read the job's log, if it was kept".to_owned(), |log| format!("read its log: {log}"));
                let first = match (error.as_ref().map(|error| error.kind), signal) {
                    (_, Some(137 | -9)) => format!("that is often the kernel, when a pod is out of memory. Check the memory of the Ray pod that ran the driver, usually the head, and {read}"),
                    (Some(ErrorKind::LostNode), _) => "see the cluster's events for why that pod went. To outlive such a loss, give actors max_restarts and max_task_retries, or resume from checkpoints".to_owned(),
                    (Some(ErrorKind::Pip), _) => format!("correct pip in the runtimeEnvYAML or the task's runtime_env. For the rest, {read}"),
                    (Some(ErrorKind::PipIndex), _) => "check the index's address, the proxy and the NetworkPolicies, or put the packages in the image".to_owned(),
                    (Some(_), _) => format!("correct that error. For the rest, {read}"),
                    _ => read,
                };
                (JobFailed, format!("{first}. To run it again, delete the RayJob and apply it again"))
            }
            Self::RayResources { lack, .. } => (RayResources, for_ray_lack(lack, audience)),
            Self::TasksKilled { .. } => (OutOfMemory, edit(MORE_MEMORY)),
            Self::ProcessesDieAtStart { .. } => (Crash, "correct the runtime_env of the job or of its tasks, or the image. Then delete the RayJob and apply it again".into()),
            Self::ProcessesKeepDying { .. } => (
                Crash,
                "read the dead process's log in the Ray dashboard, and check its pod's memory. Limit max_restarts and the retries, so that such a job fails".into(),
            ),
            Self::NoDashboard => (Config, edit("remove include-dashboard from the head's rayStartParams")),
            Self::ServeFailed { .. } => (ServeFailed, "correct the application's code, or its import_path or runtime_env in serveConfigV2".into()),
            Self::ServeUnscheduled { lack: lack @ (RayLack::AtMost { .. } | RayLack::Fixed { .. }), .. } => (ClusterFull, for_ray_lack(lack, audience)),
            Self::ServeUnscheduled { resource, .. } => (ClusterFull, format!("add Ray workers that have {resource}, or ask for less of it in serveConfigV2")),
            Self::Upgrading { old, root } => (root.reason, format!("make room for both clusters: {}. Or accept downtime, and delete RayCluster/{old}", root.fix)),
            Self::ServeRefused { .. } => (ServeFailed, "correct serveConfigV2, or let KubeRay reach the head's dashboard port".into()),
            Self::ServeTimedOut { .. } => (ServeFailed, "remove what delayed it or raise ray.io/initializing-timeout, then delete the RayService and apply it again".into()),
            Self::Reported(summary) => (summary.reason, summary.fix.clone()),
            Self::Unknown { stage: Stage::Unscheduled(_), likely: Some(_) } => (Unknown, "remove what that message names. Its scheduler's log may say more".into()),
            Self::Unknown { stage, .. } => (Unknown, for_stage(stage, namespace)),
        }
    }
}

const KEEP_LAST_LINES: &str = "KubeRay deletes such a pod with its log. To get its last lines here, set terminationMessagePolicy: FallbackToLogsOnError on the container";
const SAME_VERSIONS: &str = "give the head and every worker group images with the same versions of Ray and Python";
const MORE_MEMORY: &str = "raise the memory limit of the pods that run that work, or run less of it at once by giving each task more num_cpus";

pub fn log_command(LogName { pod, container, is_previous }: &LogName, namespace: &str) -> String {
    format!("kubectl logs -n {namespace} {pod} -c {container}{}", if *is_previous { " --previous" } else { "" })
}

/// For an error of Ray's own.
fn for_error(error: &LastError, audience: Audience<'_>) -> Option<(ReasonCode, String)> {
    let (reason, fix) = match error.kind {
        ErrorKind::MemoryMonitor => (ReasonCode::OutOfMemory, MORE_MEMORY),
        ErrorKind::VersionMismatch => (ReasonCode::VersionMismatch, SAME_VERSIONS),
        ErrorKind::NoToken => (
            ReasonCode::Crash,
            "this Ray needs a token: set authOptions: {mode: token} and rayVersion in the cluster's spec",
        ),
        ErrorKind::StartParams if error.line.contains("unexpected extra argument") => (
            ReasonCode::Crash,
            r#"a shell has split a value in rayStartParams at a space, so quote it, as in resources: "'{\"TPU\": 1}'""#,
        ),
        ErrorKind::StartParams => (ReasonCode::Crash, "correct that flag in the rayStartParams of the pod's group"),
        ErrorKind::Exception | ErrorKind::Plain | ErrorKind::LostNode | ErrorKind::Pip | ErrorKind::PipIndex => {
            return None;
        }
    };
    Some((reason, audience.with_edit(fix)))
}

fn for_ray_lack(lack: &RayLack, audience: Audience<'_>) -> String {
    let fix = match lack {
        RayLack::NoGroupHas(name) => format!("add a worker group that has {name}, or don't ask for it"),
        RayLack::TooLarge(_, name) => format!("ask for less {name}, or give the pods of a worker group more"),
        RayLack::NoGroupHasAll => "add a worker group that has all of that, or ask for less".to_owned(),
        RayLack::Labels(_) => {
            "give a worker group those labels and enough replicas, or correct the label_selector".to_owned()
        }
        RayLack::NoReplicas(group) => format!("raise replicas and maxReplicas of the worker group {group}"),
        RayLack::AtMost { group, .. } => {
            format!("raise maxReplicas of the worker group {group}, or ask for less at once")
        }
        RayLack::Fixed { group: Some(group), .. } => {
            format!("raise replicas and maxReplicas of the worker group {group}, or ask for less at once")
        }
        RayLack::Fixed { group: None, .. } => "add a worker group that has that, or ask for less at once".to_owned(),
        RayLack::Unclear => {
            "compare that with what ray status shows in the head, and add such workers or correct the request"
                .to_owned()
        }
    };
    // A RayCluster takes new workers as it runs.
    if audience.kind == Some(ParentKind::JOB) { audience.with_edit(&fix) } else { fix }
}

fn for_kueue(hold: &KueueHold, audience: Audience<'_>) -> String {
    let for_message = |said: &str| {
        let says = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
        if says(&["references missing"]) {
            "ask an administrator to create what the ClusterQueue lacks"
        } else if says(&["doesn't exist", "not found"]) {
            "name a queue that exists in the label kueue.x-k8s.io/queue-name, or ask an administrator to create that one"
        } else if says(&["inactive", "stopped"]) {
            "ask an administrator to resume that queue or to fix its flavors and checks"
        } else if says(&["namespace doesn't match"]) {
            "that ClusterQueue excludes this namespace: ask an administrator to change its namespaceSelector, or which queue to use"
        } else if says(&["unavailable in ClusterQueue"]) {
            "that ClusterQueue has no quota at all for this resource: ask an administrator to add it to its resourceGroups"
        } else if says(&["insufficient unused quota"]) {
            "wait for other work in the queue to end, or ask an administrator for more quota in the ClusterQueue"
        } else if says(&["insufficient quota"]) {
            "it can never fit this queue: request less, or ask an administrator for more quota in the ClusterQueue"
        } else if says(&["taint", "affinity"]) {
            "change the pod templates or the queue, so that one of its flavors takes this workload"
        } else {
            "see the ClusterQueue's status, and Kueue's log"
        }
    };
    match hold {
        KueueHold::Deactivated { evicted_for: Some(why), .. } if why == "PodsReadyTimeout" => {
            "set spec.active to true on the Workload, and run this while its pods exist to see why they are not ready in time".into()
        }
        KueueHold::Deactivated { .. } => "remove the cause, then set spec.active to true on the Workload".into(),
        KueueHold::Check(_) => "wait for that check, or fix its controller".into(),
        KueueHold::Evicted { why, .. } if why == "PodsReadyTimeout" => {
            "Kueue will try it again. Run this while its pods exist to see why they are not ready in time, or raise waitForPodsReady's timeout".into()
        }
        KueueHold::Evicted { now: Some(said), .. } | KueueHold::Unadmitted(said) => for_message(said).into(),
        KueueHold::Evicted { why, .. } if why == "Preempted" => "Kueue admits it again when there is room. A higher priority class prevents this, if you may use one".into(),
        KueueHold::Evicted { said, .. } => for_message(said).into(),
        KueueHold::FailedToStart(_) => audience.with_edit("remove that conflict between the pod templates and the queue's flavor or checks"),
        KueueHold::InLine { .. } => "wait for the work before it. Kueue gives its reason on the first Workload that is like this one".into(),
        KueueHold::NotResumed => "ask an administrator to check that Kueue runs, and to read its log".into(),
    }
}

fn for_refusal(said: &str, audience: Audience<'_>) -> String {
    let fix = if said.contains("exceeded quota") {
        return "raise that ResourceQuota, or have the namespace ask for less. The operator then tries again".into();
    } else if said.contains("must specify") || said.contains("usage per") {
        "give every container the requests and limits that the namespace's ResourceQuota or LimitRange asks for"
    } else if said.contains("violates PodSecurity") || said.contains("security context constraint") {
        "give every container the securityContext that the message lists"
    } else if said.contains("cannot create resource") {
        return "give the operator that right".into();
    } else {
        "correct what that message names"
    };
    // A template that was refused has no pods to delete.
    if audience.kind == Some(ParentKind::JOB) { audience.with_edit(fix) } else { fix.into() }
}

fn for_finalizer(wait: &Finalizing) -> String {
    match wait {
        Finalizing::RedisCleanup(_) => "let that Job be created and reach Redis. Or remove the finalizer, and delete the cluster's keys from Redis yourself",
        Finalizing::KubeRay(_) => "check that KubeRay runs and watches this namespace. If it is gone for good, remove the finalizer",
        Finalizing::Dependents => "see what keeps its pods, such as a finalizer or a node that is down",
        Finalizing::Other(_) => "check the controller that set that finalizer. If it is gone for good, remove the finalizer",
        Finalizing::Nothing => "wait a moment",
    }
    .into()
}

fn for_queue(limit: QueueLimit, may_wait: bool, holders: &Holders) -> String {
    let room = match &holders.idle {
        _ if !may_wait => "make the workload smaller".to_owned(),
        Some(idle) => format!("fix or delete {idle}, which has no running pod"),
        None => "wait for its other work to end".to_owned(),
    };
    let preemptible = if limit == QueueLimit::NonPreemptibleQuota { ", make the workload preemptible" } else { "" };
    format!("{room}{preemptible}, or ask an administrator to raise the queue's {limit}")
}

fn for_misfit(misfit: &Misfit) -> &'static str {
    match misfit {
        Misfit::NoNodeSelected => "correct its nodeSelector, or label or add a node that matches it",
        Misfit::Tainted(_) => "add a toleration for that taint to the pod template",
        Misfit::NodesDown => {
            "wait for other nodes, or ask an administrator to uncordon or repair those. Never tolerate their taints"
        }
        Misfit::FlavorLabel(_) => "ask an administrator to correct that flavor's nodeLabels, or to add such nodes",
        Misfit::NotOffered(_) => {
            "correct the resource's name, or ask an administrator to add such nodes and their device plugin"
        }
        Misfit::TooLarge { .. } | Misfit::NoNodeHasAll => "ask for less in each pod, or add a larger node",
        Misfit::Quoted(_) => {
            "change the pod's requests, selectors, affinity, ports or tolerations, as that message shows"
        }
    }
}

fn for_volume(said: &str) -> &'static str {
    if said.contains("not found") {
        "create that claim in this namespace, or correct its name in the pod template"
    } else if said.contains("unbound") || said.contains("available persistent volumes") {
        "see the claim's events: it needs a StorageClass that exists and works, or a volume that matches it"
    } else if said.contains("Multi-Attach") || said.contains("ReadWriteOncePod") {
        "give each pod a volume of its own, or use a ReadWriteMany claim"
    } else if said.contains("affinity") || said.contains("zone") {
        "use a volume that the pod's nodes can reach, or let the pod run where the volume is"
    } else {
        "correct the volume, or ask an administrator to check its storage driver"
    }
}

fn for_image(said: &str) -> &'static str {
    let says = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
    if says(&["toomanyrequests", "429 Too"]) {
        "give the pods an imagePullSecret for that registry, or use a mirror"
    } else if says(&["no space left"]) {
        "give the nodes larger disks, or use a smaller image"
    } else if says(&["no match for platform"]) {
        "use an image that is built for the node's architecture"
    } else if says(&["not found", "manifest unknown", "invalid reference"]) {
        "correct the image's name or tag"
    } else {
        "check the image's name, its imagePullSecrets, and that the nodes reach its registry"
    }
}

fn for_eviction(eviction: &Eviction, audience: Audience<'_>) -> String {
    match eviction {
        Eviction::ByKubelet(_) => audience.with_edit("raise the pod's request and limit for what it ran short of, or have it use less"),
        Eviction::Rejected(_) => "the operator makes a new pod. If it happens again, ask an administrator to check that node".into(),
        Eviction::Preempted => "a new pod starts when there is room. A higher priority class prevents this, if you may use one".into(),
        Eviction::ShortGang => "make room for the whole gang, or give it a smaller minimum".into(),
        Eviction::Drained => "the operator makes a new pod. A PodDisruptionBudget, or your autoscaler's do-not-disrupt annotation, prevents this".into(),
        Eviction::NodeLost(_) => "the operator makes a new pod once this one is gone. Keep the head off spot nodes, and let the job retry".into(),
    }
}

fn for_stage(stage: &Stage, namespace: &str) -> String {
    match stage {
        Stage::NoSelectedPod => "see its status and its operator's log, and check the kind's podSelector".into(),
        Stage::NoPod | Stage::FewPods => "check that KubeRay runs and watches this namespace, and read its log".into(),
        Stage::Unscheduled(_) | Stage::NotEnqueued(_) | Stage::Enqueued | Stage::GangRuns => {
            "check that its scheduler runs, and read that scheduler's log".into()
        }
        Stage::HardTopology(_) => "wait for room, raise highestTierAllowed, or set the topology's mode to soft. An administrator can check that the HyperNodes exist".into(),
        Stage::WorkersDeleted(_) => {
            "make them start sooner, as with an image that is on the node already, or raise the autoscaler's RAY_AUTOSCALER_RECONCILE_ALLOCATE_STATUS_TIMEOUT_S".into()
        }
        Stage::OnNode { pod, .. } => format!("see its events and its log: kubectl describe pod -n {namespace} {pod}"),
        Stage::JobNotRunning => {
            "check the job's entrypoint resources and runtimeEnv, the submitter's log, and KubeRay's".into()
        }
        Stage::Deploying => "see the deployment's log in the Ray dashboard, or run serve status in the head".into(),
        Stage::DashboardUnreached | Stage::NotServing => {
            "check that KubeRay can reach the head's dashboard port, and read KubeRay's log and the head's".into()
        }
    }
}
