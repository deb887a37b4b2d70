//! Checks a RayPodPolicy, and leaves out its faulty entries.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Faults, Policy, key_rules::Rules};
use crate::decide::{gang, keys::held_back};
use crate::model::{Field, RayPodPolicySpec, Schedule, Scheduler, SchedulerRules, Selector, syntax};

impl Policy {
    /// `faults` has those that reading the spec found.
    pub fn compile(name: &str, spec: RayPodPolicySpec, mut faults: Faults) -> Self {
        let schedulers = scheduler_rules(&spec, &mut faults);
        let mut selector = |field: &str, selector: Option<Selector>| {
            let selector = selector.filter(|selector| !selector.is_empty())?;
            faults.keep(&[field], selector.broken_rule().map_or(Ok(selector), Err))
        };
        let namespace_selector = selector("namespaceSelector", spec.namespace_selector);
        let cluster_selector = selector("clusterSelector", spec.cluster_selector);
        for (field, empty) in
            [("roles", spec.roles.as_ref().map(Vec::is_empty)), ("groups", spec.groups.as_ref().map(Vec::is_empty))]
        {
            if empty == Some(true) {
                faults.add(&[field], "the list is empty; leave it out to select all");
            }
        }
        Self {
            name: name.to_owned(),
            written: None,
            mode: spec.mode,
            sync: spec.sync,
            priority: spec.priority,
            namespace_selector,
            cluster_selector,
            roles: spec.roles,
            groups: spec.groups.map(|groups| faults.globs(&["groups"], &groups)),
            inherit: spec.inherit,
            annotations: Rules::compile(Field::Annotation, spec.annotations, &mut faults),
            labels: Rules::compile(Field::Label, spec.labels, &mut faults),
            schedulers,
            faults,
        }
    }

    pub fn stored(name: &str, spec: Value) -> Self {
        let mut faults = Faults::default();
        Self::compile(name, faults.read(spec), faults)
    }

    /// Advice on each `require` and `allow` whose key pods never get from their Ray object.
    pub fn unreachable_keys(&self) -> Vec<String> {
        let mut advice = Vec::new();
        for field in Field::BOTH {
            let rules = self.rules(field);
            let checked = rules.require.iter().chain(rules.allow.iter().map(|(key, _)| key));
            for key in checked.filter(|key| !rules.gives(key)) {
                let fix = match gang::policy_field_for(key) {
                    Some(policy_field) => format!(". To limit it, use {policy_field}"),
                    None if held_back::rule(field, key).is_some() => String::new(),
                    None => continue,
                };
                advice.push(format!(
                    "pods never get the {field} {key} from their Ray object, so require and allow see only a pod template's value{fix}"
                ));
            }
        }
        advice
    }
}

fn scheduler_rules(spec: &RayPodPolicySpec, faults: &mut Faults) -> BTreeMap<Scheduler, SchedulerRules> {
    let mut all = BTreeMap::new();
    let mut forced: Option<Scheduler> = None;
    for scheduler in Scheduler::all() {
        let Some(mut rules) = scheduler.rules_in(spec).cloned() else { continue };
        let field = scheduler.field();
        if rules.queue.take_if(|queue| !syntax::is_object_name(&queue.0)).is_some() {
            faults.add(
                &[&field, "queue"],
                "this cannot be the name of a Queue; use lower-case letters, digits, '-' and '.'",
            );
        }
        if rules.queue.take_if(|queue| gang::has_queue_label(scheduler) && !syntax::is_label_value(&queue.0)).is_some()
        {
            faults.add(&[&field, "queue"], "this cannot be the name of a Queue; it must also be a valid label value");
        }
        if rules.schedule == Some(Schedule::Always) && *forced.get_or_insert(scheduler) != scheduler {
            let first = forced.map_or("", Scheduler::name);
            faults.add(
                &[&field, "schedule"],
                format!("a pod has one scheduler; say Always for {first} or for {}", scheduler.name()),
            );
            rules.schedule = None;
        }
        all.insert(scheduler, rules);
    }
    all
}
