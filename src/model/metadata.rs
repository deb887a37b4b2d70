//! The part of `metadata` that raystamp reads. Everything else is skipped unparsed.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, value::RawValue};

use super::{Field, StringMap, managed_fields::FieldOwner, string_map::nulls_as_empty};

/// Any API object. Metadata-only responses leave `spec` and `status` null.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Object {
    pub api_version: String,
    #[serde(deserialize_with = "null_as_default")]
    pub metadata: Metadata,
    /// KAITO's Workspace has no spec, and keeps its pod template here.
    #[serde(alias = "inference")]
    pub spec: Box<RawValue>,
    pub status: Box<RawValue>,
    /// A RuntimeClass has this in place of a spec.
    pub overhead: Option<Overhead>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overhead {
    pub pod_fixed: BTreeMap<String, Value>,
}

/// Reads the `spec` or the `status` of an object. The error has the path of the field.
pub fn part<'a, T: Deserialize<'a> + Default>(
    json: &'a RawValue,
) -> Result<T, serde_path_to_error::Error<serde_json::Error>> {
    serde_path_to_error::deserialize(json).map(Option::unwrap_or_default)
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map")]
pub struct Metadata {
    pub name: String,
    pub generate_name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub creation_timestamp: Option<Timestamp>,
    pub generation: i64,
    pub deletion_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "null_as_default")]
    pub finalizers: Vec<String>,
    #[serde(deserialize_with = "nulls_as_empty")]
    pub labels: StringMap,
    #[serde(deserialize_with = "nulls_as_empty")]
    pub annotations: StringMap,
    #[serde(deserialize_with = "null_as_default")]
    pub owner_references: Vec<OwnerReference>,
    /// No store keeps these.
    #[serde(deserialize_with = "null_as_default")]
    pub managed_fields: Vec<FieldOwner>,
}

impl Metadata {
    pub fn field(&self, field: Field) -> &StringMap {
        field.pick(&self.annotations, &self.labels)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// An object made with `generateName` has no name yet during admission.
    pub fn display_name(&self) -> &str {
        if self.name.is_empty() { &self.generate_name } else { &self.name }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an owner reference")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

impl OwnerReference {
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }
}

/// `ray.io` for `ray.io/v1`; empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Go reads `null` as the zero value, and people leave `metadata:` empty.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
