//! Reads a file's YAML or JSON documents, and turns them into objects as kubectl and the API server would.

use std::{io::Read, sync::Arc};

use serde_json::{Value, json};
use serde_saphyr::{DuplicateKeyPolicy, Error, Spanned, UserMessageFormatter, budget::BudgetBreach};

use super::{Manifest, ManifestError};
use crate::model::{ParentKind, metadata::group_of};

pub const FLEET_KINDS: [&str; 2] = ["RayClusterFleet", "RayClusterReplicaSet"];
pub const SIZE_LIMIT_MIB: usize = 64;
const NESTING_LIMIT: usize = 64;
const ALIAS_LIMIT: usize = 10_000;
/// Of keys and values, in all files together.
const VALUE_LIMIT: usize = 1_500_000;

pub struct Loader {
    pub manifests: Vec<Manifest>,
    default_namespace: Arc<str>,
    values: usize,
}

impl Loader {
    pub fn new(default_namespace: &str) -> Self {
        Self { manifests: Vec::new(), default_namespace: default_namespace.into(), values: 0 }
    }

    pub fn read(&mut self, file: &str, mut reader: impl Read) -> Result<(), ManifestError> {
        let options = serde_saphyr::options! {
            with_snippet: false,
            emit_comments: false,
            duplicate_keys: DuplicateKeyPolicy::PassThrough,
            budget: serde_saphyr::budget! {
                max_reader_input_bytes: Some(SIZE_LIMIT_MIB << 20),
                max_depth: NESTING_LIMIT,
                max_aliases: ALIAS_LIMIT,
                max_nodes: VALUE_LIMIT,
                max_events: 2 * VALUE_LIMIT,
                // One anchor for a hundred worker groups is ordinary here.
                enforce_alias_anchor_ratio: false,
            },
        };
        for document in serde_saphyr::read_with_options::<_, Spanned<Value>>(&mut reader, options) {
            let document = document.map_err(|error| ManifestError::new(file, describe(&error)))?;
            self.add(document.value, file, document.referenced.line())?;
        }
        Ok(())
    }

    /// Adds an object, or the objects of a list. `line` is where their document starts.
    pub fn add(&mut self, mut value: Value, file: &str, line: u64) -> Result<(), ManifestError> {
        let text = |pointer: &str| value.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let [api_version, kind, name] = ["/apiVersion", "/kind", "/metadata/name"].map(text);
        if let (Some(item_kind), Some(Value::Array(items))) = (kind.strip_suffix("List"), value.get_mut("items")) {
            // The API server leaves the type off the items of a list such as a PodList.
            for item in items.iter_mut().filter(|item| item.is_object() && item.get("kind").is_none_or(Value::is_null))
            {
                json_patch::merge(item, &json!({"apiVersion": api_version, "kind": item_kind}));
            }
            value = std::mem::take(items).into();
        }
        if let Value::Array(items) = value {
            return items.into_iter().filter(|item| !item.is_null()).try_for_each(|item| self.add(item, file, line));
        }
        type_fleet_template(&mut value);
        self.values += normalise(&mut value, Nulls::Dropped);
        if self.values > VALUE_LIMIT {
            return Err(ManifestError::new(file, too_many_values()));
        }
        let title = if name.is_empty() { format!("the document at line {line}") } else { format!("{kind} {name}") };
        let manifest = Manifest::new(file, title, value, Arc::clone(&self.default_namespace));
        manifest.check_type()?;
        self.manifests.push(manifest);
        Ok(())
    }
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

fn too_many_values() -> String {
    format!("the files exceed the limit of {VALUE_LIMIT} keys and values; give fewer objects at a time")
}

fn describe(error: &Error) -> String {
    match error {
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("it exceeds the limit of {NESTING_LIMIT} levels of nesting")
        }
        Error::Budget { breach: BudgetBreach::Aliases { .. }, .. } => {
            format!("it exceeds the limit of {ALIAS_LIMIT} YAML aliases")
        }
        Error::Budget { breach: BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. }, .. } => too_many_values(),
        Error::IOError { cause } => {
            format!("cannot read this as text of up to {SIZE_LIMIT_MIB} MiB, in UTF-8 or UTF-16: {cause}")
        }
        _ => format!("cannot read this as YAML or JSON: {}", error.render_with_formatter(&UserMessageFormatter)),
    }
}
