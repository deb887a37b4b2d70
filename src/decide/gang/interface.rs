//! What a scheduler's folder has to say: its names, its keys and its objects.

use std::{borrow::Cow, sync::Arc};

use serde_json::{Value, json};

use super::group_settings::SettingsReader;
use crate::decide::{context::Context, policy::EnforcedPolicies};
use crate::model::{
    Field, GroupFields, GroupStatus, HEAD_GROUP, Object, Parent, Pod, PodGroup, QueueUsage, Resource, Role, Scheduler,
    Settings, StartRecord, StringMap, StringMapExt, Template, names,
};

pub struct Backend {
    /// The values of `schedulerName` that mean it. Pods are moved to the first.
    pub scheduler_names: fn(&Settings) -> Vec<&str>,
    /// The value of `ray.io/scheduler-name` that asks for it, whatever its `scheduler_names` are.
    pub label_value: &'static str,
    pub queues: &'static Resource,
    pub read_queue: fn(&Object) -> QueueUsage,
    /// The label from which it takes a pod's queue.
    pub queue_label: Option<&'static str>,
    /// The labels that name a gang's priority class.
    pub priority_labels: &'static [&'static str],
    /// The annotations by which a pod asks for part of a GPU.
    pub gpu_share_keys: &'static [&'static str],
    /// The oldest release that raystamp supports, and a field of a PodGroup's spec that came with it.
    pub oldest_release: (&'static str, &'static str),
    pub groups: GroupFormat,
}

/// Which pods a scheduler puts in groups of its own making, and what raystamp does where it makes the group instead.
pub struct Grouping {
    /// Whether the scheduler can make the group of a pod for which raystamp can name none.
    pub is_fallback: bool,
    /// Whether raystamp is to make a group for the pod's cluster.
    pub wants_our_group: fn(&Context<'_>, &EnforcedPolicies) -> bool,
    /// Whether the scheduler ignores the group that a pod, or a template, with these annotations names.
    /// The flag says that the pod has an owner.
    pub regroups: fn(&StringMap, &[Arc<Parent>], bool) -> bool,
    /// Whether the scheduler makes this pod's group. The flag says that the pod is being moved to it.
    pub takes_pod: fn(&GroupFormat, &Pod, &Context<'_>, &EnforcedPolicies, bool) -> bool,
    /// The queue that it then takes from the pod's chain, over the pod's label.
    pub owners_queue: fn(&[Arc<Parent>]) -> Option<&str>,
    /// The names of the groups that others may have made for the cluster, unless the pod would go there in any case.
    /// The flag says that the pod is for this scheduler.
    pub other_groups: fn(&GroupFormat, &Context<'_>, &EnforcedPolicies, bool) -> Vec<String>,
    /// How the groups that the scheduler makes are kept from eviction in an outage.
    pub eviction_pause: Option<EvictionPause>,
    /// The annotations that a pod is given along with its group's name.
    pub member_annotations: &'static [(&'static str, &'static str)],
    /// Whether each member of our group gets the member label, even one that the controller sees without it.
    pub labels_every_member: bool,
    /// Whether members of our group get our task over their own. If not, any pod that names no task gets ours.
    pub replaces_task: bool,
    /// Whether our group gets the chain's ordinary labels.
    pub copies_labels: bool,
    /// Whether our group takes settings from the AppWrapper above the chain.
    pub reads_appwrapper: bool,
}

/// A grace period that never ends, which the scheduler copies from a pod to the group that it makes.
#[derive(Clone, Copy)]
pub struct EvictionPause {
    /// The pod's annotation.
    pub key: &'static str,
    pub grace_period: &'static str,
    /// The merge patch that takes it off the group.
    pub end: fn() -> Value,
}

/// How a scheduler's PodGroup is written, and how a pod joins it.
pub struct GroupFormat {
    pub scheduler: Scheduler,
    pub resource: &'static Resource,
    pub default_queue: &'static str,
    /// The queue above all others, if the scheduler has one. It then makes that and the default queue itself.
    pub root_queue: Option<&'static str>,
    pub grouping: Grouping,
    /// The label from which KubeRay takes the queue, if it can make these groups.
    pub kuberay_queue_label: Option<&'static str>,
    /// The annotation by which a pod names its group.
    pub group_key: &'static str,
    /// The key by which a pod names its task. It is written in the first field, and read from both in turn.
    pub task_key: &'static str,
    pub task_fields: (Field, Field),
    /// Makes a worker group's name legal for a task.
    pub legal_task: fn(&str) -> Cow<'_, str>,
    /// The task of a member that names none, where the scheduler counts only tasks and needs every one listed.
    pub default_task: Option<&'static str>,
    /// The label by which the pods of a task are taken in turn, highest first, where there are no sub-groups for replicas.
    pub order_label: Option<&'static str>,
    /// Whether the scheduler evicts a started gang that stays below its minimum.
    pub evicts_short_gangs: bool,
    /// The annotation by which a cluster asks for a smaller gang.
    pub min_member_key: &'static str,
    /// Whether a key of a pod or a pod template can bear on the group. The leader keeps no other.
    pub reads_key: fn(&str) -> bool,
    /// Whether a key of the chain is one of the group's settings, and so is not simply copied to the group.
    pub is_setting: fn(&str) -> bool,
    /// Gives every field but the counts.
    pub read_settings: fn(&mut SettingsReader<'_>) -> GroupFields,
    /// The fields where they stand in the object, with null for each that is left out.
    pub write_fields: fn(&GroupFields) -> Value,
    pub size_fields: SizeFields,
    pub initial_status: fn() -> Value,
    pub read_group: fn(&Object) -> (GroupFields, GroupStatus),
}

/// A scheduler's names for the fields of a `GangSize`.
pub struct SizeFields {
    pub members: &'static str,
    pub tasks: &'static str,
    pub resources: &'static str,
    pub sub_groups: &'static str,
}

/// What a gang key of a pod says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GangKey {
    Group,
    Task,
    Queue(Scheduler),
    /// Any other key that only members get.
    Member,
}

impl GroupFormat {
    pub fn read(&self, object: &Object) -> PodGroup {
        let (mut fields, status) = (self.read_group)(object);
        fields.start = object.metadata.annotations.value(names::START).map(StartRecord::read);
        PodGroup::new(&object.metadata, fields, status)
    }

    /// The fields where they stand in the object.
    pub fn write(&self, fields: &GroupFields) -> Value {
        let mut object = (self.write_fields)(fields);
        if let Some(start) = fields.start {
            json_patch::merge(&mut object, &json!({"metadata": {"annotations": {names::START: start.text()}}}));
        }
        object
    }

    pub fn group_of<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        pod.metadata.annotations.filled(self.group_key)
    }

    /// The task of a pod that names none. One pod's failure to fit counts for its whole task, so no two groups share one.
    pub fn derived_task<'a>(&self, role: Role, group: &'a str) -> Cow<'a, str> {
        (self.legal_task)(if role == Role::Worker && group == HEAD_GROUP { "headgroup-worker" } else { group })
    }

