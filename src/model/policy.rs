//! The RayPodPolicy resource. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{AnnotationValue, Key, LabelValue, ObjectName, Pattern, ValuePattern, legal_keys};
use super::{Role, Selector};

/// Which Ray pods the policy selects, and what they get. Every field is optional.
#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a RayPodPolicy spec")]
#[kube(
    group = "raystamp.io",
    version = "v1alpha1",
    kind = "RayPodPolicy",
    shortname = "rpp",
    status = "RayPodPolicyStatus",
    doc = "Decides what Ray pods carry. Every matching policy applies, on top of the built-in copy of the parents' annotations.",
    printcolumn = r#"{"name": "Mode", "type": "string", "jsonPath": ".spec.mode"}"#,
    printcolumn = r#"{"name": "Priority", "type": "integer", "jsonPath": ".spec.priority"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.status==\"False\")].message"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
pub struct RayPodPolicySpec {
    /// Enforce, or Audit: decided and recorded, but with no effect.
    #[serde(default)]
    pub mode: PolicyMode,
    /// The higher wins a conflict between policies. A tie goes to the first name.
    #[serde(default)]
    pub priority: i32,
    /// Selects by the labels of the pod's Namespace.
    pub namespace_selector: Option<Selector>,
    /// Selects by the labels of the pod's nearest parent: its RayCluster, or a submitter's RayJob.
    pub cluster_selector: Option<Selector>,
    /// Selects by role: head, worker, cleanup or submitter. Default: all four.
    #[schemars(length(min = 1))]
    pub roles: Option<Vec<Role>>,
    /// Selects by group name, where * matches any run of characters. The head's group is headgroup. Default: all.
    #[schemars(length(min = 1, max = 256))]
    pub groups: Option<Vec<Pattern>>,
    /// False turns off the built-in copy for these pods, which makes copy an allow-list.
    pub inherit: Option<bool>,
    /// What to do with annotations.
    pub annotations: Option<KeyRules<AnnotationValue>>,
    /// What to do with labels. None is copied unless a policy says so.
    pub labels: Option<KeyRules<LabelValue>>,
    /// Gang scheduling by Volcano, for heads and workers.
    pub volcano: Option<SchedulerRules>,
    /// Gang scheduling by KAI, for heads and workers. If policies say Always for both schedulers, the stronger one wins.
    pub kai: Option<SchedulerRules>,
    /// True makes the running pods that the policy selects follow later changes to parents, Namespaces and policies.
    #[serde(default)]
    pub sync: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum PolicyMode {
    #[default]
    Enforce,
    Audit,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with copy, derive, exclude, set, default, require or allow")]
pub struct KeyRules<V> {
    /// Keys to copy onto the pod.
    #[schemars(length(max = 64))]
    pub copy: Option<Vec<CopyRule>>,
    /// Keys whose value is a fact about the workload, or that of another key.
    #[schemars(length(max = 64))]
    pub derive: Option<Vec<DeriveRule>>,
    /// Keys that nothing copies, whatever any policy says. * matches any run of characters.
    #[schemars(length(max = 256))]
    pub exclude: Option<Vec<Pattern>>,
    /// Values that always win, even over the pod's own.
    #[schemars(extend("maxProperties" = 256, "x-kubernetes-validations" = legal_keys()))]
    pub set: Option<BTreeMap<String, V>>,
    /// Values for keys that nothing else gives one.
    #[schemars(extend("maxProperties" = 256, "x-kubernetes-validations" = legal_keys()))]
    pub default: Option<BTreeMap<String, V>>,
    /// Keys that each selected pod must end up with, not empty. A Ray object whose pods would lack one is refused.
    #[schemars(length(max = 256))]
    pub require: Option<Vec<Key>>,
    /// The values that a key may end up with, where * matches any run of characters. Checked as require is.
    #[schemars(extend("maxProperties" = 256, "x-kubernetes-validations" = legal_keys()))]
    pub allow: Option<BTreeMap<String, AllowedValues>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with keys, from, overwrite and exclusive")]
pub struct CopyRule {
    /// * matches any run of characters, / included. A held-back key is copied only if it is named exactly.
    #[schemars(length(min = 1, max = 256))]
    pub keys: Vec<Pattern>,
    /// Parent; Namespace, which tenants cannot edit; or AppWrapper, the one that owns the workload.
    #[serde(default)]
    pub from: Origin,
    /// Whether the copy wins over the pod's own value.
    #[serde(default)]
    pub overwrite: bool,
    /// True lets this source alone give the key. Where it has none, the pod's own value is removed; a default still applies.
    pub exclusive: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with key, and one of fact, annotation and label")]
pub struct DeriveRule {
    /// The key to write on the pod. A label's value is made legal: other characters become _, and a long one is cut and hashed.
    pub key: Key,
    /// WorkloadName, WorkloadKind, ClusterName or Creator. It always wins; while it is unknown, the pod has no such key.
    pub fact: Option<Fact>,
    /// The annotation to take the value from.
    pub annotation: Option<Key>,
    /// The label to take the value from.
    pub label: Option<Key>,
    /// Where that annotation or label is, as in copy. Default: Parent.
    pub from: Option<Origin>,
    /// As in copy.
    pub overwrite: Option<bool>,
    /// As in copy.
    pub exclusive: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Fact {
    WorkloadName,
    WorkloadKind,
    ClusterName,
    Creator,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct AllowedValues(#[schemars(length(min = 1, max = 256))] pub Vec<ValuePattern>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Origin {
    #[default]
    Parent,
    Namespace,
    AppWrapper,
}

impl Origin {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Parent => "the Ray object",
            Self::Namespace => "the Namespace",
            Self::AppWrapper => "the AppWrapper",
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map with schedule, queue or priorityClasses")]
pub struct SchedulerRules {
    /// Auto follows the pod and its cluster. Always moves pods off the default scheduler. Never gives none of this scheduler's keys and no group.
    pub schedule: Option<Schedule>,
    /// The gang's queue. It wins over the cluster's.
    pub queue: Option<ObjectName>,
    /// The priority classes that a gang and its pod templates may name. Naming none is always allowed. Default: any.
    #[schemars(length(max = 256))]
    pub priority_classes: Option<Vec<ObjectName>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Schedule {
    Auto,
    Always,
    Never,
}

/// A gang scheduler that a policy can name. The rest of it is in its folder under `decide::gang`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scheduler {
    Volcano,
    Kai,
}

impl Scheduler {
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Volcano, Self::Kai].into_iter()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Volcano => "Volcano",
            Self::Kai => "KAI",
        }
    }

    /// Its field in a policy's spec.
    pub fn field(self) -> String {
        self.name().to_lowercase()
    }

    pub fn rules_in(self, spec: &RayPodPolicySpec) -> Option<&SchedulerRules> {
        match self {
            Self::Volcano => spec.volcano.as_ref(),
            Self::Kai => spec.kai.as_ref(),
        }
    }
}

/// What raystamp makes of the policy.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct RayPodPolicyStatus {
    /// Ready is False, with the reason, while the policy has a faulty entry, which is ignored. Syncing says whether sync works.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[cfg(test)]
mod tests {
    use kube::CustomResourceExt;
    use serde_json::json;

    use super::*;
    use crate::generated::assert_current;

    #[test]
    fn the_charts_crd_is_generated_from_these_types() {
        let mut crd = json!(RayPodPolicy::crd());
        let optional_spec = json!({"required": null, "properties": {"spec": {"default": {}}}});
        json_patch::merge(&mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], &optional_spec);
        let header = "# Generated from src/model/policy.rs: UPDATE_GENERATED=1 cargo test --lib\n";
        assert_current(
            "charts/raystamp/files/raypodpolicies.yaml",
            &(header.to_owned() + &serde_saphyr::to_string(&crd).unwrap()),
        );
    }
}
