//! Finds running pods that differ from what they would get now, and fixes them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use kube::api::Patch;
use serde::Serialize;
use serde_json::{Value, json};

use super::live::{InspectError, Live, pod_of};
use crate::admit::{Comparison, Purpose};
use crate::decide::{Consequence, Drift, Obstacle, keys::creator};
use crate::model::{Metadata, Mode, Object, PODS, Parent, Pod, RayObject, names};
use crate::sources::{Query, Search};

/// A kubelet's status update between our read and our write is a conflict.
const ATTEMPTS: usize = 4;

#[derive(Debug, Default, Serialize)]
pub struct Audit {
    /// Pods that were checked in full.
    pub checked: usize,
    pub clusters: Vec<ClusterDrift>,
    /// Pods that have the right keys, and no current record to protect them.
    pub unrecorded: Vec<Unrecorded>,
    /// Pods whose parent was not found, as namespace/name. They are checked for what doesn't come from a parent.
    pub orphans: Vec<String>,
    /// Namespaces that were skipped, since the webhook doesn't select them.
    pub unselected: BTreeSet<String>,
    /// Ray objects that break a `require` or an `allow`, and so would be refused if they were new.
    pub refusals: Vec<Refusal>,
    /// What the stored policies in Audit mode would do.
    pub trials: Vec<Trial>,
    /// Pods that could not be checked, since a look-up failed.
    pub unchecked: usize,
    pub warnings: Vec<String>,
    /// By uid, the Ray objects that lack a correction of their workload's creator, with the record that has it.
    #[serde(skip)]
    uncorrected: BTreeMap<String, (Arc<Parent>, String)>,
}

