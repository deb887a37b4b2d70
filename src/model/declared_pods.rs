//! The pods that another operator will make for an object, as far as its spec shows them. No declaration says where the
//! pod templates are, so they are found by their shape.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::ray_spec::{Group, PodTemplate};
use super::{Declaration, GROUP_LIMIT, Parent, Pod, RaySpec, StringMapExt, expected_pods};

/// A JobSet, the deepest of the presets, has its templates five levels down.
const DEPTH_LIMIT: usize = 8;

/// Each is named by the nearest `name` field, or else by its own key or the one above it.
pub fn find_templates(json: &RawValue, name: &str, depth: usize, found: &mut Vec<Group>) {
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

/// A head, if the kind has one, and a worker for each other template. It leaves out those outside the `podSelector`.
pub fn of(declaration: &Declaration, object: &Parent, spec: &RaySpec) -> Vec<Pod> {
    let Some(pod_label) = &declaration.pod_label else { return Vec::new() };
    // A head that is told by its group needs no pod of its own here.
    let has_head = declaration.head_labels.keys().any(|key| Some(key) != declaration.group_label.as_ref());
    let is_for_head =
        |group: &&Group| has_head && ["leader", "master", "head"].iter().any(|word| group.group_name.starts_with(word));
    // Where the head has no template of its own, it is the first pod of the workers'.
    let head = spec.templates.iter().find(is_for_head).or(spec.templates.iter().next()).filter(|_| has_head);
    let workers = spec.templates.iter().filter(|group| !is_for_head(group));

    let make = |(group, is_head): (&Group, bool)| {
        let of_head = declaration.head_labels.pairs().filter(|_| is_head);
        let of_group = declaration.group_label.iter().map(|key| (&**key, &*group.group_name));
        let labels: Vec<_> = of_head.chain(of_group).chain([(&**pod_label, &*object.name)]).collect();
        let of_operator: Vec<_> = super::declaration::preset_labels(object.kind).collect();
        expected_pods::pod(group.template.as_deref(), &of_operator, &labels, object.kind.resource, object)
    };
    let all = head.map(|group| (group, true)).into_iter().chain(workers.map(|group| (group, false))).map(make);
    all.filter(|pod| declaration.parent_of(&pod.metadata.labels).is_some()).collect()
}
