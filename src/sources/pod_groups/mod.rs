//! PodGroups in the API server. A group is planned from the spec that `cluster_specs` reads, `queues` says whether its
//! queue can take it, and `writer` makes each write, with its event and metric. Each fails with an `error` of one type.
//! `occupancy` says whether a cluster runs in someone else's group.

pub mod cluster_specs;
pub mod error;
pub mod occupancy;
pub mod queues;
pub mod writer;

pub use self::{cluster_specs::ClusterSpecs, error::GroupError, occupancy::Occupancy, writer::GroupWriter};
