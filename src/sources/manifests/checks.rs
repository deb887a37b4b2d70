//! The mistakes in a file that would otherwise lose an object, or a part of one, without a word.

use std::collections::HashMap;

use serde_json::Value;

use super::{Manifest, ManifestError, documents::FLEET_KINDS};
use crate::model::{
    Field, Metadata, ParentKind, Quantity, QuantityError, Settings, StringMapExt, declared_kinds::presets,
    parent::is_appwrapper_kind, syntax,
};

pub const REVIEW_KIND: (&str, &str) = ("admission.k8s.io", "AdmissionReview");

/// What may be a mistake, and may be meant: an object that replaces an earlier one, or one that is nearly a Ray object.
pub fn doubts(manifests: &[Manifest], settings: &Settings) -> Vec<ManifestError> {
    let mut seen = HashMap::new();
    let doubt = |manifest| {
        let (group, kind) = Manifest::group_and_kind(manifest);
        if ParentKind::of(group, kind).is_none() && (group == "ray.io" || is_ray_kind(kind)) {
            let cause = format!("raystamp knows no {kind} in the group {group}, and skips it; check the spelling");
            return Some(manifest.error(cause));
        }
        if let Some(preset) = presets().find(|preset| preset.resource.group_and_kind() == (group, kind))
            && settings.kind_of(group, kind).is_none()
        {
            let name = preset.declared_name().unwrap_or_default();
            return Some(
                manifest.error(format!("this kind is turned off, so no pod gets its keys; add --parent-kind={name}")),
            );
        }
        let is_read =
            settings.kind_of(group, kind).is_some() || is_appwrapper_kind(group, kind) || (group, kind) == REVIEW_KIND;
        if !is_read && kind != "CustomResourceDefinition" && has_cluster_spec(manifest.value()) {
            return Some(
                manifest
                    .error(format!("this {kind} holds a Ray cluster, but raystamp doesn't know the kind and skips it")),
            );
        }
        let metadata = manifest.object().ok()?.metadata;
        let name = Some(metadata.name.clone()).filter(|name| !name.is_empty())?;
        let earlier: &Manifest = seen.insert((group, kind, metadata.namespace.clone(), name), manifest)?;
        (earlier.value() != manifest.value())
            .then(|| manifest.error(format!("it is also in {}; look-ups use this one", earlier.file())))
    };
    manifests.iter().filter_map(doubt).collect()
}

fn has_cluster_spec(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.contains_key("headGroupSpec") || map.values().any(has_cluster_spec),
        Value::Array(items) => items.iter().any(has_cluster_spec),
        _ => false,
    }
}

fn is_ray_kind(kind: &str) -> bool {
    ParentKind::all().any(|known| known.as_str() == kind)
}

impl Manifest {
    /// Unknown kinds are skipped, so a slip in one of ours has to be an error.
    pub fn check_type(&self) -> Result<(), ManifestError> {
        let (group, kind) = self.group_and_kind();
        let api_version = self.text("apiVersion");
        let field = if kind.is_empty() && !self.child("items").value().is_null() {
            return Err(self.error("this list has no kind, which kubectl writes last, so the file may be cut short"));
        } else if kind.is_empty() || api_version.is_empty() {
            return Err(self.error("this is not a Kubernetes object: it needs an apiVersion and a kind"));
        } else if kind == "List" && !self.child("items").value().is_null() {
            return Err(self.child("items").error("this must be a list; start each object with a dash"));
        } else if !api_version.split('/').all(syntax::is_object_name)
            || (kind == "RayPodPolicy" && group != "raystamp.io")
            || (is_ray_kind(kind) && group.is_empty())
        {
            "apiVersion"
        } else if !kind.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')
            || (group == "raystamp.io" && kind != "RayPodPolicy")
            || FLEET_KINDS.iter().any(|known| known.eq_ignore_ascii_case(kind) && *known != kind)
        {
            "kind"
        } else {
            return Ok(());
        };
        let cause = format!("Kubernetes knows no {field} {:?} here; check its spelling and capitals", self.text(field));
        Err(self.child(field).error(cause))
    }

    /// For the spec of a RayCluster, wherever it stands. One that is only a pod's parent may have none.
    pub fn check_cluster_spec(&self, kind: ParentKind) -> Result<(), ManifestError> {
        if kind == ParentKind::LEGACY_CLUSTER {
            return self.child("podTypes").items().try_for_each(|group| group.child("podConfig").check_template());
        }
        let head = self.child("headGroupSpec");
        if self.keys().next().is_some() && head.value().is_null() {
            return Err(self.error("there is no headGroupSpec; check its spelling"));
        }
        let mut groups = std::iter::once(head).chain(self.child("workerGroupSpecs").items());
        groups.try_for_each(|group| group.child("template").check_template())
    }

    /// The `metadata` of this object or pod template, if the API server would take it.
    pub fn checked_metadata(&self) -> Result<Metadata, ManifestError> {
        let place = self.child("metadata");
        for field in Field::BOTH {
            if !place.child(field.name()).value().is_null() {
                return Err(place.error(format!("there is no field {field}; write {}", field.plural())));
            }
            let map = place.child(field.plural());
            for (key, value) in map.value().as_object().into_iter().flatten() {
                if value.is_boolean() || value.is_number() {
                    return Err(map.child(key).error("Kubernetes wants a string here; put the value in quotes"));
                }
                if let Some(rule) = field.broken_rule(key, value.as_str().unwrap_or_default()) {
                    return Err(map.child(key).error(format!("Kubernetes refuses this {field}: {rule}")));
                }
            }
        }
        let metadata: Metadata = place.typed::<Option<_>>()?.unwrap_or_default();
        if metadata.annotations.pairs().map(|(key, value)| key.len() + value.len()).sum::<usize>()
            > syntax::ANNOTATIONS_LIMIT
        {
            return Err(place.error("the annotations exceed Kubernetes' limit of 256 KiB; shorten them"));
        }
        Ok(metadata)
    }

    /// Checks the metadata and the quantities of a pod template.
    pub fn check_template(&self) -> Result<(), ManifestError> {
        self.checked_metadata()?;
        self.child("spec").check_quantities()
    }

    fn check_quantities(&self) -> Result<(), ManifestError> {
        let containers = self.child("containers").items().chain(self.child("initContainers").items());
        for amounts in containers.flat_map(|item| ["requests", "limits"].map(|map| item.descend(&["resources", map]))) {
            for amount in amounts.keys().map(|name| amounts.child(name)).filter(|amount| !amount.value().is_null()) {
                if Quantity::from_json(amount.value()) == Err(QuantityError::Malformed) {
                    return Err(amount.error("this is not a quantity; write it like 2, 500m or 4Gi"));
                }
            }
        }
        Ok(())
    }
}
