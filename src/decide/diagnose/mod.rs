//! Why a workload waits. The rules are pure functions from a `snapshot`, whose parts are read from `objects`, to a
//! `cause`. There is a file of rules for each source of evidence: `kuberay`, `kueue`, `group` and `nodes`. A scheduler's
//! own rules are in its folder. Each answers only from what the snapshot shows, and says `Unknown` otherwise.

pub mod cause;
pub mod group;
pub mod kuberay;
pub mod kueue;
pub mod nodes;
pub mod objects;
pub mod snapshot;

pub use self::{
    cause::{Asker, Cause, Lack, Shortage, Stage, WaitReason},
    snapshot::{Event, Member, QueueUsage, Snapshot, WaitingPod},
};

use std::collections::BTreeMap;

use serde::Serialize;

/// The rules of the gang scheduler that a waiting pod is on.
pub type GangRules = fn(&WaitingPod, &Snapshot) -> Cause;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    #[serde(flatten)]
    pub cause: Cause,
    /// What Kueue, the scheduler and the operators said.
    pub evidence: Vec<String>,
    pub gates: Vec<String>,
    pub pod_group: Option<String>,
    /// `None` if the group doesn't exist.
    pub phase: Option<String>,
    pub members: usize,
    pub min_member: Option<u32>,
    pub queue: Option<String>,
    /// `None` if the queue doesn't exist.
    pub queue_state: Option<String>,
}

/// Why it waits, or `None` if nothing does.
pub fn diagnose(snapshot: &Snapshot, gang_rules: Option<GangRules>) -> Option<Diagnosis> {
    let cause = match &snapshot.pod {
        Some(pod) => of_pod(pod, snapshot, gang_rules),
        None if kuberay::has_ended(snapshot) => return None,
        None => kueue::held(snapshot).or_else(|| kuberay::lacks_pods(snapshot))?,
    };
    let group = snapshot.stored_group();
    Some(Diagnosis {
        cause,
        evidence: quotes(snapshot),
        gates: snapshot.pod.as_ref().map(|pod| pod.gates.clone()).unwrap_or_default(),
        pod_group: snapshot.group_name.clone(),
        phase: group.map(|group| group.status.phase.clone()),
        members: snapshot.members.len(),
        min_member: group.map(|group| group.fields.size.members),
        queue: snapshot.queue_name.clone(),
        queue_state: snapshot.queues.first().map(|queue| queue.state.as_deref().unwrap_or("Unknown").to_owned()),
    })
}

fn of_pod(pod: &WaitingPod, snapshot: &Snapshot, gang_rules: Option<GangRules>) -> Cause {
    kueue::gated(pod, snapshot)
        .or_else(|| Some(gang_rules?(pod, snapshot)))
        .or_else(|| nodes::find(pod, snapshot))
        .unwrap_or_else(|| unknown(Stage::Unscheduled, snapshot))
}

pub fn unknown(stage: Stage, snapshot: &Snapshot) -> Cause {
    Cause::Unknown { stage, has_quotes: !quotes(snapshot).is_empty() }
}

/// The pod's condition, and the newest complaint of each kind.
fn quotes(snapshot: &Snapshot) -> Vec<String> {
    let is_complaint = |event: &&Event| event.kind != "Pod" && (event.is_warning || event.reason == "Unschedulable");
    let mut events: Vec<&Event> = snapshot.events.iter().filter(is_complaint).collect();
    events.sort_by_key(|event| event.last_seen);
    let newest: BTreeMap<_, _> =
        events.into_iter().map(|event| ((&event.kind, event.is_warning, &event.reason), event)).collect();
    let of_events = newest.into_values().map(|event| {
        let time = event.last_seen.map_or_else(|| "undated".to_owned(), |time| time.to_string());
        format!("event on the {}, {time}: {}", event.kind, event.message)
    });
    let of_pod =
        snapshot.pod.as_ref().and_then(|pod| Some(format!("Pod/{}: {}", pod.name, snapshot.complaint_of(pod)?)));
    of_pod.into_iter().chain(of_events).collect()
}
