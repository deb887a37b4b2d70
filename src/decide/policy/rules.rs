//! A RayPodPolicy, checked and ready to apply.

use serde_json::Value;

use super::{faults::Faults, key_rules::Rules};
use crate::model::{
    glob::Globs,
    metadata::Field,
    policy::{Fact, Origin, PolicyMode, RayPodPolicySpec, Schedule, Scheduler, SchedulerRules},
    role::Role,
    selector::Selector,
    syntax,
};

pub const NO_CREATOR: &str =
    "it derives a key from Creator, which no pod gets while recording is off; set the chart's recordCreator to true";

#[derive(Debug)]
pub struct Policy {
    pub name: String,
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
    volcano: SchedulerRules,
    kai: SchedulerRules,
    /// The entries that were left out.
    pub faults: Faults,
}

impl Policy {
    /// `faults` has those that reading the spec found.
    pub fn compile(name: &str, spec: RayPodPolicySpec, mut faults: Faults) -> Self {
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
        let mut volcano = spec.volcano.unwrap_or_default();
        let mut kai = spec.kai.unwrap_or_default();
        if volcano.queue.take_if(|queue| !syntax::is_object_name(&queue.0)).is_some() {
            faults.add(
                &["volcano", "queue"],
                "this cannot be the name of a Queue; use lower-case letters, digits, '-' and '.'",
            );
        }
        if kai.queue.take_if(|queue| !syntax::is_object_name(&queue.0) || !syntax::is_label_value(&queue.0)).is_some() {
            faults.add(&["kai", "queue"], "this cannot be the name of a Queue; a pod's label must hold it");
        }
        if kai
            .schedule
            .take_if(|schedule| *schedule == Schedule::Always && volcano.schedule == Some(Schedule::Always))
            .is_some()
        {
            faults.add(&["kai", "schedule"], "a pod has one scheduler; say Always for Volcano or for KAI");
        }
        Self {
            name: name.to_owned(),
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
            volcano,
            kai,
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
            Some(field) => format!("it selects no pod until its {field} is mended"),
            None => "its faulty entries are ignored, and the rest holds".to_owned(),
        };
        (!faults.is_empty()).then(|| format!("{cost}: {}", faults.join("; ")))
    }

    pub fn rules(&self, field: Field) -> &Rules {
        field.pick(&self.annotations, &self.labels)
    }

    pub fn schedule(&self, scheduler: Scheduler) -> Option<Schedule> {
        scheduler.pick(&self.volcano, &self.kai).schedule
    }

    pub fn queue(&self, scheduler: Scheduler) -> Option<&str> {
        scheduler.pick(&self.volcano, &self.kai).queue.as_ref().map(AsRef::as_ref)
    }

    pub fn checks_keys(&self) -> bool {
        [&self.annotations, &self.labels].iter().any(|rules| !rules.require.is_empty() || !rules.allow.is_empty())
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
