//! What keeps pods from being made or from being considered: Kueue, suspension and scheduling gates.

use crate::decide::gang::pending::evidence::gates;
use serde_json::Value;

use super::evidence::{Evidence, Finding, WaitReason, condition_of, items_at, text_at, title_of};

const KUEUE_FIX: &str = "wait for quota, or have the queue that the Workload names created, resumed or given more";

pub fn held(evidence: &Evidence<'_>) -> Option<Finding> {
    let is_suspended = |object: &&Value| {
        let places = ["/spec/suspend", "/spec/rayClusterSpec/suspend", "/spec/rayClusterConfig/suspend"];
        // A suspended RayCronJob only makes no more jobs.
        let has_effect = text_at(object, "/kind") != Some("RayCronJob") || evidence.objects.len() == 1;
        has_effect && places.iter().any(|place| object.pointer(place) == Some(&Value::Bool(true)))
    };
    let object = evidence.objects.iter().rfind(is_suspended)?;
    let title = title_of(object);
    let queue = text_at(object, "/metadata/labels/kueue.x-k8s.io~1queue-name");
    Some(match (unadmitted(evidence), queue, evidence.workloads) {
        (Some(finding), ..) => finding,
        (None, Some(queue), None) => Finding::new(
            WaitReason::Unknown,
            format!("{title} is suspended and is in Kueue's queue {queue}, but its Workload could not be read"),
            "ask someone who may read Workloads to run this, or see the object's events",
        ),
        (None, Some(queue), Some([])) => Finding::new(
            WaitReason::Suspended,
            format!("{title} is suspended, and Kueue has made no Workload for it in the queue {queue}"),
            "check that Kueue runs and manages this kind, or else set suspend to false",
        ),
        _ => Finding::new(WaitReason::Suspended, format!("{title} is suspended"), "set suspend to false in its spec"),
    })
}

fn unadmitted(evidence: &Evidence<'_>) -> Option<Finding> {
    let is_waiting =
        |workload: &&Value| ["Admitted", "Finished"].iter().all(|kind| condition_of(workload, kind, "True").is_none());
    let workload = evidence.workloads?.iter().find(is_waiting)?;
    let is_open = |check: &&Value| text_at(check, "/state") != Some("Ready");
    let (said, fix) = if workload.pointer("/spec/active") == Some(&Value::Bool(false)) {
        ("it is deactivated".to_owned(), "set spec.active to true on the Workload")
    } else if condition_of(workload, "QuotaReserved", "True").is_some()
        && let Some(check) = items_at(workload, "/status/admissionChecks").find(is_open)
    {
        let [name, message] = ["/name", "/message"].map(|pointer| text_at(check, pointer).unwrap_or_default());
        (format!("it waits for the admission check {name} {message}"), "wait for that check, or mend its controller")
    } else {
        let condition =
            condition_of(workload, "QuotaReserved", "False").or_else(|| condition_of(workload, "Evicted", "True"));
        (
            condition.and_then(|found| text_at(found, "/message")).unwrap_or("it gives no reason yet").to_owned(),
            KUEUE_FIX,
        )
    };
    let name = text_at(workload, "/metadata/name").unwrap_or_default();
    Some(Finding::new(
        WaitReason::Kueue,
        format!("Kueue has not admitted the Workload {name}: {}", said.trim_end()),
        fix,
    ))
}

/// `subject` is what to call the pod.
pub fn gated(pod: &Value, subject: &str, evidence: &Evidence<'_>) -> Option<Finding> {
    let gates = Some(gates(pod)).filter(|gates| !gates.is_empty())?;
    let cause = format!("{subject} is held by the scheduling gates {}", gates.join(", "));
    Some(if gates.iter().any(|gate| gate.starts_with("kueue.x-k8s.io/")) {
        let fix = "Kueue lifts its gates once it has admitted the workload; never remove them by hand";
        unadmitted(evidence).unwrap_or_else(|| Finding::new(WaitReason::Kueue, cause, fix))
    } else {
        Finding::new(WaitReason::Gated, cause, "have whatever set the gates lift them")
    })
}
