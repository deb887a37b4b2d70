//! KAI. It makes and sizes a pod's group itself, from the top Ray object, so raystamp gives the pod only its queue.

use serde::Deserialize;

use super::interface::Backend;
use crate::model::{Object, Queue, Resource, StringMapExt, metadata::part};

const NAME: &str = "kai-scheduler";
const QUEUE_LABEL: &str = "kai.scheduler/queue";

pub static BACKEND: Backend = Backend {
    scheduler_names: |_| vec![NAME],
    label_value: NAME,
    queues: &Resource::cluster_wide("Queue", "queues.scheduling.run.ai", &["v2"]),
    read_queue,
    queue_label: Some(QUEUE_LABEL),
    owners_queue: |chain| chain.last()?.labels.filled(QUEUE_LABEL),
    groups: None,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QueueSpec {
    parent_queue: Option<String>,
}

fn read_queue(object: Object) -> Queue {
    let spec: QueueSpec = part(&object.spec).unwrap_or_default();
    Queue { name: object.metadata.name, parent: spec.parent_queue, closed_state: None }
}
