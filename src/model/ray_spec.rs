//! The pod templates in a Ray object of any kind.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::requests::{PodSpec, Requirements};
use super::{Metadata, Object, ParentKind, StringMap, metadata::null_as_default, string_map::nulls_as_empty};

/// Of worker groups in one cluster.
pub const GROUP_LIMIT: usize = 2048;

#[derive(Debug)]
pub struct RayObject {
    pub metadata: Metadata,
    pub spec: RaySpec,
}

impl RayObject {
    pub fn new(kind: ParentKind, object: Object) -> serde_json::Result<Self> {
        Ok(Self { spec: RaySpec::read(kind, &object.spec)?, metadata: object.metadata })
    }
}

/// The kinds share no field name, so one type reads the spec of any.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a spec")]
pub struct RaySpec {
    // RayCluster
    pub head_group_spec: Option<Group>,
    pub worker_group_specs: Groups,
    pub suspend: Option<bool>,
    pub managed_by: String,
    pub enable_in_tree_autoscaling: Option<bool>,
    pub autoscaler_options: Option<AddedContainer>,
    pub history_server_options: Option<HistoryServerOptions>,
    pub gcs_fault_tolerance_options: Option<IgnoredAny>,
    // Ray 1.x's RayCluster
    pub head_pod_type: String,
    pub pod_types: Groups,
    // RayJob
    #[serde(deserialize_with = "nulls_as_empty")]
    pub cluster_selector: StringMap,
    pub submission_mode: String,
    pub submitter_pod_template: Option<PodTemplate>,
    // A declared kind
    #[serde(skip)]
    pub templates: Groups,

    /// The spec of the object that its operator makes for it.
    #[serde(skip)]
    pub child: Option<Box<Self>>,
}

impl RaySpec {
    fn read(kind: ParentKind, mut json: &RawValue) -> serde_json::Result<Self> {
        if !kind.is_rays() {
            let mut read = Vec::new();
            find_templates(json, "", 0, &mut read);
            let unread = read.len().saturating_sub(GROUP_LIMIT);
            return Ok(Self { templates: Groups { read, unread }, ..Self::default() });
        }
        let own: Self = Option::deserialize(json)?.unwrap_or_default();
        let Some(child) = kind.child else { return Ok(own) };
        for field in child.spec_path {
            let fields: Option<HashMap<String, Option<&RawValue>>> = Deserialize::deserialize(json)?;
            let Some(inner) = fields.and_then(|mut fields| fields.remove(*field)?) else { return Ok(own) };
            json = inner;
        }
        Ok(Self { child: Some(Box::new(Self::read(child.kind, json)?)), ..own })
    }

    /// Stands for a declared kind's spec that has no pod template.
    pub fn with_blank_template() -> Self {
        Self { templates: Groups { read: vec![Group::default()], unread: 0 }, ..Self::default() }
    }

    pub fn is_suspended(&self) -> bool {
        self.suspend == Some(true) || self.child.as_deref().is_some_and(|child| child.suspend == Some(true))
    }

    /// The controller that runs it in KubeRay's place, such as MultiKueue.
    pub fn delegate(&self) -> Option<&str> {
        Some(&*self.managed_by).filter(|name| !matches!(*name, "" | "ray.io/kuberay-operator"))
    }

    /// How many groups there are past the limit, at any depth.
    pub fn unread_groups(&self) -> usize {
        self.worker_group_specs.unread
            + self.pod_types.unread
            + self.templates.unread
            + self.child.as_deref().map_or(0, Self::unread_groups)
    }

    /// A name that two worker groups of one cluster share, at any depth.
    pub fn repeated_group(&self) -> Option<&str> {
        let mut seen = HashSet::new();
        let own = self.worker_group_specs.iter().map(|group| &*group.group_name).find(|name| !seen.insert(*name));
        own.or_else(|| self.child.as_ref()?.repeated_group())
    }
}

/// The first `GROUP_LIMIT` of a list. The rest are only counted, so they cost no memory.
#[derive(Debug, Default)]
pub struct Groups {
    read: Vec<Group>,
    unread: usize,
}

impl Groups {
    pub fn iter(&self) -> impl Iterator<Item = &Group> {
        self.read.iter()
    }
}

impl<'de> Deserialize<'de> for Groups {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Groups {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a sequence")
    }

    fn visit_unit<E: serde::de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut items: S) -> Result<Self, S::Error> {
        while self.read.len() < GROUP_LIMIT {
            let Some(group) = items.next_element()? else { return Ok(self) };
            self.read.push(group);
        }
        while items.next_element::<IgnoredAny>()?.is_some() {
            self.unread += 1;
        }
        Ok(self)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a group spec")]
pub struct Group {
    #[serde(alias = "name")]
    pub group_name: String,
    pub replicas: Option<i64>,
    pub min_replicas: Option<i64>,
    pub max_replicas: Option<i64>,
    pub num_of_hosts: Option<i64>,
    pub suspend: Option<bool>,
    /// KubeRay puts these on the group's pods, over the template's.
    #[serde(deserialize_with = "nulls_as_empty")]
    pub labels: StringMap,
    #[serde(alias = "podConfig")]
    pub template: Option<Box<PodTemplate>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, expecting = "a pod template")]
pub struct PodTemplate {
    #[serde(deserialize_with = "null_as_default")]
    pub metadata: Metadata,
    pub spec: Option<PodSpec>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "history server options")]
pub struct HistoryServerOptions {
    pub collector_options: Option<AddedContainer>,
}

/// One that KubeRay adds to a pod.
#[derive(Debug, Default, Deserialize)]
#[serde(default, expecting = "a container's options")]
pub struct AddedContainer {
    pub resources: Option<Requirements>,
}

/// A JobSet, the deepest of the presets, has its templates five levels down.
const DEPTH_LIMIT: usize = 8;

/// No declaration says where another operator's pod templates are, so they are found by their shape.
/// Each is named by the nearest `name` field, or else by its own key or the one above it.
fn find_templates(json: &RawValue, name: &str, depth: usize, found: &mut Vec<Group>) {
    if depth > DEPTH_LIMIT || found.len() > GROUP_LIMIT || !json.get().contains("\"containers\"") {
        return;
    }
    if let Ok(items) = Vec::<&RawValue>::deserialize(json) {
        items.into_iter().for_each(|item| find_templates(item, name, depth + 1, found));
    }
    let Ok(fields) = BTreeMap::<String, &RawValue>::deserialize(json) else { return };
    let has_containers =
        |template: &PodTemplate| template.spec.as_ref().is_some_and(|spec| !spec.containers.is_empty());
    if let Some(template) = PodTemplate::deserialize(json).ok().filter(has_containers) {
        found.push(Group { group_name: name.to_owned(), template: Some(Box::new(template)), ..Group::default() });
        return;
    }
    let own_name = fields.get("name").and_then(|name| String::deserialize(*name).ok());
    for (key, inner) in fields {
        let name = if matches!(&*key, "template" | "spec") { own_name.as_deref().unwrap_or(name) } else { &key };
        find_templates(inner, &name.to_lowercase(), depth + 1, found);
    }
}
