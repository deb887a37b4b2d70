//! The typed reasons that KAI writes on a PodGroup which it can't schedule.

use serde::Deserialize;

use crate::model::{
    Amounts, Lack, Quantity, QueueRefusal,
    text::{as_name, excerpt},
};

const OVER_LIMIT: &str = "OverLimit";
const OVER_QUOTA: &str = "NonPreemptibleOverQuota";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SchedulingCondition {
    status: String,
    message: String,
    reasons: Vec<Reason>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reason {
    reason: String,
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    queue_details: QueueDetails,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QueueDetails {
    name: String,
    queue_resource_limits: Amounts,
    queue_allocated_resources: Amounts,
    pod_group_requested_resources: Amounts,
    queue_deserved_resources: Amounts,
    queue_allocated_non_preemptible_resources: Amounts,
    pod_group_requested_non_preemptible_resources: Amounts,
}

impl SchedulingCondition {
    pub fn complaint(&self) -> Option<String> {
        (self.status == "True" && !self.message.is_empty()).then(|| excerpt(&self.message, 700))
    }

    pub fn refusal(&self) -> Option<QueueRefusal> {
        let is_of_queue =
            |reason: &&Reason| self.status == "True" && [OVER_LIMIT, OVER_QUOTA].contains(&&*reason.reason);
        let Reason { reason, message, details: Details { queue_details: queue } } =
            self.reasons.iter().find(is_of_queue)?;
        let is_non_preemptible = reason == OVER_QUOTA;
        let [limits, used, needs] = if is_non_preemptible {
            [
                &queue.queue_deserved_resources,
                &queue.queue_allocated_non_preemptible_resources,
                &queue.pod_group_requested_non_preemptible_resources,
            ]
        } else {
            [&queue.queue_resource_limits, &queue.queue_allocated_resources, &queue.pod_group_requested_resources]
        };
        // No limit is written as -1, and for GPUs as 0. So only the message tells that from a real limit of 0 GPUs.
        let lack_of = |(resource, word): (&str, &str)| {
            let [limit, used, needs] =
                [limits, used, needs].map(|amounts| Quantity::from_json(amounts.get(resource)?).ok());
            let lack = Lack { resource: resource.to_owned(), needs: needs?, used: used?, limit: limit? };
            (message.contains(word) && lack.needs.plus(lack.used).ok()? > lack.limit).then_some(lack)
        };
        let lack = [("nvidia.com/gpu", "GPUs"), ("cpu", "CPU"), ("memory", "memory")].into_iter().find_map(lack_of);
        Some(QueueRefusal { queue: as_name(&queue.name), is_non_preemptible, lack })
    }
}
