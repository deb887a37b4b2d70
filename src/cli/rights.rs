//! The rights that the server needs beyond those of its watches. `doctor` has it ask for each.

use crate::decide::gang;
use crate::model::{ACCESS_REVIEWS, EVENTS, LEASES, Mode, PODS, Settings};
use crate::sources::Right;

/// `lease` is its namespace and its name.
pub fn needed(settings: &Settings, mode: Mode, checks_callers: bool, lease: [&str; 2]) -> Vec<Right> {
    let mut rights = Vec::new();
    if checks_callers {
        rights.push(Right::to("list", &PODS, "tell tenants' pods from the API server"));
        let [namespace, _] = lease.map(str::to_owned);
        rights.push(Right { namespace, ..Right::to("create", &LEASES, "learn the API server's addresses") });
    }
    if settings.record_creator || settings.policies {
        rights.push(Right::to("create", &ACCESS_REVIEWS, "check who makes a Ray object that names an owner"));
    }
    if mode == Mode::Enforce && (settings.pod_groups || settings.policies) {
        let [namespace, name] = lease.map(str::to_owned);
        rights.push(Right { namespace, name, ..Right::to("patch", &LEASES, "run its controllers") });
        rights.push(Right::to("watch", &PODS, "follow each gang's pods"));
        rights.push(Right::to("create", &EVENTS, "tell a cluster's owner what became of its gang"));
    }
    if mode == Mode::Enforce && settings.pod_groups {
        for format in gang::formats() {
            rights.extend(
                ["create", "patch", "delete"].map(|verb| Right::to(verb, format.resource, "keep each gang's group")),
            );
        }
    }
    rights
}
