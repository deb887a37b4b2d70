//! Volcano's PodGroup.

use super::metadata::Object;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodGroup {
    pub name: Box<str>,
    pub uid: Box<str>,
}

impl PodGroup {
    pub fn new(object: Object<'_>) -> Self {
        Self { name: (*object.metadata.name).into(), uid: (*object.metadata.uid).into() }
    }
}
