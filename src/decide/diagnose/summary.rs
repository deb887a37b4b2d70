//! What users and scripts see of a cause.

use serde::{Deserialize, Serialize};
use serde_json::json;

/// Scripts read these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReasonCode {
    Invalid,
    Kueue,
    Suspended,
    ClusterMissing,
    WebhookDown,
    SubmitterRefused,
    Gated,
    GroupMissing,
    QueueMissing,
    QueueClosed,
    QueueNotLeaf,
    QueueQuota,
    ClusterFull,
    NoNodeFits,
    ScalingUp,
    ScaleUpFailed,
    MembersMissing,
    Volume,
    Image,
    Config,
    OutOfMemory,
    Crash,
    NotReady,
    Evicted,
    VersionMismatch,
    RayResources,
    JobFailed,
    ServeFailed,
    Deleting,
    Unknown,
}

impl ReasonCode {
    pub fn code(self) -> String {
        json!(self).as_str().unwrap_or_default().to_owned()
    }
}

/// A cause in words.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Summary {
    pub reason: ReasonCode,
    pub cause: String,
    pub fix: String,
}
