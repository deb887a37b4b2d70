//! A RayPodPolicy, checked and ready to apply.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::jiff::Timestamp;

use super::{Faults, key_rules::Rules};
use crate::model::{
    Fact, Field, Globs, KeySource, Origin, Parent, PolicyMode, Role, Schedule, Scheduler, SchedulerRules, Selector,
    schema::ObjectName,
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
    pub(super) schedulers: BTreeMap<Scheduler, SchedulerRules>,
    /// The entries that were left out.
    pub faults: Faults,
}

impl Policy {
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

    /// Whether it can refuse a Ray object.
    pub fn checks_objects(&self) -> bool {
        self.limits_gangs()
            || [&self.annotations, &self.labels]
                .iter()
                .any(|rules| !rules.require.is_empty() || !rules.allow.is_empty())
    }

    /// Whether it decides this label of every Ray pod in the namespace.
    pub fn forces_label_throughout(&self, namespace: &KeySource, key: &str) -> bool {
        let Rules { copy, facts, set, .. } = &self.labels;
        let is_forced = copy.iter().any(|copy| copy.exclusive && copy.keys.matches(key))
            || facts.iter().any(|(own, _)| own == key)
            || set.iter().any(|(own, _)| own == key);
        let takes_all = self.cluster_selector.is_none() && self.roles.is_none() && self.groups.is_none();
        is_forced
            && takes_all
            && self.faults.in_selection().is_none()
            && self.namespace_selector.as_ref().is_none_or(|selector| selector.matches(namespace.field(Field::Label)))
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
