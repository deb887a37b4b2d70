//! The keys that are held back from pods, and why.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// No policy can write it.
    Never,
    /// Only a policy that names the exact key can write it.
    ByName,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    pub class: Class,
    /// `example.com/*` is that domain and its subdomains, `text*` is a prefix, `*text*` is part of a key, and
    /// anything else is one key.
    pub keys: &'static [&'static str],
    pub labels_only: bool,
    /// Whether a person who puts this on a Ray object plainly wants it on the pods.
    pub meant_for_pods: bool,
    /// Whether its value is a copy of the whole object, which nothing may read and no cache keeps.
    pub is_snapshot: bool,
    pub reason: &'static str,
}

const fn never(keys: &'static [&'static str], reason: &'static str) -> Rule {
    Rule { class: Class::Never, keys, labels_only: false, meant_for_pods: false, is_snapshot: false, reason }
}

const fn by_name(keys: &'static [&'static str], reason: &'static str) -> Rule {
    Rule { class: Class::ByName, ..never(keys, reason) }
}

impl Rule {
    const fn only_labels(self) -> Self {
        Self { labels_only: true, ..self }
    }

    const fn snapshots(self) -> Self {
        Self { is_snapshot: true, ..self }
    }

    const fn for_pods(self) -> Self {
        Self { meant_for_pods: true, ..self }
    }
}

/// For the labels of `--parent-label` and `--parent-kind`.
pub static PARENT_LABEL: Rule = never(&[], "raystamp finds a pod's parent by it").only_labels();

/// For the roles `submitter` and `cleanup`, with a value that turns the injector on. These are the switches that
/// `injectors` can't tell by their shape.
pub static SIDECAR: Rule =
    by_name(&["istio.io/rev", "dapr.io/enabled"], "a sidecar can keep this pod's Job from ever ending");

