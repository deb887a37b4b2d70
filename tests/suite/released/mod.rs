//! What users of each release rely on. A removal or a changed meaning fails here, and an addition passes.
//!
//! The fixtures are each release's own input and output, so nothing regenerates them. If a test here fails, an upgrade
//! would break someone: fix the product.

mod chart;
mod commands;
mod protected;
mod records;
mod stored;
mod upgraded;

use std::{fs, path::PathBuf};

use crate::prelude::*;

/// A later release's fixtures have only what it added.
const RELEASES: [&str; 3] = ["0.1.0", "0.2.0", "0.3.0"];

/// In a fixture, stands for any string: prose may be reworded.
const ANY_TEXT: &str = "<text>";

fn fixture_path(name: &str) -> PathBuf {
    root().join("tests/suite/released/fixtures").join(name)
}

fn fixture(name: &str) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(fixture_path(name)).unwrap()).unwrap()
}

#[derive(Clone, Copy)]
enum Arrays {
    /// Element by element, and no longer than before. Only `warnings` may grow.
    InOrder,
    /// Each released element is somewhere in today's.
    AsSets,
}

/// Each place where `today` lacks or contradicts what `released` has. Objects may gain fields.
fn losses(place: &str, released: &Value, today: &Value, arrays: Arrays) -> Vec<String> {
    let within = |step: String, old: &Value, new: Option<&Value>| match new {
        Some(new) => losses(&format!("{place}/{step}"), old, new, arrays),
        None => vec![format!("{place}/{step} is gone")],
    };
    match (released, today, arrays) {
        (Value::Object(old), Value::Object(new), _) => {
            old.iter().flat_map(|(key, old)| within(key.clone(), old, new.get(key))).collect()
        }
        (Value::Array(old), Value::Array(new), Arrays::InOrder)
            if new.len() <= old.len() || place.ends_with("/warnings") =>
        {
            old.iter().enumerate().flat_map(|(index, old)| within(index.to_string(), old, new.get(index))).collect()
        }
        (Value::Array(old), Value::Array(new), Arrays::AsSets) => old
            .iter()
            .filter(|old| !new.iter().any(|new| losses(place, old, new, arrays).is_empty()))
            .map(|old| format!("{place} has nothing like {old} in {today}"))
            .collect(),
        _ if released == today || (released == ANY_TEXT && today.is_string()) => vec![],
        _ => vec![format!("{place} was {released}, and is {today}")],
    }
}

#[track_caller]
fn assert_kept(what: &str, released: &Value, today: &Value, arrays: Arrays) {
    let losses = losses(what, released, today, arrays);
    assert!(losses.is_empty(), "{}", losses.join("\n"));
}

#[test]
fn the_comparison_passes_additions_and_fails_removals_and_changes() {
    let released = json!({"n": 1, "detail": ANY_TEXT, "rows": [{"k": "a"}, {"k": "b"}], "warnings": []});
    for (change, passes) in [
        (json!({"new": 1, "detail": "reworded", "warnings": ["new"]}), [true, true]),
        (json!({"rows": [{"k": "a", "new": 1}, {"k": "b"}]}), [true, true]),
        (json!({"rows": [{"k": "b"}, {"k": "a"}]}), [false, true]),
        (json!({"rows": [{"k": "a"}, {"k": "b"}, {"k": "c"}]}), [false, true]),
        (json!({"rows": [{"k": "a"}]}), [false, false]),
        (json!({"rows": [{"k": "a"}, {"renamed": "b"}]}), [false, false]),
        (json!({"n": null}), [false, false]),
        (json!({"n": "1"}), [false, false]),
        (json!({"detail": {}}), [false, false]),
    ] {
        let today = released.clone().merged(change);
        let passed = [Arrays::InOrder, Arrays::AsSets].map(|arrays| losses("", &released, &today, arrays).is_empty());
        assert_eq!(passed, passes, "{today}");
    }
    assert_eq!(losses("", &json!({"queue": null}), &json!({}), Arrays::InOrder), ["/queue is gone"]);
}
