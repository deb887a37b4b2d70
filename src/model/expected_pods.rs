//! The pods that KubeRay will make for a Ray object: one for each role and group.

use std::sync::Arc;

use super::{
    cluster_spec::ClusterSpec,
    metadata::{Metadata, OwnerReference},
    names,
    parent::{CopiedKeys, Parent, ParentKind, RayOwner},
    pod::Pod,
    ray_spec::{Group, PodTemplate, RaySpec},
    role::HEAD_GROUP,
    string_map::{StringMap, StringMapExt, string_map},
};

/// Stands for what only the cluster will decide.
pub const UNKNOWN_UID: &str = "<uid>";

pub struct ExpectedPod {
    pub pod: Pod,
    /// With the objects that KubeRay will make in between.
    pub chain: Arc<[Arc<Parent>]>,
}

/// `chain` starts with the object that has this spec.
pub fn expected_pods<'a>(spec: &'a RaySpec, chain: &[Arc<Parent>]) -> Vec<ExpectedPod> {
    let Some(object) = chain.first() else { return Vec::new() };
    let below = |kind: ParentKind, inner: Option<&'a RaySpec>| {
        let Some(inner) = inner else { return Vec::new() };
        let cluster = (kind == ParentKind::Cluster)
            .then(|| ClusterSpec::expected(inner, &*spec.submission_mode == "SidecarMode"));
        let child = Parent { spec: cluster.map(Arc::new), ..child(object, kind) };
        expected_pods(inner, &[&[Arc::new(child)], chain].concat())
    };
    let shared: Arc<[Arc<Parent>]> = chain.into();
    let expected = |pod: Pod| ExpectedPod { pod, chain: Arc::clone(&shared) };
    match object.kind {
        ParentKind::Cluster => cluster_pods(object, spec).into_iter().map(expected).collect(),
        ParentKind::LegacyCluster => {
            spec.pod_types.iter().map(|group| expected(legacy_pod(object, spec, group))).collect()
        }
        ParentKind::Service => below(ParentKind::Cluster, spec.ray_cluster_config.as_deref()),
        ParentKind::CronJob => below(ParentKind::Job, spec.job_template.as_deref()),
        ParentKind::Job => {
            let own_cluster = spec.ray_cluster_spec.as_deref().filter(|_| spec.cluster_selector.is_empty());
            let mut pods = below(ParentKind::Cluster, own_cluster);
            if matches!(&*spec.submission_mode, "" | "K8sJobMode") {
                let labels = [(names::SUBMITTER, "true"), (names::RAY_ORIGIN_KIND, "RayJob")];
                let template = spec.submitter_pod_template.as_ref();
                pods.push(expected(pod(template, &[], &labels, ("batch/v1", "Job"), object)));
            }
            pods
        }
    }
}

/// KubeRay copies labels and annotations down to a cluster, but not down to a RayCronJob's RayJob.
fn child(parent: &Parent, kind: ParentKind) -> Parent {
    let all = |pairs: &StringMap| vec![true; pairs.iter().len()].into();
    let copied = |pairs: &StringMap| if kind == ParentKind::Cluster { pairs.clone() } else { StringMap::new() };
    Parent {
        kind,
        name: format!("{}-xxxxx", parent.name).into(),
        uid: UNKNOWN_UID.into(),
        namespace: parent.namespace.clone(),
        generation: 0,
        created: None,
        labels: copied(&parent.labels),
        annotations: copied(&parent.annotations),
        owner: Some(RayOwner { kind: parent.kind, name: parent.name.clone(), uid: parent.uid.clone() }),
        appwrapper: None,
        spec: None,
        copied: Some(Box::new(CopiedKeys { labels: all(&parent.labels), annotations: all(&parent.annotations) })),
    }
}

fn cluster_pods<'a>(cluster: &Parent, spec: &'a RaySpec) -> Vec<Pod> {
    let cleans_up =
        spec.gcs_fault_tolerance_options.is_some() || cluster.annotations.value("ray.io/ft-enabled") == Some("true");
    let head = spec.head_group_spec.iter().map(|group| (group, "head", HEAD_GROUP));
    let workers = spec.worker_group_specs.iter().map(|group| (group, "worker", &*group.group_name));
    let cleanup = spec.head_group_spec.iter().filter(|_| cleans_up).map(|group| (group, "redis-cleanup", HEAD_GROUP));
    let defaults = [("app.kubernetes.io/name", "kuberay"), ("app.kubernetes.io/created-by", "kuberay-operator")];
    let make = |(group, node_type, name): (&'a Group, &str, &str)| {
        let identity =
            [(names::RAY_CLUSTER, &*cluster.name), (names::RAY_NODE_TYPE, node_type), (names::RAY_GROUP, name)];
        let replica = (group.num_of_hosts > Some(1)).then_some((names::RAY_REPLICA, "xxxxx"));
        let labels: Vec<_> = group.labels.pairs().chain(identity).chain(replica).collect();
        pod(group.template.as_deref(), &defaults, &labels, ("ray.io/v1", "RayCluster"), cluster)
    };
    head.chain(workers).chain(cleanup).map(make).collect()
}

fn legacy_pod<'a>(cluster: &Parent, spec: &RaySpec, group: &'a Group) -> Pod {
    let node_type = if group.group_name == spec.head_pod_type { "head" } else { "worker" };
    let labels = [
        (names::LEGACY_CLUSTER, &*cluster.name),
        (names::LEGACY_NODE_TYPE, node_type),
        (names::LEGACY_GROUP, &*group.group_name),
    ];
    pod(group.template.as_deref(), &[], &labels, ("cluster.ray.io/v1", "RayCluster"), cluster)
}

/// The template's labels win over `defaults`, and lose to `forced`.
fn pod<'a>(
    template: Option<&'a PodTemplate>,
    defaults: &[(&str, &str)],
    forced: &[(&str, &str)],
    (api_version, kind): (&'static str, &'static str),
    owner: &Parent,
) -> Pod {
    let own = template.into_iter().flat_map(|template| template.metadata.labels.pairs());

    let owner = OwnerReference {
        api_version: api_version.into(),
        kind: kind.into(),
        name: owner.name.to_string().into(),
        uid: owner.uid.to_string().into(),
    };
    let metadata = Metadata {
        labels: string_map(defaults.iter().copied().chain(own).chain(forced.iter().copied())),
        annotations: template.map(|template| template.metadata.annotations.clone()).unwrap_or_default(),
        owner_references: vec![owner],
        ..Metadata::default()
    };
    let spec = template.and_then(|template| template.spec.as_ref());
    let priority_class = spec.map(|spec| spec.priority_class_name.clone()).unwrap_or_default();
    Pod {
        metadata,
        scheduler: Some(spec.map(|spec| spec.scheduler_name.clone()).unwrap_or_default()),
        priority_class,
        is_placed: false,
    }
}
