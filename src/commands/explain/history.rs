//! When the source of a key last changed, going by the API server's managedFields.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::commands::live::Live;
use crate::decide::{Edit, Holder, Source};
use crate::model::{APPWRAPPERS, NAMESPACES, POLICIES, Resource};

/// Whether the value, or the policy that asks for it, may be newer than `time`.
pub async fn changed_after(live: &Live, namespace: &str, edit: &Edit<'_>, time: Option<Timestamp>) -> bool {
    let (field, key) = match edit.source {
        Source::Copied { original: Some(original), .. } => original,
        _ => (edit.field, edit.key),
    };
    let key = format!("/fieldsV1/f:metadata/f:{}/f:{}", field.plural(), key.replace('/', "~1"));
    let holder: Option<(&'static Resource, &str, &str, &str)> = match edit.source {
        Source::Inherited(parent) | Source::Copied { holder: Holder::Parent(parent), .. } => {
            Some((parent.kind.resource, namespace, &parent.name, &key))
        }
        Source::Copied { holder: Holder::Namespace(name), .. } => Some((&NAMESPACES, "", name, &key)),
        Source::Copied { holder: Holder::AppWrapper(name), .. } => Some((&APPWRAPPERS[0], namespace, name, &key)),
        _ => None,
    };
    let policy = edit.source.policy().map(|name| (&POLICIES, "", name, "/fieldsV1/f:spec"));
    for (resource, namespace, name, part) in holder.into_iter().chain(policy) {
        let Some(object) = live.try_read(resource, namespace, name).await else { return true };
        let entries = object.pointer("/metadata/managedFields").and_then(Value::as_array);
        let mut writers = entries.into_iter().flatten().filter(|entry| entry.pointer(part).is_some());
        if writers.any(|entry| entry.get("time").and_then(|written| written.as_str()?.parse().ok()) > time) {
            return true;
        }
    }
    false
}
