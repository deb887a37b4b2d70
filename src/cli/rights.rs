//! The rights that the server needs beyond those of its watches. `doctor` has it ask for each.

use super::leader::ControllerFlags;
use crate::decide::gang;
use crate::model::{
    ACCESS_REVIEWS, EVENTS, LEASES, Mode, NODES, PODS, ParentKind, RESOURCE_CLAIMS, Settings, WORKLOADS,
};
use crate::sources::Right;

/// `namespace` is the server's own.
pub fn needed(
    settings: &Settings,
    mode: Mode,
    checks_callers: bool,
    controllers: &ControllerFlags,
    namespace: &str,
) -> Vec<Right> {
    let lease = [namespace, &controllers.lease];
    let mut rights = Vec::new();
    for kind in &settings.parent_kinds {
        rights.push(Right::to("watch", kind.resource, "stamp the pods of that kind"));
    }
    if checks_callers {
        let [namespace, _] = lease.map(str::to_owned);
        rights.push(Right { namespace, ..Right::to("create", &LEASES, "learn the API server's addresses") });
    }
    if settings.record_creator || settings.policies {
        rights.push(Right::to("create", &ACCESS_REVIEWS, "check who makes a Ray object that names an owner"));
    }
    if mode == Mode::Enforce && (settings.pod_groups || settings.policies || controllers.status_events) {
        let [namespace, name] = lease.map(str::to_owned);
        rights.push(Right { namespace, name, ..Right::to("patch", &LEASES, "run its controllers") });
        rights.push(Right::to("watch", &PODS, "follow each gang's pods"));
        rights.push(Right::to("create", &EVENTS, "tell a cluster's owner what became of its gang"));
    }
    if mode == Mode::Enforce && controllers.status_events {
        rights.extend(
            [&EVENTS, &NODES, &WORKLOADS]
                .map(|resource| Right::to("list", resource, "say why a workload doesn't start")),
        );
    }
    if !controllers.usage_by.is_empty() {
        rights.push(Right::to("list", &RESOURCE_CLAIMS, "count the GPUs of DRA claims"));
    }
    if mode == Mode::Enforce && settings.pod_groups {
        for format in gang::formats() {
            rights.extend(
                ["create", "patch", "delete"].map(|verb| Right::to(verb, format.resource, "keep each gang's group")),
            );
        }
    }
    // Each namespace of a pilot has the same Role, or none.
    for namespace in settings.watch_namespaces.iter().cloned() {
        let purpose = "stamp pods there; if that namespace is new, run helm upgrade";
        rights.push(Right { namespace, ..Right::to("watch", ParentKind::CLUSTER.resource, purpose) });
    }
    rights
}
