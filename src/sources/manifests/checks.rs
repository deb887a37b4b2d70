//! The mistakes in a file that would otherwise lose an object, or a part of one, without a word.

use std::collections::HashMap;

use serde_json::Value;

use super::{documents::FLEET_KINDS, error::ManifestError, lines, manifest::Manifest};
use crate::model::{
    parent::ParentKind,
    quantity::{Quantity, QuantityError},
    syntax,
};

const KNOWN_KINDS: [&str; 13] = [
    "RayCluster",
    "RayJob",
    "RayService",
    "RayCronJob",
    "RayPodPolicy",
    "AppWrapper",
    "Pod",
    "Job",
    "PodGroup",
    "Queue",
    "RuntimeClass",
    "Namespace",
    "AdmissionReview",
];

/// What may be a mistake, and may be meant: a key or an object that replaces an earlier one, or a near Ray object.
pub fn doubts(manifests: &[Manifest]) -> Vec<ManifestError> {
    let mut seen = HashMap::new();
    let doubt = |manifest| {
        let (group, kind) = Manifest::group_and_kind(manifest);
        if ParentKind::of(group, kind).is_none() && (group == "ray.io" || is_ray_kind(kind)) {
            let cause =
                format!("raystamp knows no {kind} in the group {group}, and passes it over; check the spelling");
            return Some(manifest.error(cause));
        }
        let is_read = KNOWN_KINDS.contains(&kind) || FLEET_KINDS.contains(&kind);
        if !is_read && kind != "CustomResourceDefinition" && has_cluster_spec(manifest.value()) {
            return Some(manifest.error(format!(
                "this {kind} holds a Ray cluster, but raystamp doesn't know the kind and passes it over"
            )));
        }
        let metadata = manifest.object().ok()?.metadata;
        let name = Some(metadata.name.to_string()).filter(|name| !name.is_empty())?;
        let earlier: &Manifest = seen.insert((group, kind, metadata.namespace.to_string(), name), manifest)?;
        (earlier.value() != manifest.value()).then(|| {
            manifest
                .error(format!("{kind} {} is also in {}; look-ups use this one", metadata.name, earlier.document.file))
        })
    };
    manifests.iter().filter_map(Manifest::repeated_key).chain(manifests.iter().filter_map(doubt)).collect()
}

fn has_cluster_spec(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.contains_key("headGroupSpec") || map.values().any(has_cluster_spec),
        Value::Array(items) => items.iter().any(has_cluster_spec),
        _ => false,
    }
}

fn is_ray_kind(kind: &str) -> bool {
    ParentKind::of("ray.io", kind).is_some()
}

impl Manifest {
    /// Unknown kinds are passed over, so a slip in one of ours has to be an error.
    pub fn check_type(&self) -> Result<(), ManifestError> {
        let (group, kind) = self.group_and_kind();
        let api_version = self.text("apiVersion");
        let is_miscased =
            KNOWN_KINDS.iter().chain(&FLEET_KINDS).any(|known| known.eq_ignore_ascii_case(kind) && *known != kind);
        let field = if kind.is_empty() || api_version.is_empty() {
            return Err(self.error("this is not a Kubernetes object: it needs an apiVersion and a kind"));
        } else if !api_version.split('/').all(syntax::is_object_name)
            || (kind == "RayPodPolicy" && group != "raystamp.io")
            || (is_ray_kind(kind) && group.is_empty())
        {
            "apiVersion"
        } else if is_miscased
            || !kind.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')
            || (group == "raystamp.io" && kind != "RayPodPolicy")
        {
            "kind"
        } else {
            return Ok(());
        };
        let cause = format!("Kubernetes knows no {field} {:?} here; check its spelling and capitals", self.text(field));
        Err(self.child(field).error(cause))
    }

    /// Charts often repeat a key, and in an object that we pass over that is no concern of ours.
    fn repeated_key(&self) -> Option<ManifestError> {
        if !self.document.repeats_keys || !KNOWN_KINDS.contains(&self.text("kind")) {
            return None;
        }
        let (key, line) = lines::repeated_key(&self.document, &self.path)?;
        let cause = format!("the key {key:?} is given twice; the last one wins, as with kubectl");
        Some(ManifestError::new(&self.document.file, Some(line), cause))
    }

    /// For the spec of a RayCluster, wherever it stands. One that is only a pod's parent may have none.
    pub fn check_cluster_spec(&self, kind: ParentKind) -> Result<(), ManifestError> {
        if kind == ParentKind::LegacyCluster {
            return self.child("podTypes").items().try_for_each(|group| group.child("podConfig").check_template());
        }
        let head = self.child("headGroupSpec");
        if self.keys().next().is_some() && head.value().is_null() {
            return Err(self.error(format!("{} has no headGroupSpec; check its spelling", self.field_path())));
        }
        let mut groups = std::iter::once(head).chain(self.child("workerGroupSpecs").items());
        groups.try_for_each(|group| group.child("template").check_template())
    }

    /// Checks the metadata and the quantities of a pod template.
    pub fn check_template(&self) -> Result<(), ManifestError> {
        self.metadata()?;
        self.child("spec").check_quantities()
    }

    fn check_quantities(&self) -> Result<(), ManifestError> {
        let containers = self.child("containers").items().chain(self.child("initContainers").items());
        for amounts in containers.flat_map(|item| ["requests", "limits"].map(|map| item.descend(&["resources", map]))) {
            for amount in amounts.keys().map(|name| amounts.child(name)).filter(|amount| !amount.value().is_null()) {
                if Quantity::from_json(amount.value()) == Err(QuantityError::Malformed) {
                    let path = amount.field_path();
                    return Err(amount.error(format!("{path} is not a quantity; write it like 2, 500m or 4Gi")));
                }
            }
        }
        Ok(())
    }

    /// Adds this object, or the objects of this list.
    pub(super) fn unpack(self, manifests: &mut Vec<Self>) -> Result<(), ManifestError> {
        let items = self.child("items");
        let kind = self.text("kind");
        if self.value().is_null() {
            Ok(())
        } else if kind.ends_with("List") && self.value().get("items").is_some() {
            items.typed::<Option<Vec<serde::de::IgnoredAny>>>()?;
            items.items().try_for_each(|item| item.unpack(manifests))
        } else if self.value().is_array() {
            self.items().try_for_each(|item| item.unpack(manifests))
        } else {
            self.check_type()?;
            manifests.push(self);
            Ok(())
        }
    }
}
