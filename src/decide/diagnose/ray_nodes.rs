//! What the head and each worker group of a RayCluster offer to Ray's tasks, as KubeRay passes that to `ray start`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::model::requests::{Amounts, PodSpec};
use crate::model::text::as_name;
use crate::model::{Object, Quantity, metadata::part};

/// By Ray's names, such as `CPU`.
pub type RayAmounts = BTreeMap<String, f64>;

/// A cluster with more is not judged.
const GROUP_LIMIT: usize = 64;

#[derive(Default)]
pub struct RayNodes {
    pub is_autoscaled: bool,
    pub has_no_dashboard: bool,
    pub groups: Vec<NodeGroup>,
}

pub struct NodeGroup {
    /// `None` for the head.
    pub name: Option<String>,
    /// Of one pod. Infinite where Ray takes what the machine has.
    pub offers: RayAmounts,
    pub replicas: i64,
    pub max_replicas: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    enable_in_tree_autoscaling: Option<bool>,
    head_group_spec: Group,
    worker_group_specs: Option<Vec<Group>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Group {
    group_name: Option<String>,
    replicas: Option<i64>,
    min_replicas: Option<i64>,
    max_replicas: Option<i64>,
    ray_start_params: Option<BTreeMap<String, String>>,
    resources: Option<Amounts>,
    template: Template,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: PodSpec,
}

impl RayNodes {
    pub fn read(cluster: &Object) -> Option<Self> {
        let Spec { enable_in_tree_autoscaling, head_group_spec, worker_group_specs } = part(&cluster.spec).ok()?;
        let workers = worker_group_specs.unwrap_or_default();
        let read = |group: &Group| {
            let max_replicas = group.max_replicas.unwrap_or(i64::MAX);
            NodeGroup {
                name: group.group_name.as_deref().map(as_name),
                offers: group.offers(),
                replicas: group.replicas.max(group.min_replicas).unwrap_or(0).min(max_replicas),
                max_replicas,
            }
        };
        let dashboard = head_group_spec.ray_start_params.as_ref().and_then(|flags| flags.get("include-dashboard"));
        (workers.len() <= GROUP_LIMIT).then(|| Self {
            has_no_dashboard: dashboard.is_some_and(|value| value.eq_ignore_ascii_case("false")),
            is_autoscaled: enable_in_tree_autoscaling == Some(true),
            groups: workers.iter().chain([&head_group_spec]).map(read).collect(),
        })
    }
}

impl Group {
    /// The container's limits lose to `rayStartParams`, and those to the group's own `resources`.
    fn offers(&self) -> RayAmounts {
        let mut offers = RayAmounts::from(["CPU", "memory"].map(|name| (name.to_owned(), f64::INFINITY)));
        if let Some(container) = self.template.spec.containers.first() {
            let cpu_request = container.resources.requests.get_key_value("cpu");
            for (name, amount) in cpu_request.into_iter().chain(&container.resources.limits) {
                offers.extend(ray_name(name).map(str::to_owned).zip(number(amount).map(f64::ceil)));
            }
        }
        for (flag, value) in self.ray_start_params.iter().flatten() {
            match &**flag {
                "resources" => offers.extend(amounts_in(value)),
                "num-cpus" | "num-gpus" | "memory" => {
                    let name = ray_name(flag.trim_start_matches("num-").trim_end_matches('s'));
                    offers.extend(name.map(str::to_owned).zip(value.parse().ok()));
                }
                _ => {}
            }
        }
        for (name, amount) in self.resources.iter().flatten() {
            let name = ray_name(&name.to_lowercase()).map_or_else(|| as_name(name), str::to_owned);
            offers.extend(number(amount).map(|amount| (name, amount)));
        }
        offers
    }
}

fn ray_name(resource: &str) -> Option<&'static str> {
    match resource {
        "cpu" => Some("CPU"),
        "memory" => Some("memory"),
        "google.com/tpu" => Some("TPU"),
        "aws.amazon.com/neuroncore" => Some("neuron_cores"),
        _ => (resource.ends_with("gpu") || resource.starts_with("nvidia.com/mig-")).then_some("GPU"),
    }
}

fn number(amount: &Value) -> Option<f64> {
    Quantity::from_json(amount).ok()?.decimal().parse().ok()
}

/// From the first map in a text: JSON that is quoted for a shell, or a dict as Python prints it.
pub fn amounts_in(text: &str) -> RayAmounts {
    let inside = text.split_once('{').and_then(|(_, rest)| rest.split('}').next()).unwrap_or_default();
    let read = |pair: &str| {
        let (name, amount) = pair.rsplit_once(':')?;
        Some((as_name(name.trim_matches([' ', '\\', '"', '\''])), amount.trim().parse().ok()?))
    };
    inside.split(',').filter_map(read).take(16).collect()
}
