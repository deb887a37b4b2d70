//! Whether a PodGroup has a member, by the API server's own word.

use crate::decide::GroupFormat;
use crate::model::{Object, PODS, StringMapExt};
use crate::sources::inventory::ray_pods::UNFINISHED;
use crate::sources::kube::{ApiError, ApiServer, Query};

pub fn live_pods(namespace: &str) -> Query {
    Query { fields: Some(UNFINISHED.to_owned()), ..Query::metadata(&PODS).within(namespace) }
}

/// Whether one of these pods names the group, and is not being deleted.
pub async fn has_member(api: &ApiServer, format: &GroupFormat, group: &str, pods: &Query) -> Result<bool, ApiError> {
    let mut found = false;
    let look = |json: &str| {
        let Object { metadata, .. } = serde_json::from_str(json)?;
        found |= !metadata.is_deleting() && metadata.annotations.value(format.group_key) == Some(group);
        Ok(())
    };
    api.list(pods, look).await?;
    Ok(found)
}
