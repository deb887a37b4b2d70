//! Volcano's Queue.

use serde::Deserialize;

use crate::model::{Amounts, Object, Quantity, QueueUsage, metadata::part, requests};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    parent: Option<String>,
    capability: Amounts,
    guarantee: Guarantee,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Guarantee {
    resource: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    /// Absent until Volcano's controller has seen the queue.
    state: Option<String>,
    allocated: Amounts,
}

pub fn read(object: &Object) -> QueueUsage {
    let spec: Spec = part(&object.spec).unwrap_or_default();
    let status: Status = part(&object.status).unwrap_or_default();
    let mut capability = requests::lenient(&spec.capability);
    // For any other resource, 0 is a limit like any other.
    capability.retain(|name, limit| *limit > Quantity::default() || !matches!(&**name, "cpu" | "memory"));
    QueueUsage {
        name: object.metadata.name.clone(),
        parent: spec.parent.filter(|name| !name.is_empty()),
        state: status.state.filter(|state| !state.is_empty()),
        capability,
        allocated: requests::lenient(&status.allocated),
        guarantee: requests::lenient(&spec.guarantee.resource),
        has_children: false,
    }
}
