//! Who wrote which label and annotation of an object, by the API server's `managedFields`.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, de::IgnoredAny};

use super::text::Text;

const OPERATOR: &str = "kuberay-operator";
/// Only the operator writes it, whatever name a build of it goes by.
const OPERATOR_LABEL: &str = "f:ray.io/originated-from-cr-name";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct FieldOwner<'a> {
    manager: Text<'a>,
    #[serde(rename = "fieldsV1")]
    fields: Option<OwnedFields<'a>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct OwnedFields<'a> {
    #[serde(rename = "f:metadata")]
    metadata: OwnedKeys<'a>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct OwnedKeys<'a> {
    #[serde(rename = "f:labels")]
    pub labels: KeySet<'a>,
    #[serde(rename = "f:annotations")]
    pub annotations: KeySet<'a>,
}

/// Each key has `f:` in front.
pub type KeySet<'a> = BTreeMap<Text<'a>, IgnoredAny>;

/// The keys of one map that KubeRay wrote, and nobody else has set since.
pub fn written_by_operator<'a>(
    owners: &'a [FieldOwner<'a>],
    map: impl Fn(&'a OwnedKeys<'a>) -> &'a KeySet<'a>,
) -> HashSet<&'a str> {
    let keys = |of_operator: bool| -> HashSet<&'a str> {
        let is_operator = |owner: &FieldOwner<'_>, keys: &OwnedKeys<'_>| {
            &*owner.manager == OPERATOR || keys.labels.keys().any(|key| &**key == OPERATOR_LABEL)
        };
        let owned = owners.iter().filter_map(|owner| {
            Some(&owner.fields.as_ref()?.metadata).filter(|keys| is_operator(owner, keys) == of_operator)
        });
        owned.flat_map(|keys| map(keys).keys()).filter_map(|key| key.strip_prefix("f:")).collect()
    };
    &keys(true) - &keys(false)
}
