//! Reads the parts of a snapshot from objects as the API server gives them. Each gives `None` for another shape.

use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;
use serde_json::Value;

use super::snapshot::{KueueWorkload, Node, RayState};
use super::{Event, WaitingPod};
use crate::model::{Object, ParentKind, RayObject, metadata::part, names, requests};

pub fn ray_state(kind: ParentKind, json: &Value) -> Option<RayState> {
    let object = Object::deserialize(json).ok()?;
    Some(RayState {
        kind,
        status: part(&object.status).unwrap_or_default(),
        object: RayObject::new(kind, object).ok()?,
    })
}

pub fn waiting_pod(json: &Value) -> Option<WaitingPod> {
    let object = Object::deserialize(json).ok()?;
    let spec: core::PodSpec = part(&object.spec).ok()?;
    let node_affinity = spec.affinity.and_then(|affinity| affinity.node_affinity).unwrap_or_default();
    Some(WaitingPod {
        worker_group: object.metadata.labels.get(names::RAY_GROUP).cloned(),
        name: object.metadata.name,
        uid: object.metadata.uid,
        request: requests::effective_request(&part(&object.spec).ok()?, &[]).unwrap_or_default(),
        gates: spec.scheduling_gates.into_iter().flatten().map(|gate| gate.name).collect(),
        node_selector: spec.node_selector.unwrap_or_default(),
        tolerations: spec.tolerations.unwrap_or_default(),
        needs_node_affinity: node_affinity.required_during_scheduling_ignored_during_execution.is_some(),
        status: part(&object.status).unwrap_or_default(),
    })
}

pub fn node(json: &Value) -> Option<Node> {
    let core::Node { metadata, spec, status } = core::Node::deserialize(json).ok()?;
    let amounts = status.and_then(|status| status.allocatable).into_iter().flatten();
    Some(Node {
        labels: metadata.labels.unwrap_or_default(),
        taints: spec.and_then(|spec| spec.taints).unwrap_or_default(),
        allocatable: amounts.map(|(name, amount)| (name, amount.0.parse().unwrap_or_default())).collect(),
    })
}

pub fn kueue_workload(json: &Value) -> Option<KueueWorkload> {
    let Object { metadata, status, .. } = Object::deserialize(json).ok()?;
    let is_active = json.pointer("/spec/active") != Some(&Value::Bool(false));
    Some(KueueWorkload { name: metadata.name, is_active, status: part(&status).unwrap_or_default() })
}

pub fn event(json: &Value) -> Option<Event> {
    let event = core::Event::deserialize(json).ok()?;
    let repeated = event.series.and_then(|series| Some(series.last_observed_time?.0));
    let fault = event.metadata.annotations.unwrap_or_default().remove(names::QUEUE_FAULT);
    Some(Event {
        is_warning: event.type_.as_deref() == Some("Warning"),
        reason: event.reason.unwrap_or_default(),
        message: event.message?,
        kind: event.involved_object.kind.unwrap_or_default(),
        uid: event.involved_object.uid.unwrap_or_default(),
        last_seen: repeated.or(event.last_timestamp.map(|time| time.0)).or(event.event_time.map(|time| time.0)),
        queue_fault: fault.and_then(|json| serde_json::from_str(&json).ok()),
    })
}
