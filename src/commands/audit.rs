//! Finds running pods that differ from what they would get now, and mends them.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use serde::Serialize;

use super::live::{InspectError, Live, pod_of};
use crate::{
    decide::keys::drift::Drift,
    model::pod::Pod,
    sources::{inventory::search::Search, kube::resources::PODS},
};

/// A kubelet's status update between our read and our write is a conflict.
const ATTEMPTS: usize = 4;

#[derive(Debug, Default, Serialize)]
pub struct Audit {
    pub checked: usize,
    pub clusters: Vec<ClusterDrift>,
    /// Pods whose parent was not found, as namespace/name.
    pub orphans: Vec<String>,
    /// Namespaces that were passed over, since the webhook doesn't select them.
    pub unselected: BTreeSet<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ClusterDrift {
    pub namespace: String,
    pub parent: String,
    pub pods: Vec<PodDrift>,
}

#[derive(Debug, Serialize)]
pub struct PodDrift {
    pub name: String,
    #[serde(flatten)]
    pub drift: Drift,
    /// Whether `--fix` stored the changes.
    pub fixed: bool,
    pub error: Option<String>,
    #[serde(skip)]
    patch: serde_json::Value,
}

impl Audit {
    pub async fn run(live: &Live, pods: &[Pod<'_>]) -> Result<Self, InspectError> {
        let mut audit = Self::default();
        let mut clusters = BTreeMap::<(String, String), Vec<PodDrift>>::new();
        for pod in pods {
            let namespace = &*pod.metadata.namespace;
            let name = pod.metadata.name.to_string();
            if live.is_out_of_scope(namespace).await {
                audit.unselected.insert(namespace.to_owned());
                continue;
            }
            match live.admitter.compare(pod, Search::patient(namespace)).await {
                None => live.confirm_not_ray(pod).await?,
                Some(Err(obstacle)) if obstacle.is_error() => return Err(InspectError::LookUp(obstacle)),
                Some(Err(_)) => audit.orphans.push(format!("{namespace}/{name}")),
                Some(Ok(comparison)) => {
                    audit.checked += 1;
                    if !comparison.drift.is_empty() {
                        let found = PodDrift {
                            name,
                            patch: comparison.drift.patch(&pod.metadata),
                            drift: comparison.drift,
                            fixed: false,
                            error: None,
                        };
                        clusters.entry((namespace.to_owned(), comparison.parent)).or_default().push(found);
                    }
                }
            }
        }
        let unknown_scope = live.scope.as_ref().err().map(|error| {
            format!("every namespace was checked, since those that the webhook selects cannot be read: {error}")
        });
        audit.warnings.extend(unknown_scope);
        audit.clusters =
            clusters.into_iter().map(|((namespace, parent), pods)| ClusterDrift { namespace, parent, pods }).collect();
        Ok(audit)
    }

    pub fn pods(&self) -> impl Iterator<Item = &PodDrift> {
        self.clusters.iter().flat_map(|cluster| &cluster.pods)
    }

    /// A dry run sends each patch for the API server to check. `progress` gets the pods done, and the total.
    pub async fn fix(
        &mut self,
        live: &Live,
        dry_run: bool,
        concurrency: usize,
        mut progress: impl FnMut(usize, usize),
    ) {
        let pods = self
            .clusters
            .iter_mut()
            .flat_map(|ClusterDrift { namespace, pods, .. }| pods.iter_mut().map(|pod| (&**namespace, pod)));
        let mends: Vec<_> = pods
            .filter(|(_, pod)| !pod.drift.changes.is_empty())
            .map(|(namespace, pod)| pod.mend(live, namespace, dry_run))
            .collect();
        let total = mends.len();
        let mut finished = futures::stream::iter(mends).buffer_unordered(concurrency).enumerate();
        while let Some((index, ())) = finished.next().await {
            progress(index + 1, total);
        }
    }
}

impl PodDrift {
    async fn mend(&mut self, live: &Live, namespace: &str, dry_run: bool) {
        for _ in 0..ATTEMPTS {
            let Err(error) = live.api.patch_pod(namespace, &self.name, self.patch.take(), dry_run).await else {
                (self.fixed, self.error) = (!dry_run, None);
                return;
            };
            self.error = Some(error.to_string());
            if !error.has_code(409) || self.refresh(live, namespace).await.is_none() {
                return;
            }
        }
    }

    async fn refresh(&mut self, live: &Live, namespace: &str) -> Option<()> {
        let object = live.read(&PODS, namespace, &self.name).await.ok()?;
        let pod = pod_of(&object).ok()?;
        self.drift = live.admitter.compare(&pod, Search::patient(namespace)).await?.ok()?.drift;
        self.patch = self.drift.patch(&pod.metadata);
        Some(())
    }
}
