//! KAI's Queue.

use serde::Deserialize;

use crate::model::{Object, QueueUsage, Resources, metadata::part};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    parent_queue: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    child_queues: Vec<String>,
}

pub fn read(object: &Object) -> QueueUsage {
    let spec: Spec = part(&object.spec).unwrap_or_default();
    QueueUsage {
        name: object.metadata.name.clone(),
        parent: spec.parent_queue.filter(|name| !name.is_empty()),
        // KAI has no way to close a queue.
        state: Some("Open".to_owned()),
        capability: Resources::new(),
        allocated: Resources::new(),
        guarantee: Resources::new(),
        has_children: part(&object.status).is_ok_and(|status: Status| !status.child_queues.is_empty()),
    }
}
