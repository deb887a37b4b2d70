//! What the caches keep of each kind, and what they drop when its namespace has no room.

use crate::model::{
    Field, Footprint, KeySource, Parent, PodGroup, Queue, RayOwner, RuntimeClass, footprint::weight_of,
};
use crate::sources::kube::Record;
use crate::sources::kube::memory::{OBJECT_MEMORY, Pool};

/// For a record and its entries in maps, with names of the usual length.
const RECORD_BYTES: usize = 768;

fn weight_of_owner(owner: Option<&RayOwner>) -> usize {
    owner.map_or(0, |owner| owner.name.len() + owner.uid.len())
}

/// What we keep of a Kubernetes Job.
#[derive(PartialEq)]
pub struct Job {
    pub uid: String,
    pub ray_job: Option<RayOwner>,
}

impl Record for Job {
    fn pool() -> Option<&'static Pool> {
        Some(&OBJECT_MEMORY)
    }

    fn least_weight(&self) -> usize {
        RECORD_BYTES / 2 + weight_of_owner(self.ray_job.as_ref())
    }

    fn uid(&self) -> &str {
        &self.uid
    }
}

impl Record for Parent {
    fn pool() -> Option<&'static Pool> {
        Some(&OBJECT_MEMORY)
    }

    fn least_weight(&self) -> usize {
        RECORD_BYTES + weight_of_owner(self.owner.as_ref()) + self.appwrapper.as_ref().map_or(0, String::len)
    }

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
    fn pool() -> Option<&'static Pool> {
        Some(&OBJECT_MEMORY)
    }

    fn least_weight(&self) -> usize {
        RECORD_BYTES
    }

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
    fn pool() -> Option<&'static Pool> {
        Some(&OBJECT_MEMORY)
    }

    fn least_weight(&self) -> usize {
        RECORD_BYTES + self.owners.iter().take(2).map(|owner| weight_of_owner(owner.as_ref())).sum::<usize>()
    }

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
