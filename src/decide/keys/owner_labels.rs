//! Labels that follow from who owns an object: an AppWrapper, or a RayJob.

use std::{borrow::Cow, sync::Arc};

use ring::digest::{SHA256, digest};

use super::edit::{Edit, Source};
use crate::model::{
    metadata::{Field, Metadata},
    names,
    parent::{Parent, RayOwner},
    syntax,
};

/// The label that names the AppWrapper above `chain`, unless `object` has it already.
pub fn wrapper_label<'a>(object: &Metadata<'_>, chain: &'a [Arc<Parent>]) -> Option<Edit<'a>> {
    let value = label_value(wrapper(chain)?);
    (object.labels.get(names::APPWRAPPER) != Some(&value))
        .then(|| Edit::new(Field::Label, names::APPWRAPPER, value, Source::AppWrapper))
}

/// Edits for a RayCluster, whose `chain` starts with itself.
pub fn cluster_edits<'a>(cluster: &Metadata<'_>, chain: &'a [Arc<Parent>]) -> Vec<Edit<'a>> {
    // Helm and KubeRay's API server find their objects by this label, so a value stays.
    let unmanaged = wrapper(chain).is_some() && cluster.labels.filled(names::MANAGED_BY).is_none();
    let managed_by = unmanaged.then(|| Edit::new(Field::Label, names::MANAGED_BY, "appwrapper", Source::AppWrapper));
    managed_by.into_iter().chain(wrapper_label(cluster, chain)).collect()
}

/// The edit to a Job's pod template. Before KubeRay 1.7 a submitter pod has nothing else that the
/// API server could tell from any other Job's pod.
pub fn submitter_label(job: &Metadata<'_>, template: &Metadata<'_>) -> Option<Edit<'static>> {
    (RayOwner::of_job(job).is_some() && template.labels.get(names::SUBMITTER).is_none())
        .then(|| Edit::new(Field::Label, names::SUBMITTER, "true", Source::Record))
}

fn wrapper(chain: &[Arc<Parent>]) -> Option<&str> {
    chain.iter().find_map(|parent| parent.appwrapper.as_deref())
}

/// `name` itself if it can be a label value; else as much of it as fits beside a hash of it all.
fn label_value(name: &str) -> Cow<'_, str> {
    if syntax::is_label_value(name) {
        return name.into();
    }
    let hash: String =
        digest(&SHA256, name.as_bytes()).as_ref().iter().take(5).map(|byte| format!("{byte:02x}")).collect();
    let legal = name.chars().filter(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
    let start: String = legal.take(syntax::LABEL_VALUE_LIMIT - hash.len() - 1).collect();
    format!("{start}-{hash}").trim_start_matches(['-', '.']).to_owned().into()
}
