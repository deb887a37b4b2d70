//! Why a group can't be made.

use crate::{
    model::{cluster_spec::SizeError, queue::QueueFault},
    sources::kube::api_error::ApiError,
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum GroupError {
    #[error("Volcano is not installed (there is no PodGroup CRD)")]
    NoVolcano,
    #[error(transparent)]
    Queue(#[from] QueueFault),
    #[error("{0}")]
    AtRest(&'static str),
    #[error("the cluster cannot be sized: {0}")]
    Size(#[from] SizeError),
    #[error("the earlier group of that name is still being deleted")]
    Terminating,
    #[error(transparent)]
    Api(#[from] ApiError),
}

pub const CLUSTER_GONE: GroupError = GroupError::AtRest("its cluster is gone");

impl GroupError {
    pub fn code(&self) -> &'static str {
        match self {
            Self::NoVolcano => "no_volcano",
            Self::Queue(_) => "queue",
            Self::AtRest(_) | Self::Size(_) => "cluster",
            Self::Api(error) if error.has_code(403) => "forbidden",
            Self::Api(_) | Self::Terminating => "api",
        }
    }
}
