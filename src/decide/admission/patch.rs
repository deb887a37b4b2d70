//! Turns edits into a JSON Patch that applies to the object they were planned for.

use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::{Value, json};

use crate::decide::{keys::Edit, plan::Plan};
use crate::model::{Field, Metadata};

pub fn for_pod(pod: &Metadata, plan: &Plan<'_>) -> Patch {
    let mut patch = for_metadata(&["metadata"], Some(pod), &plan.edits.0);
    patch.0.extend(plan.gang.move_to.map(|scheduler| operation(&["spec"], &["schedulerName"], Some(scheduler.into()))));
    patch
}

/// `current` is what stands at `location`, if anything does.
pub fn for_metadata(location: &[&str], current: Option<&Metadata>, edits: &[Edit<'_>]) -> Patch {
    let mut operations = Vec::new();
    if current.is_none() && !edits.is_empty() {
        operations.push(operation(location, &[], Some(json!({}))));
    }
    for field in Field::BOTH {
        let mut edits = edits.iter().filter(|edit| edit.field == field).peekable();
        if current.is_some_and(|current| !current.field(field).is_empty()) {
            let one_key = |edit: &Edit<'_>| {
                operation(location, &[field.plural(), edit.key], edit.value.as_deref().map(Value::from))
            };
            operations.extend(edits.map(one_key));
        } else if edits.peek().is_some() {
            // Absent, null and {} all take a whole map; only the last would take single keys.
            let entries = edits.filter_map(|edit| Some((edit.key, edit.value.as_deref()?)));
            operations.push(operation(location, &[field.plural()], Some(entries.collect())));
        }
    }
    Patch(operations)
}

/// Adds `value`, or removes if there is none.
fn operation(location: &[&str], below: &[&str], value: Option<Value>) -> PatchOperation {
    let path = PointerBuf::from_tokens(location.iter().chain(below).copied());
    match value {
        Some(value) => PatchOperation::Add(AddOperation { path, value }),
        None => PatchOperation::Remove(RemoveOperation { path }),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::decide::{keys::Source, tests::seeded};
    use crate::model::string_map::string_map;

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn any_key_and_value_arrive_as_they_were(key in r#"[a/~"\\\né]{0,6}"#, value in r#"[a/"\\\x00-\x20é]{0,40}"#, filled: bool) {
            let mut object = if filled { json!({"metadata": {"labels": {"own": "1"}}}) } else { json!({}) };
            let current = filled.then(|| Metadata { labels: string_map([("own", "1")]), ..Metadata::default() });
            let patch = for_metadata(&["metadata"], current.as_ref(), &[Edit::new(Field::Label, &key, &value, Source::Record)]);
            json_patch::patch(&mut object, &patch).unwrap();
            prop_assert_eq!(&object["metadata"]["labels"][&key], &value);
        }
    }
}
