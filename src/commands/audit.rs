//! Finds running pods that differ from what they would get now, and fixes them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use kube::api::Patch;
use serde::Serialize;
use serde_json::{Value, json};

use super::adoption::Adoption;
use super::live::{InspectError, Live, pod_of};
use crate::admit::{Comparison, Purpose};
use crate::decide::{Consequence, Drift, Obstacle, keys::creator};
use crate::gather::Target;
use crate::model::{Mode, Object, PODS, Parent, ParentKind, Pod, RayObject, names};
use crate::sources::kube::{lists::ByNamespace, query::list_order};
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
    /// Pods whose replacements will lack a key, since no creator was recorded for their workload.
    #[serde(rename = "losingCreator")]
    pub losing_creator: usize,
    /// What `--creator-from` has recorded.
    pub adoptions: Vec<Adoption>,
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
    /// `namespace` is empty for all. With a `target` or a selector, only the objects above those pods are judged.
    pub async fn run(
        live: &mut Live,
        namespace: &str,
        target: Option<&Target>,
        has_selector: bool,
    ) -> Result<Self, InspectError> {
        let (mut audit, inventory) = (Self::default(), &live.admitter.inventory);
        let judges =
            inventory.policies.stored.snapshot("").iter().flatten().any(|policy| policy.compiled.checks_objects());
        let list =
            |kind: ParentKind| (kind, ByNamespace::new(&live.api, &Query::whole(kind.resource).within(namespace)));
        let mut objects: Vec<_> = if judges { inventory.settings.kinds().map(list).collect() } else { Vec::new() };
        let mut uids = has_selector.then(BTreeSet::new);
        if let Some(target) = target {
            let (_, object) = live.find(target, namespace).await?;
            uids =
                Some(object.pointer("/metadata/uid").and_then(Value::as_str).map(str::to_owned).into_iter().collect());
        }
        while let Some(namespace) = next_namespace(live, &mut objects).await? {
            live.turn_to(&namespace).await?;
            let pods = live.pods_under(target).await;
            audit.check_pods(live, &pods, &mut uids).await?;
            for (kind, list) in &mut objects {
                // A list that fails is asked again, and reported, by `next_namespace`.
                while let Ok(Some(object)) = list.next_in(&namespace).await {
                    if uids.as_ref().is_none_or(|uids| uids.contains(&object.metadata.uid)) {
                        audit.judge(live, *kind, object).await;
                    }
                }
            }
        }
        audit.trials.sort_by(|a, b| a.finding.cmp(&b.finding));
        if let Err(error) = &live.installation.scope {
            let cause = error.briefly();
            audit.warnings.push(format!(
                "every namespace was checked, since the webhook's namespaceSelector could not be read: {cause}"
            ));
        }
        if live.mode == Mode::Audit {
            audit.warnings.push("the server is in Audit mode, so new pods will differ too".to_owned());
        }
        Ok(audit)
    }

    /// For the pods of one namespace. Adds the objects above them to `uids`.
    async fn check_pods(
        &mut self,
        live: &Live,
        pods: &[&Pod],
        uids: &mut Option<BTreeSet<String>>,
    ) -> Result<(), InspectError> {
        let mut clusters = BTreeMap::<(String, String), Vec<PodDrift>>::new();
        for pod in pods {
            let namespace = &*pod.metadata.namespace;
            let name = pod.metadata.name.clone();
            if live.is_out_of_scope(namespace).await {
                self.unselected.insert(namespace.to_owned());
                continue;
            }
            match compare(live, pod).await {
                None => live.confirm_not_ray(pod).await?,
                Some(Err(obstacle)) => {
                    self.unchecked += 1;
                    live.note_unread(obstacle.to_string());
                }

                Some(Ok(comparison)) => {
                    self.checked += usize::from(!comparison.chain.is_empty());
                    self.losing_creator += usize::from(comparison.loses_creator);
                    let Comparison { chain, drift, trials: findings, .. } = comparison;
                    let title = format!("{namespace}/{name}");
                    for finding in findings {
                        match self.trials.iter_mut().find(|trial| trial.finding == finding) {
                            Some(trial) => trial.pods.push(title.clone()),
                            None => self.trials.push(Trial { finding, pods: vec![title.clone()] }),
                        }
                    }
                    uids.iter_mut().for_each(|uids| uids.extend(chain.iter().map(|parent| parent.uid.clone())));
                    self.orphans.extend(chain.is_empty().then_some(title));
                    if live.admitter.inventory.settings.record_creator {
                        let outdated = creator::outdated_records(&chain).into_iter();
                        self.uncorrected.extend(
                            outdated.map(|(object, record)| (object.uid.clone(), (Arc::clone(object), record))),
                        );
                    }
                    let pod = PodDrift { name, patch: drift.patch(&pod.metadata), drift, fixed: false, error: None };
                    if !pod.drift.is_empty() {
                        let parent =
                            chain.first().map_or_else(|| "Pods with no parent".to_owned(), ToString::to_string);
                        clusters.entry((namespace.to_owned(), parent)).or_default().push(pod);
                    } else if pod.drift.needs_patch() {
                        self.unrecorded.push(Unrecorded { namespace: namespace.to_owned(), pod });
                    }
                }
            }
        }
        self.clusters.extend(clusters.into_iter().map(|((namespace, parent), pods)| ClusterDrift {
            namespace,
            parent,
            pods,
        }));
        Ok(())
    }

    async fn judge(&mut self, live: &Live, kind: ParentKind, object: Object) {
        let Ok(object) = RayObject::new(kind, object) else { return };
        let RayObject { metadata, .. } = &object;
        if metadata.is_deleting() || live.is_out_of_scope(&metadata.namespace).await {
            return;
        }
        let review = live.admitter.review(kind, &object, None, usize::MAX, Search::patient(&metadata.namespace)).await;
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
        if dry_run {
            return;
        }
        for (object, record) in self.uncorrected.values() {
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

/// The next that has a pod or one of these objects. A list that fails is dropped, with a warning.
async fn next_namespace(
    live: &mut Live,
    objects: &mut Vec<(ParentKind, ByNamespace)>,
) -> Result<Option<String>, InspectError> {
    let mut next = Vec::from_iter(live.next_namespace().await?);
    for (kind, mut list) in std::mem::take(objects) {
        match list.next_namespace().await {
            Ok(namespace) => {
                next.extend(namespace);
                objects.push((kind, list));
            }
            Err(error) if error.is_not_served() => {}
            Err(error) => live.note_unread(format!("could not read {}: {}", kind.resource.name, error.briefly())),
        }
    }
    Ok(next.into_iter().min_by_key(|namespace| list_order(namespace)))
}

async fn compare(live: &Live, pod: &Pod) -> Option<Result<Comparison, Obstacle>> {
    let purpose = if live.installation.settings.is_ok() { Purpose::Audit } else { Purpose::AuditWithoutSettings };
    live.admitter.compare(pod, purpose, Search::patient(&pod.metadata.namespace)).await
}

impl PodDrift {
    async fn fix(&mut self, live: &Live, namespace: &str, dry_run: bool) {
        for _ in 0..ATTEMPTS {
            let Err(error) = live.api.patch_metadata(&PODS, namespace, &self.name, self.patch.take(), dry_run).await
            else {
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
