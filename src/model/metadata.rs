//! The part of `metadata` that raystamp reads. Everything else is skipped unparsed.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use super::{StringMap, managed_fields::FieldOwner, names, string_map::nulls_as_empty, syntax};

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
    pub deletion_timestamp: Option<IgnoredAny>,
    #[serde(deserialize_with = "null_as_default")]
    pub finalizers: Vec<String>,
    #[serde(deserialize_with = "nulls_as_empty")]
    pub labels: StringMap,
    #[serde(deserialize_with = "nulls_as_empty")]
    pub annotations: StringMap,
    #[serde(deserialize_with = "null_as_default")]
    pub owner_references: Vec<OwnerReference>,
    /// No cache keeps these.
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

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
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

/// Which of an object's two maps a key is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Field {
    Annotation,
    Label,
}

impl Field {
    pub const BOTH: [Self; 2] = [Self::Annotation, Self::Label];

    pub fn pick<T>(self, for_annotations: T, for_labels: T) -> T {
        match self {
            Self::Annotation => for_annotations,
            Self::Label => for_labels,
        }
    }

    /// The map's name under `metadata`.
    pub fn plural(self) -> &'static str {
        self.pick("annotations", "labels")
    }

    /// The annotation that lists what raystamp wrote in this map.
    pub fn marker(self) -> &'static str {
        self.pick(names::ANNOTATIONS_MARKER, names::LABELS_MARKER)
    }

    /// The annotation that lists this map's protected keys.
    pub fn protected_list(self) -> &'static str {
        self.pick(names::PROTECTED_ANNOTATIONS, names::PROTECTED_LABELS)
    }

    pub fn name(self) -> &'static str {
        self.pick("annotation", "label")
    }

    /// The rule that this entry breaks, if the API server would refuse it.
    pub fn broken_rule(self, key: &str, value: &str) -> Option<&'static str> {
        match self {
            Self::Annotation if !syntax::is_annotation_key(key) => Some(syntax::KEY_RULE),
            Self::Label if !syntax::is_label_key(key) => Some(syntax::KEY_RULE),
            Self::Label if !syntax::is_label_value(value) => Some(syntax::LABEL_VALUE_RULE),
            _ => None,
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// Go reads `null` as the zero value, and people leave `metadata:` empty.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
