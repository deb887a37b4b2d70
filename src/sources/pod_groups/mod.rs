//! PodGroups in the API server. `queues` says whether a group's
//! queue can take it, and `writer` makes each write, with its event and metric. Each fails with an `error` of one type.
//! `occupancy` says whether a group has a member.

pub mod error;
pub mod occupancy;
pub mod queues;
pub mod writer;

pub use self::{error::GroupError, writer::GroupWriter};
