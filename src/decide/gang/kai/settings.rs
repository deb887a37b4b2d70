//! A group's queue, priority, preemptibility, topology and node pool: whatever KAI's grouper would have read for it.

use serde_json::{Value, json};

use super::keys;
use super::pod_group::{self, Settings, duration};
use crate::decide::gang::group_settings::{Located, SettingsReader};
use crate::model::{Field, GroupFields, Scheduler, StringMapExt};

const DEFAULT_PRIORITY_CLASS: &str = "train";
/// A negative grace period. In an outage nobody can lower a gang's size or admit a replacement, so KAI must not evict it.
const NEVER_EVICT: &str = "-1s";
const TOPOLOGY_KEYS: [&str; 3] = [keys::TOPOLOGY, keys::REQUIRED_LEVEL, keys::PREFERRED_LEVEL];

pub fn read(reader: &mut SettingsReader<'_>) -> GroupFields {
    let node_pool = anywhere(reader, Field::Label, keys::NODE_POOL);
    let node_pool = reader.record(&format!("label {}", keys::NODE_POOL), node_pool);
    let queue = queue(reader, node_pool.as_deref());
    let queue = reader.record("queue", queue);
    let by_label = anywhere(reader, Field::Label, keys::PRIORITY_CLASS);
    let priority_class =
        reader.priority_class(by_label).or(Some((DEFAULT_PRIORITY_CLASS, "KAI's default for Ray".to_owned())));
    let priority_class_name = reader.record("priorityClassName", priority_class);

    let mut checked = |name: &str, (field, key): (Field, &str), rule: &str, read: fn(&str) -> Option<String>| {
        let found = anywhere(reader, field, key);
        let value = reader.readable(found, rule, read);
        reader.record(name, value)
    };
    let preemptibility =
        checked("preemptibility", (Field::Label, keys::PREEMPTIBILITY), "preemptible or non-preemptible", |text| {
            matches!(text, "preemptible" | "non-preemptible").then(|| text.to_owned())
        });
    let a_duration = "a duration, such as 30s";
    let preemption_delay =
        checked("preemptionDelay", (Field::Annotation, keys::PREEMPTION_DELAY), a_duration, |text| {
            duration(text).filter(|time| !time.starts_with('-'))
        });
    let own_grace_period =
        checked("stalenessGracePeriod", (Field::Annotation, keys::STALENESS_GRACE_PERIOD), a_duration, duration);

    let on_chain = TOPOLOGY_KEYS.map(|key| reader.on_chain(Field::Annotation, key));
    let topology_constraint = topology(reader, "topologyConstraint", on_chain);
    let settings = Settings { priority_class_name, preemptibility, preemption_delay, topology_constraint };
    let mut fields = pod_group::fields(queue, node_pool.as_deref(), &settings);
    fields.grace_period = own_grace_period;
    if fields.grace_period.is_none() && !reader.may_evict {
        let source = "raystamp, which lets KAI evict a gang only once its replacements have found no room";
        fields.grace_period = reader.record("stalenessGracePeriod", Some((NEVER_EVICT, source.to_owned())));
    }
    for holder in reader.holders {
        let Some(task) = &holder.template_task else { continue };
        let own =
            |key: &str| Some((holder.annotations.filled(key)?, format!("the annotation {key} of {}", holder.name)));
        let constraint = topology(reader, &format!("topologyConstraint of {task}"), TOPOLOGY_KEYS.map(own));
        fields.size.placements.extend(constraint.map(|constraint| (task.clone(), constraint)));
    }
    fields
}

/// As for KAI, an owner's key wins over a pod's.
fn anywhere<'a>(reader: &mut SettingsReader<'a>, field: Field, key: &str) -> Option<Located<'a>> {
    reader.on_chain(field, key).or_else(|| reader.key_on_pods(field, key))
}

fn queue(reader: &mut SettingsReader<'_>, node_pool: Option<&str>) -> Option<(String, String)> {
    let from_policy = reader.policies.queue(Scheduler::Kai).map(|(queue, policy)| (queue, format!("policy {policy}")));
    if let Some((queue, source)) = from_policy.or_else(|| anywhere(reader, Field::Label, keys::QUEUE)) {
        return Some((queue.to_owned(), source));
    }
    let (project, source) = anywhere(reader, Field::Label, keys::PROJECT)?;
    Some((node_pool.map_or_else(|| project.to_owned(), |pool| format!("{project}-{pool}")), source))
}

/// A topology with no level constrains nothing.
fn topology(
    reader: &mut SettingsReader<'_>,
    field: &str,
    [name, required, preferred]: [Option<Located<'_>>; 3],
) -> Option<Value> {
    let (level, source) = required.as_ref().or(preferred.as_ref())?;
    let Some((name, _)) = name else {
        reader
            .warnings
            .push(format!("{source} works only together with {}, so it is left out of the PodGroup", keys::TOPOLOGY));
        return None;
    };
    reader.record(field, Some((format!("{level} of {name}"), source.clone())));
    let levels = [("requiredTopologyLevel", &required), ("preferredTopologyLevel", &preferred)];
    let given = levels.into_iter().filter_map(|(key, level)| Some((key, level.as_ref()?.0)));
    Some(given.chain([("topology", name)]).map(|(key, value)| (key, json!(value))).collect())
}
