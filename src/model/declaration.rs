//! A parent kind of another operator, as `--parent-kind` and the chart's `parentKinds` declare it.

use serde::{Deserialize, Serialize};

use super::{Selector, StringMap, StringMapExt};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map with apiVersion, kind and resource")]
pub struct Declaration {
    /// Its key under `parentKinds`.
    #[serde(default)]
    pub name: String,
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) resource: String,
    /// Its pods have this label, whose value is its name. Without one, the kind is only found by owner references.
    pub pod_label: Option<String>,
    #[serde(default)]
    pub pod_selector: Selector,
    /// A pod that has all of these is a head.
    #[serde(default)]
    pub head_labels: StringMap,
    /// The label that names a pod's worker group.
    pub group_label: Option<String>,
}

impl Declaration {
    /// The name of the object of this kind that a pod with these labels belongs to.
    pub fn parent_of<'a>(&self, labels: &'a StringMap) -> Option<&'a str> {
        if self.pod_selector.matches(labels) { labels.filled(self.pod_label.as_ref()?) } else { None }
    }

    pub fn is_head(&self, labels: &StringMap) -> bool {
        !self.head_labels.is_empty() && self.head_labels.pairs().all(|(key, value)| labels.value(key) == Some(value))
    }

    /// The labels that its operator puts on a pod to say whose it is, and which.
    pub fn identity_labels(&self) -> impl Iterator<Item = &str> {
        self.pod_label.iter().chain(&self.group_label).chain(self.head_labels.keys()).map(String::as_str)
    }
}
