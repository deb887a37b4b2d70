//! Whether a cluster has pods in a PodGroup. Only the leader watches pods, so a review has to ask the API server.

use tokio::time::timeout_at;

use crate::decide::GroupFormat;
use crate::model::{Object, PODS, Parent, StringMapExt, names, syntax};
use crate::sources::inventory::{Search, ray_pods::UNFINISHED};
use crate::sources::kube::{ApiError, ApiServer, FairThrottle, Query};

pub struct Occupancy {
    api: Option<ApiServer>,
    throttle: FairThrottle,
}

impl Occupancy {
    pub fn new(api: Option<&ApiServer>) -> Self {
        Self { api: api.cloned(), throttle: FairThrottle::default() }
    }

    /// Whether a live head or worker of the cluster names the group.
    pub async fn has_node_in(
        &self,
        format: &GroupFormat,
        group: &str,
        cluster: &Parent,
        search: Search<'_>,
    ) -> Result<bool, ApiError> {
        let Some(api) = &self.api else { return Ok(false) };
        // An object that is not stored has no pods.
        if !search.live || cluster.created.is_none() || !syntax::is_label_value(&cluster.name) {
            return Ok(false);
        }
        let labels = format!("{}={},{} in (head,worker)", names::RAY_CLUSTER, cluster.name, names::RAY_NODE_TYPE);
        let fields = Some(UNFINISHED.to_owned());
        let query = Query { fields, ..Query::metadata(&PODS).within(search.namespace).labelled(labels) };
        let mut found = false;
        let look = |json: &str| {
            let Object { metadata, .. } = serde_json::from_str(json)?;
            found |= !metadata.is_deleting() && metadata.annotations.value(format.group_key) == Some(group);
            Ok(())
        };
        let list = self.throttle.paced(search.namespace, api.list(&query, look));
        timeout_at(search.deadline, list).await.map_err(|_| ApiError::Timeout)??;
        Ok(found)
    }
}
