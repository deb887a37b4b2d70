//! The pods that KubeRay will make for a Ray object: one for each role and group.

use std::sync::Arc;

use super::declared_kinds::preset_labels;
use super::ray_spec::{Group, PodTemplate};
use super::requests::PodSpec;
use super::{
    ClusterSpec, Declaration, Metadata, OwnerReference, Parent, ParentKind, Pod, RayOwner, RaySpec, Resource,
    StringMap, StringMapExt, names, parent::CopiedKeys, parent_kind::Child, resources::JOBS, role::HEAD_GROUP,
    string_map::string_map,
};

/// Stands for what only the cluster will decide.
pub const UNKNOWN_UID: &str = "<uid>";

pub struct ExpectedPod {
    pub pod: Pod,
    /// With the objects that KubeRay will make in between.
    pub chain: Arc<[Arc<Parent>]>,
}

/// `chain` starts with the object that has this spec.
pub fn expected_pods(spec: &RaySpec, chain: &[Arc<Parent>]) -> Vec<ExpectedPod> {
    let Some(object) = chain.first() else { return Vec::new() };
    let mut own = Vec::new();
    if let Some(declaration) = object.kind.declaration {
        own = declared_pods(declaration, object, spec);
    } else if object.kind == ParentKind::CLUSTER {
        own = cluster_pods(object, spec);
    } else if object.kind == ParentKind::LEGACY_CLUSTER {
        own = spec.pod_types.iter().map(|group| legacy_pod(object, spec, group)).collect();
    } else if object.kind == ParentKind::JOB && matches!(&*spec.submission_mode, "" | "K8sJobMode") {
        let labels = [(names::SUBMITTER, "true"), (names::RAY_ORIGIN_KIND, "RayJob")];
        own.push(pod(spec.submitter_pod_template.as_ref(), &[], &labels, &JOBS, object));
    }

    let mut pods = Vec::new();
    if let (Some(child), Some(child_spec)) = (object.kind.child, &spec.child)
        && spec.cluster_selector.is_empty()
    {
        let mut child = expected_child(object, child);
        if child.kind == ParentKind::CLUSTER {
            child.spec = Some(Arc::new(ClusterSpec::expected(child_spec, spec.submission_mode == "SidecarMode")));
        }
        pods = expected_pods(child_spec, &[&[Arc::new(child)], chain].concat());
    }
    let chain: Arc<[Arc<Parent>]> = chain.into();
    pods.extend(own.into_iter().map(|pod| ExpectedPod { pod, chain: Arc::clone(&chain) }));
    pods
}

fn expected_child(parent: &Parent, child: &Child) -> Parent {
    let all = |pairs: &StringMap| vec![true; pairs.len()].into();
    let copied = |pairs: &StringMap| if child.gets_keys { pairs.clone() } else { StringMap::new() };
    Parent {
        kind: child.kind,
        name: format!("{}-xxxxx", parent.name),
        uid: UNKNOWN_UID.into(),
        namespace: parent.namespace.clone(),
        generation: 0,
        created: None,
        labels: copied(&parent.labels),
        annotations: copied(&parent.annotations),
        owner: Some(RayOwner { kind: parent.kind, name: parent.name.clone(), uid: parent.uid.clone() }),
        appwrapper: None,
        other_owner: None,
        spec: None,
        copied: Some(Box::new(CopiedKeys { labels: all(&parent.labels), annotations: all(&parent.annotations) })),
    }
}

fn cluster_pods(cluster: &Parent, spec: &RaySpec) -> Vec<Pod> {
    let cleans_up =
        spec.gcs_fault_tolerance_options.is_some() || cluster.annotations.value("ray.io/ft-enabled") == Some("true");
    let head = spec.head_group_spec.iter().map(|group| (group, "head", HEAD_GROUP));
    let workers = spec.worker_group_specs.iter().map(|group| (group, "worker", &*group.group_name));
    let cleanup = if cleans_up { spec.head_group_spec.as_ref() } else { None };
    let cleanup = cleanup.map(|group| (group, "redis-cleanup", HEAD_GROUP));
    let defaults = [("app.kubernetes.io/name", "kuberay"), ("app.kubernetes.io/created-by", "kuberay-operator")];
    let make = |(group, node_type, name): (&Group, &str, &str)| {
        let identity =
            [(names::RAY_CLUSTER, &*cluster.name), (names::RAY_NODE_TYPE, node_type), (names::RAY_GROUP, name)];
        let replica = (group.num_of_hosts > Some(1)).then_some((names::RAY_REPLICA, "xxxxx"));
        let labels: Vec<_> = group.labels.pairs().chain(identity).chain(replica).collect();
        pod(group.template.as_deref(), &defaults, &labels, cluster.kind.resource, cluster)
    };
    head.chain(workers).chain(cleanup).map(make).collect()
}

