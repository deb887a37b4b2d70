//! Volcano's Queue.

use serde::Deserialize;

use crate::decide::diagnose::QueueUsage;
use crate::model::{Amounts, Object, Queue, metadata::part, requests};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    parent: Option<String>,
    capability: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    /// Absent until Volcano's controller has seen the queue.
    state: Option<String>,
    allocated: Amounts,
    inqueue: u64,
}

pub fn read(object: Object) -> Queue {
    let QueueUsage { name, parent, state, .. } = read_usage(&object);
    Queue { name, parent, closed_state: state.filter(|state| state != "Open") }
}

pub fn read_usage(object: &Object) -> QueueUsage {
    let spec: Spec = part(&object.spec).unwrap_or_default();
    let status: Status = part(&object.status).unwrap_or_default();
    QueueUsage {
        name: object.metadata.name.clone(),
        parent: spec.parent.filter(|name| !name.is_empty()),
        state: status.state.filter(|state| !state.is_empty()),
        capability: requests::lenient(&spec.capability),
        allocated: requests::lenient(&status.allocated),
        has_waiting_groups: status.inqueue > 0,
    }
}
