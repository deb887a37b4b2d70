//! Who wrote which parts of an object, by the API server's `managedFields`.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};

use super::Field;

const OPERATOR: &str = "kuberay-operator";
/// Only the operator writes it, whatever name a build of it goes by.
const OPERATOR_LABEL: &str = "f:ray.io/originated-from-cr-name";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct FieldOwner {
    manager: String,
    /// A client may write any time that Go can read, and jiff's range is smaller.
    time: Option<String>,
    #[serde(rename = "fieldsV1")]
    fields: Option<OwnedFields>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct OwnedFields {
    #[serde(rename = "f:metadata")]
    metadata: OwnedKeys,
    #[serde(rename = "f:spec")]
    spec: Option<OwnedSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct OwnedSpec {
    #[serde(rename = "f:priorityClassName")]
    priority_class: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct OwnedKeys {
    #[serde(rename = "f:labels")]
    labels: KeySet,
    #[serde(rename = "f:annotations")]
    annotations: KeySet,
}

/// Each key has `f:` in front.
type KeySet = BTreeMap<String, IgnoredAny>;

/// The keys of one map that KubeRay wrote, and nobody else has set since.
pub fn written_by_operator(owners: &[FieldOwner], field: Field) -> HashSet<&str> {
    let keys = |of_operator: bool| -> HashSet<&str> {
        let is_operator = |owner: &FieldOwner, keys: &OwnedKeys| {
            &*owner.manager == OPERATOR || keys.labels.keys().any(|key| &**key == OPERATOR_LABEL)
        };
        let owned = owners.iter().filter_map(|owner| {
            Some(&owner.fields.as_ref()?.metadata).filter(|keys| is_operator(owner, keys) == of_operator)
        });
        let names = owned.flat_map(|keys| field.pick(&keys.annotations, &keys.labels).keys());
        names.filter_map(|key| key.strip_prefix("f:")).collect()
    };
    &keys(true) - &keys(false)
}

/// Who set this key of a pod after it was made. Whoever made the pod also wrote its spec, and a key that a webhook added
/// has no owner.
pub fn editor_of<'a>(owners: &'a [FieldOwner], field: Field, key: &str) -> Option<&'a str> {
    let has_key = |fields: &OwnedFields| {
        fields.spec.is_none()
            && field.pick(&fields.metadata.annotations, &fields.metadata.labels).contains_key(&format!("f:{key}"))
    };
    Some(&owners.iter().find(|owner| owner.fields.as_ref().is_some_and(has_key))?.manager)
}

/// Whether whoever made a pod named its priority class. The cluster's default class is filled in later, and has no owner.
pub fn names_priority_class(owners: &[FieldOwner]) -> bool {
    owners.iter().filter_map(|owner| owner.fields.as_ref()?.spec.as_ref()).any(|spec| spec.priority_class.is_some())
}

/// When the spec may last have changed.
pub fn spec_written(owners: &[FieldOwner]) -> Option<Timestamp> {
    last_write(owners, |fields| fields.spec.is_some())
}

/// When the labels may last have changed.
pub fn labels_written(owners: &[FieldOwner]) -> Option<Timestamp> {
    last_write(owners, |fields| !fields.metadata.labels.is_empty())
}

fn last_write(owners: &[FieldOwner], owns: impl Fn(&OwnedFields) -> bool) -> Option<Timestamp> {
    let writers = owners.iter().filter(|owner| owner.fields.as_ref().is_some_and(&owns));
    writers.filter_map(|owner| owner.time.as_ref()?.parse().ok()).max()
}
