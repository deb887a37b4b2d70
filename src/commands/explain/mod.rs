//! `explain`. The target's pods are sorted into sets of alike ones. Each set gets one table of its `keys`, and one
//! diagnosis if it is `waiting`. The first diagnosis that names a reason is the answer for the whole target.

mod history;
mod keys;
mod waiting;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::{keys::KeyExplainer, waiting::Waiting};
use super::live::{InspectError, Live, Target, pod_of};
use crate::admit::ray_object::REPORT_LIMIT_MIB;
use crate::decide::{Diagnosis, KeyState, PodReport, WaitReason};
use crate::model::{Mode, Object, Parent, ParentKind, Pod, RayObject};
use crate::sources::{ApiError, Search};

#[derive(Debug, Serialize)]
pub struct Explained {
    pub namespace: String,
    /// Why the target waits, if it does.
    pub pending: Option<Diagnosis>,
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

pub async fn explain(live: &Live, namespace: &str, target: &Target) -> Result<Explained, InspectError> {
    let (kind, object) = live.find(target, namespace).await?;
    let waiting = Waiting::load(live, namespace).await?;
    let mut explanations = match kind {
        None => alike_pods(live, namespace, &waiting, &[&pod_of(&object)?]).await?,
        Some(_) => {
            let mut pods = live.pods_under(target).await;
            // A RayJob may run on a cluster that it doesn't own.
            if let Some(cluster) = object.pointer("/status/rayClusterName").and_then(Value::as_str)
                && object.pointer("/spec/clusterSelector").is_some()
            {
                let own: BTreeSet<&str> = pods.iter().map(|pod| &*pod.metadata.name).collect();
                let borrowed = live.pods_under(&Target::Object(ParentKind::CLUSTER, cluster.to_owned())).await;
                pods.extend(borrowed.into_iter().filter(|pod| !own.contains(&*pod.metadata.name)));
            }
            alike_pods(live, namespace, &waiting, &pods).await?
        }
    };
    let diagnoses = explanations.iter().filter_map(|explanation| explanation.pending.clone());
    let mut pending = diagnoses.min_by_key(|diagnosis| diagnosis.cause.reason() == WaitReason::Unknown);
    // A set says why it waits only if there is something to say of it.
    for explanation in &mut explanations {
        explanation.pending.take_if(|own| {
            own.cause.reason() == WaitReason::Unknown && own.evidence.is_empty() && own.pod_group.is_none()
        });
    }
    if let Some(kind) = kind {
        let ray_object = Object::deserialize(&object)
            .and_then(|object| RayObject::new(kind, object))
            .map_err(|error| InspectError::Read(format!("the {}", kind.as_str()), ApiError::from(error)))?;
        let parent = Parent::new(kind, ray_object.metadata.clone());
        let has_pods = !explanations.is_empty();
        let mut reports = Vec::new();
        if !has_pods {
            let (mut room, search) = (REPORT_LIMIT_MIB << 20, Search::patient(namespace));
            match live.admitter.report_expected(parent.clone(), &ray_object.spec, &mut room, search).await {
                Some(expected) => reports = expected,
                None => live.note_unread(format!("the keys of its pods pass the limit of {REPORT_LIMIT_MIB} MiB")),
            }
        }
        if pending.is_none() {
            pending = waiting.of_object(parent, has_pods, &reports).await;
        }
        explanations.extend(reports.into_iter().map(|report| Explanation {
            pods: Vec::new(),
            report,
            pending: pending.clone(),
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
    let in_audit =
        (live.mode == Mode::Audit).then(|| "the server is in Audit mode: it changes and refuses nothing".to_owned());
    let warnings = in_audit.into_iter().chain(live.warnings()).collect();
    Ok(Explained { namespace: namespace.to_owned(), pending, explanations, warnings })
}

/// Pods are alike if raystamp has the same to say of them, and either all have a node or all wait behind the same
/// gates. Of their own keys, a set shows those that they share.
async fn alike_pods(
    live: &Live,
    namespace: &str,
    waiting: &Waiting<'_>,
    pods: &[&Pod],
) -> Result<Vec<Explanation>, InspectError> {
    let keys = KeyExplainer { live, namespace };
    let mut sets = Vec::<(_, Explanation)>::new();
    for pod in pods {
        let report = keys.report(pod).await?;
        let mut likeness = report.clone();
        likeness.keys.retain(|row| row.state != KeyState::Own);
        let likeness = (likeness, waiting.unscheduled(pod).map(|pod| &pod.gates));
        let name = pod.metadata.name.clone();
        match sets.iter_mut().find(|(other, _)| *other == likeness) {
            Some((_, set)) => {
                set.report.keys.retain(|row| report.keys.contains(row));
                set.pods.push(name);
            }
            None => {
                let pending = waiting.of_pod(pod, &report).await;
                sets.push((likeness, Explanation { pods: vec![name], report, pending }));
            }
        }
    }
    Ok(sets.into_iter().map(|(_, explanation)| explanation).collect())
}
