//! What a scheduler's folder has to say: its names, its keys, its objects and its reasons.

use std::sync::Arc;

use serde_json::Value;

use super::group_settings::SettingsReader;
use crate::decide::diagnose::{GangRules, QueueUsage};
use crate::model::{
    Field, GroupFields, GroupStatus, HEAD_GROUP, Object, Parent, Pod, PodGroup, Queue, Resource, Role, Scheduler,
    Settings, StringMap, StringMapExt,
};

pub struct Backend {
    /// The values of `schedulerName` that mean it. Pods are moved to the first.
    pub scheduler_names: fn(&Settings) -> Vec<&str>,
    /// The value of `ray.io/scheduler-name` that asks for it, whatever its `scheduler_names` are.
    pub label_value: &'static str,
    pub queues: &'static Resource,
    pub read_queue: fn(Object) -> Queue,
    /// The label from which it takes a pod's queue.
    pub queue_label: Option<&'static str>,
    /// The queue that it takes from a pod's chain, over that label.
    pub owners_queue: fn(&[Arc<Parent>]) -> Option<&str>,
    /// `None` if it makes its groups itself.
    pub groups: Option<GroupFormat>,
}

/// How a scheduler's PodGroup is written, and how a pod joins it.
pub struct GroupFormat {
    pub scheduler: Scheduler,
    pub resource: &'static Resource,
    /// The scheduler makes this queue itself.
    pub default_queue: &'static str,
    /// The annotation by which a pod names its group.
    pub group_key: &'static str,
    /// The key by which a pod names its task. It is written in the first field, and read from both in turn.
    pub task_key: &'static str,
    pub task_fields: (Field, Field),
    /// The annotation by which a cluster asks for a smaller gang.
    pub min_member_key: &'static str,
    /// Whether a key of a pod template can bear on the group.
    pub reads_key: fn(&str) -> bool,
    /// Whether an annotation of the chain is one of the group's settings, and so is not simply copied to the group.
    pub is_setting: fn(&str) -> bool,
    /// Gives every field but the size.
    pub read_settings: fn(&mut SettingsReader<'_>) -> GroupFields,
    /// The fields where they stand in the object, with null for each that is left out.
    pub write_fields: fn(&GroupFields) -> Value,
    pub size_fields: SizeFields,
    pub initial_status: fn() -> Value,
    pub read_group: fn(&Object) -> (GroupFields, GroupStatus),
    pub read_usage: fn(&Object) -> QueueUsage,
    pub why_pending: GangRules,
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
    /// The label by which the controller finds a member that has no other.
    Member,
}

impl GroupFormat {
    pub fn read(&self, object: &Object) -> PodGroup {
        let (fields, status) = (self.read_group)(object);
        PodGroup::new(&object.metadata, fields, status)
    }

    pub fn group_of<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        pod.metadata.annotations.filled(self.group_key)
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
        let mut patch = (self.write_fields)(&GroupFields { queue: stored.queue.clone(), ..wanted.clone() });
        remove_the_rest(&mut patch, &(self.write_fields)(stored));
        patch
    }
}

/// Adds a null for each key of `old`, at any depth, that `patch` lacks.
fn remove_the_rest(patch: &mut Value, old: &Value) {
    if let (Value::Object(patch), Value::Object(old)) = (patch, old) {
        old.iter().for_each(|(key, old)| remove_the_rest(patch.entry(key).or_insert(Value::Null), old));
    }
}

/// The task of a pod that names none. One pod's failure to fit counts for its whole task, so no two groups share one.
pub fn default_task(role: Role, group: &str) -> &str {
    if role == Role::Worker && group == HEAD_GROUP { "headgroup-worker" } else { group }
}
