//! Finds where a pod would break a `require`, an `allow` or a `queue`, and says how to fix that.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{EnforcedPolicies, precedence};
use crate::decide::{context::Context, gang::escape::Escape, keys::Edits};
use crate::model::{Field, Pod, text::shortened};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    pub policy: String,
    /// `None` where `key` is the name of a queue.
    pub field: Option<Field>,
    pub key: String,
    /// For an `allow`, its first values. `None` is a `require`.
    pub allowed: Option<String>,
}

impl Requirement {
    pub fn log_message(&self) -> &'static str {
        match (self.field, &self.allowed) {
            (None, _) => "pods would run outside the queue",
            (_, None) => "a required key is missing",
            (_, Some(_)) => "a key has a value that is not allowed",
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
                let mut note = |key: &str, allowed: Option<String>, fix: &dyn Fn() -> String| {
                    let requirement =
                        Requirement { policy: policy.name.clone(), field: Some(field), key: key.to_owned(), allowed };
                    let lack = self.0.entry(requirement).or_insert_with(|| Lack { pods: BTreeSet::new(), fix: fix() });
                    lack.pods.insert(context.place(pod));
                };
                for key in rules.require.iter().filter(|key| value(key).is_none_or(str::is_empty)) {
                    note(key, None, &|| precedence::way_in(pod, field, key, context, policies));
                }
                for (key, allowed) in
                    rules.allow.iter().filter(|(key, allowed)| value(key).is_some_and(|value| !allowed.matches(value)))
                {
                    note(key, Some(shortened(allowed.entries().join(", "), 80)), &|| match edits.get(field, key) {
                        Some(edit) => format!("change it at its source, {}", edit.source),
                        None => format!("change it in the pod templates' metadata.{}", field.plural()),
                    });
                }
            }
        }
    }

    pub fn add_escape(&mut self, pod: &Pod, context: &Context<'_>, Escape { policy, queue, fix }: Escape<'_>) {
        let requirement = Requirement { policy: policy.to_owned(), field: None, key: queue.to_owned(), allowed: None };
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
        let Requirement { policy, field, key, allowed } = self.requirement;
        let shown = self.lack.pods.iter().take(3).map(String::as_str).collect::<Vec<_>>().join(", ");
        let fix = &self.lack.fix;
        let more = if self.lack.pods.len() > 3 { " and more" } else { "" };
        let Some(field) = field else {
            return write!(
                formatter,
                "RayPodPolicy {policy} requires the queue {key} ({shown}{more} would run outside it): {fix}"
            );
        };
        match allowed {
            None => {
                write!(formatter, "RayPodPolicy {policy} requires the {field} {key} (missing on {shown}{more}): {fix}")
            }
            Some(allowed) => write!(
                formatter,
                "RayPodPolicy {policy} allows only {allowed} for the {field} {key} (another value on {shown}{more}): {fix}"
            ),
        }
    }
}
