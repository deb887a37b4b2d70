//! The kinds of object that raystamp reads or writes. Parent kinds and each scheduler's kinds are with their own code.

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub kind: &'static str,
    /// As kubectl writes it: the plural, then the group.
    pub name: &'static str,
    /// Best first.
    pub versions: &'static [&'static str],
    pub is_namespaced: bool,
}

impl Resource {
    pub const fn namespaced(kind: &'static str, name: &'static str, versions: &'static [&'static str]) -> Self {
        Self { kind, name, versions, is_namespaced: true }
    }

    pub const fn cluster_wide(kind: &'static str, name: &'static str, versions: &'static [&'static str]) -> Self {
        Self { kind, name, versions, is_namespaced: false }
    }

    /// The group is empty for the core API.
    pub fn plural_and_group(&self) -> (&'static str, &'static str) {
        self.name.split_once('.').unwrap_or((self.name, ""))
    }

    pub fn group_and_kind(&self) -> (&'static str, &'static str) {
        (self.plural_and_group().1, self.kind)
    }

    /// With the best version.
    pub fn api_version(&self) -> String {
        let version = self.versions.first().copied().unwrap_or_default();
        format!("{}/{version}", self.plural_and_group().1).trim_start_matches('/').to_owned()
    }

    pub fn path(&self, version: &str, namespace: &str) -> String {
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        match self.plural_and_group() {
            (plural, "") => format!("/api/{version}{scope}/{plural}"),
            (plural, group) => format!("/apis/{group}/{version}{scope}/{plural}"),
        }
    }
}

pub const V1: &[&str] = &["v1"];

/// CodeFlare's, and the older one of MCAD.
pub static APPWRAPPERS: [Resource; 2] = [
    Resource::namespaced("AppWrapper", "appwrappers.workload.codeflare.dev", &["v1beta2", "v1beta1"]),
    Resource::namespaced("AppWrapper", "appwrappers.mcad.ibm.com", &["v1beta1"]),
];
pub const JOBS: Resource = Resource::namespaced("Job", "jobs.batch", V1);
pub const RUNTIME_CLASSES: Resource = Resource::cluster_wide("RuntimeClass", "runtimeclasses.node.k8s.io", V1);
pub const WORKLOADS: Resource = Resource::namespaced("Workload", "workloads.kueue.x-k8s.io", &["v1beta2", "v1beta1"]);
pub const CLUSTER_QUEUES: Resource =
    Resource::cluster_wide("ClusterQueue", "clusterqueues.kueue.x-k8s.io", &["v1beta2", "v1beta1"]);
pub const LOCAL_QUEUES: Resource =
    Resource::namespaced("LocalQueue", "localqueues.kueue.x-k8s.io", &["v1beta2", "v1beta1"]);
pub const WORKLOAD_PRIORITY_CLASSES: Resource =
    Resource::cluster_wide("WorkloadPriorityClass", "workloadpriorityclasses.kueue.x-k8s.io", &["v1beta2", "v1beta1"]);
pub const RESOURCE_CLAIMS: Resource =
    Resource::namespaced("ResourceClaim", "resourceclaims.resource.k8s.io", &["v1", "v1beta2", "v1beta1"]);
pub const NODES: Resource = Resource::cluster_wide("Node", "nodes", V1);
pub const EVENTS: Resource = Resource::namespaced("Event", "events", V1);
pub const POLICIES: Resource = Resource::cluster_wide("RayPodPolicy", "raypodpolicies.raystamp.io", &["v1alpha1"]);
pub const ACCESS_REVIEWS: Resource =
    Resource::cluster_wide("SubjectAccessReview", "subjectaccessreviews.authorization.k8s.io", V1);
pub const OWN_ACCESS_REVIEWS: Resource =
    Resource::cluster_wide("SelfSubjectAccessReview", "selfsubjectaccessreviews.authorization.k8s.io", V1);
pub const ENDPOINT_SLICES: Resource = Resource::namespaced("EndpointSlice", "endpointslices.discovery.k8s.io", V1);
pub const LEASES: Resource = Resource::namespaced("Lease", "leases.coordination.k8s.io", V1);
pub const PODS: Resource = Resource::namespaced("Pod", "pods", V1);
pub const NAMESPACES: Resource = Resource::cluster_wide("Namespace", "namespaces", V1);
pub const SECRETS: Resource = Resource::namespaced("Secret", "secrets", V1);
pub const MUTATING_WEBHOOKS: Resource = Resource::cluster_wide(
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations.admissionregistration.k8s.io",
    V1,
);
pub const VALIDATING_WEBHOOKS: Resource = Resource::cluster_wide(
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations.admissionregistration.k8s.io",
    V1,
);
pub const ADMISSION_POLICIES: Resource =
    Resource::cluster_wide("ValidatingAdmissionPolicy", "validatingadmissionpolicies.admissionregistration.k8s.io", V1);
pub const ADMISSION_POLICY_BINDINGS: Resource = Resource::cluster_wide(
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings.admissionregistration.k8s.io",
    V1,
);
