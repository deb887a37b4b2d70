//! A Namespace or an AppWrapper: no Ray object, but one that policies copy keys from.

use super::{
    metadata::{Field, Metadata},
    pairs::Pairs,
};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Debug, PartialEq)]
pub struct KeySource {
    pub name: Box<str>,
    labels: Pairs<'static>,
    annotations: Pairs<'static>,
}

impl KeySource {
    pub fn new(metadata: Metadata<'_>) -> Self {
        Self {
            name: metadata.display_name().into(),
            labels: metadata.labels.into_owned(),
            annotations: metadata.annotations.into_owned(),
        }
    }

    /// Adds the label that the API server would, for one that came from a file.
    pub fn namespace(metadata: Metadata<'_>) -> Self {
        let labels: Pairs<'_> = metadata.labels.iter().chain([(NAME_LABEL, &*metadata.name)]).collect();
        Self { labels: labels.into_owned(), ..Self::new(metadata) }
    }

    pub fn field(&self, field: Field) -> &Pairs<'static> {
        field.pick(&self.annotations, &self.labels)
    }
}
