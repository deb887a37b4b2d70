//! The state of a workload, and why it waits or died. The rules are pure functions from a `snapshot` to a `cause`, which
//! has its `fix`. `workload` goes from the top object down to each `cluster`, and then to the `job` or the `service`. It
//! asks the file for each source of evidence: `kuberay`, `kueue`, `scheduling` with `volcano`, `kai`, `nodes` and
//! `scale_up`, `containers`, and the `logs` with `errors` and `inside_ray`. Each answers only from what the snapshot shows.
//! The `clock` says how long a cause may be ordinary progress, and `notices` which events an answer calls for.

pub mod cause;
mod churn;
pub mod clock;
mod cluster;
pub mod containers;
pub mod deaths;
mod errors;
pub mod event;
pub mod evictions;
pub mod evidence;
mod finding;
pub mod fix;
mod inside_ray;
mod job;
pub mod kai;
pub mod kuberay;
pub mod kueue;
pub mod logs;
pub mod nodes;
pub mod notices;
pub mod now;
pub mod pod_state;
mod ray_nodes;
pub mod scale_up;
pub mod scheduling;
mod service;
pub mod signs;
pub mod snapshot;
pub mod status;
mod summary;
mod volcano;
mod waiting;
mod workload;

pub use self::{
    cause::{Cause, Stage},
    event::{Event, EventKind},
    finding::{Finding, State},
    fix::Audience,
    pod_state::PodState,
    snapshot::Snapshot,
    summary::{ReasonCode, Summary},
    waiting::Waiting,
};

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use self::logs::LogName;
use crate::decide::gang;
use crate::model::{ParentKind, Role};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Answer {
    pub state: State,
    /// What it is doing, where nothing is wrong.
    pub detail: Option<String>,
    /// Why it doesn't run yet, or why some pod of it doesn't.
    pub pending: Option<Diagnosis>,
    /// Why it died, or why a pod of it did.
    pub failure: Option<Diagnosis>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    #[serde(flatten)]
    pub summary: Summary,
    /// What Kueue, the scheduler, the kubelet and the operators said.
    pub evidence: Vec<String>,
    pub gates: Vec<String>,
    pub pod_group: Option<String>,
    /// `None` if the group doesn't exist.
    pub phase: Option<String>,
    pub members: u32,
    pub min_member: Option<u32>,
    pub queue: Option<String>,
    /// `None` if the queue doesn't exist.
    pub queue_state: Option<String>,
    #[serde(skip)]
    pub origin: Origin,
}

/// What an event needs to know of a diagnosis, beside its words.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub kind: EventKind,
    pub pod: Option<String>,
    pub role: Option<Role>,
    /// Of a failure that is over.
    pub time: Option<Timestamp>,
    /// Whether it is from an event of our own.
    pub is_reported: bool,
}

pub fn answer(snapshot: &Snapshot) -> Answer {
    let Finding { state, cause, detail, pod } = workload::examine(snapshot);
    let is_over = state == State::Failed;
    let mut found = cause.map(|cause| describe(cause, pod, snapshot));
    if is_over && let Some(found) = &mut found {
        found.origin.time = snapshot.owner().and_then(|job| job.status.end_time);
    }
    let is_failure = |found: &Diagnosis| {
        is_over
            || found.origin.kind != EventKind::NotStarting
            || (state == State::Failing && found.summary.reason != ReasonCode::Unknown)
            || found.summary.reason == ReasonCode::OutOfMemory
    };
    let earlier = || {
        let death = deaths::last(snapshot).filter(|death| match &snapshot.focus {
            snapshot::Focus::Pod(name) => death.pod.is_some_and(|pod| pod.name == *name),
            _ => state != State::Succeeded,
        })?;
        let mut past = describe(death.cause, death.pod.map(|pod| (pod, &[][..])), snapshot);
        let is_reported = death.event.is_some_and(|event| event.is_ours);
        past.origin = Origin { role: Some(death.role), time: death.time, is_reported, ..past.origin };
        Some(past)
    };
    let failure = found.clone().filter(is_failure).or_else(earlier);
    let pending = found.filter(|found| !is_over || found.summary.reason == ReasonCode::Invalid);
    Answer { state, detail, pending, failure }
}

