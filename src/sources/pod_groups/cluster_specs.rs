//! Reads clusters' specs, which the caches don't hold, once for each generation.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::time::timeout_at;

use super::{GroupError, error::CLUSTER_GONE};
use crate::decide::gang;
use crate::model::{ClusterSpec, Object, Parent, ParentKind};
use crate::sources::inventory::Search;
use crate::sources::kube::{
    ApiError, ApiServer, FairThrottle, Query, SharedCalls, memory::CACHE_MEMORY, shares::report_limited,
};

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
    /// Only for a command. The leader keeps the spec of each gang itself, and drops it with the cluster.
    recent: Option<Mutex<Recent>>,
    reads: SharedCalls<SpecRead>,
    throttle: Arc<FairThrottle>,
}

impl ClusterSpecs {
    pub fn new(api: Option<&ApiServer>, remembers: bool) -> Self {
        Self {
            api: api.cloned(),
            recent: remembers.then(Mutex::default),
            reads: SharedCalls::default(),
            throttle: Arc::default(),
        }
    }

    /// `known` is a spec that the caller has kept.
    pub async fn get(&self, cluster: &Parent, known: Option<Arc<ClusterSpec>>, search: Search<'_>) -> SpecRead {
        let remembered = known.or_else(|| self.recent.as_ref()?.lock().specs.get(&cluster.uid).cloned());
        // A later generation may be from before a restore of etcd.
        if let Some(spec) = cluster.spec.clone().or(remembered.filter(|spec| spec.generation == cluster.generation)) {
            return Ok(spec);
        }
        let api = self.api.clone().ok_or(CLUSTER_GONE)?;
        let read = read(api, Arc::clone(&self.throttle), cluster.clone());
        let spec =
            timeout_at(search.deadline, self.reads.join(&cluster.uid, read)).await.map_err(|_| ApiError::Timeout)??;

        let Some(recent) = &self.recent else { return Ok(spec) };
        let Recent { specs, templates } = &mut *recent.lock();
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
    let query = Query::whole(ParentKind::CLUSTER.resource);
    let json = throttle.paced(&namespace, api.get(&query, &namespace, &name)).await?.ok_or(CLUSTER_GONE)?;
    let cluster: Object = serde_json::from_str(&json).map_err(ApiError::from)?;
    if cluster.metadata.uid != uid {
        return Err(CLUSTER_GONE);
    }
    let spec = ClusterSpec::stored(&cluster).with_only_keys(gang::reads_key);
    if !CACHE_MEMORY.charge(&namespace, &spec.footprint, spec.weight()) {
        report_limited(&namespace, "cache");
    }
    Ok(Arc::new(spec))
}

/// Whether its namespace had room for it. Any other is read again when it is next needed.
pub fn may_be_kept(spec: &ClusterSpec) -> bool {
    spec.footprint.share.get().is_some()
}
