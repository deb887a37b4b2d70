//! Whether the nodes are too few or too busy, or a pod fits none of them.

use serde::Deserialize;
use serde_json::Value;

use super::evidence::{Evidence, Finding, WaitReason, amount_in, amounts_at, items_at, spell, text_at, title_of};
use crate::model::{
    names,
    quantity::Quantity,
    requests::{self, PodSpec, Resources},
    string_map::StringMapExt,
};

pub const FULL_FIX: &str = "add nodes, free some by ending other work, or make the workload smaller";
const FIT_FIX: &str = "change the pod's requests, selectors or tolerations, or add a node that suits it";

/// From what the scheduler says of this pod, if that is about nodes.
pub fn find(pod: &Value, evidence: &Evidence<'_>) -> Option<Finding> {
    if let Some(finding) = misfit(pod, evidence) {
        return Some(finding);
    }
    let said = evidence
        .complaint_of(pod)
        .filter(|said| ["nodes are unavailable", "nodes are available"].iter().any(|sign| said.contains(sign)))?;
    // The default scheduler goes on to say the same of preemption.
    let said = said.split(" preemption:").next().unwrap_or(said);

    let title = title_of(pod);
    if !["Insufficient", "Too many pods", "pod number exceeded", "0/0 nodes"].iter().any(|sign| said.contains(sign)) {
        // Volumes, ports and device claims stop a pod too, and have other fixes.
        let is_misfit = ["affinity/selector", "taint", "were unschedulable"].iter().any(|sign| said.contains(sign));
        return is_misfit
            .then(|| Finding::new(WaitReason::NoNodeFits, format!("{title} fits no node: {said}"), FIT_FIX));
    }
    let has_affinity =
        pod.pointer("/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution").is_some();
    let asks: Vec<String> = request_of(pod)
        .into_iter()
        .filter(|(name, _)| said.contains(&format!("Insufficient {name}")))
        .map(|(name, amount)| format!("{name} {}", spell(&name, amount)))
        .collect();
    let lack = format!(
        "{title} asks for {}, which no node has free ({said})",
        if asks.is_empty() { "room".to_owned() } else { asks.join(", ") }
    );
    Some(if (evidence.nodes.is_some() && !has_affinity) || has_a_twin_that_fits(pod, evidence) {
        Finding::new(WaitReason::ClusterFull, format!("the nodes are too few or too busy: {lack}"), FULL_FIX)
    } else {
        let cause = format!("{lack}; there is no telling whether the nodes that it may use are busy or all too small");
        Finding::new(WaitReason::Unknown, cause, "compare the pod's requests with the size of those nodes")
    })
}

/// A pod that no node could take even if it were empty.
pub fn misfit(pod: &Value, evidence: &Evidence<'_>) -> Option<Finding> {
    let nodes = evidence.nodes.filter(|nodes| !nodes.is_empty())?;
    let title = title_of(pod);
    let open: Vec<Resources> =
        nodes.iter().filter(|node| is_open_to(node, pod)).map(|node| amounts_at(node, "/status/allocatable")).collect();
    let request = request_of(pod);
    if open.iter().any(|node| request.iter().all(|(name, amount)| *amount <= amount_in(node, name))) {
        return None;
    }
    let largest = |name: &str| open.iter().map(|node| amount_in(node, name)).max();
    let cause = match request
        .iter()
        .find_map(|(name, amount)| Some((name, *amount, largest(name).filter(|most| most < amount)?)))
    {
        _ if open.is_empty() => {
            let said =
                evidence.complaint_of(pod).filter(|said| said.starts_with("0/") && !said.contains("Insufficient"));
            said.unwrap_or("its nodeSelector, or a taint or a cordon, rules out every node").to_owned()
        }
        Some((name, amount, most)) => {
            format!(
                "it asks for {name} {}, and the largest node that is open to it has {}",
                spell(name, amount),
                spell(name, most)
            )
        }
        None => "no node that is open to it has all that it asks for".to_owned(),
    };
    Some(Finding::new(WaitReason::NoNodeFits, format!("{title} fits no node: {cause}"), FIT_FIX))
}

pub fn total(nodes: &[Value], name: &str) -> Quantity {
    let each = nodes.iter().map(|node| amount_in(&amounts_at(node, "/status/allocatable"), name));
    each.fold(Quantity::default(), |sum, amount| sum.plus(amount).unwrap_or(sum))
}

pub fn request_of(pod: &Value) -> Resources {
    let spec = pod.get("spec").and_then(|spec| PodSpec::deserialize(spec).ok());
    spec.and_then(|spec| requests::effective_request(&spec, &[]).ok()).unwrap_or_default()
}

/// Affinity is left out, so a node may be less open than this says, and never more.
fn is_open_to(node: &Value, pod: &Value) -> bool {
    let mut selector = pod.pointer("/spec/nodeSelector").and_then(Value::as_object).into_iter().flatten();
    let is_selected =
        selector.all(|(key, value)| node.pointer("/metadata/labels").and_then(|labels| labels.get(key)) == Some(value));
    let is_tolerated = |taint: &Value| {
        items_at(pod, "/spec/tolerations").any(|toleration| {
            let agrees = |field: &str| text_at(toleration, field).is_none_or(|own| Some(own) == text_at(taint, field));
            let is_exact = matches!(text_at(toleration, "/operator"), None | Some("Equal"));
            agrees("/key")
                && agrees("/effect")
                && (!is_exact || text_at(toleration, "/value") == text_at(taint, "/value"))
        })
    };
    is_selected
        && items_at(node, "/spec/taints")
            .filter(|taint| text_at(taint, "/effect") != Some("PreferNoSchedule"))
            .all(is_tolerated)
}

/// Another pod of its worker group has a node, or would have one if the rest of the gang did.
fn has_a_twin_that_fits(pod: &Value, evidence: &Evidence<'_>) -> bool {
    let group = text_at(pod, "/metadata/labels/ray.io~1group");
    let mut twins = evidence
        .members
        .iter()
        .filter(|(member, _)| group.is_some() && member.metadata.labels.value(names::RAY_GROUP) == group);
    twins.any(|(_, waiting)| {
        waiting.is_none_or(|twin| {
            evidence.complaint_of(twin).is_some_and(|said| said.contains("can possibly be assigned"))
        })
    })
}
