//! A RayPodPolicy, checked and ready to apply.

use std::collections::BTreeMap;

use super::glob::Globs;
use crate::{
    decide::keys::held_back::{self, table::Class},
    model::{
        metadata::Field,
        policy::{KeyRules, Origin, PolicyMode, RayPodPolicySpec, Schedule, Scheduler, SchedulerRules},
        role::Role,
        schema::Pattern,
        selector::Selector,
        syntax,
    },
};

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
}

#[derive(Debug, Default)]
pub struct Rules {
    pub copy: Vec<KeyCopy>,
    pub exclude: Globs,
    pub set: Vec<(String, String)>,
    pub default: Vec<(String, String)>,
    pub require: Vec<String>,
}

#[derive(Debug)]
pub struct KeyCopy {
    pub keys: Globs,
    pub from: Origin,
    pub overwrite: bool,
}

/// Why a policy can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.{}: {cause}", path.join("."))]
pub struct Invalid {
    /// Under `spec`.
    pub path: Vec<String>,
    pub cause: String,
}

fn invalid(path: &[&str], cause: impl ToString) -> Invalid {
    Invalid { path: path.iter().map(ToString::to_string).collect(), cause: cause.to_string() }
}

impl Policy {
    pub fn compile(name: &str, spec: RayPodPolicySpec) -> Result<Self, Invalid> {
        let selector = |field: &str, selector: Option<Selector>| match selector.as_ref().and_then(Selector::broken_rule)
        {
            Some(rule) => Err(invalid(&[field], rule)),
            None => Ok(selector.filter(|selector| !selector.is_empty())),
        };
        for (field, empty) in
            [("roles", spec.roles.as_ref().map(Vec::is_empty)), ("groups", spec.groups.as_ref().map(Vec::is_empty))]
        {
            if empty == Some(true) {
                return Err(invalid(&[field], "the list is empty; leave it out to select all"));
            }
        }
        let volcano = spec.volcano.unwrap_or_default();
        let kai = spec.kai.unwrap_or_default();
        if volcano.queue.as_ref().is_some_and(|queue| !syntax::is_object_name(&queue.0)) {
            return Err(invalid(&["volcano", "queue"], "this cannot be the name of a Queue"));
        } else if kai
            .queue
            .as_ref()
            .is_some_and(|queue| !syntax::is_object_name(&queue.0) || !syntax::is_label_value(&queue.0))
        {
            return Err(invalid(&["kai", "queue"], "this cannot be the name of a Queue; a pod's label must hold it"));
        } else if volcano.schedule == Some(Schedule::Always) && kai.schedule == Some(Schedule::Always) {
            return Err(invalid(&["kai", "schedule"], "a pod has one scheduler; say Always for Volcano or for KAI"));
        }
        Ok(Self {
            name: name.to_owned(),
            mode: spec.mode,
            sync: spec.sync,
            priority: spec.priority,
            namespace_selector: selector("namespaceSelector", spec.namespace_selector)?,
            cluster_selector: selector("clusterSelector", spec.cluster_selector)?,
            roles: spec.roles,
            groups: spec.groups.map(|groups| globs(&["groups"], &groups)).transpose()?,
            inherit: spec.inherit,
            annotations: Rules::compile(Field::Annotation, spec.annotations)?,
            labels: Rules::compile(Field::Label, spec.labels)?,
            volcano,
            kai,
        })
    }

    /// Of an invalid policy, only which pods it may be meant for: all of them, if its selectors are the fault.
    pub fn reach(name: &str, spec: RayPodPolicySpec) -> Option<Self> {
        let everything = RayPodPolicySpec { mode: spec.mode, ..RayPodPolicySpec::default() };
        let selectors = RayPodPolicySpec { annotations: None, labels: None, volcano: None, kai: None, ..spec };
        Self::compile(name, selectors).or_else(|_| Self::compile(name, everything)).ok()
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

    pub fn requires_keys(&self) -> bool {
        !self.annotations.require.is_empty() || !self.labels.require.is_empty()
    }

    pub fn needs_namespace(&self) -> bool {
        let mut copies = self.annotations.copy.iter().chain(&self.labels.copy);
        self.namespace_selector.is_some() || copies.any(|copy| copy.from == Origin::Namespace)
    }
}

impl Rules {
    fn compile<V: AsRef<str>>(field: Field, rules: Option<KeyRules<V>>) -> Result<Self, Invalid> {
        let Some(rules) = rules else { return Ok(Self::default()) };
        let writable = |path: &[&str], key: &str, value: &str| match (
            field.broken_rule(key, value),
            held_back::rule(field, key),
        ) {
            (Some(rule), _) => Err(invalid(path, format!("{key:?}: {rule}"))),
            (_, Some(rule)) if rule.class == Class::Never => {
                Err(invalid(path, format!("no policy can write {key}: {}", rule.reason)))
            }
            _ => Ok(()),
        };
        let values = |verb: &str, map: Option<BTreeMap<String, V>>| {
            let entry = |(key, value): (String, V)| {
                writable(&[field.plural(), verb, &key], &key, value.as_ref())?;
                Ok((key, value.as_ref().to_owned()))
            };
            map.into_iter().flatten().map(entry).collect::<Result<Vec<_>, Invalid>>()
        };
        let mut copy = Vec::new();
        for (index, rule) in rules.copy.into_iter().flatten().enumerate() {
            let path = [field.plural(), "copy", &index.to_string(), "keys"];
            if rule.keys.is_empty() {
                return Err(invalid(&path, "the list is empty"));
            }
            rule.keys.iter().filter(|key| !key.0.contains('*')).try_for_each(|key| writable(&path, &key.0, ""))?;
            copy.push(KeyCopy { keys: globs(&path, &rule.keys)?, from: rule.from, overwrite: rule.overwrite });
        }
        let require: Vec<String> = rules.require.into_iter().flatten().map(|key| key.0).collect();
        if let Some((key, rule)) = require.iter().find_map(|key| Some((key, field.broken_rule(key, "")?))) {
            return Err(invalid(&[field.plural(), "require"], format!("{key:?}: {rule}")));
        }
        Ok(Self {
            copy,
            exclude: globs(&[field.plural(), "exclude"], &rules.exclude.unwrap_or_default())?,
            set: values("set", rules.set)?,
            default: values("default", rules.default)?,
            require,
        })
    }
}

fn globs(path: &[&str], patterns: &[Pattern]) -> Result<Globs, Invalid> {
    Globs::new(patterns.iter().map(AsRef::as_ref)).map_err(|error| invalid(path, error))
}
