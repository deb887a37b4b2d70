//! How many pods a cluster's gang must wait for, and what they ask for together.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::{
    cluster_spec::{ClusterSpec, PodSpec, RayGroupSpec, Requirements},
    pod::{DEFAULT_SCHEDULER, Role},
    pod_group::{GangSize, Resources},
    quantity::{Quantity, QuantityError},
};

/// `minMember` is an int32.
const MEMBER_LIMIT: u32 = i32::MAX.unsigned_abs();

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SizeError {
    #[error("the worker group {0} has a negative minReplicas, maxReplicas or numOfHosts")]
    Negative(String),
    #[error("it has more than {MEMBER_LIMIT} pods")]
    TooManyPods,
    #[error("its {0} {1}")]
    Quantity(String, QuantityError),
}

/// The head first, then each worker group.
#[derive(Clone, Debug)]
pub struct PodCounts(Vec<Batch>);

#[derive(Clone, Debug)]
struct Batch {
    role: Role,
    group: String,
    pods: u32,
    each: Resources,
}

/// A pod of the cluster that is not in the gang, and never will be.
#[derive(Clone, Copy, Debug)]
pub struct Outsider<'a> {
    pub role: Role,
    pub group: Option<&'a str>,
}

impl PodCounts {
    /// `schedulers` are the names that mean Volcano. A pod on any other but the default one never joins.
    pub fn of(spec: &ClusterSpec, schedulers: &[String]) -> Result<Self, SizeError> {
        let batch = |role: Role, group: &RayGroupSpec, pods: u32| {
            let scheduler = group.template.spec.scheduler_name.as_deref().unwrap_or_default();
            let joins = matches!(scheduler, "" | DEFAULT_SCHEDULER) || schedulers.iter().any(|name| name == scheduler);
            let pods = if joins { pods } else { 0 };
            Ok(Batch { role, group: group.group_name.clone(), pods, each: effective_request(&group.template.spec)? })
        };
        let autoscaled = spec.enable_in_tree_autoscaling == Some(true);
        let workers =
            spec.worker_group_specs.iter().map(|group| batch(Role::Worker, group, pod_count(group, autoscaled)?));
        std::iter::once(batch(Role::Head, &spec.head_group_spec, 1)).chain(workers).collect::<Result<_, _>>().map(Self)
    }

