//! KAI. A pod names its PodGroup in an annotation and its sub-group in a label. Each task is one sub-group.
//!
//! KAI's own grouper groups by the top owner, and lets that owner's label choose the queue. So raystamp keeps it away
//! from the clusters that ask for a gang, and makes their groups in its place.

mod conditions;
mod grouper;
mod keys;
mod pod_group;
mod queue;
mod settings;
pub mod sharing;

use serde_json::json;

use super::GroupFormat;
use super::interface::{Backend, SizeFields};
use crate::model::{Field, Resource, Scheduler, names};

pub static BACKEND: Backend = Backend {
    scheduler_names: |_| vec![keys::SCHEDULER],
    label_value: keys::SCHEDULER,
    queues: &Resource::cluster_wide("Queue", "queues.scheduling.run.ai", &["v2"]),
    read_queue: queue::read,
    queue_label: Some(keys::QUEUE),
    priority_labels: &[names::PRIORITY_CLASS, keys::PRIORITY_CLASS],
    gpu_share_keys: &[sharing::FRACTION, sharing::MEMORY],
    oldest_release: ("0.17", "stalenessGracePeriod"),
    groups: GroupFormat {
        scheduler: Scheduler::Kai,
        resource: &Resource::namespaced("PodGroup", "podgroups.scheduling.run.ai", &["v2alpha2"]),
        default_queue: keys::DEFAULT_QUEUE,
        root_queue: None,
        grouping: grouper::GROUPING,
        kuberay_queue_label: None,
        group_key: keys::GROUP_NAME,
        task_key: keys::SUB_GROUP,
        task_fields: (Field::Label, Field::Label),
        legal_task: pod_group::sub_group_name,
        default_task: Some("default"),
        order_label: Some(keys::TASK_PRIORITY),
        evicts_short_gangs: true,
        min_member_key: keys::MIN_MEMBER,
        reads_key: |key| keys::READ_ON_PODS.contains(&key),
        is_setting: |key| key.starts_with(keys::PREFIX),
        read_settings: settings::read,
        write_fields: pod_group::write,
        size_fields: SizeFields { members: "minMember", tasks: "subGroups", resources: "", sub_groups: "" },
        initial_status: || json!({}),
        read_group: pod_group::read,
    },
};
