//! Reads a file's YAML or JSON documents, and turns them into objects as kubectl and the API server would.

use std::{io::Read, sync::Arc};

use serde_json::{Value, json};
use serde_saphyr::{DuplicateKeyPolicy, Error, Spanned, UserMessageFormatter, budget::BudgetBreach};

use super::{Manifest, ManifestError, streamed::Streamed};
use crate::model::{ParentKind, metadata::group_of};

pub const FLEET_KINDS: [&str; 2] = ["RayClusterFleet", "RayClusterReplicaSet"];
pub const SIZE_LIMIT_MIB: usize = 256;
const NESTING_LIMIT: usize = 64;
const ALIAS_LIMIT: usize = 10_000;
/// Of keys and values, in all files together, but for objects that are kept as text.
const VALUE_LIMIT: usize = 1_500_000;
/// Of one document that may hold such objects. A real pod has about 1,000.
const TEXT_VALUE_LIMIT: usize = 10 * VALUE_LIMIT;
/// What the type and the name of such an object count as.
const KEPT_OF_TEXT: usize = 10;

pub struct Loader {
    pub manifests: Vec<Manifest>,
    pub default_namespace: Arc<str>,
    pub text_kinds: &'static [&'static str],
    pub values: usize,
}

impl Loader {
    pub fn new(default_namespace: &str) -> Self {
        Self { manifests: Vec::new(), default_namespace: default_namespace.into(), text_kinds: &[], values: 0 }
    }

    pub fn read(&mut self, file: &str, mut reader: impl Read) -> Result<(), ManifestError> {
        let limit = if self.text_kinds.is_empty() { VALUE_LIMIT } else { TEXT_VALUE_LIMIT };
        let options = serde_saphyr::options! {
            with_snippet: false,
            emit_comments: false,
            duplicate_keys: DuplicateKeyPolicy::PassThrough,
            budget: serde_saphyr::budget! {
                max_reader_input_bytes: Some(SIZE_LIMIT_MIB << 20),
                max_depth: NESTING_LIMIT,
                max_aliases: ALIAS_LIMIT,
                max_nodes: limit,
                max_events: 2 * limit,
                max_total_scalar_bytes: SIZE_LIMIT_MIB << 20,
                // One anchor for a hundred worker groups is ordinary here.
                enforce_alias_anchor_ratio: false,
            },
        };
        for document in serde_saphyr::read_with_options::<_, Spanned<Streamed>>(&mut reader, options) {
            let document = document.map_err(|error| ManifestError::new(file, describe(&error, limit)))?;
            self.add(document.value, file, document.referenced.line())?;
        }
        Ok(())
    }

    /// Adds an object, or the objects of a list. `line` is where their document starts.
    pub fn add(&mut self, document: Streamed, file: &str, line: u64) -> Result<(), ManifestError> {
        let (list, items) = match document {
            Streamed::Items(items) => (Value::Null, items),
            Streamed::Other(list, Some(items)) if text_at(&list, "/kind").ends_with("List") => (list, items),
            Streamed::Other(mut list, Some(_)) if list.get("kind").is_none() => {
                json_patch::merge(&mut list, &json!({"items": []}));
                return self.add_object(list, file, line);
            }
            Streamed::Other(object, _) => return self.add_object(object, file, line),
        };
        let item_kind = text_at(&list, "/kind").strip_suffix("List");
        for item in items {
            let mut item = serde_json::from_str(&item).map_err(|error| ManifestError::new(file, error))?;
            // The API server leaves the type off the items of a list such as a PodList.
            if let (Streamed::Other(item, _), Some(kind)) = (&mut item, item_kind)
                && item.get("kind").is_none_or(Value::is_null)
            {
                json_patch::merge(item, &json!({"apiVersion": text_at(&list, "/apiVersion"), "kind": kind}));
            }
            self.add(item, file, line)?;
        }
        Ok(())
    }

