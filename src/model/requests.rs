//! What a pod asks of a node.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Quantity, QuantityError, metadata::null_as_default, text::as_name};

pub type Resources = BTreeMap<String, Quantity>;
pub type Amounts = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its {resource} {source}")]
pub struct AmountError {
    pub resource: String,
    pub source: QuantityError,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a pod spec")]
pub struct PodSpec {
    pub scheduler_name: String,
    pub priority_class_name: String,
    pub runtime_class_name: String,
    pub node_name: String,
    pub scheduling_group: Option<serde::de::IgnoredAny>,
    #[serde(deserialize_with = "null_as_default")]
    pub containers: Vec<Container>,
    #[serde(deserialize_with = "null_as_default")]
    pub init_containers: Vec<Container>,
    #[serde(deserialize_with = "null_as_default")]
    pub resources: Requirements,
    #[serde(deserialize_with = "null_as_default")]
    pub overhead: Amounts,
    #[serde(deserialize_with = "null_as_default")]
    pub resource_claims: Vec<serde::de::IgnoredAny>,
}

impl PodSpec {
    /// The name of an accelerator that it asks for, or of the field that claims devices.
    pub fn accelerator(&self) -> Option<String> {
        if !self.resource_claims.is_empty() {
            return Some("resourceClaims".to_owned());
        }
        let containers = self.containers.iter().chain(&self.init_containers);
        let mut amounts = containers.flat_map(|each| each.resources.limits.iter().chain(&each.resources.requests));
        let is_some = |amount: &Value| Quantity::from_json(amount).is_ok_and(|amount| amount > Quantity::default());
        amounts.find(|(name, amount)| is_accelerator(name) && is_some(amount)).map(|(name, _)| as_name(name))
    }
}

/// Not every extended resource is one: webhooks add some to ordinary pods, for network interfaces.
pub fn is_accelerator(resource: &str) -> bool {
    let resource = resource.to_lowercase();
    let signs = ["gpu", "nvidia.com/", "amd.com/", "/tpu", "/npu", "/neuron", "habana.ai/", "/mig-", "/ascend"];
    signs.iter().any(|sign| resource.contains(sign))
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a container")]
pub struct Container {
    pub restart_policy: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub resources: Requirements,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, expecting = "requests and limits")]
pub struct Requirements {
    #[serde(deserialize_with = "null_as_default")]
    pub requests: Amounts,
    #[serde(deserialize_with = "null_as_default")]
    pub limits: Amounts,
}

/// What the scheduler reserves for a pod: the larger of its running containers together and of each
/// init container beside the sidecars started before it. `added` are containers that no template shows.
pub fn effective_request(pod: &PodSpec, added: &[Resources]) -> Result<Resources, AmountError> {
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
    added.iter().try_for_each(|container| combine(&mut total, container, Quantity::plus))?;
    combine(&mut total, &starting, larger)?;
    // A pod-level request replaces the containers'. A pod-level limit stands in where they have none, and for huge pages.
    let mut whole_pod = parse(&pod.resources.limits)?;
    total.retain(|name, _| !(name.starts_with("hugepages-") && whole_pod.contains_key(name)));
    whole_pod.extend(total);
    whole_pod.extend(parse(&pod.resources.requests)?);
    combine(&mut whole_pod, &parse(&pod.overhead)?, Quantity::plus)?;
    Ok(whole_pod)
}

pub fn request(requirements: &Requirements) -> Result<Resources, AmountError> {
    let mut resources = parse(&requirements.limits)?;
    resources.extend(parse(&requirements.requests)?);
    Ok(resources)
}

/// As the API server stores them on a pod.
pub fn parse(amounts: &Amounts) -> Result<Resources, AmountError> {
    let entry = |(name, amount): (&String, &Value)| {
        let amount = Quantity::from_json(amount).map_err(|source| AmountError { resource: name.clone(), source })?;
        Ok((name.clone(), amount.in_whole_thousandths()))
    };
    amounts.iter().filter(|(_, amount)| !amount.is_null()).map(entry).collect()
}

pub fn combine(
    into: &mut Resources,
    other: &Resources,
    operation: impl Fn(Quantity, Quantity) -> Result<Quantity, QuantityError>,
) -> Result<(), AmountError> {
    for (name, amount) in other {
        let entry = into.entry(name.clone()).or_default();
        *entry = operation(*entry, *amount).map_err(|source| AmountError { resource: name.clone(), source })?;
    }
    Ok(())
}

pub fn cpu_and_memory(cpu: &str, memory: &str) -> Resources {
    [("cpu", cpu), ("memory", memory)]
        .into_iter()
        .filter_map(|(name, amount)| Some((name.to_owned(), amount.parse().ok()?)))
        .collect()
}

pub fn spell(resource: &str, amount: Quantity) -> String {
    amount.format(["memory", "storage", "hugepages"].iter().any(|word| resource.contains(word)))
}

pub fn spelled(resources: &Resources) -> BTreeMap<String, String> {
    resources.iter().map(|(name, amount)| (name.clone(), spell(name, *amount))).collect()
}

/// An amount that can't be read counts as none.
pub fn lenient(amounts: &Amounts) -> Resources {
    amounts.iter().map(|(name, amount)| (name.clone(), Quantity::from_json(amount).unwrap_or_default())).collect()
}
