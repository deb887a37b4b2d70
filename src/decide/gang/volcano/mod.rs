//! Volcano. A pod names its PodGroup and its task in annotations, and raystamp makes the group.

mod keys;
mod pod_group;
mod queue;
mod settings;

use serde_json::json;

use super::interface::{Backend, Grouping, SizeFields};
use super::{GroupFormat, placement::kuberay_groups};
use crate::model::{Field, Resource, Scheduler, names};

pub static BACKEND: Backend = Backend {
    scheduler_names: |settings| settings.volcano_schedulers.iter().map(String::as_str).collect(),
    label_value: "volcano",
    queues: &Resource::cluster_wide("Queue", "queues.scheduling.volcano.sh", &["v1beta1"]),
    read_queue: queue::read,
    queue_label: None,
    priority_labels: &[names::PRIORITY_CLASS],
    gpu_share_keys: &[],
    oldest_release: ("1.12", "networkTopology"),
    groups: GroupFormat {
        scheduler: Scheduler::Volcano,
        resource: &Resource::namespaced("PodGroup", "podgroups.scheduling.volcano.sh", &["v1beta1"]),
        default_queue: keys::DEFAULT_QUEUE,
        root_queue: Some("root"),
        grouping: Grouping {
            is_fallback: false,
            wants_our_group: |_, _| true,
            regroups: |_, _, _| false,
            takes_pod: |_, _, _, _, _| false,
            owners_queue: |_| None,
            other_groups: |format, context, _, is_chosen| {
                if is_chosen {
                    Vec::new()
                } else {
                    kuberay_groups(format, context.cluster(), context.link.cluster_name())
                }
            },
            eviction_pause: None,
            member_annotations: &[],
            labels_every_member: false,
            replaces_task: false,
            copies_labels: false,
            reads_appwrapper: false,
        },
        kuberay_queue_label: Some(keys::QUEUE_LABEL),
        group_key: keys::GROUP_NAME,
        task_key: keys::TASK_SPEC,
        task_fields: (Field::Annotation, Field::Label),
        legal_task: |group| group.into(),
        default_task: None,
        order_label: None,
        evicts_short_gangs: false,
        min_member_key: keys::MIN_MEMBER,

        reads_key: |key| {
            let others = [keys::TASK_SPEC, keys::QUEUE_ANNOTATION, keys::TOPOLOGY_MODE, keys::TOPOLOGY_TIER_ANNOTATION];
            keys::GROUP_KEYS.contains(&key) || others.contains(&key)
        },
        is_setting: |key| {
            keys::GROUP_KEYS.contains(&key) || [keys::TOPOLOGY_MODE, keys::TOPOLOGY_TIER_ANNOTATION].contains(&key)
        },
        read_settings: settings::read,
        write_fields: pod_group::write,
        size_fields: SizeFields {
            members: "minMember",
            tasks: "minTaskMember",
            resources: "minResources",
            sub_groups: "subGroupPolicy",
        },
        initial_status: || json!({"phase": "Pending"}),
        read_group: pod_group::read,
    },
};
