//! A Namespace, as a source of keys that tenants can't edit.

use crate::model::metadata::Field;
use crate::model::metadata::Metadata;
use crate::model::pairs::Pairs;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Debug, PartialEq)]
pub struct Namespace {
    pub name: Box<str>,
    labels: Pairs<'static>,
    annotations: Pairs<'static>,
}

impl Namespace {
    /// Adds the label that the API server would, for one that came from a file.
    pub fn new(metadata: Metadata<'_>) -> Self {
        let labels: Pairs<'_> = metadata.labels.iter().chain([(NAME_LABEL, &*metadata.name)]).collect();
        Self {
            name: (*metadata.name).into(),
            labels: labels.into_owned(),
            annotations: metadata.annotations.into_owned(),
        }
    }

    pub fn field(&self, field: Field) -> &Pairs<'static> {
        field.pick(&self.annotations, &self.labels)
    }
}
