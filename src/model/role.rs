//! A pod's part in a Ray cluster.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// KubeRay's group name for the head.
pub const HEAD_GROUP: &str = "headgroup";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Head,
    Worker,
    Cleanup,
    Submitter,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Head => "head",
            Self::Worker => "worker",
            Self::Cleanup => "cleanup",
            Self::Submitter => "submitter",
        }
    }

    /// Whether the pod is a Ray node, and so belongs in a gang.
    pub fn is_node(self) -> bool {
        matches!(self, Self::Head | Self::Worker)
    }
}
