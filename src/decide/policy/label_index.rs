//! Finds the policies that may select a pod, with no look at the rest. Most policies are for one team or one namespace.

use std::{collections::BTreeMap, sync::Arc};

use super::Policy;
use crate::model::{Field, KeySource, Parent, Selector, StringMap, StringMapExt};

/// The places of policies in a list, by the key and then the value of a label that they require.
type ByLabel = BTreeMap<String, BTreeMap<String, Vec<usize>>>;

#[derive(Debug, Default)]
pub struct LabelIndex {
    by_namespace: ByLabel,
    by_cluster: ByLabel,
    /// Those that require no one label.
    others: Vec<usize>,
}

impl LabelIndex {
    pub fn new(policies: &[Arc<Policy>]) -> Self {
        let mut index = Self::default();
        for (place, policy) in policies.iter().enumerate() {
            let of_namespace = policy.namespace_selector.as_ref().and_then(Selector::required_label);
            let of_cluster = policy.cluster_selector.as_ref().and_then(Selector::required_label);
            let (by_label, (key, value)) = match (of_namespace, of_cluster) {
                (Some(label), _) => (&mut index.by_namespace, label),
                (None, Some(label)) => (&mut index.by_cluster, label),
                (None, None) => {
                    index.others.push(place);
                    continue;
                }
            };
            by_label.entry(key.to_owned()).or_default().entry(value.to_owned()).or_default().push(place);
        }
        index
    }

    /// The places of those that may select a pod of this parent, in order.
    pub fn candidates(&self, namespace: Option<&KeySource>, parent: Option<&Parent>) -> Vec<usize> {
        let mut places = self.others.clone();
        add_matches(&mut places, &self.by_namespace, namespace.map(|namespace| namespace.field(Field::Label)));
        add_matches(&mut places, &self.by_cluster, parent.map(|parent| &parent.labels));
        places.sort_unstable();
        places
    }
}

/// An object that couldn't be found may have any `labels`.
fn add_matches(places: &mut Vec<usize>, by_label: &ByLabel, labels: Option<&StringMap>) {
    for (key, by_value) in by_label {
        match labels {
            Some(labels) => {
                places.extend(labels.value(key).and_then(|value| by_value.get(value)).into_iter().flatten())
            }
            None => places.extend(by_value.values().flatten()),
        }
    }
}