    fn add_object(&mut self, mut value: Value, file: &str, line: u64) -> Result<(), ManifestError> {
        let [kind, name] = ["/kind", "/metadata/name"].map(|pointer| text_at(&value, pointer).to_owned());
        let is_text = self.text_kinds.contains(&&*kind);
        type_fleet_template(&mut value);
        let values = normalise(&mut value, Nulls::Dropped);
        self.values += if is_text { KEPT_OF_TEXT } else { values };
        if self.values > VALUE_LIMIT {
            return Err(ManifestError::new(file, too_many_values(VALUE_LIMIT)));
        }
        let title = if name.is_empty() { format!("the document at line {line}") } else { format!("{kind} {name}") };
        let manifest = Manifest::new(file, title, value, is_text, Arc::clone(&self.default_namespace));
        manifest.check_type()?;
        self.manifests.push(manifest);
        Ok(())
    }
}

fn text_at<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// What the API server does with a null in a map.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Nulls {
    Dropped,
    /// In the spec of a Ray object they are dropped even from a pod template's labels and annotations.
    DroppedThroughout,
    /// In other labels and annotations a null is an empty value.
    Kept,
}

/// Drops nulls, and makes whole numbers integers, as Helm prints a million as `1e+06`. Returns the number of values.
fn normalise(value: &mut Value, nulls: Nulls) -> usize {
    let text = |key: &str| value.get(key).and_then(Value::as_str).unwrap_or_default();
    let is_ray_object = ParentKind::of(group_of(text("apiVersion")), text("kind")).is_some();
    let nulls_under = |key: &str| match key {
        _ if nulls == Nulls::DroppedThroughout => nulls,
        "spec" if is_ray_object => Nulls::DroppedThroughout,
        "labels" | "annotations" => Nulls::Kept,
        _ => Nulls::Dropped,
    };
    match value {
        Value::Object(map) => {
            map.retain(|_, inner| nulls == Nulls::Kept || !inner.is_null());
            1 + map.len() + map.iter_mut().map(|(key, inner)| normalise(inner, nulls_under(key))).sum::<usize>()
        }
        Value::Array(items) => 1 + items.iter_mut().map(|item| normalise(item, nulls)).sum::<usize>(),
        scalar => {
            if scalar.is_f64()
                && let Some(whole) = scalar.as_f64().and_then(|float| float.to_string().parse::<i64>().ok())
            {
                *scalar = whole.into();
            }
            1
        }
    }
}

/// AIBrix makes RayClusters from this template, which has no type or name of its own.
fn type_fleet_template(fleet: &mut Value) {
    let [api_version, kind, name, namespace] =
        ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"].map(|path| fleet.pointer(path));
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name});
    let identity = json!({"name": name, "namespace": namespace, "ownerReferences": [owner]});
    if fleet.get("kind").and_then(Value::as_str).is_some_and(|kind| FLEET_KINDS.contains(&kind))
        && let Some(template) = fleet.pointer_mut("/spec/template").filter(|template| template.is_object())
    {
        json_patch::merge(template, &json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": identity}));
    }
}

fn too_many_values(limit: usize) -> String {
    format!("the files exceed the limit of {limit} keys and values; give fewer objects at a time")
}

fn describe(error: &Error, value_limit: usize) -> String {
    match error {
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("it exceeds the limit of {NESTING_LIMIT} levels of nesting")
        }
        Error::Budget { breach: BudgetBreach::Aliases { .. }, .. } => {
            format!("it exceeds the limit of {ALIAS_LIMIT} YAML aliases")
        }
        Error::Budget { breach: BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. }, .. } => {
            too_many_values(value_limit)
        }
        Error::IOError { cause } => {
            format!("cannot read this as text of up to {SIZE_LIMIT_MIB} MiB, in UTF-8 or UTF-16: {cause}")
        }
        _ => format!("cannot read this as YAML or JSON: {}", error.render_with_formatter(&UserMessageFormatter)),
    }
}
