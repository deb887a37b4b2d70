//! Whether a scheduler's own grouper must keep a cluster: it is too old to be kept away, or has its pods already.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::decide::GroupFormat;
use crate::model::{Object, PODS, Parent, Scheduler, names, syntax};
use crate::sources::inventory::{Inventory, Search, ray_pods::UNFINISHED};
use crate::sources::kube::{ApiError, ApiServer, FairThrottle, Query, SharedCalls};

/// An upgrade of the scheduler is noticed within this time.
const RECHECK_AFTER: Duration = Duration::from_secs(60);

pub struct Groupers {
    api: Option<ApiServer>,
    /// Whether each scheduler was too old, and when.
    answers: Mutex<BTreeMap<Scheduler, (bool, Instant)>>,
    schema_reads: SharedCalls<Result<Option<Vec<String>>, ApiError>>,
    throttle: FairThrottle,
}

impl Groupers {
    pub fn new(api: Option<&ApiServer>) -> Self {
        Self {
            api: api.cloned(),
            answers: Mutex::default(),
            schema_reads: SharedCalls::default(),
            throttle: FairThrottle::default(),
        }
    }

    /// For a scheduler that is installed. Its CRD shows its age. If that can't be read now, the last answer stands.
    pub async fn is_too_old(
        &self,
        format: &GroupFormat,
        inventory: &Inventory,
        search: Search<'_>,
    ) -> Result<bool, ApiError> {
        let (Some(grouper), Some(api)) = (&format.grouper, self.api.clone()) else { return Ok(false) };
        if !inventory.of(format.scheduler).groups.is_served(search.deadline).await? {
            return Ok(true);
        }
        let last = self.answers.lock().get(&format.scheduler).copied();
        if !search.live || last.is_some_and(|(_, time)| time.elapsed() < RECHECK_AFTER) {
            return Ok(last.is_some_and(|(answer, _)| answer));
        }
        let resource = format.resource;
        let read = self.schema_reads.join(resource.name, async move { api.spec_fields(resource).await });
        match timeout_at(search.deadline, read).await.unwrap_or(Err(ApiError::Timeout)) {
            Ok(Some(fields)) => {
                let answer = !fields.is_empty() && !fields.iter().any(|field| field == grouper.first_release.1);
                self.answers.lock().insert(format.scheduler, (answer, Instant::now()));
                Ok(answer)
            }
            Ok(None) => Ok(last.is_some_and(|(answer, _)| answer)),
            Err(error) => last.map(|(answer, _)| answer).ok_or(error),
        }
    }

    /// Whether the grouper has a live pod of this cluster, or is about to take one. Only the leader watches pods.
    pub async fn has_pods_of(
        &self,
        format: &GroupFormat,
        scheduler_name: &str,
        chain: &[Arc<Parent>],
        search: Search<'_>,
    ) -> Result<bool, ApiError> {
        let (Some(api), Some(cluster)) = (&self.api, chain.first()) else { return Ok(false) };
        // An object that is not stored has no pods.
        if !search.live || cluster.created.is_none() || !syntax::is_label_value(&cluster.name) {
            return Ok(false);
        }
        let labels = format!("{}={},!{}", names::RAY_CLUSTER, cluster.name, names::GANG_MEMBER);
        let fields = Some(format!("spec.schedulerName={scheduler_name},{UNFINISHED}"));
        let query = Query { fields, ..Query::metadata(&PODS).within(search.namespace).labelled(labels) };
        let mut found = false;
        let look = |json: &str| {
            let Object { metadata, .. } = serde_json::from_str(json)?;
            found |= !metadata.is_deleting()
                && metadata.owner_references.iter().any(|owner| owner.uid == cluster.uid)
                && format.is_left_to_grouper(&metadata.annotations, chain);
            Ok(())
        };
        let list = self.throttle.paced(search.namespace, api.list(&query, look));
        timeout_at(search.deadline, list).await.map_err(|_| ApiError::Timeout)??;
        Ok(found)
    }
}
