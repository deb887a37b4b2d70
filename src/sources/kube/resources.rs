//! The kinds of object that raystamp reads or writes through the API server.

use crate::model::parent::ParentKind;

#[derive(Debug, PartialEq, Eq)]
pub struct Resource {
    /// As kubectl writes it: the plural, then the group.
    pub name: &'static str,
    /// Best first.
    pub versions: &'static [&'static str],
}

impl Resource {
    pub fn path(&self, version: &str, namespace: &str) -> String {
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        match self.name.split_once('.') {
            Some((plural, group)) => format!("/apis/{group}/{version}{scope}/{plural}"),
            None => format!("/api/{version}{scope}/{}", self.name),
        }
    }
}

const V1: &[&str] = &["v1"];
/// KubeRay serves only v1alpha1 before 1.0.
const KUBERAY: &[&str] = &["v1", "v1alpha1"];

pub const RAY_CLUSTERS: Resource = Resource { name: "rayclusters.ray.io", versions: KUBERAY };
pub const RAY_JOBS: Resource = Resource { name: "rayjobs.ray.io", versions: KUBERAY };
pub const RAY_SERVICES: Resource = Resource { name: "rayservices.ray.io", versions: KUBERAY };
pub const RAY_CRON_JOBS: Resource = Resource { name: "raycronjobs.ray.io", versions: V1 };
pub const LEGACY_CLUSTERS: Resource = Resource { name: "rayclusters.cluster.ray.io", versions: V1 };
pub const APPWRAPPERS: Resource =
    Resource { name: "appwrappers.workload.codeflare.dev", versions: &["v1beta2", "v1beta1"] };
pub const LEGACY_APPWRAPPERS: Resource = Resource { name: "appwrappers.mcad.ibm.com", versions: &["v1beta1"] };
pub const JOBS: Resource = Resource { name: "jobs.batch", versions: V1 };
pub const POD_GROUPS: Resource = Resource { name: "podgroups.scheduling.volcano.sh", versions: &["v1beta1"] };

pub const QUEUES: Resource = Resource { name: "queues.scheduling.volcano.sh", versions: &["v1beta1"] };
pub const KAI_QUEUES: Resource = Resource { name: "queues.scheduling.run.ai", versions: &["v2"] };
pub const RUNTIME_CLASSES: Resource = Resource { name: "runtimeclasses.node.k8s.io", versions: V1 };
pub const WORKLOADS: Resource = Resource { name: "workloads.kueue.x-k8s.io", versions: &["v1beta2", "v1beta1"] };
pub const NODES: Resource = Resource { name: "nodes", versions: V1 };
pub const EVENTS: Resource = Resource { name: "events", versions: V1 };

pub const POLICIES: Resource = Resource { name: "raypodpolicies.raystamp.io", versions: &["v1alpha1"] };
pub const ACCESS_REVIEWS: Resource = Resource { name: "subjectaccessreviews.authorization.k8s.io", versions: V1 };
pub const OWN_ACCESS_REVIEWS: Resource =
    Resource { name: "selfsubjectaccessreviews.authorization.k8s.io", versions: V1 };
pub const ENDPOINT_SLICES: Resource = Resource { name: "endpointslices.discovery.k8s.io", versions: V1 };
pub const LEASES: Resource = Resource { name: "leases.coordination.k8s.io", versions: V1 };
pub const PODS: Resource = Resource { name: "pods", versions: V1 };
pub const NAMESPACES: Resource = Resource { name: "namespaces", versions: V1 };
pub const SECRETS: Resource = Resource { name: "secrets", versions: V1 };

pub const MUTATING_WEBHOOKS: Resource =
    Resource { name: "mutatingwebhookconfigurations.admissionregistration.k8s.io", versions: V1 };
pub const VALIDATING_WEBHOOKS: Resource =
    Resource { name: "validatingwebhookconfigurations.admissionregistration.k8s.io", versions: V1 };

pub const ADMISSION_POLICIES: Resource =
    Resource { name: "validatingadmissionpolicies.admissionregistration.k8s.io", versions: V1 };
pub const ADMISSION_POLICY_BINDINGS: Resource =
    Resource { name: "validatingadmissionpolicybindings.admissionregistration.k8s.io", versions: V1 };

pub fn of_parent(kind: ParentKind) -> &'static Resource {
    match kind {
        ParentKind::Cluster => &RAY_CLUSTERS,
        ParentKind::LegacyCluster => &LEGACY_CLUSTERS,
        ParentKind::Job => &RAY_JOBS,
        ParentKind::Service => &RAY_SERVICES,
        ParentKind::CronJob => &RAY_CRON_JOBS,
    }
}