#[derive(Debug, Serialize)]
pub struct Trial {
    pub finding: String,
    /// As namespace/name.
    pub pods: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Refusal {
    pub namespace: String,
    pub object: String,
    pub reasons: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Unrecorded {
    pub namespace: String,
    #[serde(flatten)]
    pub pod: PodDrift,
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
    pub async fn run(live: &Live, pods: &[&Pod]) -> Result<Self, InspectError> {
        let mut audit = Self::default();
        let mut clusters = BTreeMap::<(String, String), Vec<PodDrift>>::new();
        let mut trials = BTreeMap::<String, Vec<String>>::new();
        for pod in pods {
            let namespace = &*pod.metadata.namespace;
            let name = pod.metadata.name.clone();
            if live.is_out_of_scope(namespace).await {
                audit.unselected.insert(namespace.to_owned());
                continue;
            }
            match compare(live, pod).await {
                None => live.confirm_not_ray(pod).await?,
                Some(Err(obstacle)) => {
                    audit.unchecked += 1;
                    live.note_unread(obstacle.to_string());
                }

                Some(Ok(comparison)) => {
                    audit.checked += usize::from(!comparison.chain.is_empty());
                    let Comparison { chain, drift, trials: findings, .. } = comparison;
                    let title = format!("{namespace}/{name}");
                    findings.into_iter().for_each(|finding| trials.entry(finding).or_default().push(title.clone()));
                    audit.orphans.extend(chain.is_empty().then_some(title));
                    if live.admitter.inventory.settings.record_creator {
                        let outdated = creator::outdated_records(&chain).into_iter();
                        audit.uncorrected.extend(
                            outdated.map(|(object, record)| (object.uid.clone(), (Arc::clone(object), record))),
                        );
                    }
                    let pod = PodDrift { name, patch: drift.patch(&pod.metadata), drift, fixed: false, error: None };
                    if !pod.drift.is_empty() {
                        let parent =
                            chain.first().map_or_else(|| "Pods with no parent".to_owned(), ToString::to_string);
                        clusters.entry((namespace.to_owned(), parent)).or_default().push(pod);
                    } else if pod.drift.needs_patch() {
                        audit.unrecorded.push(Unrecorded { namespace: namespace.to_owned(), pod });
                    }
                }
            }
        }
        let unknown_scope = live.installation.scope.as_ref().err().map(|error| {
            format!(
                "every namespace was checked, since the webhook's namespaceSelector could not be read: {}",
                error.briefly()
            )
        });
        let in_audit =
            (live.mode == Mode::Audit).then(|| "the server is in Audit mode, so new pods will differ too".to_owned());
        audit.trials = trials.into_iter().map(|(finding, pods)| Trial { finding, pods }).collect();
        audit.warnings.extend(unknown_scope.into_iter().chain(in_audit));
        audit.clusters =
            clusters.into_iter().map(|((namespace, parent), pods)| ClusterDrift { namespace, parent, pods }).collect();
        Ok(audit)
    }

    /// Judges the stored Ray objects of `namespace`, or of all if that is empty, that `is_wanted` picks.
    pub async fn judge_objects(&mut self, live: &Live, namespace: &str, is_wanted: impl Fn(&Metadata) -> bool) {
        let stored = live.admitter.inventory.policies.stored.snapshot().unwrap_or_default();
        for kind in live
            .admitter
            .inventory
            .settings
            .kinds()
            .filter(|_| stored.iter().any(|policy| policy.compiled.checks_objects()))
        {
            let resource = kind.resource;
            let objects: Vec<Object> = match live.api.list_all(&Query::whole(resource).within(namespace)).await {
                Err(error) if !error.is_not_served() => {
                    live.note_unread(format!("could not read {}: {}", resource.name, error.briefly()));
                    continue;
                }
                listed => listed.unwrap_or_default(),
            };
            for object in objects.into_iter().filter_map(|object| RayObject::new(kind, object).ok()) {
                let RayObject { metadata, .. } = &object;
                if !is_wanted(metadata) || metadata.is_deleting() || live.is_out_of_scope(&metadata.namespace).await {
                    continue;
                }
                let review =
                    live.admitter.review(kind, &object, None, usize::MAX, Search::patient(&metadata.namespace)).await;
                review.obstacle.iter().for_each(|obstacle| live.note_unread(obstacle.to_string()));
                let findings = review.findings().filter_map(|(consequence, shortfall)| match consequence {
                    Consequence::Refused => Some(shortfall.to_string()),
                    Consequence::WouldRefuse => Some(format!("once enforced, {shortfall}")),
                    Consequence::Warned => None,
                });
                let reasons: Vec<String> = findings.chain(review.refusal()).collect();
                if !reasons.is_empty() && review.obstacle.is_none() {
                    let object = format!("{}/{}", kind.as_str(), metadata.name);
                    self.refusals.push(Refusal { namespace: metadata.namespace.clone(), object, reasons });
                }
            }
        }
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
        let fixes: Vec<_> = pods
            .chain(self.unrecorded.iter_mut().map(|Unrecorded { namespace, pod }| (&**namespace, pod)))
            .filter(|(_, pod)| pod.drift.needs_patch())
            .map(|(namespace, pod)| pod.fix(live, namespace, dry_run))
            .collect();
        let total = fixes.len();
        let mut finished = futures::stream::iter(fixes).buffer_unordered(concurrency).enumerate();
        while let Some((index, ())) = finished.next().await {
            progress(index + 1, total);
        }
        for (object, record) in self.uncorrected.values().filter(|_| !dry_run) {
            let patch = json!({"metadata": {"uid": object.uid, "annotations": {names::WORKLOAD: record}}});
            let resource = object.kind.resource;
            if let Err(error) =
                live.api.patch::<Value>(resource, &object.namespace, &object.name, Patch::Merge(patch)).await
            {
                self.warnings.push(format!("the corrected creator could not be recorded on {object}: {error}"));
            }
        }
    }
}

async fn compare(live: &Live, pod: &Pod) -> Option<Result<Comparison, Obstacle>> {
    let purpose = if live.installation.settings.is_ok() { Purpose::Audit } else { Purpose::AuditWithoutSettings };
    live.admitter.compare(pod, purpose, Search::patient(&pod.metadata.namespace)).await
}

impl PodDrift {
    async fn fix(&mut self, live: &Live, namespace: &str, dry_run: bool) {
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
        let object: Value = live.api.read(&PODS, namespace, &self.name).await.ok()??;
        let pod = pod_of(&object).ok()?;
        self.drift = compare(live, &pod).await?.ok()?.drift;
        self.patch = self.drift.patch(&pod.metadata);
        Some(())
    }
}