pub static RULES: &[Rule] = &[
    never(&["kubectl.kubernetes.io/last-applied-configuration"], "kubectl apply --prune deletes pods that carry it")
        .snapshots(),
    never(&["applyset.kubernetes.io/*"], "kubectl apply --prune deletes pods that carry it"),
    never(
        &[
            "*last-applied*",
            "*last-handled*",
            "*lastApplied*",
            "*last_applied*",
            "kopf.zalando.org/*",
            "kapp.k14s.io/original*",
            "objectset.rio.cattle.io/applied",
            "configsync.gke.io/declared-fields",
        ],
        "a snapshot of the whole parent, which is large and can hold secrets",
    )
    .snapshots(),
    never(&["scheduling.volcano.sh/queue-allocation-gate"], "Volcano would put a scheduling gate on the pod")
        .for_pods(),
    never(&["ray.io/*"], "KubeRay's own state; a copy on a pod can mislead the operator"),
    never(
        &["ray-cluster-name", "ray-node-type", "ray-user-node-type", "ray-node-uuid"],
        "Ray 1.x identifies its nodes by it",
    )
    .only_labels(),
    never(&["kueue.x-k8s.io/*"], "Kueue would gate or refuse the pod"),
    never(&["raystamp.io/*"], "raystamp's own record"),
    never(
        &["scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name", "volcano.sh/task-spec"],
        "Volcano membership is derived for each pod; a copy can leave the gang Pending",
    ),
    never(
        &["pod-group-name", "kai.scheduler/skip-podgrouper", "kai.scheduler/subgroup-name"],
        "KAI membership is derived for each pod; a copy can leave the gang Pending",
    ),
    never(
        &[
            "scheduling.x-k8s.io/pod-group",
            "pod-group.scheduling.sigs.k8s.io",
            "pod-group.scheduling.sigs.k8s.io/*",
            "gang.scheduling.koordinator.sh/*",
            "yunikorn.apache.org/app-id",
            "yunikorn.apache.org/task-group-name",
            "yunikorn.apache.org/task-groups",
        ],
        "another scheduler's gang membership",
    ),
    never(&["applicationId"], "YuniKorn groups pods by it").only_labels(),
    never(&["workload.codeflare.dev/appwrapper"], "AppWrapper counts and force-deletes pods that carry it")
        .only_labels(),
    never(&["app.kubernetes.io/name", "app.kubernetes.io/created-by"], "the head Service selects on it").only_labels(),
    never(
        &["batch.kubernetes.io/*", "statefulset.kubernetes.io/*", "apps.kubernetes.io/pod-index"],
        "a Job or StatefulSet tracks its pods by it",
    ),
    never(
        &["controller-uid", "job-name", "pod-template-hash", "controller-revision-hash"],
        "a Job, Deployment or StatefulSet selects its pods by it",
    )
    .only_labels(),
    never(
        &["kubernetes.io/config.mirror", "kubernetes.io/config.source", "kubernetes.io/config.hash"],
        "marks a kubelet's static pod; the API server refuses a mirror pod with no node",
    ),
    never(
        &[
            "scheduler.alpha.kubernetes.io/tolerations",
            "controller.kubernetes.io/pod-deletion-cost",
            "seccomp.security.alpha.kubernetes.io/*",
            "apparmor.security.beta.kubernetes.io/*",
        ],
        "the API server validates it on pods, so a copy can get the pod refused",
    )
    .for_pods(),
    by_name(
        &[
            "helm.sh/*",
            "argocd.argoproj.io/*",
            "fluxcd.io/*",
            "karmada.io/*",
            "config.kubernetes.io/*",
            "config.k8s.io/*",
            "kapp.k14s.io/*",
            "objectset.rio.cattle.io/*",
            "pulumi.com/*",
            "crossplane.io/*",
            "spinnaker.io/*",
            "configmanagement.gke.io/*",
            "configsync.gke.io/*",
            "open-cluster-management.io/*",
            "deployment.kubernetes.io/*",
            "kubernetes.io/change-cause",
        ],
        "a deployment tool's bookkeeping",
    ),
    by_name(
        &["kyverno.io/*", "gatekeeper.sh/*", "sigstore.dev/*", "kubewarden.io/*", "jspolicy.com/*"],
        "an admission tool's record about the parent, which says nothing true of the pod",
    ),
    by_name(
        &["external-dns.alpha.kubernetes.io/*", "external-dns.kubernetes.io/*"],
        "each pod would claim the parent's DNS name",
    ),
    by_name(
        &[
            "leaderworkerset.sigs.k8s.io/*",
            "jobset.sigs.k8s.io/*",
            "training.kubeflow.org/*",
            "serving.kserve.io/*",
            "autoscaling.knative.dev/*",
            "kaito.sh/*",
            "kaito.io/*",
        ],
        "another operator's setting, which that operator puts on the pods that need it",
    ),
    by_name(&["app.kubernetes.io/*"], "says which tool manages an object"),
    by_name(
        &["workload.codeflare.dev.appwrapper/*", "appwrapper.mcad.ibm.com", "ray.openshift.ai/*"],
        "AppWrapper and CodeFlare bookkeeping",
    ),
    by_name(
        &["kubernetes.io/ingress.class", "ingress.kubernetes.io/*", "route.openshift.io/*", "router.openshift.io/*"],
        "meant for the Ingress or Route that KubeRay makes",
    ),
    by_name(
        &[
            "cni.cncf.io/*",
            "multus-cni.io/*",
            "projectcalico.org/*",
            "k8s.ovn.org/*",
            "ovn.kubernetes.io/*",
            "networking.gke.io/*",
            "kubernetes.io/ingress-bandwidth",
            "kubernetes.io/egress-bandwidth",
        ],
        "grants a network, an address or bandwidth",
    )
    .for_pods(),
    by_name(
        &[
            "iam.amazonaws.com/*",
            "eks.amazonaws.com/*",
            "iam.gke.io/*",
            "azure.workload.identity/*",
            "aadpodidbinding",
            "yunikorn.apache.org/user.info",
        ],
        "grants an identity",
    )
    .for_pods(),
    by_name(
        &["openshift.io/required-scc", "openshift.io/scc", "image-policy.k8s.io/*"],
        "selects or bypasses a security policy",
    )
    .for_pods(),
    by_name(
        &[
            "cdi.k8s.io/*",
            "io.kubernetes.cri-o.*",
            "io.kubernetes.cri.*",
            "cri-o.io/*",
            "crio.io/*",
            "io.katacontainers.*",
            "dev.gvisor.*",
        ],
        "grants a device or changes the container runtime",
    )
    .for_pods(),
    by_name(
        &["gpu-fraction*", "gpu-memory", "mps", "runai/shared-gpu-configmap", "runai-gpu-group*"],
        "asks KAI for a share of a GPU; it refuses a pod that has only some of these",
    )
    .for_pods(),
    by_name(
        &[
            "janitor/*",
            "k8s-ttl-controller.twin.sh/*",
            "pod-reaper/*",
            "*/ttl*",
            "*/time-to-live*",
            "*/expir*",
            "*/lifetime*",
            "*/delete-after*",
            "*/delete-at*",
            "ttl",
            "expires",
            "expires-at",
            "expiry",
        ],
        "a clean-up tool deletes whatever carries it, and a pod keeps its copy when the parent's is extended",
    ),
    by_name(&["volcano.sh/task-priority", "volcano.sh/revocable-zone"], "changes the pod's standing with Volcano")
        .for_pods(),
    by_name(
        &["volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable"],
        "Volcano refuses a pod that has both, or a value out of range",
    )
    .for_pods(),
];
