//! A group's queue, priority, topology and other keys: whatever Volcano or KubeRay would have read for it.

use k8s_openapi::jiff::SignedDuration;

use super::keys;
use super::pod_group::{self, Topology};
use crate::decide::gang::group_settings::{Located, SettingsReader};
use crate::model::{Field, GroupFields, Metadata, Scheduler, StringMapExt, Switches};

pub fn read(reader: &mut SettingsReader<'_>) -> GroupFields {
    let queue = queue(reader);
    let queue = reader.record("queue", queue);
    let priority_class = reader.priority_class(None);
    let priority_class = reader.record("priorityClassName", priority_class);
    let topology = topology(reader);
    let mut found = Metadata::default();
    let as_labels = [keys::PREEMPTABLE, keys::COOLDOWN].map(|key| (Field::Label, key));
    for (field, key) in keys::GROUP_KEYS.map(|key| (Field::Annotation, key)).into_iter().chain(as_labels) {
        let map = field.pick(&mut found.annotations, &mut found.labels);
        // Volcano takes only one of the two.
        if key != keys::MAX_UNAVAILABLE || !map.contains_key(keys::MIN_AVAILABLE) {
            let value = group_key(reader, field, key);
            map.extend(reader.record(&format!("{field} {key}"), value).map(|value| (key.to_owned(), value)));
        }
    }
    pod_group::fields(queue, priority_class, topology, &found)
}

/// Even one that can't be a queue's name: leaving it out would free the gang from its queue.
fn queue<'a>(reader: &mut SettingsReader<'a>) -> Option<Located<'a>> {
    let on_namespace = reader.namespace.and_then(|namespace| {
        let queue = namespace.field(Field::Annotation).filled(keys::QUEUE_ANNOTATION)?;
        Some((queue, format!("the annotation {} of Namespace/{}", keys::QUEUE_ANNOTATION, namespace.name)))
    });
    let from_policy =
        reader.policies.queue(Scheduler::Volcano).map(|(queue, policy)| (queue, format!("policy {policy}")));
    from_policy
        .or_else(|| reader.on_chain(Field::Label, keys::QUEUE_LABEL))
        .or_else(|| reader.key_on_pods(Field::Annotation, keys::QUEUE_ANNOTATION))
        .or_else(|| reader.on_chain(Field::Annotation, keys::QUEUE_ANNOTATION))
        .or(on_namespace)
}

fn topology<'a>(reader: &mut SettingsReader<'a>) -> Option<Topology> {
    let labels = [keys::TOPOLOGY_MODE, keys::TOPOLOGY_TIER].map(|key| reader.on_chain(Field::Label, key));
    let annotations = [keys::TOPOLOGY_MODE, keys::TOPOLOGY_TIER_ANNOTATION];
    let (topology, source) = topology_from(reader, labels)
        .or_else(|| {
            let on_pods = annotations.map(|key| reader.key_on_pods(Field::Annotation, key));
            topology_from(reader, on_pods)
        })
        .or_else(|| topology_from(reader, annotations.map(|key| reader.on_chain(Field::Annotation, key))))?;
    let tier = topology.highest_tier_allowed.map(|tier| format!(", highestTierAllowed {tier}")).unwrap_or_default();
    reader.record("networkTopology", Some((format!("{}{tier}", topology.mode), source)));
    Some(topology)
}

/// As for Volcano, a tier with no mode is hard.
fn topology_from<'a>(
    reader: &mut SettingsReader<'a>,
    [mode, tier]: [Option<Located<'a>>; 2],
) -> Option<(Topology, String)> {
    let tier = reader.readable(tier, "a whole number", |text| text.parse().ok());
    let (mode, source) = match mode {
        None => ("hard".to_owned(), tier.as_ref()?.1.clone()),
        mode => reader.readable(mode, "hard or soft", |text| {
            Some(text.to_lowercase()).filter(|mode| matches!(&**mode, "hard" | "soft"))
        })?,
    };
    Some((Topology { mode, highest_tier_allowed: tier.map(|(tier, _)| tier) }, source))
}

fn group_key<'a>(reader: &mut SettingsReader<'a>, field: Field, key: &str) -> Option<Located<'a>> {
    let (rule, is_legal): (&str, fn(&str) -> bool) = match key {
        keys::PREEMPTABLE => {
            ("true or false", |text| "1 t T true True TRUE 0 f F false False FALSE".split(' ').any(|word| word == text))
        }
        keys::COOLDOWN => ("a duration, such as 600s", |text| text == "0" || text.parse::<SignedDuration>().is_ok()),
        keys::REVOCABLE_ZONE => ("", |_| true),
        _ => ("a number or a percentage", |text| text.strip_suffix('%').unwrap_or(text).parse::<u32>().is_ok()),
    };
    let legal = |text: &'a str| Some(text).filter(|text| is_legal(text));
    let on_pods = reader.key_on_pods(field, key);
    let is_let_through = if field == Field::Label {
        reader.policies.excluded_by(field, key).is_none()
    } else {
        reader.policies.lets_through(key, &Switches::of(reader.chain))
    };
    reader
        .readable(on_pods, rule, legal)
        .or_else(|| reader.readable(if is_let_through { reader.on_chain(field, key) } else { None }, rule, legal))
}
