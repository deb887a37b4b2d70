//! `explain`. The answer comes from a snapshot of the target's workload. Its pods are then sorted into sets of alike ones,
//! and each set gets one table of its `keys`. Objects that were `saved` give the answer alone. With no target, there is
//! the `list`.

mod history;
mod keys;
pub mod list;
pub mod saved;

use std::collections::{BTreeSet, HashMap};
use std::{path::Path, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::keys::KeyExplainer;
use super::live::{InspectError, Live, pod_of};
use crate::admit::ray_object::REPORT_LIMIT_MIB;
use crate::decide::diagnose::{PodState, answer, of_unscheduled};
use crate::decide::{Answer, Diagnosis, KeyState, PodReport, ReasonCode, Snapshot};
use crate::gather::{Gatherer, Origin, Reader, Recording, Source, Target, schedulers_in};
use crate::model::{Mode, Object, ParentKind, Pod, RayObject};
use crate::sources::{ApiError, Search};

#[derive(Debug, Serialize)]
pub struct Explained {
    pub namespace: String,
    /// Such as `RayJob/train`.
    pub target: String,
    #[serde(flatten)]
    pub answer: Answer,
    pub explanations: Vec<Explanation>,
    /// On what could not be read, and on the server.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Explanation {
    /// The pods that this holds for. Empty for a role that has no pod yet.
    pub pods: Vec<String>,
    #[serde(flatten)]
    pub report: PodReport,
    pub pending: Option<Diagnosis>,
}

/// `None` if the target is not there.
async fn gather(gatherer: &Gatherer<'_>, target: &Target) -> Option<Snapshot> {
    let mut snapshot = gatherer.snapshots(std::slice::from_ref(target)).await.1.pop()?;
    if let Some(schedulers) = schedulers_in(&snapshot) {
        snapshot.surroundings = Arc::new(gatherer.surroundings(schedulers).await);
    }
    gatherer.add_logs(&mut snapshot).await;
    Some(snapshot)
}

pub async fn explain(
    live: &Live,
    namespace: &str,
    target: &Target,
    with_keys: bool,
    save_in: Option<&Path>,
) -> Result<Explained, InspectError> {
    let recording = save_in.map(|_| Recording::default().into());
    let source = Source { recording, ..Source::new(Origin::Cluster(&live.api, None), namespace) };
    let gatherer = Gatherer { admitter: &live.admitter, source, reader: Reader::Target };
    let snapshot = gather(&gatherer, target).await;
    gatherer.source.unread.lock().iter().for_each(|warning| live.note_unread(warning.clone()));
    let (kind, object) = match live.find(target, namespace).await {
        // An AppWrapper holds it back.
        Err(InspectError::NotFound(..)) if snapshot.is_some() => (None, Value::Null),
        found => found?,
    };
    let snapshot = snapshot.unwrap_or_default();
    if let Some(folder) = save_in {
        gatherer.record_groups(&snapshot).await;
        let recording = gatherer.source.recording.unwrap_or_default().into_inner();
        recording.write(folder, &snapshot).map_err(|error| InspectError::Save(folder.to_owned(), error))?;
    }
    let answer = answer(&snapshot);
    let explanations = if with_keys {
        of_pods(live, namespace, target, (kind, &object), &snapshot, &answer).await?
    } else {
        Vec::new()
    };
    let in_audit =
        (live.mode == Mode::Audit).then(|| "the server is in Audit mode: it changes and refuses nothing".to_owned());
    // Without the keys, little depends on the server's settings, which most tenants may not read.
    let is_needless = |warning: &String| !with_keys && live.installation.warning().as_ref() == Some(warning);
    let warnings = in_audit.into_iter().chain(live.warnings()).filter(|warning| !is_needless(warning)).collect();
    Ok(Explained { namespace: namespace.to_owned(), target: target.title(), answer, explanations, warnings })
}

/// For the pods that the target has, or else for those that it will have.
async fn of_pods(
    live: &Live,
    namespace: &str,
    target: &Target,
    (kind, object): (Option<ParentKind>, &Value),
    snapshot: &Snapshot,
    answer: &Answer,
) -> Result<Vec<Explanation>, InspectError> {
    let mut explanations = if matches!(target, Target::Pod(_)) {
        alike_pods(live, namespace, snapshot, &[&pod_of(object)?]).await?
    } else {
        let mut pods = live.pods_under(Some(target)).await;
        // A RayJob may run on a cluster that it doesn't own.
        if let Some(cluster) = snapshot.owner().and_then(|job| job.selected_cluster.clone()) {
            let own: BTreeSet<&str> = pods.iter().map(|pod| &*pod.metadata.name).collect();
            let borrowed = live.pods_under(Some(&Target::Object(ParentKind::CLUSTER, cluster))).await;
            pods.extend(borrowed.into_iter().filter(|pod| !own.contains(&*pod.metadata.name)));
        }
        alike_pods(live, namespace, snapshot, &pods).await?
    };
    if let (Some(kind), true) = (kind, explanations.is_empty()) {
        let ray_object = Object::deserialize(object)
            .and_then(|object| RayObject::new(kind, object))
            .map_err(|error| InspectError::Read(format!("the {}", kind.as_str()), ApiError::from(error)))?;
        let (mut room, search) = (REPORT_LIMIT_MIB << 20, Search::patient(namespace));
        let parent = live.admitter.inventory.new_parent(kind, ray_object.metadata);
        let reports =
            live.admitter.report_expected(parent, &ray_object.spec, &mut room, search).await.unwrap_or_else(|| {
                live.note_unread(format!("the keys of its pods exceed the limit of {REPORT_LIMIT_MIB} MiB"));
                Vec::new()
            });
        explanations.extend(reports.into_iter().map(|report| Explanation {
            pods: Vec::new(),
            report,
            pending: answer.pending.clone(),
        }));
    }
    explanations.sort_by(|a, b| (a.report.role, &a.report.group).cmp(&(b.report.role, &b.report.group)));
    // One group is described once.
    let mut described = BTreeSet::new();
    for gang in explanations.iter_mut().map(|explanation| &mut explanation.report.gang) {
        if !gang.fields.is_empty() && !described.insert(gang.pod_group.clone()) {
            gang.fields.clear();
            gang.manifest = Value::Null;
        }
    }
    Ok(explanations)
}

/// Pods are alike if raystamp has the same to say of them, and either all have a node or all wait behind the same
/// gates. Of their own keys, a set shows those that they share.
async fn alike_pods(
    live: &Live,
    namespace: &str,
    snapshot: &Snapshot,
    pods: &[&Pod],
) -> Result<Vec<Explanation>, InspectError> {
    let keys = KeyExplainer { live, namespace };
    let families = snapshot.clusters.iter().map(|cluster| &cluster.pods).chain([&snapshot.submitters]);
    let all = families.flat_map(|peers| peers.iter().map(move |pod| (&*pod.name, (pod, &**peers))));
    let unscheduled: HashMap<&str, (&PodState, &[PodState])> = all.filter(|(_, (pod, _))| pod.needs_node()).collect();
    let mut sets = Vec::<(_, Explanation)>::new();
    for pod in pods {
        let report = keys.report(pod).await?;
        let mut likeness = report.clone();
        likeness.keys.retain(|row| row.state != KeyState::Own);
        let waiting = unscheduled.get(&*pod.metadata.name);
        let likeness = (likeness, waiting.map(|(pod, _)| &pod.gates));
        let name = pod.metadata.name.clone();
        match sets.iter_mut().find(|(other, _)| *other == likeness) {
            Some((_, set)) => {
                set.report.keys.retain(|row| report.keys.contains(row));
                set.pods.push(name);
            }
            None => {
                // A set says why it waits only if there is something to say of it.
                let pending = waiting.map(|(pod, peers)| of_unscheduled(pod, peers, snapshot)).filter(|own| {
                    own.summary.reason != ReasonCode::Unknown || !own.evidence.is_empty() || own.pod_group.is_some()
                });
                sets.push((likeness, Explanation { pods: vec![name], report, pending }));
            }
        }
    }
    Ok(sets.into_iter().map(|(_, explanation)| explanation).collect())
}
