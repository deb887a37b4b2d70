//! An AppWrapper, as a source of keys.

use super::{
    metadata::{Field, Metadata},
    pairs::Pairs,
};

#[derive(Debug, PartialEq)]
pub struct AppWrapper {
    pub name: Box<str>,
    labels: Pairs<'static>,
    annotations: Pairs<'static>,
}

impl AppWrapper {
    pub fn new(metadata: Metadata<'_>) -> Self {
        Self {
            name: metadata.display_name().into(),
            labels: metadata.labels.into_owned(),
            annotations: metadata.annotations.into_owned(),
        }
    }

    pub fn field(&self, field: Field) -> &Pairs<'static> {
        field.pick(&self.annotations, &self.labels)
    }
}
