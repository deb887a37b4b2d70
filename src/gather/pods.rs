//! Adds the pods to some snapshots of one namespace, with one or two lists for all of them.

use super::{Gatherer, Origin, Reader};
use crate::decide::Snapshot;
use crate::decide::diagnose::{
    PodState,
    pod_state::PodStatus,
    snapshot::{Cluster, Focus, ObjectState},
};
use crate::model::{Link, Object, PODS, ParentKind, Pod, Role, metadata::part, names, syntax};
use crate::sources::{Query, inventory::pod_traits::PodTraits};

/// Of different pods in one cluster, unless it is the one target.
const SAMPLE_LIMIT: usize = 32;

impl Gatherer<'_> {
    pub(super) async fn add_pods(&self, snapshots: &mut [Snapshot]) {
        let all = Query::whole(&PODS).within(self.source.namespace);
        let mut queries = vec![all.clone()];
        // A command reads them all, since some may name their cluster in another way.
        if self.reader != Reader::Target {
            let clusters =
                snapshots.iter().flat_map(|snapshot| &snapshot.clusters).filter(|cluster| cluster.stored().is_some());
            let declared = clusters.clone().any(|cluster| cluster.stored().is_some_and(ObjectState::is_declared));
            let jobs = snapshots.iter().filter_map(Snapshot::owner).filter(|job| {
                job.has_submitter_job && matches!(&*job.status.job_deployment_status, "Running" | "Failed")
            });
            let selectors = [
                any_of(names::RAY_CLUSTER, clusters.map(|cluster| &cluster.name)),
                any_of("job-name", jobs.map(|job| &job.name))
                    .map(|selector| format!("{selector},!{}", names::RAY_CLUSTER)),
            ];
            // Files ignore selectors, and would give each pod twice.
            if !declared && matches!(self.source.origin, Origin::Cluster(..)) {
                queries = selectors.into_iter().flatten().map(|selector| all.clone().labelled(selector)).collect();
            }
        }
        for query in queries {
            let is_read = self
                .source
                .list(&query, |json| serde_json::from_str(json).map(|pod| self.add_pod(&pod, snapshots)))
                .await;
            snapshots.iter_mut().for_each(|snapshot| snapshot.are_pods_unread |= !is_read);
        }
    }

    fn add_pod(&self, object: &Object, snapshots: &mut [Snapshot]) {
        let settings = &self.admitter.inventory.settings;
        let pod = Pod::read(object);
        let Some(link) = pod.link(settings) else { return };
        let state = || {
            // A file that was edited by hand can have any shape.
            if self.reader == Reader::Target
                && let Err(error) = part::<PodStatus>(&object.status)
            {
                self.source
                    .unread
                    .lock()
                    .insert(format!("could not read the status of Pod/{}: {error}", pod.metadata.name));
            }
            PodState::read(object, PodTraits::of(&pod, settings).pod(), settings)
        };
        for snapshot in snapshots {
            if let Link::Job { name, .. } = link {
                let is_asked_for = matches!(&snapshot.focus, Focus::Pod(asked) if *asked == pod.metadata.name);
                if is_asked_for || snapshot.owner().is_some_and(|job| job.is(ParentKind::JOB) && job.name == name) {
                    self.keep(state(), &mut snapshot.submitters);
                }
            }
            for cluster in snapshot.clusters.iter_mut().filter(|cluster| is_home(cluster, link)) {
                let is_of_namesake = matches!((link, cluster.stored()), (Link::Owner { uid, .. }, Some(stored)) if stored.uid != uid && !stored.uid.is_empty());
                if !is_of_namesake {
                    cluster.has_more_pods |= !self.keep(state(), &mut cluster.pods);
                }
            }
        }
    }

    /// A list and the leader keep one of the pods that are alike. Returns whether this one is in some count.
    fn keep(&self, pod: PodState, kept: &mut Vec<PodState>) -> bool {
        if self.reader != Reader::Target {
            let likeness = pod.likeness();
            if let Some(twin) = kept.iter_mut().find(|other| other.likeness() == likeness) {
                // The one that has been like this for longest is the first to be overdue. A job goes by its newest try.
                let count = twin.count + 1;
                if (pod.created < twin.created) != (pod.role == Role::Submitter) {
                    *twin = pod;
                }
                twin.count = count;
                return true;
            }
            if kept.len() >= SAMPLE_LIMIT
                && (pod.role != Role::Head || kept.iter().any(|other| other.role == Role::Head))
            {
                return false;
            }
        }
        kept.insert(kept.partition_point(|other| other.created <= pod.created), pod);
        true
    }
}

fn is_home(cluster: &Cluster, link: Link<'_>) -> bool {
    match link {
        Link::Declared { kind, name } => cluster.name == name && cluster.stored().is_none_or(|object| object.is(kind)),
        _ => link.cluster_name() == Some(&cluster.name) && !cluster.stored().is_some_and(ObjectState::is_declared),
    }
}

/// A label selector, unless there is no value.
pub fn any_of<'a>(key: &str, values: impl Iterator<Item = &'a String>) -> Option<String> {
    let legal: Vec<&str> =
        values.map(String::as_str).filter(|value| !value.is_empty() && syntax::is_label_value(value)).collect();
    (!legal.is_empty()).then(|| format!("{key} in ({})", legal.join(",")))
}
