//! A RayPodPolicy, checked and ready to apply.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{Faults, key_rules::Rules};
use crate::decide::{gang, keys::held_back};
use crate::model::{
    Fact, Field, Globs, KeySource, Origin, Parent, PolicyMode, RayPodPolicySpec, Role, Schedule, Scheduler,
    SchedulerRules, Selector, schema::ObjectName, syntax,
};

pub const NO_CREATOR: &str = "it derives a key from Creator, and no pod gets that key while creators are not recorded; set the chart's recordCreator to true";

#[derive(Debug)]
pub struct Policy {
    pub name: String,
    /// When its spec was last written. `None` if it is not stored.
    pub written: Option<Timestamp>,
    pub mode: PolicyMode,
    pub sync: bool,
    pub(super) priority: i32,
    /// `None` where the selector is absent or empty.
    pub(super) namespace_selector: Option<Selector>,
    pub(super) cluster_selector: Option<Selector>,
    pub(super) roles: Option<Vec<Role>>,
    pub(super) groups: Option<Globs>,
    pub(super) inherit: Option<bool>,
    pub(super) annotations: Rules,
    pub(super) labels: Rules,
    schedulers: BTreeMap<Scheduler, SchedulerRules>,
    /// The entries that were left out.
    pub faults: Faults,
}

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

    /// What its faults cost it, if it has any.
    pub fn complaint(&self) -> Option<String> {
        let faults: Vec<String> = self.faults.0.iter().take(8).map(ToString::to_string).collect();
        let cost = match self.faults.in_selection() {
            Some(field) => format!("it selects no pod until its {field} is fixed"),
            None => "its faulty entries are ignored, and the rest applies".to_owned(),
        };
        (!faults.is_empty()).then(|| format!("{cost}: {}", faults.join("; ")))
    }

    pub fn rules(&self, field: Field) -> &Rules {
        field.pick(&self.annotations, &self.labels)
    }

    pub fn schedule(&self, scheduler: Scheduler) -> Option<Schedule> {
        self.schedulers.get(&scheduler)?.schedule
    }

    pub fn queue(&self, scheduler: Scheduler) -> Option<&str> {
        self.schedulers.get(&scheduler)?.queue.as_ref().map(AsRef::as_ref)
    }

    pub fn priority_classes(&self, scheduler: Scheduler) -> Option<&[ObjectName]> {
        self.schedulers.get(&scheduler)?.priority_classes.as_deref()
    }

    /// Whether it names a queue or priority classes for this scheduler.
    pub fn limits(&self, scheduler: Scheduler) -> bool {
        self.queue(scheduler).is_some() || self.priority_classes(scheduler).is_some()
    }

    pub fn limits_gangs(&self) -> bool {
        Scheduler::all().any(|scheduler| self.limits(scheduler))
    }

    /// Whether the workload may be from before the policy applied to it as it is now. Its pods are then not refused.
    pub fn spares(&self, chain: &[Arc<Parent>], namespace: Option<&KeySource>) -> bool {
        let relabelled = if self.namespace_selector.is_some() { namespace.and_then(|it| it.relabelled) } else { None };
        let created = chain.last().and_then(|top| top.created);
        created.is_some() && created < self.written.max(relabelled)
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

    /// Whether it can refuse a Ray object.
    pub fn checks_objects(&self) -> bool {
        self.limits_gangs()
            || [&self.annotations, &self.labels]
                .iter()
                .any(|rules| !rules.require.is_empty() || !rules.allow.is_empty())
    }

    pub fn derives_creator(&self) -> bool {
        self.annotations.facts.iter().chain(&self.labels.facts).any(|(_, fact)| *fact == Fact::Creator)
    }

    pub fn copies_from(&self, origin: Origin) -> bool {
        self.annotations.copy.iter().chain(&self.labels.copy).any(|copy| copy.from == origin)
    }

    pub fn needs_namespace(&self) -> bool {
        self.namespace_selector.is_some() || self.copies_from(Origin::Namespace)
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
