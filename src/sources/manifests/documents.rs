//! Splits a file's bytes into JSON or YAML documents.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use serde_saphyr::{DuplicateKeyPolicy, Error, UserMessageFormatter, budget::BudgetBreach};

use super::{error::ManifestError, outline::Outlines, weight::Weight};
use crate::model::{metadata::group_of, parent::ParentKind};

pub const FLEET_KINDS: [&str; 2] = ["RayClusterFleet", "RayClusterReplicaSet"];

const NESTING_LIMIT: usize = 64;
const ALIAS_LIMIT: usize = 10_000;
const NODE_LIMIT: usize = 5_000_000;
/// For all files together, once they are read.
pub const MEMORY_LIMIT: usize = 256 << 20;
const DOCUMENT_WEIGHT: usize = 512;

pub struct Document {
    pub file: Arc<str>,
    pub value: Value,
    /// Kept so that a line can be found when, and only when, there is an error to report.
    pub text: Arc<str>,
    /// The part of `text` that holds it, and its place among the documents there.
    pub range: Range<usize>,
    pub index: usize,
    /// Of all the documents in `range`, which share it.
    pub outlines: Arc<OnceLock<Outlines>>,
    /// Whether some map in the file has a key twice. The last one wins, as with kubectl.
    pub repeats_keys: bool,
}

/// `room` is the memory that is left.
pub fn parse(file: &str, bytes: Vec<u8>, room: &mut usize) -> Result<Vec<Document>, ManifestError> {
    let text = decode(file, bytes)?;
    let file: Arc<str> = file.into();
    let mut admit = |weights: Vec<Weight>| {
        let weight = text.len() + weights.iter().map(|weight| DOCUMENT_WEIGHT + weight.0).sum::<usize>();
        let cause = || {
            format!("the files pass the limit of {} MiB in memory; give fewer objects at a time", MEMORY_LIMIT >> 20)
        };
        room.checked_sub(weight).map(|left| *room = left).ok_or_else(|| ManifestError::new(&file, None, cause()))
    };
    let document = |mut value: Value, range: Range<usize>, index: usize, outlines: Arc<_>, repeats_keys: bool| {
        settle(&mut value, NESTING_LIMIT).ok_or_else(|| ManifestError::new(&file, None, too_deep()))?;
        type_items(&mut value);
        type_fleet_template(&mut value);
        drop_nulls_in_ray_specs(&mut value, false);
        Ok(Document { file: Arc::clone(&file), value, text: Arc::clone(&text), range, index, outlines, repeats_keys })
    };
    if let Some(weights) = json_stream(&text).map(|item| Some(item?.0)).collect() {
        admit(weights)?;
        let values = json_stream(&text).flatten();
        return values.map(|(value, range)| document(value, range, 0, Arc::default(), false)).collect();
    }
    let explain = |error: Error| {
        // Pasted from a web page, it looks like a space and isn't one.
        let hint = if text.contains('\u{a0}') {
            "; the file has a no-break space, which may be the cause"
        } else {
            template_hint(&text)
        };
        ManifestError::explained(
            &file,
            error.location().map(|location| location.line()),
            describe(&error) + hint,
            error,
        )
    };
    let strict = yaml(&text, DuplicateKeyPolicy::Error);
    let repeats_keys = matches!(strict, Err(Error::DuplicateMappingKey { .. }));
    admit(if repeats_keys { yaml(&text, DuplicateKeyPolicy::PassThrough) } else { strict }.map_err(explain)?)?;
    let values = yaml(&text, DuplicateKeyPolicy::PassThrough).map_err(explain)?;
    let outlines = Arc::default();
    let placed = |(index, value)| document(value, 0..text.len(), index, Arc::clone(&outlines), repeats_keys);
    values.into_iter().enumerate().map(placed).collect()
}

fn decode(file: &str, bytes: Vec<u8>) -> Result<Arc<str>, ManifestError> {
    // Follows a byte order mark to UTF-16.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        let line = text.lines().position(|line| line.contains(['\u{fffd}', '\0'])).map(|index| index as u64 + 1);
        return Err(ManifestError::new(file, line, "this is not UTF-8 text; save the file as UTF-8"));
    }
    // Files that were joined with cat keep their byte order marks.
    Ok(text.replace("\n\u{feff}", "\n").into())
}

