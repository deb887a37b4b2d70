//! What a gang needs to know of a RayCluster's spec: how many pods each template gives, and what they ask for.

use super::ray_spec::{AddedContainer, GROUP_LIMIT, Group};
use super::requests::{AmountError, PodSpec, cpu_and_memory, effective_request, request};
use super::{
    Field, Object, RaySpec, Resources, Role, StringMap, metadata::part, names::DEFAULT_SCHEDULER, role::HEAD_GROUP,
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SizeError {
    #[error("the worker group {0} has a negative minReplicas, maxReplicas or numOfHosts")]
    Negative(String),
    #[error("it has more than {} pods", i32::MAX)]
    TooManyPods,
    #[error("it has more than {GROUP_LIMIT} worker groups")]
    TooManyGroups,
    #[error("its spec.{0} has the wrong type")]
    Unreadable(String),
    #[error(transparent)]
    Amount(#[from] AmountError),
}

#[derive(Debug, PartialEq, Eq)]
pub struct ClusterSpec {
    pub api_version: String,
    /// Why the cluster has no use for a group now.
    pub at_rest: Option<&'static str>,
    /// The head's first.
    pub templates: Result<Vec<Template>, SizeError>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Template {
    pub role: Role,
    pub group: String,
    /// How many pods the cluster can't start without.
    pub pods: u32,
    /// How many its `minReplicas` alone stands for.
    pub fewest: u32,
    /// How many KubeRay makes now, which under autoscaling may be more than `pods`.
    pub made: u32,
    pub hosts: u32,
    pub requests: Resources,
    pub scheduler: String,
    pub has_scheduling_group: bool,
    pub priority_class: String,
    /// Empty if the template has the overhead itself.
    pub runtime_class: String,
    pub labels: StringMap,
    pub annotations: StringMap,
}

impl ClusterSpec {
    /// Of a RayCluster that the API server has.
    pub fn stored(cluster: &Object) -> Self {
        let spec = part::<RaySpec>(&cluster.spec).map_err(|error| SizeError::Unreadable(error.path().to_string()));
        let is_suspended = spec.as_ref().is_ok_and(|spec| spec.suspend == Some(true));
        let deleting = cluster.metadata.is_deleting().then_some("the cluster is being deleted");
        Self {
            api_version: cluster.api_version.clone(),
            at_rest: deleting.or(is_suspended.then_some("the cluster is suspended")),
            templates: spec.and_then(|spec| templates(&spec, false)),
        }
    }

    /// Drops the templates' other labels and annotations, for a spec that is kept in memory.
    pub fn with_only_keys(mut self, is_read: impl Fn(&str) -> bool) -> Self {
        for template in self.templates.iter_mut().flatten() {
            template.labels.retain(|key, _| is_read(key));
            template.annotations.retain(|key, _| is_read(key));
        }
        self
    }

    /// Of a cluster once it runs, even if it is suspended now. A RayJob in SidecarMode adds its submitter to the head.
    pub fn expected(spec: &RaySpec, with_submitter: bool) -> Self {
        Self { api_version: "ray.io/v1".into(), at_rest: None, templates: templates(spec, with_submitter) }
    }
}

fn templates(spec: &RaySpec, with_submitter: bool) -> Result<Vec<Template>, SizeError> {
    if spec.unread_groups() > 0 {
        return Err(SizeError::TooManyGroups);
    }
    let autoscaled = spec.enable_in_tree_autoscaling == Some(true);
    let requests_of = |container: Option<&AddedContainer>, [cpu, memory]: [&str; 2]| {
        let own = container.and_then(|container| container.resources.as_ref());
        own.map_or_else(|| Ok(cpu_and_memory(cpu, memory)), request)
    };
    let mut in_every_pod = Vec::new();
    if let Some(collector) = spec.history_server_options.as_ref().and_then(|options| options.collector_options.as_ref())
    {
        in_every_pod.push(requests_of(Some(collector), ["50m", "64Mi"])?);
    }
    let mut added = in_every_pod.clone();
    added.extend(with_submitter.then(|| cpu_and_memory("500m", "200Mi")));
    if autoscaled {
        added.push(requests_of(spec.autoscaler_options.as_ref(), ["500m", "512Mi"])?);
    }
    let head = head_template(spec.head_group_spec.as_ref().unwrap_or(&Group::default()), &added);
    let workers = spec.worker_group_specs.iter().map(|group| worker_template(group, autoscaled, &in_every_pod));
    let mut templates: Vec<Template> = std::iter::once(head).chain(workers).collect::<Result<_, _>>()?;
    // The memo holds one of these for each cluster.
    templates.shrink_to_fit();
    Ok(templates)
}

fn head_template(group: &Group, added: &[Resources]) -> Result<Template, SizeError> {
    let template = group.template.as_deref();
    let no_spec = PodSpec::default();
    let pod = template.and_then(|template| template.spec.as_ref()).unwrap_or(&no_spec);
    let keys = |field: Field| template.map(|template| template.metadata.field(field).clone()).unwrap_or_default();
    Ok(Template {
        role: Role::Head,
        group: HEAD_GROUP.into(),
        pods: 1,
        fewest: 1,
        made: 1,
        hosts: 1,
        requests: effective_request(pod, added)?,
        scheduler: if pod.scheduler_name.is_empty() { DEFAULT_SCHEDULER } else { &pod.scheduler_name }.into(),
        has_scheduling_group: pod.scheduling_group.is_some(),
        priority_class: pod.priority_class_name.clone(),
        runtime_class: if pod.overhead.is_empty() { &pod.runtime_class_name } else { "" }.into(),
        labels: keys(Field::Label).into_iter().chain(group.labels.clone()).collect(),
        annotations: keys(Field::Annotation),
    })
}

fn worker_template(group: &Group, autoscaled: bool, added: &[Resources]) -> Result<Template, SizeError> {
    let min = group.min_replicas.unwrap_or(0);
    let max = if group.suspend == Some(true) { 0 } else { group.max_replicas.unwrap_or(i64::MAX) };
    let hosts = group.num_of_hosts.unwrap_or(1);
    if min < 0 || max < 0 || hosts < 0 {
        return Err(SizeError::Negative(group.group_name.clone()));
    }
    // No KubeRay goes past maxReplicas, even for a minReplicas above it.
    let pods = |replicas: i64| u32::try_from(replicas.max(min).min(max).saturating_mul(hosts)).unwrap_or(u32::MAX);
    let made = pods(group.replicas.unwrap_or(0));
    Ok(Template {
        role: Role::Worker,
        group: group.group_name.clone(),
        pods: if autoscaled { pods(min) } else { made },
        fewest: pods(min),
        made,
        hosts: hosts.try_into().unwrap_or(u32::MAX),
        ..head_template(group, added)?
    })
}
