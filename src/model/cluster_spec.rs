//! The fields of a RayCluster's spec that decide how many pods it has, and what they ask for.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::metadata::null_as_default;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a RayCluster spec")]
pub struct ClusterSpec {
    pub suspend: Option<bool>,
    pub managed_by: Option<String>,
    pub enable_in_tree_autoscaling: Option<bool>,
    #[serde(deserialize_with = "null_as_default")]
    pub head_group_spec: RayGroupSpec,
    #[serde(deserialize_with = "null_as_default")]
    pub worker_group_specs: Vec<RayGroupSpec>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a group spec")]
pub struct RayGroupSpec {
    pub group_name: String,
    pub replicas: Option<i64>,
    pub min_replicas: Option<i64>,
    pub max_replicas: Option<i64>,
    pub num_of_hosts: Option<i64>,
    pub suspend: Option<bool>,
    #[serde(deserialize_with = "null_as_default")]
    pub template: Template,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, expecting = "a pod template")]
pub struct Template {
    #[serde(deserialize_with = "null_as_default")]
    pub spec: PodSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a pod spec")]
pub struct PodSpec {
    pub scheduler_name: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub containers: Vec<Container>,
    #[serde(deserialize_with = "null_as_default")]
    pub init_containers: Vec<Container>,
    #[serde(deserialize_with = "null_as_default")]
    pub resources: Requirements,
    #[serde(deserialize_with = "null_as_default")]
    pub overhead: BTreeMap<String, Value>,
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
    pub requests: BTreeMap<String, Value>,
    #[serde(deserialize_with = "null_as_default")]
    pub limits: BTreeMap<String, Value>,
}