/// Makes whole numbers integers, as kubectl does: Helm prints a million as `1e+06`. `None` if it is too deep.
fn settle(value: &mut Value, levels: usize) -> Option<()> {
    match value {
        Value::Object(map) => {
            let inner = levels.checked_sub(1)?;
            map.values_mut().try_for_each(|value| settle(value, inner))
        }
        Value::Array(items) => {
            let inner = levels.checked_sub(1)?;
            items.iter_mut().try_for_each(|value| settle(value, inner))
        }
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok()) {
                *value = whole.into();
            }
            Some(())
        }
        _ => Some(()),
    }
}

/// The API server drops a null from a custom resource's spec, even in a pod template's labels or annotations.
fn drop_nulls_in_ray_specs(value: &mut Value, is_in_spec: bool) {
    match value {
        Value::Object(map) => {
            let text = |key: &str| map.get(key).and_then(Value::as_str).unwrap_or_default();
            let is_ray_object = ParentKind::of(group_of(text("apiVersion")), text("kind")).is_some();
            map.retain(|_, inner| !(is_in_spec && inner.is_null()));
            for (key, inner) in map {
                drop_nulls_in_ray_specs(inner, is_in_spec || (is_ray_object && key == "spec"));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls_in_ray_specs(item, is_in_spec)),
        _ => {}
    }
}

/// The API server leaves the type off the items of a list such as a PodList.
fn type_items(list: &mut Value) {
    let text = |key: &str| list.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
    let api_version = text("apiVersion");
    let kind = text("kind");
    if let (Some(kind), Some(Value::Array(items))) = (kind.strip_suffix("List"), list.get_mut("items")) {
        for item in items.iter_mut().filter_map(Value::as_object_mut).filter(|item| !item.contains_key("kind")) {
            item.extend([("kind".to_owned(), kind.into()), ("apiVersion".to_owned(), api_version.as_str().into())]);
        }
    }
}

/// AIBrix makes RayClusters from this template, which has no type or name of its own.
fn type_fleet_template(fleet: &mut Value) {
    let identity = json!({"name": fleet.pointer("/metadata/name"), "namespace": fleet.pointer("/metadata/namespace")});
    if fleet.get("kind").and_then(Value::as_str).is_some_and(|kind| FLEET_KINDS.contains(&kind))
        && let Some(template) = fleet.pointer_mut("/spec/template").filter(|template| template.is_object())
    {
        json_patch::merge(template, &json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": identity}));
    }
}

/// To follow an error in `text`. Braces inside quotes, as in Vault's annotations, are no template.
pub fn template_hint(text: &str) -> &'static str {
    let is_template = |line: &str| line.split_once("{{").is_some_and(|(before, _)| !before.contains(['"', '\'', '#']));
    if text.lines().any(is_template) {
        "; the file has {{, so it is an unrendered template: render it first, as with helm template"
    } else {
        ""
    }
}

/// JSON values one after another, as jq prints them, are not YAML. An item is `None` where the text isn't JSON.
fn json_stream<T: DeserializeOwned>(text: &str) -> impl Iterator<Item = Option<(T, Range<usize>)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    std::iter::from_fn(move || {
        let start = stream.byte_offset();
        Some(stream.next()?.ok().map(|value| (value, start..stream.byte_offset())))
    })
}

pub fn yaml<T: DeserializeOwned>(text: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<T>, Error> {
    let options = serde_saphyr::options! {
            with_snippet: false,
            duplicate_keys: duplicate_keys,
            budget: serde_saphyr::budget! {
                max_depth: NESTING_LIMIT,
                max_aliases: ALIAS_LIMIT,
                max_nodes: NODE_LIMIT,
                max_events: 2 * NODE_LIMIT,
                max_documents: NODE_LIMIT,
                max_anchors: NODE_LIMIT,
                max_merge_keys: NODE_LIMIT,
    max_buffered_comment_events: usize::MAX,
                // One anchor for a hundred worker groups is ordinary here.
                enforce_alias_anchor_ratio: false,
            },
        };
    serde_saphyr::from_str_multiple_with_options(text, options)
}

fn too_deep() -> String {
    format!("the file passes the limit of {NESTING_LIMIT} levels of nesting")
}

fn describe(error: &Error) -> String {
    match error {
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        Error::NonFiniteFloat { .. } => {
            "this looks like a number, and is too large for one; put it in quotes".to_owned()
        }
        Error::Budget { breach: BudgetBreach::Aliases { .. }, .. } => {
            format!("the file passes the limit of {ALIAS_LIMIT} YAML aliases")
        }
        Error::Budget { breach: BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. }, .. } => {
            format!("the file passes the limit of {NODE_LIMIT} values; split it")
        }
        _ => format!("cannot read this as YAML or JSON: {}", error.render_with_formatter(&UserMessageFormatter)),
    }
}
