//! Why a group can't be made.

use crate::model::{QueueFault, Scheduler, SizeError};
use crate::sources::kube::ApiError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum GroupError {
    #[error("{} is not installed (there is no PodGroup CRD)", .0.name())]
    NotInstalled(Scheduler),
    #[error(transparent)]
    Queue(#[from] QueueFault),
    #[error("RayPodPolicy {0} requires a queue of another scheduler: remove schedulerName from the pod templates")]
    Forbidden(String),
    #[error("{0}")]
    AtRest(&'static str),
    #[error("the cluster cannot be sized: {0}")]
    Size(#[from] SizeError),
    #[error("the earlier group of that name is still being deleted")]
    Terminating,
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl GroupError {
    pub fn code(&self) -> String {
        let code = match self {
            Self::NotInstalled(scheduler) => return format!("no_{}", scheduler.field()),
            Self::Queue(_) | Self::Forbidden(_) => "queue",
            Self::AtRest(_) | Self::Size(_) => "cluster",
            Self::Api(error) if error.has_code(403) => "forbidden",
            Self::Api(_) | Self::Terminating => "api",
        };
        code.to_owned()
    }
}
