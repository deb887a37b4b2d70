//! The state of a workload, and why it waits or died. The rules are pure functions from a `snapshot` to a `cause`, which
//! has its `fix`. `workload` goes from the top object down to each `cluster`, and asks the file for each source of
//! evidence: `kuberay`, `kueue`, `scheduling` with `volcano`, `kai` and `nodes`, and `containers`.
//! Each answers only from what the snapshot shows, and says `Unknown` otherwise.

pub mod cause;
mod cluster;
pub mod containers;
pub mod deaths;
pub mod evictions;
pub mod evidence;
mod finding;
pub mod fix;
mod kai;
mod kuberay;
pub mod kueue;
pub mod nodes;
pub mod pod_state;
pub mod scheduling;
pub mod snapshot;
pub mod status;
mod summary;
mod volcano;
mod waiting;
mod workload;

pub use self::{
    cause::{Cause, Stage},
    finding::{Finding, State},
    fix::Audience,
    pod_state::PodState,
    snapshot::{Event, Snapshot},
    summary::{ReasonCode, Summary},
    waiting::Waiting,
};

use serde::Serialize;

use crate::decide::gang;

pub const NOT_STARTING: &str = "NotStarting";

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
}

impl Snapshot {
    fn audience(&self) -> Audience<'_> {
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

pub fn answer(snapshot: &Snapshot) -> Answer {
    let Finding { state, cause, detail, pod } = workload::examine(snapshot);
    let found = cause.map(|cause| describe(cause, pod, snapshot));
    let is_over = state == State::Failed;
    let is_death = |found: &Diagnosis| {
        is_over
            || (state == State::Failing && found.summary.reason != ReasonCode::Unknown)
            || found.summary.reason == ReasonCode::Evicted
    };
    let is_of_pod = |death: &deaths::PastDeath<'_>| match &snapshot.focus {
        snapshot::Focus::Pod(name) => death.pod.is_some_and(|pod| pod.name == *name),
        _ => state != State::Succeeded,
    };
    let earlier = || {
        deaths::last(snapshot)
            .filter(is_of_pod)
            .map(|death| describe(death.cause, death.pod.map(|pod| (pod, &[][..])), snapshot))
    };
    let failure = found.clone().filter(is_death).or_else(earlier);
    let pending = found.filter(|found| !is_over || found.summary.reason == ReasonCode::Invalid);
    Answer { state, detail, pending, failure }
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
    let mut summary = cause.summary(snapshot.audience());
    let of_scheduler = waiting.and_then(|waiting| fuller_report(&summary, waiting));
    if let Some(event) = of_scheduler.or_else(|| with_cluster_queue(&summary, snapshot)) {
        evidence
            .insert(0, format!("the answer is from raystamp's event of {:.0}", event.last_seen.unwrap_or_default()));
        summary = event.answer.clone().unwrap_or(summary);
    }
    Diagnosis {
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
    let event = snapshot.latest_object_event(|event| event.reason == NOT_STARTING)?;
    let reason = event.answer.as_ref()?.reason;
    let is_of_scheduling = matches!(
        reason,
        QueueMissing | QueueClosed | QueueNotLeaf | QueueQuota | ClusterFull | NoNodeFits | GroupMissing
    );
    let knows_less = own.reason == Unknown
        || (own.reason == reason
            && (reason == QueueQuota || waiting.all_queues().is_none() || snapshot.surroundings.nodes.is_none()));
    (is_of_scheduling && knows_less).then_some(event)
}

/// The leader may also read why a ClusterQueue is inactive.
fn with_cluster_queue<'a>(own: &Summary, snapshot: &'a Snapshot) -> Option<&'a Event> {
    if snapshot.is_discreet {
        return None;
    }
    let mut workloads = snapshot.workloads.iter().flatten();
    workloads.find(|workload| workload.inactive_queue().is_some() && workload.queue_fault.is_none())?;
    let event = snapshot.latest_object_event(|event| event.reason == NOT_STARTING)?;
    event.answer.as_ref()?.cause.starts_with(&own.cause).then_some(event)
}
