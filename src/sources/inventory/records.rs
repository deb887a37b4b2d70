//! What the caches keep of each kind, and what they drop when its namespace has no room.

use crate::model::{
    Field, Footprint, KeySource, Parent, PodGroup, Queue, RayOwner, RuntimeClass, footprint::weight_of,
};
use crate::sources::kube::Record;

/// What we keep of a Kubernetes Job.
#[derive(PartialEq)]
pub struct Job {
    pub uid: String,
    pub ray_job: Option<RayOwner>,
}

impl Record for Job {
    fn uid(&self) -> &str {
        &self.uid
    }
}

impl Record for Parent {
    fn uid(&self) -> &str {
        &self.uid
    }

    fn footprint(&self) -> Option<&Footprint> {
        Some(&self.footprint)
    }

    fn weight(&self) -> usize {
        weight_of(&self.labels) + weight_of(&self.annotations)
    }

    fn cut(&self) -> Option<Self> {
        Some(self.without_keys())
    }
}

impl Record for KeySource {
    fn footprint(&self) -> Option<&Footprint> {
        Some(&self.footprint)
    }

    fn weight(&self) -> usize {
        Field::BOTH.into_iter().map(|field| weight_of(self.field(field))).sum()
    }

    fn cut(&self) -> Option<Self> {
        Some(self.without_keys())
    }
}

impl Record for PodGroup {
    fn footprint(&self) -> Option<&Footprint> {
        Some(&self.footprint)
    }

    fn weight(&self) -> usize {
        self.weight()
    }

    fn cut(&self) -> Option<Self> {
        Some(self.outline())
    }
}

impl Record for Queue {}
impl Record for RuntimeClass {}
