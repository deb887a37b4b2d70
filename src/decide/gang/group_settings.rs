//! The group's queue, priority, topology and Volcano keys: whatever Volcano or KubeRay would have read for it.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::jiff::SignedDuration;
use serde::Serialize;

use crate::{
    decide::policy::selection::Selection,
    model::{
        chain,
        key_source::KeySource,
        metadata::Field,
        names,
        parent::Parent,
        pod_group::{GroupFields, Topology, VOLCANO_KEYS},
        policy::Scheduler,
        string_map::{StringMap, StringMapExt},
        switches::Switches,
    },
};

/// A pod template, or a pod with keys of its own.
pub struct Speaker<'a> {
    pub name: String,
    pub is_template: bool,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub priority_class: &'a str,
}

/// One field of a group, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SourcedField {
    pub field: String,
    pub value: String,
    pub source: String,
}

/// Reads one setting after another, and keeps the sources and the warnings.
pub struct SettingsReader<'a> {
    pub chain: &'a [Arc<Parent>],
    pub namespace: Option<&'a KeySource>,
    pub policies: &'a Selection,
    /// Strongest first.
    pub speakers: &'a [Speaker<'a>],
    pub sources: Vec<SourcedField>,
    pub warnings: Vec<String>,
}

/// A value, and the words for where it stands.
type Located<'a> = (&'a str, String);

impl<'a> SettingsReader<'a> {
    /// Everything but the size.
    pub fn fields(&mut self) -> GroupFields {
        let queue = self.queue();
        let queue = self.record("queue", queue);
        let priority_class = self.on_chain(Field::Label, names::PRIORITY_CLASS).or_else(|| {
            self.on_pods("priorityClassName", |speaker| Some(speaker.priority_class).filter(|name| !name.is_empty()))
        });
        let priority_class = self.record("priorityClassName", priority_class);
        let topology = self.topology();
        let mut keys = BTreeMap::new();
        let as_labels = [names::PREEMPTABLE, names::COOLDOWN].map(|key| (Field::Label, key));
        for (field, key) in VOLCANO_KEYS.map(|key| (Field::Annotation, key)).into_iter().chain(as_labels) {
            // Volcano takes only one of the two.
            if key != names::MAX_UNAVAILABLE || !keys.contains_key(&(field, names::MIN_AVAILABLE)) {
                let found = self.volcano_key(field, key);
                keys.extend(self.record(&format!("{field} {key}"), found).map(|value| ((field, key), value)));
            }
        }
        GroupFields { queue, priority_class, topology, keys, ..GroupFields::default() }
    }

    /// A size from 1 to `full` that the user asked for, and where.
    pub fn min_member(&mut self, full: u32) -> Option<(u32, String)> {
        let found = self.on_chain(Field::Annotation, names::MIN_MEMBER);
        self.readable(found, &format!("a number from 1 to {full}"), |text| {
            text.parse().ok().filter(|count| (1..=full).contains(count))
        })
    }

    pub fn record(&mut self, field: &str, found: Option<(impl ToString, String)>) -> Option<String> {
        let (value, source) = found?;
        self.sources.push(SourcedField { field: field.to_owned(), value: value.to_string(), source });
        Some(value.to_string())
    }