    pub fn size(&self, outsiders: &[Outsider<'_>]) -> Result<GangSize, SizeError> {
        let mut waiting: Vec<(&Batch, u32)> = self.0.iter().map(|batch| (batch, batch.pods)).collect();
        for outsider in outsiders {
            // A worker of no known group could stand for any, and too small a gang beats a stuck one.
            let known = self.0.iter().any(|batch| batch.role == Role::Worker && Some(&*batch.group) == outsider.group);
            let replaces = |batch: &Batch| {
                batch.role == outsider.role
                    && (batch.role == Role::Head || !known || Some(&*batch.group) == outsider.group)
            };
            if let Some((_, pods)) = waiting.iter_mut().find(|(batch, pods)| *pods > 0 && replaces(batch)) {
                *pods -= 1;
            }
        }
        let mut size = GangSize::default();
        for (batch, pods) in waiting.into_iter().filter(|(_, pods)| *pods > 0) {
            size.members =
                size.members.checked_add(pods).filter(|sum| *sum <= MEMBER_LIMIT).ok_or(SizeError::TooManyPods)?;
            combine(&mut size.resources, &batch.each, |total, each| total.plus(each.times(pods)?))?;
        }
        size.members = size.members.max(1);
        Ok(size)
    }
}

fn pod_count(group: &RayGroupSpec, autoscaled: bool) -> Result<u32, SizeError> {
    if group.suspend == Some(true) {
        return Ok(0);
    }
    let min = group.min_replicas.unwrap_or(0);
    let max = group.max_replicas.unwrap_or(i64::MAX);
    let hosts = group.num_of_hosts.unwrap_or(1);
    if min < 0 || max < 0 || hosts < 0 {
        return Err(SizeError::Negative(group.group_name.clone()));
    }
    let replicas = match group.replicas {
        Some(replicas) if !autoscaled && replicas >= min => replicas.min(max),
        _ => min,
    };
    replicas.checked_mul(hosts).and_then(|pods| pods.try_into().ok()).ok_or(SizeError::TooManyPods)
}

/// What the scheduler reserves for a pod: the larger of its running containers together and of each
/// init container beside the sidecars started before it.
fn effective_request(pod: &PodSpec) -> Result<Resources, SizeError> {
    let larger = |first: Quantity, second: Quantity| Ok(first.max(second));
    let mut total = Resources::new();
    let mut starting = Resources::new();
    for container in &pod.init_containers {
        let mut step = request(&container.resources)?;
        combine(&mut step, &total, Quantity::plus)?;
        if container.restart_policy.as_deref() == Some("Always") {
            total = step;
        } else {
            combine(&mut starting, &step, larger)?;
        }
    }
    for container in &pod.containers {
        combine(&mut total, &request(&container.resources)?, Quantity::plus)?;
    }
    combine(&mut total, &starting, larger)?;
    // A pod-level request replaces the containers'. A pod-level limit stands in where they have none, and for huge pages.
    let mut whole_pod = parse(&pod.resources.limits)?;
    total.retain(|name, _| !(name.starts_with("hugepages-") && whole_pod.contains_key(name)));
    whole_pod.extend(total);
    whole_pod.extend(parse(&pod.resources.requests)?);
    combine(&mut whole_pod, &parse(&pod.overhead)?, Quantity::plus)?;
    Ok(whole_pod)
}

fn request(requirements: &Requirements) -> Result<Resources, SizeError> {
    let mut resources = parse(&requirements.limits)?;
    resources.extend(parse(&requirements.requests)?);
    Ok(resources)
}

/// As the API server stores them on a pod.
fn parse(amounts: &BTreeMap<String, Value>) -> Result<Resources, SizeError> {
    let entry = |(name, amount): (&String, &Value)| {
        let amount = Quantity::from_json(amount).map_err(|error| SizeError::Quantity(name.clone(), error))?;
        Ok((name.clone(), amount.in_whole_thousandths()))
    };
    amounts.iter().filter(|(_, amount)| !amount.is_null()).map(entry).collect()
}

fn combine(
    into: &mut Resources,
    other: &Resources,
    operation: impl Fn(Quantity, Quantity) -> Result<Quantity, QuantityError>,
) -> Result<(), SizeError> {
    for (name, amount) in other {
        let entry = into.entry(name.clone()).or_default();
        *entry = operation(*entry, *amount).map_err(|error| SizeError::Quantity(name.clone(), error))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn template(cpu: Value) -> Value {
        json!({"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}})
    }

    fn size_of(spec: Value, outsiders: &[Outsider]) -> Result<(u32, String), SizeError> {
        let size = PodCounts::of(&serde_json::from_value(spec).unwrap(), &[])?.size(outsiders)?;
        Ok((size.members, size.spelled_resources().remove("cpu").unwrap_or_default()))
    }

    fn with_group(mut group: Value, autoscaled: bool) -> Result<(u32, String), SizeError> {
        json_patch::merge(&mut group, &json!({"groupName": "g", "template": template(json!("100m"))}));
        size_of(
            json!({"enableInTreeAutoscaling": autoscaled, "headGroupSpec": {"template": template(json!(1))}, "workerGroupSpecs": [group]}),
            &[],
        )
    }

    #[test]
    fn replicas_are_clamped_then_multiplied_by_hosts() {
        for (group, autoscaled, members, cpu) in [
            (json!({"replicas": 2, "numOfHosts": 4}), false, 9, "1800m"),
            (json!({"replicas": 9, "maxReplicas": 3}), false, 4, "1300m"),
            (json!({"minReplicas": 2}), false, 3, "1200m"),
            (json!({"replicas": -5}), false, 1, "1"),
            (json!({}), false, 1, "1"),
            (json!({"replicas": 9, "minReplicas": 2, "numOfHosts": 2}), true, 5, "1400m"),
            (json!({"replicas": 9, "minReplicas": 2, "suspend": true}), true, 1, "1"),
        ] {
            assert_eq!(with_group(group.clone(), autoscaled), Ok((members, cpu.into())), "{group}");
        }
    }

    #[test]
    fn impossible_counts_and_amounts_are_reported() {
        assert_eq!(with_group(json!({"numOfHosts": -1}), false), Err(SizeError::Negative("g".into())));
        assert_eq!(with_group(json!({"replicas": i32::MAX}), false), Err(SizeError::TooManyPods));
        assert_eq!(
            with_group(json!({"replicas": i64::MAX, "numOfHosts": i64::MAX}), false),
            Err(SizeError::TooManyPods)
        );
        let huge = json!({"workerGroupSpecs": [{"replicas": 10, "template": template(json!("1E"))}]});
        assert_eq!(size_of(huge, &[]), Err(SizeError::Quantity("cpu".into(), QuantityError::TooLarge)));
    }

    #[test]
    fn a_pod_asks_for_its_effective_request() {
        let container = |field: &str, cpu: u32| json!({"resources": {field: {"cpu": cpu}}});
        let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": 1}, "limits": {"cpu": 50}}});
        for (more, cpu) in [
            (json!({}), "5"),
            (json!({"initContainers": [container("requests", 4)]}), "5"),
            (json!({"initContainers": [sidecar]}), "6"),
            (json!({"initContainers": [container("limits", 8), sidecar]}), "8"),
            (json!({"initContainers": [sidecar, container("limits", 8)]}), "9"),
            (json!({"resources": {"limits": {"cpu": 20}}}), "5"),
            (json!({"resources": {"requests": {"cpu": 7}}, "overhead": {"cpu": "250m"}}), "7250m"),
        ] {
            let mut spec = json!({"containers": [container("requests", 2), container("limits", 3)]});
            json_patch::merge(&mut spec, &more);
            assert_eq!(
                size_of(json!({"headGroupSpec": {"template": {"spec": spec}}}), &[]),
                Ok((1, cpu.into())),
                "{more}"
            );
        }
    }

    #[test]
    fn amounts_are_taken_as_the_api_server_stores_them() {
        let pages = |amount| json!({"limits": {"hugepages-2Mi": amount}});
        let resources = json!({"requests": {"cpu": "100u", "nvidia.com/gpu": null}, "limits": pages("10Mi")["limits"]});
        let pod = json!({"resources": pages("100Mi"), "containers": [{"resources": resources}]});
        let spec = json!({"workerGroupSpecs": [{"replicas": 10, "template": {"spec": pod}}]});
        let size = PodCounts::of(&serde_json::from_value(spec).unwrap(), &[]).unwrap().size(&[]).unwrap();
        assert_eq!(json!(size.spelled_resources()), json!({"cpu": "10m", "hugepages-2Mi": "1000Mi"}));
    }

    #[test]
    fn an_outsider_is_taken_off_its_own_group_down_to_one() {
        let group = |name, cpu| json!({"groupName": name, "replicas": 2, "template": template(json!(cpu))});
        let spec = json!({"headGroupSpec": {"template": template(json!(1))}, "workerGroupSpecs": [group("a", 10), group("b", 100)]});
        let head = Outsider { role: Role::Head, group: None };
        let worker = |group| Outsider { role: Role::Worker, group };
        assert_eq!(size_of(spec.clone(), &[head, worker(Some("b"))]), Ok((3, "120".into())));
        assert_eq!(size_of(spec.clone(), &[worker(Some("a")); 5]), Ok((3, "201".into())));
        assert_eq!(size_of(spec, &[&[head][..], &[worker(None); 9]].concat()), Ok((1, "".into())));
    }
}
