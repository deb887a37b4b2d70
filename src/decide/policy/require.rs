//! Finds the required keys that a pod would lack, and says how to supply them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::{precedence, selection::Selection};
use crate::{
    decide::{context::Context, keys::edit::Edits},
    model::{metadata::Field, pod::Pod, policy::Origin},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    pub policy: String,
    pub field: Field,
    pub key: String,
}

/// Unmet requirements, each with the pods that lack it.
#[derive(Debug, Default)]
pub struct Shortfalls(BTreeMap<Requirement, Lack>);

#[derive(Debug)]
struct Lack {
    pods: BTreeSet<String>,
    way_in: Option<Origin>,
}

pub struct Shortfall<'a> {
    pub requirement: &'a Requirement,
    lack: &'a Lack,
}

impl Shortfalls {
    /// Adds what this pod lacks after `edits`. `only` narrows that to one policy's requirements.
    pub fn add(
        &mut self,
        pod: &Pod<'_>,
        context: &Context<'_>,
        policies: &Selection,
        edits: &Edits<'_>,
        only: Option<&str>,
    ) {
        for policy in policies.applied.iter().filter(|policy| only.is_none_or(|name| name == policy.name)) {
            for field in Field::BOTH {
                for key in policy
                    .rules(field)
                    .require
                    .iter()
                    .filter(|key| edits.value(&pod.metadata, field, key).is_none_or(str::is_empty))
                {
                    // The pod's own empty value would win over a copy.
                    let way_in = precedence::way_in(field, key, context, policies)
                        .filter(|_| pod.metadata.field(field).get(key).is_none());
                    let requirement = Requirement { policy: policy.name.clone(), field, key: key.clone() };
                    self.0
                        .entry(requirement)
                        .or_insert(Lack { pods: BTreeSet::new(), way_in })
                        .pods
                        .insert(pod.place(context.role));
                }
            }
        }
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
        let Requirement { policy, field, key } = self.requirement;
        let shown = self.lack.pods.iter().take(3).map(String::as_str).collect::<Vec<_>>().join(", ");
        let map = field.plural();
        let more = if self.lack.pods.len() > 3 { " and more" } else { "" };
        write!(formatter, "RayPodPolicy {policy} requires the {field} {key} (missing on {shown}{more}): ")?;
        match self.lack.way_in {
            Some(Origin::Parent) => write!(formatter, "add it to the Ray object's metadata.{map}"),
            Some(Origin::Namespace) => write!(formatter, "have it added to the Namespace's {map}"),
            None => write!(formatter, "give it a value in the pod templates' metadata.{map}"),
        }
    }
}