/// The few logs that could add to the answer: the job's, and those of the pods that the answer is about.
pub fn wanted_logs(snapshot: &Snapshot) -> Vec<LogName> {
    let Finding { state, pod, .. } = workload::examine(snapshot);
    if state == State::Succeeded {
        return Vec::new();
    }
    let pods = pod.map(|(pod, _)| pod).into_iter().chain(deaths::last(snapshot).and_then(|death| death.pod));
    let mut names: Vec<LogName> = pods.flat_map(containers::log_names).collect();
    if snapshot.owner().is_some_and(|owner| owner.is(ParentKind::JOB)) {
        names.extend(job::log_name(snapshot));
    }
    names.sort();
    names.dedup();
    names
}

/// Why this pod has no node.
pub fn of_unscheduled(pod: &PodState, peers: &[PodState], snapshot: &Snapshot) -> Diagnosis {
    describe(scheduling::find(&Waiting::new(pod, peers, snapshot)), Some((pod, peers)), snapshot)
}

fn describe(cause: Cause, pod: Option<(&PodState, &[PodState])>, snapshot: &Snapshot) -> Diagnosis {
    let waiting = pod.filter(|(pod, _)| pod.needs_node()).map(|(pod, peers)| Waiting::new(pod, peers, snapshot));
    let waiting = waiting.as_ref();
    let group = waiting.and_then(Waiting::stored_group);
    let mut evidence = evidence::quotes(snapshot, pod.map(|(pod, _)| pod));
    evidence.splice(..0, cause.error().iter().flat_map(|error| error.traceback.clone()));
    let mut summary = cause.summary(snapshot.audience());
    let of_scheduler = waiting.and_then(|waiting| fuller_report(&summary, waiting));
    if let Some(event) = of_scheduler.or_else(|| with_cluster_queue(&summary, snapshot)) {
        evidence
            .insert(0, format!("the answer is from raystamp's event of {:.0}", event.last_seen.unwrap_or_default()));
        summary = event.answer.clone().map_or(summary, |answer| answer.summary);
    }
    Diagnosis {
        origin: Origin {
            kind: cause.event_kind(),
            pod: pod.map(|(pod, _)| pod.name.clone()),
            role: pod.map(|(pod, _)| pod.role),
            time: None,
            is_reported: false,
        },
        summary,
        evidence,
        gates: waiting.map(|waiting| waiting.pod.gates.clone()).unwrap_or_default(),
        pod_group: waiting
            .and_then(|waiting| gang::named_group(&waiting.pod.outline.metadata.annotations))
            .map(str::to_owned),
        phase: group.map(|group| group.status.phase.clone()),
        members: waiting.map_or(0, |waiting| waiting.count(|_| true)),
        min_member: group.map(|group| group.fields.size.members),
        queue: waiting.and_then(Waiting::queue_name).map(str::to_owned),
        queue_state: waiting
            .and_then(|waiting| waiting.queues().next())
            .map(|queue| queue.state.as_deref().unwrap_or("Unknown").to_owned()),
    }
}

/// The leader may read queues and nodes. For someone who may not, its event has the rest of the answer.
fn fuller_report<'a>(own: &Summary, waiting: &Waiting<'a>) -> Option<&'a Event> {
    use ReasonCode::*;
    let snapshot = waiting.snapshot;
    let lacks_queues = waiting.format.is_some() && (waiting.all_queues().is_none() || waiting.neighbours().is_none());
    if snapshot.is_discreet || (snapshot.surroundings.nodes.is_some() && !lacks_queues) {
        return None;
    }
    let event = snapshot.latest_object_event(|event| event.is(EventKind::NotStarting))?;
    let reason = event.answer.as_ref()?.summary.reason;
    let is_of_scheduling = matches!(
        reason,
        QueueMissing | QueueClosed | QueueNotLeaf | QueueQuota | ClusterFull | NoNodeFits | GroupMissing
    );
    let knows_less = own.reason == Unknown
        || (own.reason == reason
            && (reason == QueueQuota || waiting.all_queues().is_none() || snapshot.surroundings.nodes.is_none()));
    // An event from before these pods were made is about others.
    (is_of_scheduling && knows_less && event.is_since(waiting.pod.created)).then_some(event)
}

/// The leader may also read why a ClusterQueue is inactive.
fn with_cluster_queue<'a>(own: &Summary, snapshot: &'a Snapshot) -> Option<&'a Event> {
    if snapshot.is_discreet {
        return None;
    }
    let mut workloads = snapshot.workloads.iter().flatten();
    workloads.find(|workload| workload.inactive_queue().is_some() && workload.queue_fault.is_none())?;
    let event = snapshot.latest_object_event(|event| event.is(EventKind::NotStarting))?;
    event.answer.as_ref()?.summary.cause.starts_with(&own.cause).then_some(event)
}