fn legacy_pod(cluster: &Parent, spec: &RaySpec, group: &Group) -> Pod {
    let node_type = if group.group_name == spec.head_pod_type { "head" } else { "worker" };
    let labels = [
        (names::LEGACY_CLUSTER, &*cluster.name),
        (names::LEGACY_NODE_TYPE, node_type),
        (names::LEGACY_GROUP, &*group.group_name),
    ];
    pod(group.template.as_deref(), &[], &labels, cluster.kind.resource, cluster)
}

/// The template's labels win over `defaults`, and lose to `forced`.
pub(super) fn pod(
    template: Option<&PodTemplate>,
    defaults: &[(&str, &str)],
    forced: &[(&str, &str)],
    owned_by: &Resource,
    owner: &Parent,
) -> Pod {
    let own = template.into_iter().flat_map(|template| template.metadata.labels.pairs());

    let owner = OwnerReference {
        api_version: owned_by.api_version(),
        kind: owned_by.kind.into(),
        name: owner.name.clone(),
        uid: owner.uid.clone(),
    };
    let metadata = Metadata {
        labels: string_map(defaults.iter().copied().chain(own).chain(forced.iter().copied())),
        annotations: template.map(|template| template.metadata.annotations.clone()).unwrap_or_default(),
        owner_references: vec![owner],
        ..Metadata::default()
    };
    let no_spec = PodSpec::default();
    let spec = template.and_then(|template| template.spec.as_ref()).unwrap_or(&no_spec);
    Pod {
        metadata,
        scheduler: Some(spec.scheduler_name.clone()),
        priority_class: spec.priority_class_name.clone(),
        is_scheduled: !spec.node_name.is_empty(),
        has_scheduling_group: spec.scheduling_group.is_some(),
        requests: None,
        accelerator: spec.accelerator(),
    }
}

/// A head, if the kind has one, and a worker for each other template. It leaves out those outside the `podSelector`.
fn declared_pods(declaration: &Declaration, object: &Parent, spec: &RaySpec) -> Vec<Pod> {
    let Some(pod_label) = &declaration.pod_label else { return Vec::new() };
    // A head that is told by its group needs no pod of its own here.
    let has_head = declaration.head_labels.keys().any(|key| Some(key) != declaration.group_label.as_ref());
    let is_for_head =
        |group: &&Group| has_head && ["leader", "master", "head"].iter().any(|word| group.group_name.starts_with(word));
    // Where the head has no template of its own, it is the first pod of the workers'.
    let head = if has_head { spec.templates.iter().find(is_for_head).or(spec.templates.iter().next()) } else { None };
    let workers = spec.templates.iter().filter(|group| !is_for_head(group));

    let make = |(group, is_head): (&Group, bool)| {
        let of_head: Vec<_> = if is_head { declaration.head_labels.pairs().collect() } else { Vec::new() };
        let of_group = declaration.group_label.iter().map(|key| (&**key, &*group.group_name));
        let labels: Vec<_> = of_head.into_iter().chain(of_group).chain([(&**pod_label, &*object.name)]).collect();
        let of_operator: Vec<_> = preset_labels(object.kind).collect();
        pod(group.template.as_deref(), &of_operator, &labels, object.kind.resource, object)
    };
    let all = head.map(|group| (group, true)).into_iter().chain(workers.map(|group| (group, false))).map(make);
    all.filter(|pod| declaration.parent_of(&pod.metadata.labels).is_some()).collect()
}
