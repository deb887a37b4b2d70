//! Names each program that is older than raystamp supports. A release shows in the fields of its CRD.

use crate::decide::gang;
use crate::model::{ParentKind, Scheduler};
use crate::sources::ApiServer;

/// The oldest release that raystamp supports, and a field of a RayCluster's spec that came with it.
const OLDEST_KUBERAY: (&str, &str) = ("1.3", "gcsFaultToleranceOptions");

/// A program that is not installed, or whose schema can't be read, gets no line.
pub async fn too_old(api: &ApiServer) -> Vec<String> {
    let schedulers = Scheduler::all().map(|scheduler| {
        let backend = gang::backend(scheduler);
        (scheduler.name(), backend.groups.resource, backend.oldest_release)
    });
    let mut warnings = Vec::new();
    for (name, resource, (release, field)) in
        schedulers.chain([("KubeRay", ParentKind::CLUSTER.resource, OLDEST_KUBERAY)])
    {
        let Ok(Some(fields)) = api.spec_fields(resource).await else { continue };
        if !fields.is_empty() && !fields.iter().any(|known| known == field) {
            warnings.push(format!(
                "{name} is older than {release}, which raystamp needs: upgrade {name}, and its CRD {} with it",
                resource.name
            ));
        }
    }
    warnings
}
