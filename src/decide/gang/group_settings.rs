//! Finds a PodGroup's settings on a cluster's chain, templates and pods, and notes where each came from.

use std::sync::Arc;

use serde::Serialize;

use crate::decide::policy::EnforcedPolicies;
use crate::model::{Field, KeySource, Parent, Scheduler, StringMap, StringMapExt, chain, names};

/// A pod template, or a pod with keys of its own.
pub struct SettingSource<'a> {
    pub name: String,
    /// `None` for a pod.
    pub template_task: Option<String>,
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
    pub scheduler: Scheduler,
    /// Whether the scheduler may evict the gang for being short.
    pub may_evict: bool,
    pub chain: &'a [Arc<Parent>],
    pub namespace: Option<&'a KeySource>,
    pub appwrapper: Option<&'a KeySource>,
    pub policies: &'a EnforcedPolicies,
    /// Strongest first.
    pub holders: &'a [SettingSource<'a>],
    pub sources: Vec<SourcedField>,
    pub warnings: Vec<String>,
}

/// A value, and the words for where it stands.
pub type Located<'a> = (&'a str, String);

impl<'a> SettingsReader<'a> {
    /// A size from 1 to `full` that the user asked for, and where.
    pub fn min_member(&mut self, key: &str, full: u32) -> Option<(u32, String)> {
        let found = self.on_chain(Field::Annotation, key);
        self.readable(found, &format!("a number from 1 to {full}"), |text| {
            text.parse().ok().filter(|count| (1..=full).contains(count))
        })
    }

    /// `by_label` is a class that a label of the scheduler's own names.
    pub fn priority_class(&mut self, by_label: Option<Located<'a>>) -> Option<Located<'a>> {
        let Self { scheduler, chain, namespace, policies, .. } = *self;
        let forbidding =
            |class: &str| policies.forbidding_class(scheduler, class).find(|policy| !policy.spares(chain, namespace));
        // A pod may have the cluster's default class, which nobody named.
        let of_holder = |holder: &'a SettingSource<'a>| {
            let is_named = holder.template_task.is_some() || forbidding(holder.priority_class).is_none();
            (is_named && !holder.priority_class.is_empty()).then_some(holder.priority_class)
        };
        let (class, source) = self
            .on_chain(Field::Label, names::PRIORITY_CLASS)
            .or(by_label)
            .or_else(|| self.on_pods("priorityClassName", of_holder))?;
        let Some(policy) = forbidding(class) else { return Some((class, source)) };
        self.warnings.push(format!(
            "{source} names a class that RayPodPolicy {} does not allow, so it is left out of the PodGroup",
            policy.name
        ));
        None
    }

    pub fn record(&mut self, field: &str, found: Option<(impl ToString, String)>) -> Option<String> {
        let (value, source) = found?;
        self.sources.push(SourcedField { field: field.to_owned(), value: value.to_string(), source });
        Some(value.to_string())
    }

    pub fn readable<T>(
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

    pub fn on_chain(&self, field: Field, key: &str) -> Option<Located<'a>> {
        if let Some((value, parent)) = chain::find(self.chain, field, key) {
            return Some((value, format!("the {field} {key} of {parent}")));
        }
        let wrapper = self.appwrapper?;
        Some((wrapper.field(field).filled(key)?, format!("the {field} {key} of AppWrapper/{}", wrapper.name)))
    }

    pub fn key_on_pods(&mut self, field: Field, key: &str) -> Option<Located<'a>> {
        self.on_pods(&format!("{field} {key}"), |holder| field.pick(&holder.annotations, &holder.labels).filled(key))
    }

    fn on_pods(&mut self, what: &str, read: impl Fn(&'a SettingSource<'a>) -> Option<&'a str>) -> Option<Located<'a>> {
        let mut said = self.holders.iter().filter_map(|holder| Some((read(holder)?, holder)));
        let (value, winner) = said.next()?;
        if let Some((_, other)) = said.find(|(other, holder)| holder.template_task.is_some() && *other != value) {
            self.warnings.push(format!("{} and {} disagree on the {what}; the first is used", winner.name, other.name));
        }
        Some((value, format!("the {what} of {}", winner.name)))
    }
}
