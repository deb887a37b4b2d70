//! Volcano's PodGroup.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::keys::{DEFAULT_QUEUE, GROUP_KEYS};
use crate::model::{
    Amounts, Field, GangSize, GroupFields, GroupStatus, Metadata, Object, StringMapExt, SubGroup, metadata::part,
    requests, string_map::string_map,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    min_member: u32,
    min_resources: Option<Amounts>,
    min_task_member: Option<BTreeMap<String, u32>>,
    sub_group_policy: Option<Vec<SubGroupPolicy>>,
    queue: Option<String>,
    priority_class_name: Option<String>,
    network_topology: Option<Topology>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: Option<String>,
    running: u32,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct SubGroupPolicy {
    name: String,
    label_selector: LabelSelector,
    match_label_keys: Vec<String>,
    sub_group_size: u32,
    min_sub_groups: u32,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Topology {
    pub mode: String,
    pub highest_tier_allowed: Option<u32>,
}

/// Every field but the size. `keys` has those of `GROUP_KEYS`.
pub fn fields(
    queue: Option<String>,
    priority_class: Option<String>,
    topology: Option<Topology>,
    keys: &Metadata,
) -> GroupFields {
    let kept = |field: Field| string_map(keys.field(field).pairs().filter(|(key, _)| GROUP_KEYS.contains(key)));
    let with_nulls = json!({
        "metadata": {"labels": kept(Field::Label), "annotations": kept(Field::Annotation)},
        "spec": {"priorityClassName": priority_class, "networkTopology": topology},
    });
    let mut settings = json!({});
    json_patch::merge(&mut settings, &with_nulls);
    GroupFields { queue, default_queue: DEFAULT_QUEUE, settings, ..GroupFields::default() }
}

/// Amounts are kept by value, since Volcano rewrites them in its own spelling.
pub fn read(group: &Object) -> (GroupFields, GroupStatus) {
    let spec: Spec = part(&group.spec).unwrap_or_default();
    let sub_group = |policy: SubGroupPolicy| SubGroup {
        name: policy.name,
        labels: policy.label_selector.match_labels.unwrap_or_default(),
        split_by: policy.match_label_keys,
        size: policy.sub_group_size,
        required: policy.min_sub_groups,
    };
    let size = GangSize {
        members: spec.min_member,
        resources: requests::lenient(&spec.min_resources.unwrap_or_default()),
        tasks: spec.min_task_member.unwrap_or_default(),
        sub_groups: spec.sub_group_policy.into_iter().flatten().map(sub_group).collect(),
        placements: BTreeMap::new(),
    };
    let [queue, priority_class] =
        [spec.queue, spec.priority_class_name].map(|name| name.filter(|name| !name.is_empty()));
    let fields = GroupFields { size, ..fields(queue, priority_class, spec.network_topology, &group.metadata) };

    let Status { phase, running } = part(&group.status).unwrap_or_default();
    let phase = phase.filter(|phase| !phase.is_empty()).unwrap_or_else(|| "Pending".to_owned());
    let has_started = running > 0 || matches!(&*phase, "Running" | "Unknown");
    (fields, GroupStatus { is_enqueued: phase != "Pending", has_started, phase, ..GroupStatus::default() })
}

pub fn write(fields: &GroupFields) -> Value {
    let GangSize { members, resources, tasks, sub_groups, .. } = &fields.size;
    let policy = |group: &SubGroup| SubGroupPolicy {
        name: group.name.clone(),
        label_selector: LabelSelector { match_labels: Some(group.labels.clone()), match_expressions: None },
        match_label_keys: group.split_by.clone(),
        sub_group_size: group.size,
        min_sub_groups: group.required,
    };
    let policies: Vec<SubGroupPolicy> = sub_groups.iter().map(policy).collect();
    let mut object = json!({"spec": {
        "minMember": members,
        "minResources": (!resources.is_empty()).then(|| requests::spelled(resources)),
        "minTaskMember": (!tasks.is_empty()).then_some(tasks),
        "subGroupPolicy": (!policies.is_empty()).then_some(policies),
        "queue": fields.queue,
    }});
    json_patch::merge(&mut object, &fields.settings);
    object
}
