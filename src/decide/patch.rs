//! Turns edits into a JSON Patch that applies to the object they were planned for.

use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::{Map, Value};

use super::plan::{Edit, Plan};
use crate::model::metadata::{Field, Metadata};

pub fn for_pod(pod: &Metadata<'_>, plan: &Plan<'_>) -> Patch {
    let mut patch = for_metadata(&["metadata"], Some(pod), &plan.edits);
    if let Some(scheduler) = plan.gang.move_to {
        patch.0.push(add(PointerBuf::from_tokens(["spec", "schedulerName"]), scheduler.into()));
    }
    patch
}

/// `current` is what stands at `location`, if anything does.
pub fn for_metadata(location: &[&str], current: Option<&Metadata<'_>>, edits: &[Edit<'_>]) -> Patch {
    let location = PointerBuf::from_tokens(location.iter().copied());
    let mut operations = Vec::with_capacity(edits.len());
    if current.is_none() && !edits.is_empty() {
        operations.push(add(location.clone(), Map::new().into()));
    }
    for field in Field::BOTH {
        let mut edits = edits.iter().filter(|edit| edit.field == field).peekable();
        if edits.peek().is_none() {
            continue;
        }
        let map = location.with_trailing_token(field.plural());
        if current.is_none_or(|current| current.field(field).is_empty()) {
            // Absent, null and {} all take a whole map; only the last would take single keys.
            let entries = edits.filter_map(|edit| Some((edit.key, edit.value.as_deref()?)));
            operations.push(add(map, entries.collect()));
        } else {
            operations.extend(edits.map(|edit| {
                let path = map.with_trailing_token(edit.key);
                match edit.value.as_deref() {
                    Some(value) => add(path, value.into()),
                    None => PatchOperation::Remove(RemoveOperation { path }),
                }
            }));
        }
    }
    Patch(operations)
}

fn add(path: PointerBuf, value: Value) -> PatchOperation {
    PatchOperation::Add(AddOperation { path, value })
}
