//! A Namespace or an AppWrapper: no Ray object, but one that policies copy keys from.

use super::{Field, Footprint, Metadata, StringMap};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Debug, PartialEq)]
pub struct KeySource {
    pub name: String,
    /// Empty for a Namespace.
    pub namespace: String,
    labels: StringMap,
    annotations: StringMap,
    pub footprint: Footprint,
}

impl KeySource {
    pub fn new(metadata: Metadata) -> Self {
        let name = metadata.display_name().into();
        Self {
            name,
            namespace: metadata.namespace,
            labels: metadata.labels,
            annotations: metadata.annotations,
            footprint: Footprint::default(),
        }
    }

    pub fn without_keys(&self) -> Self {
        Self {
            name: self.name.clone(),
            namespace: self.namespace.clone(),
            footprint: Footprint::cut(),
            ..Self::new(Metadata::default())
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
