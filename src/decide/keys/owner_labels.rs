//! Labels that follow from who owns an object: an AppWrapper, or a RayJob.

use std::sync::Arc;

use super::{Edit, Source, label_value::legalised};
use crate::model::{Field, Metadata, Parent, RayOwner, StringMapExt, chain, names};

/// The label that names the AppWrapper above `chain`, unless `object` has it already.
pub fn wrapper_label<'a>(object: &Metadata, chain: &'a [Arc<Parent>]) -> Option<Edit<'a>> {
    let value = legalised(chain::appwrapper(chain)?);
    (object.labels.value(names::APPWRAPPER) != Some(&value))
        .then(|| Edit::new(Field::Label, names::APPWRAPPER, value, Source::AppWrapper))
}

/// Edits for a RayCluster, whose `chain` starts with itself.
pub fn cluster_edits<'a>(cluster: &Metadata, chain: &'a [Arc<Parent>]) -> Vec<Edit<'a>> {
    // Helm and KubeRay's API server find their objects by this label, so a value stays.
    let unmanaged = chain::appwrapper(chain).is_some() && cluster.labels.filled(names::MANAGED_BY).is_none();
    let managed_by = unmanaged.then(|| Edit::new(Field::Label, names::MANAGED_BY, "appwrapper", Source::AppWrapper));
    managed_by.into_iter().chain(wrapper_label(cluster, chain)).collect()
}

/// The edit to a Job's pod template. Before KubeRay 1.7 a submitter pod has nothing else that the
/// API server could tell from any other Job's pod.
pub fn submitter_label(job: &Metadata, template: &Metadata) -> Option<Edit<'static>> {
    (RayOwner::of_job(job).is_some() && template.labels.value(names::SUBMITTER).is_none())
        .then(|| Edit::new(Field::Label, names::SUBMITTER, "true", Source::Record))
}
