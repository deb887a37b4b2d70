//! Reads clusters' specs, which the caches don't hold, once for each generation.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::time::timeout_at;

use super::{GroupError, error::CLUSTER_GONE};
use crate::decide::gang;
use crate::model::{ClusterSpec, Object, Parent, ParentKind};
use crate::sources::inventory::Search;
use crate::sources::kube::{ApiError, ApiServer, FairThrottle, Query, SharedCalls};

/// Of all the specs that are remembered.
const TEMPLATE_LIMIT: usize = 4096;

type SpecRead = Result<Arc<ClusterSpec>, GroupError>;

#[derive(Default)]
struct Recent {
    /// By uid.
    specs: HashMap<String, Arc<ClusterSpec>>,
    templates: usize,
}

pub struct ClusterSpecs {
    api: Option<ApiServer>,
    recent: Mutex<Recent>,
    reads: SharedCalls<SpecRead>,
    throttle: Arc<FairThrottle>,
}

impl ClusterSpecs {
    pub fn new(api: Option<&ApiServer>) -> Self {
        Self { api: api.cloned(), recent: Mutex::default(), reads: SharedCalls::default(), throttle: Arc::default() }
    }

    /// `known` is a spec that the caller has kept.
    pub async fn get(&self, cluster: &Parent, known: Option<Arc<ClusterSpec>>, search: Search<'_>) -> SpecRead {
        let remembered = known.or_else(|| self.recent.lock().specs.get(&cluster.uid).cloned());
        // A later generation may be from before a restore of etcd.
        if let Some(spec) = cluster.spec.clone().or(remembered.filter(|spec| spec.generation == cluster.generation)) {
            return Ok(spec);
        }
        let api = self.api.clone().ok_or(CLUSTER_GONE)?;
        let read = read(api, Arc::clone(&self.throttle), cluster.clone());
        let spec =
            timeout_at(search.deadline, self.reads.join(&cluster.uid, read)).await.map_err(|_| ApiError::Timeout)??;

        let Recent { specs, templates } = &mut *self.recent.lock();
        let added = spec.templates.as_ref().map_or(1, Vec::len);
        if *templates + added > TEMPLATE_LIMIT {
            specs.clear();
            *templates = 0;
        }
        *templates += added;
        specs.insert(cluster.uid.clone(), Arc::clone(&spec));
        Ok(spec)
    }
}

async fn read(api: ApiServer, throttle: Arc<FairThrottle>, cluster: Parent) -> SpecRead {
    let Parent { namespace, name, uid, .. } = cluster;
    throttle.turn(&namespace).await?;
    let json = api.get(&Query::whole(ParentKind::CLUSTER.resource), &namespace, &name).await?.ok_or(CLUSTER_GONE)?;
    let cluster: Object = serde_json::from_str(&json).map_err(ApiError::from)?;
    if *cluster.metadata.uid == *uid {
        Ok(Arc::new(ClusterSpec::stored(&cluster).with_only_keys(gang::reads_key)))
    } else {
        Err(CLUSTER_GONE)
    }
}
