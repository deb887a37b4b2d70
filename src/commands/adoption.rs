//! `audit --fix --creator-from KEY`: records the creator of each older workload, from a label that its pods have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::live::{InspectError, Live};
use crate::decide::keys::creator;
use crate::gather::Target;
use crate::model::{Parent, StringMapExt, names};
use crate::sources::Search;

#[derive(Debug, Serialize)]
pub struct Adoption {
    pub namespace: String,
    pub object: String,
    pub creator: Option<String>,
    /// Why it was not recorded.
    pub error: Option<String>,
}

/// It goes through the namespaces of `live`. The chart's admission policy lets only an administrator do this.
pub async fn adopt(
    live: &mut Live,
    key: &str,
    target: Option<&Target>,
    dry_run: bool,
) -> Result<Vec<Adoption>, InspectError> {
    let mut adoptions = Vec::new();
    while let Some(namespace) = live.next_namespace().await? {
        live.turn_to(&namespace).await?;
        if live.is_out_of_scope(&namespace).await {
            continue;
        }
        // By uid, the top objects and what their pods say.
        let mut claims = BTreeMap::<String, (Arc<Parent>, BTreeSet<&str>)>::new();
        for pod in live.pods_under(target).await {
            if let Some(name) = pod.metadata.labels.filled(key)
                && let Some((context, _)) =
                    live.admitter.inventory.context(pod, None, Search::patient(&namespace)).await
                && context.failed_look_ups().next().is_none()
                && let Some(top) = creator::unrecorded_top(&context.chain)
            {
                claims.entry(top.uid.clone()).or_insert_with(|| (Arc::clone(top), BTreeSet::new())).1.insert(name);
            }
        }
        for (top, names) in claims.into_values() {
            let recorded = match Vec::from_iter(names)[..] {
                [name] => record(live, &top, name, dry_run).await.map(|()| name.to_owned()),
                ref several => Err(format!("its pods name several creators: {}", several.join(", "))),
            };
            let (creator, error) = (recorded.clone().ok(), recorded.err());
            adoptions.push(Adoption { namespace: namespace.clone(), object: top.to_string(), creator, error });
        }
    }
    Ok(adoptions)
}

async fn record(live: &Live, top: &Parent, name: &str, dry_run: bool) -> Result<(), String> {
    let patch = json!({"metadata": {"uid": top.uid, "annotations": {names::CREATOR: name}}});
    let patched = live.api.patch_metadata(top.kind.resource, &top.namespace, &top.name, patch, dry_run).await;
    patched.map_err(|error| error.to_string())
}
