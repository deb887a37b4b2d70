//! Why a workload waits. The `evidence` is whole objects, some of which may not have been readable. What holds an
//! object back before it has pods is in `kueue`; what holds a gang back is in `volcano`, which leaves the nodes to
//! `nodes`. Each answers only from what the evidence shows, and says `Unknown` otherwise.

pub mod evidence;
mod kueue;
mod nodes;
mod volcano;

use serde::Serialize;
use serde_json::Value;

use self::evidence::{Evidence, Finding, MEMBERS_FIX, WaitReason, condition_of, gates, group_name, text_at};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub reason: WaitReason,
    pub cause: String,
    pub fix: &'static str,
    /// What Kueue, the scheduler and the operators said.
    pub evidence: Vec<String>,
    pub gates: Vec<String>,
    pub pod_group: Option<String>,
    /// `None` if the group doesn't exist.
    pub phase: Option<String>,
    pub members: u64,
    pub min_member: Option<u64>,
    pub queue: Option<String>,
    /// `None` if the queue doesn't exist.
    pub queue_state: Option<String>,
}

/// Why it waits, or `None` if nothing does.
pub fn diagnose(evidence: &Evidence<'_>) -> Option<Diagnosis> {
    let Finding { reason, cause, fix } = match evidence.pod {
        Some(pod) => of_pod(pod, evidence),
        None => of_object(evidence)?,
    };
    let group = evidence.group.filter(|group| !group.is_null());
    let owned = |text: Option<&str>| text.map(str::to_owned);
    Some(Diagnosis {
        reason,
        cause,
        fix,
        evidence: evidence.quotes(),
        gates: evidence.pod.map(gates).unwrap_or_default(),
        pod_group: owned(evidence.pod.and_then(group_name)),
        phase: owned(evidence.phase()),
        members: evidence.members.len() as u64,
        min_member: group.and_then(|group| group.pointer("/spec/minMember")?.as_u64()),
        queue: owned(evidence.queue_name),
        queue_state: owned(evidence.queues.first().map(|queue| text_at(queue, "/status/state").unwrap_or("Unknown"))),
    })
}

fn of_pod(pod: &Value, evidence: &Evidence<'_>) -> Finding {
    if let Some(finding) = kueue::gated(pod, "it", evidence) {
        finding
    } else if evidence.is_on_volcano {
        volcano::find(pod, evidence)
    } else {
        nodes::find(pod, evidence).unwrap_or_else(|| evidence.unknown("its scheduler has not placed it"))
    }
}

/// For a Ray object that has no waiting pod.
fn of_object(evidence: &Evidence<'_>) -> Option<Finding> {
    let has_ended =
        |object: &Value| matches!(text_at(object, "/status/jobDeploymentStatus"), Some("Complete" | "Failed"));
    let lowest = evidence.objects.first().filter(|_| !evidence.objects.iter().any(has_ended))?;
    let cannot_create = |message: &str| {
        Finding::new(WaitReason::MembersMissing, format!("its operator cannot create the pods: {message}"), MEMBERS_FIX)
    };
    if let Some(finding) = kueue::held(evidence) {
        return Some(finding);
    } else if evidence.has_pods || text_at(lowest, "/kind") == Some("RayCronJob") {
        // An event may be from long ago, and this condition is cleared.
        return text_at(condition_of(lowest, "ReplicaFailure", "True")?, "/message").map(cannot_create);
    }
    let missing = evidence.creation_failure().map(cannot_create);
    Some(volcano::queue_fault(evidence).or(missing).unwrap_or_else(|| {
        Finding::new(
            WaitReason::Unknown,
            "it has no pod yet, and nothing says why",
            "check that KubeRay runs and watches this namespace, and read its log",
        )
    }))
}
