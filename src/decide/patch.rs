//! Turns edits into a JSON Patch that applies to the object they were planned for.

use super::plan::{Edit, Plan};
use crate::model::metadata::{Field, Metadata};

/// A JSON Patch, written straight to text: building it as values takes five allocations for each key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patch(String);

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn json(&self) -> &str {
        if self.is_empty() { "[]" } else { &self.0 }
    }

    pub fn operations(&self) -> serde_json::Result<json_patch::Patch> {
        serde_json::from_str(self.json())
    }

    /// Adds what `value` writes, or removes if there is none. `key` is one more step after `path`.
    fn push(&mut self, path: &[&str], key: Option<&str>, value: Option<impl FnOnce(&mut String)>) {
        let text = &mut self.0;
        // The closing bracket gives way to a comma.
        let separator = if text.pop().is_some() { "," } else { "[" };
        text.extend([
            separator,
            if value.is_some() { r#"{"op":"add","path":""# } else { r#"{"op":"remove","path":""# },
        ]);
        text.extend(path.iter().flat_map(|step| ["/", step]));
        if let Some(key) = key {
            text.push('/');
            push_pointer_token(text, key);
        }
        text.push('"');
        if let Some(write) = value {
            text.push_str(r#","value":"#);
            write(text);
        }
        text.push_str("}]");
    }
}

pub fn for_pod(pod: &Metadata<'_>, plan: &Plan<'_>) -> Patch {
    let mut patch = for_metadata("metadata", Some(pod), &plan.edits);
    if let Some(scheduler) = plan.gang.move_to {
        patch.push(&["spec", "schedulerName"], None, Some(|text: &mut String| push_string(text, scheduler)));
    }
    patch
}

/// `current` is what stands at `location`, if anything does.
pub fn for_metadata(location: &'static str, current: Option<&Metadata<'_>>, edits: &[Edit<'_>]) -> Patch {
    let mut patch = Patch(String::with_capacity(edits.len() * 192));
    if current.is_none() && !edits.is_empty() {
        patch.push(&[location], None, Some(|text: &mut String| text.push_str("{}")));
    }
    for field in Field::BOTH {
        let (path, mut edits) =
            ([location, field.plural()], edits.iter().filter(|edit| edit.field == field).peekable());
        if current.is_some_and(|current| !current.field(field).is_empty()) {
            for edit in edits {
                patch.push(
                    &path,
                    Some(edit.key),
                    edit.value.as_deref().map(|value| move |text: &mut String| push_string(text, value)),
                );
            }
        } else if edits.peek().is_some() {
            // Absent, null and {} all take a whole map; only the last would take single keys.
            let entries = edits.filter_map(|edit| Some((edit.key, edit.value.as_deref()?)));
            patch.push(&path, None, Some(|text: &mut String| push_map(text, entries)));
        }
    }
    patch
}

fn push_map<'a>(text: &mut String, entries: impl Iterator<Item = (&'a str, &'a str)>) {
    text.push('{');
    for (index, (key, value)) in entries.enumerate() {
        text.push_str(if index == 0 { "" } else { "," });
        push_string(text, key);
        text.push(':');
        push_string(text, value);
    }
    text.push('}');
}

fn push_string(text: &mut String, value: &str) {
    if is_plain(value) {
        text.extend(["\"", value, "\""]);
    } else {
        text.push_str(&serde_json::Value::from(value).to_string());
    }
}

fn push_pointer_token(text: &mut String, key: &str) {
    let is_simple =
        |part: &str| is_plain(part) && !part.bytes().fold(false, |found, c| found | (c == b'/') | (c == b'~'));
    match key.split_once('/') {
        None if is_simple(key) => text.push_str(key),
        Some((prefix, name)) if is_simple(prefix) && is_simple(name) => text.extend([prefix, "~1", name]),
        _ => {
            let quoted = serde_json::Value::from(json_patch::jsonptr::Token::new(key).encoded()).to_string();
            text.push_str(quoted.get(1..quoted.len() - 1).unwrap_or_default());
        }
    }
}

/// Whether JSON takes it as it is. No early exit, so that the compiler can use vector instructions.
fn is_plain(value: &str) -> bool {
    !value.bytes().fold(false, |found, c| found | (c < 0x20) | (c == b'"') | (c == b'\\'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::decide::{plan::Source, tests::seeded};

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn any_key_and_value_arrive_as_they_were(key in r#"[a/~"\\\né]{0,6}"#, value in r#"[a/"\\\x00-\x20é]{0,40}"#, filled: bool) {
            let mut object = if filled { json!({"metadata": {"labels": {"own": "1"}}}) } else { json!({}) };
            let current = filled.then(|| Metadata { labels: [("own", "1")].into_iter().collect(), ..Metadata::default() });
            let patch = for_metadata("metadata", current.as_ref(), &[Edit::new(Field::Label, &key, &value, Source::Record)]);
            json_patch::patch(&mut object, &patch.operations().unwrap()).unwrap();
            prop_assert_eq!(&object["metadata"]["labels"][&key], &value);
        }
    }
}
