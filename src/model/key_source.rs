//! A Namespace or an AppWrapper: no Ray object, but one that policies copy keys from.

use k8s_openapi::jiff::Timestamp;

use super::{Field, Metadata, StringMap, managed_fields::labels_written};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Debug, PartialEq)]
pub struct KeySource {
    pub name: String,
    /// Empty for a Namespace.
    pub namespace: String,
    pub relabelled: Option<Timestamp>,
    labels: StringMap,
    annotations: StringMap,
}

impl KeySource {
    pub fn new(metadata: Metadata) -> Self {
        let name = metadata.display_name().into();
        Self {
            name,
            relabelled: labels_written(&metadata.managed_fields),
            namespace: metadata.namespace,
            labels: metadata.labels,
            annotations: metadata.annotations,
        }
    }

    /// Adds the label that the API server would, for one that came from a file.
    pub fn namespace(mut metadata: Metadata) -> Self {
        metadata.labels.insert(NAME_LABEL.to_owned(), metadata.name.clone());
        Self::new(metadata)
    }

    pub fn field(&self, field: Field) -> &StringMap {
        field.pick(&self.annotations, &self.labels)
    }
}
