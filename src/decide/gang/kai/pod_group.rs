//! KAI's PodGroup.

use std::borrow::Cow;

use k8s_openapi::jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{conditions::SchedulingCondition, keys};
use crate::decide::keys::label_value::short_hash;
use crate::model::{Amounts, GangSize, GroupFields, GroupStatus, Object, StringMapExt, metadata::part, syntax};

/// A little less than Go can hold.
const LONGEST_SECONDS: f64 = 9e9;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    min_member: Option<u32>,
    queue: Option<String>,
    sub_groups: Option<Vec<SubGroup>>,
    staleness_grace_period: Option<String>,
    #[serde(flatten)]
    settings: Settings,
}

/// The part of the spec that follows labels and annotations.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub priority_class_name: Option<String>,
    pub preemptibility: Option<String>,
    pub preemption_delay: Option<String>,
    pub topology_constraint: Option<Value>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct SubGroup {
    name: String,
    min_member: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topology_constraint: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    resources_status: ResourcesStatus,
    scheduling_conditions: Vec<SchedulingCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourcesStatus {
    allocated: Amounts,
}

/// A sub-group's name is a DNS label. Any other name gets a hash, so that `GPU` and `gpu` stay apart.
pub fn sub_group_name(group: &str) -> Cow<'_, str> {
    if syntax::is_object_name(group) && syntax::is_label_value(group) && !group.contains('.') {
        return group.into();
    }
    let legal = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let start: String = group.chars().take(52).map(legal).collect();
    format!("{start}-{}", short_hash(group)).trim_start_matches('-').to_owned().into()
}

/// In one spelling, and one that Go reads: a single group that KAI can't decode would stop its watch of them all.
pub fn duration(text: &str) -> Option<String> {
    let time = if text == "0" { SignedDuration::ZERO } else { text.parse().ok()? };
    Some(format!("{}s", time.as_secs_f64().clamp(-LONGEST_SECONDS, LONGEST_SECONDS)))
}

/// Every field but the size.
pub fn fields(queue: Option<String>, node_pool: Option<&str>, spec: &Settings) -> GroupFields {
    let mut settings = json!({});
    json_patch::merge(&mut settings, &json!({"metadata": {"labels": {keys::NODE_POOL: node_pool}}, "spec": spec}));
    GroupFields { queue, default_queue: keys::DEFAULT_QUEUE, settings, ..GroupFields::default() }
}

pub fn read(group: &Object) -> (GroupFields, GroupStatus) {
    let Spec { min_member, queue, sub_groups, staleness_grace_period, mut settings } =
        part(&group.spec).unwrap_or_default();
    let mut size = GangSize { members: min_member.unwrap_or(1), ..GangSize::default() };
    for SubGroup { name, min_member, topology_constraint } in sub_groups.into_iter().flatten() {
        size.placements.extend(topology_constraint.map(|constraint| (name.clone(), constraint)));
        size.tasks.insert(name, min_member.unwrap_or(0));
    }
    // KAI's own writes spell these in Go's way.
    settings.topology_constraint.take_if(|constraint| *constraint == json!({}));
    settings.preemption_delay = settings.preemption_delay.as_deref().and_then(duration);
    let grace_period = staleness_grace_period.as_deref().and_then(duration);
    let node_pool = group.metadata.labels.filled(keys::NODE_POOL);
    let fields = GroupFields { size, grace_period, ..fields(queue, node_pool, &settings) };

    let status: Status = part(&group.status).unwrap_or_default();
    let has_started = !status.resources_status.allocated.is_empty();
    let phase = if has_started { "Running" } else { "Pending" }.to_owned();
    let refusal = status.scheduling_conditions.last().and_then(SchedulingCondition::refusal).map(Box::new);
    let complaint = status.scheduling_conditions.last().and_then(SchedulingCondition::complaint);
    let is_short = group.metadata.annotations.contains_key(keys::STALE_SINCE);
    (fields, GroupStatus { phase, is_enqueued: true, has_started, is_short, refusal, complaint })
}

pub fn write(fields: &GroupFields) -> Value {
    let GangSize { members, tasks, placements, .. } = &fields.size;
    let sub_group = |(name, minimum): (&String, &u32)| SubGroup {
        name: name.clone(),
        min_member: Some(*minimum),
        topology_constraint: placements.get(name).cloned(),
    };
    // A pod with an illegal name in its label waits, and must not cost the others their group.
    let sub_groups: Vec<SubGroup> =
        tasks.iter().filter(|(name, _)| sub_group_name(name) == **name).map(sub_group).collect();
    let mut object = json!({"spec": {
        "minMember": members,
        "subGroups": sub_groups,
        "queue": fields.queue_name(),
        "stalenessGracePeriod": fields.grace_period,
    }});
    json_patch::merge(&mut object, &fields.settings);
    object
}
