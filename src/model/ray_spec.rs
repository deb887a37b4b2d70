//! The pod templates in a Ray object of any kind.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    metadata::{Metadata, null_as_default},
    pairs::Pairs,
    requests::{PodSpec, Requirements},
    text::Text,
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, expecting = "an object", bound(deserialize = "'de: 'a"))]
pub struct RayObject<'a> {
    #[serde(deserialize_with = "null_as_default")]
    pub metadata: Metadata<'a>,
    #[serde(deserialize_with = "null_as_default")]
    pub spec: RaySpec<'a>,
}

/// The specs nest one another and share no field name, so one type reads them all.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a spec", bound(deserialize = "'de: 'a"))]
pub struct RaySpec<'a> {
    // RayCluster
    pub head_group_spec: Option<Group<'a>>,
    #[serde(deserialize_with = "null_as_default")]
    pub worker_group_specs: Vec<Group<'a>>,
    pub suspend: Option<bool>,
    pub enable_in_tree_autoscaling: Option<bool>,
    pub autoscaler_options: Option<AutoscalerOptions>,
    pub gcs_fault_tolerance_options: Option<IgnoredAny>,
    // Ray 1.x's RayCluster
    pub head_pod_type: Text<'a>,
    #[serde(deserialize_with = "null_as_default")]
    pub pod_types: Vec<Group<'a>>,
    // RayJob
    pub ray_cluster_spec: Option<Box<Self>>,
    pub cluster_selector: Pairs<'a>,
    pub submission_mode: Text<'a>,
    pub submitter_pod_template: Option<PodTemplate<'a>>,
    // RayService
    pub ray_cluster_config: Option<Box<Self>>,
    // RayCronJob
    pub job_template: Option<Box<Self>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a group spec", bound(deserialize = "'de: 'a"))]
pub struct Group<'a> {
    #[serde(alias = "name")]
    pub group_name: Text<'a>,
    pub replicas: Option<i64>,
    pub min_replicas: Option<i64>,
    pub max_replicas: Option<i64>,
    pub num_of_hosts: Option<i64>,
    pub suspend: Option<bool>,
    /// KubeRay puts these on the group's pods, over the template's.
    pub labels: Pairs<'a>,
    #[serde(alias = "podConfig")]
    pub template: Option<Box<PodTemplate<'a>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, expecting = "a pod template", bound(deserialize = "'de: 'a"))]
pub struct PodTemplate<'a> {
    #[serde(deserialize_with = "null_as_default")]
    pub metadata: Metadata<'a>,
    pub spec: Option<PodSpec<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, expecting = "autoscaler options")]
pub struct AutoscalerOptions {
    pub resources: Option<Requirements>,
}
