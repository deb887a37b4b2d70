//! What the stores keep of each kind. The weights are those of the allocations, so that the memo's limit is a true one.

use serde_json::Value;

use crate::model::{
    Field, GangSize, KeySource, Parent, PodGroup, Queue, RayOwner, RuntimeClass, StringMap, SubGroup, Template,
};
use crate::sources::store::Record;

/// A map takes room for eleven entries at once.
const MAP_BYTES: usize = 512;
const ENTRY_BYTES: usize = 96;

fn weight_of_entries(lengths: impl Iterator<Item = usize>) -> usize {
    lengths.map(|length| ENTRY_BYTES + length).reduce(|sum, each| sum + each).map_or(0, |sum| MAP_BYTES + sum)
}

fn weight_of(map: &StringMap) -> usize {
    weight_of_entries(map.iter().map(|(key, value)| key.len() + value.len()))
}

fn weight_of_json(json: &Value) -> usize {
    match json {
        Value::Object(map) => weight_of_entries(map.iter().map(|(key, value)| key.len() + weight_of_json(value))),
        Value::Array(items) => weight_of_entries(items.iter().map(weight_of_json)),
        other => other.as_str().map_or(0, str::len),
    }
}

fn weight_of_template(template: &Template) -> usize {
    let Template { group, scheduler, priority_class, runtime_class, labels, annotations, requests, .. } = template;
    let names = requests.keys().chain([group, scheduler, priority_class, runtime_class]);
    weight_of_entries(names.map(String::len)) + weight_of(labels) + weight_of(annotations)
}

/// What we keep of a Kubernetes Job.
#[derive(PartialEq)]
pub struct Job {
    pub uid: String,
    pub ray_job: Option<RayOwner>,
}

impl Record for Job {
    fn uid(&self) -> &str {
        &self.uid
    }
}

impl Record for Parent {
    fn uid(&self) -> &str {
        &self.uid
    }

    fn weight(&self) -> usize {
        let of_spec = self.spec.as_ref().map_or(0, |spec| match &spec.templates {
            Ok(templates) => templates.iter().map(weight_of_template).sum(),
            Err(error) => error.to_string().len(),
        });
        weight_of(&self.labels) + weight_of(&self.annotations) + of_spec
    }
}

impl Record for KeySource {
    fn weight(&self) -> usize {
        Field::BOTH.into_iter().map(|field| weight_of(self.field(field))).sum()
    }
}

impl Record for PodGroup {
    fn weight(&self) -> usize {
        let GangSize { resources, tasks, sub_groups, placements, .. } = &self.fields.size;
        let of_sub_group = |group: &SubGroup| {
            weight_of(&group.labels) + weight_of_entries(group.split_by.iter().chain([&group.name]).map(String::len))
        };
        let names = resources.keys().chain(tasks.keys()).chain(placements.keys()).chain(&self.fields.queue);
        weight_of_entries(names.chain([&self.status.phase]).chain(&self.status.complaint).map(String::len))
            + sub_groups.iter().map(of_sub_group).sum::<usize>()
            + placements.values().chain([&self.fields.settings]).map(weight_of_json).sum::<usize>()
            + self.owners.len() * MAP_BYTES
    }

    fn cluster(&self) -> Option<&str> {
        self.cluster_name()
    }
}

impl Record for Queue {}
impl Record for RuntimeClass {}
