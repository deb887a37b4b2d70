//! Finds where a pod would break a `require`, an `allow`, a `queue` or `priorityClasses`, and says how to fix that.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{EnforcedPolicies, precedence};
use crate::decide::{context::Context, keys::Edits};
use crate::model::{Field, Pod, text::shortened};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    pub policy: String,
    /// A label, an annotation, or what the `demand` says.
    pub key: String,
    pub demand: Demand,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    /// The key is its name.
    Queue,
    /// With the first of those that are allowed. The key is the policy's field.
    PriorityClass(String),
    Present(Field),
    /// With the first of the allowed values.
    OneOf(Field, String),
}

impl Requirement {
    pub fn log_message(&self) -> &'static str {
        match self.demand {
            Demand::Queue => "pods would run outside the queue",
            Demand::PriorityClass(_) => "a priority class is not allowed",
            Demand::Present(_) => "a required key is missing",
            Demand::OneOf(..) => "a key has a value that is not allowed",
        }
    }
}

/// Unmet requirements, each with the pods that lack it.
#[derive(Debug, Default)]
pub struct Shortfalls(BTreeMap<Requirement, Lack>);

#[derive(Debug)]
struct Lack {
    pods: BTreeSet<String>,
    fix: String,
}

pub struct Shortfall<'a> {
    pub requirement: &'a Requirement,
    lack: &'a Lack,
}

impl Shortfalls {
    /// Adds what this pod lacks after `edits`. `only` narrows that to one policy's requirements.
    pub fn add(
        &mut self,
        pod: &Pod,
        context: &Context<'_>,
        policies: &EnforcedPolicies,
        edits: &Edits<'_>,
        only: Option<&str>,
    ) {
        for policy in policies.applied.iter().filter(|policy| only.is_none_or(|name| name == policy.name)) {
            for field in Field::BOTH {
                let rules = policy.rules(field);
                let value = |key: &str| edits.value(&pod.metadata, field, key);
                let mut note = |key: &str, demand: Demand, fix: &dyn Fn() -> String| {
                    let requirement = Requirement { policy: policy.name.clone(), key: key.to_owned(), demand };
                    let lack = self.0.entry(requirement).or_insert_with(|| Lack { pods: BTreeSet::new(), fix: fix() });
                    lack.pods.insert(context.place(pod));
                };
                for key in rules.require.iter().filter(|key| value(key).is_none_or(str::is_empty)) {
                    note(key, Demand::Present(field), &|| precedence::way_in(pod, field, key, context, policies));
                }
                for (key, allowed) in
                    rules.allow.iter().filter(|(key, allowed)| value(key).is_some_and(|value| !allowed.matches(value)))
                {
                    note(key, Demand::OneOf(field, shortened(allowed.entries().join(", "), 80)), &|| match edits
                        .get(field, key)
                    {
                        Some(edit) => format!("change it at its source, {}", edit.source),
                        None => format!("change it in the pod templates' metadata.{}", field.plural()),
                    });
                }
            }
        }
    }

    pub fn add_one(&mut self, pod: &Pod, context: &Context<'_>, requirement: Requirement, fix: String) {
        self.0.entry(requirement).or_insert(Lack { pods: BTreeSet::new(), fix }).pods.insert(context.place(pod));
    }

    pub fn iter(&self) -> impl Iterator<Item = Shortfall<'_>> {
        self.0.iter().map(|(requirement, lack)| Shortfall { requirement, lack })
    }

    /// Whether `shortfall` is worse than these, which are the same object's before an update. Pods
    /// that are new don't count against an object that was short already: it must still be able to grow.
    pub fn is_outdone_by(&self, shortfall: &Shortfall<'_>, earlier_pods: &BTreeSet<String>) -> bool {
        self.0.get(shortfall.requirement).is_none_or(|before| {
            shortfall.lack.pods.iter().any(|pod| earlier_pods.contains(pod) && !before.pods.contains(pod))
        })
    }
}

impl fmt::Display for Shortfall<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Requirement { policy, key, demand } = self.requirement;
        let shown = self.lack.pods.iter().take(3).map(String::as_str).collect::<Vec<_>>().join(", ");
        let fix = &self.lack.fix;
        let more = if self.lack.pods.len() > 3 { " and more" } else { "" };
        write!(formatter, "RayPodPolicy {policy} ")?;
        match demand {
            Demand::Queue => write!(formatter, "requires the queue {key} ({shown}{more} would run outside it)"),
            Demand::PriorityClass(allowed) => {
                write!(formatter, "allows only [{allowed}] in {key} (another class on {shown}{more})")
            }
            Demand::Present(field) => write!(formatter, "requires the {field} {key} (missing on {shown}{more})"),
            Demand::OneOf(field, allowed) => {
                write!(formatter, "allows only {allowed} for the {field} {key} (another value on {shown}{more})")
            }
        }?;
        write!(formatter, ": {fix}")
    }
}