    /// Even one that can't be a queue's name: leaving it out would free the gang from its queue.
    fn queue(&mut self) -> Option<Located<'a>> {
        let on_namespace = self.namespace.and_then(|namespace| {
            let queue = namespace.field(Field::Annotation).filled(names::QUEUE_ANNOTATION)?;
            Some((queue, format!("the annotation {} of Namespace/{}", names::QUEUE_ANNOTATION, namespace.name)))
        });
        let from_policy =
            self.policies.queue(Scheduler::Volcano).map(|(queue, policy)| (queue, format!("policy {policy}")));
        from_policy
            .or_else(|| self.on_chain(Field::Label, names::QUEUE_LABEL))
            .or_else(|| self.key_on_pods(Field::Annotation, names::QUEUE_ANNOTATION))
            .or_else(|| self.on_chain(Field::Annotation, names::QUEUE_ANNOTATION))
            .or(on_namespace)
    }

    fn topology(&mut self) -> Option<Topology> {
        let labels = [names::TOPOLOGY_MODE, names::TOPOLOGY_TIER].map(|key| self.on_chain(Field::Label, key));
        let annotations = [names::TOPOLOGY_MODE, names::TOPOLOGY_TIER_ANNOTATION];
        let (topology, source) = self
            .topology_from(labels)
            .or_else(|| {
                let on_pods = annotations.map(|key| self.key_on_pods(Field::Annotation, key));
                self.topology_from(on_pods)
            })
            .or_else(|| self.topology_from(annotations.map(|key| self.on_chain(Field::Annotation, key))))?;
        let tier = topology.highest_tier_allowed.map(|tier| format!(", highestTierAllowed {tier}")).unwrap_or_default();
        self.record("networkTopology", Some((format!("{}{tier}", topology.mode), source)));
        Some(topology)
    }

    /// As for Volcano, a tier with no mode is hard.
    fn topology_from(&mut self, [mode, tier]: [Option<Located<'a>>; 2]) -> Option<(Topology, String)> {
        let tier = self.readable(tier, "a whole number", |text| text.parse().ok());
        let (mode, source) = match mode {
            None => ("hard".to_owned(), tier.as_ref()?.1.clone()),
            mode => self.readable(mode, "hard or soft", |text| {
                Some(text.to_lowercase()).filter(|mode| matches!(&**mode, "hard" | "soft"))
            })?,
        };
        Some((Topology { mode, highest_tier_allowed: tier.map(|(tier, _)| tier) }, source))
    }

    fn volcano_key(&mut self, field: Field, key: &str) -> Option<Located<'a>> {
        let (rule, is_legal): (&str, fn(&str) -> bool) = match key {
            names::PREEMPTABLE => ("true or false", |text| {
                "1 t T true True TRUE 0 f F false False FALSE".split(' ').any(|word| word == text)
            }),
            names::COOLDOWN => {
                ("a duration, such as 600s", |text| text == "0" || text.parse::<SignedDuration>().is_ok())
            }
            names::REVOCABLE_ZONE => ("", |_| true),
            _ => ("a number or a percentage", |text| text.strip_suffix('%').unwrap_or(text).parse::<u32>().is_ok()),
        };
        let legal = |text: &'a str| Some(text).filter(|text| is_legal(text));
        let on_pods = self.key_on_pods(field, key);
        let is_let_through = if field == Field::Label {
            self.policies.excluded_by(field, key).is_none()
        } else {
            self.policies.lets_through(key, &Switches::of(self.chain))
        };
        self.readable(on_pods, rule, legal)
            .or_else(|| self.readable(self.on_chain(field, key).filter(|_| is_let_through), rule, legal))
    }

    fn readable<T>(
        &mut self,
        found: Option<Located<'a>>,
        rule: &str,
        read: impl Fn(&'a str) -> Option<T>,
    ) -> Option<(T, String)> {
        let (text, source) = found?;
        let value = read(text);
        if value.is_none() {
            self.warnings.push(format!("{source} must be {rule}, so it is left out of the PodGroup"));
        }
        Some((value?, source))
    }

    fn on_chain(&self, field: Field, key: &str) -> Option<Located<'a>> {
        chain::find(self.chain, field, key).map(|(value, parent)| (value, format!("the {field} {key} of {parent}")))
    }

    fn key_on_pods(&mut self, field: Field, key: &str) -> Option<Located<'a>> {
        self.on_pods(&format!("{field} {key}"), |speaker| field.pick(&speaker.annotations, &speaker.labels).filled(key))
    }

    fn on_pods(&mut self, what: &str, read: impl Fn(&'a Speaker<'a>) -> Option<&'a str>) -> Option<Located<'a>> {
        let mut said = self.speakers.iter().filter_map(|speaker| Some((read(speaker)?, speaker)));
        let (value, winner) = said.next()?;
        if let Some((_, other)) = said.find(|(other, speaker)| speaker.is_template && *other != value) {
            self.warnings.push(format!("{} and {} disagree on the {what}; the first is used", winner.name, other.name));
        }
        Some((value, format!("the {what} of {}", winner.name)))
    }
}