    /// The task of a template's pods.
    pub fn task_for<'a>(&self, template: &'a Template) -> Cow<'a, str> {
        match self.task_in(&template.annotations, &template.labels) {
            Some(own) if !self.grouping.replaces_task => own.into(),
            _ => self.derived_task(template.role, &template.group),
        }
    }

    /// The task that a pod or a pod template names itself.
    pub fn task_in<'a>(&self, annotations: &'a StringMap, labels: &'a StringMap) -> Option<&'a str> {
        let read = |field: Field| field.pick(annotations, labels).filled(self.task_key);
        read(self.task_fields.0).or(read(self.task_fields.1))
    }

    pub fn task_of<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        self.task_in(&pod.metadata.annotations, &pod.metadata.labels)
    }

    /// The merge patch that gives a group the `wanted` fields. It never moves a group to another queue.
    pub fn patch(&self, stored: &GroupFields, wanted: &GroupFields) -> Value {
        let mut patch = self.write(&GroupFields { queue: stored.queue.clone(), ..wanted.clone() });
        remove_the_rest(&mut patch, &self.write(stored));
        patch
    }
}

/// Adds a null for each key of `old`, at any depth, that `patch` lacks.
fn remove_the_rest(patch: &mut Value, old: &Value) {
    if let (Value::Object(patch), Value::Object(old)) = (patch, old) {
        old.iter().for_each(|(key, old)| remove_the_rest(patch.entry(key).or_insert(Value::Null), old));
    }
}
