//! How soon a change to a policy reaches new pods.

use std::time::Instant;

use serde_json::json;

use crate::{
    Report,
    testbed::{
        api::Schemas,
        objects::{Object, cluster, policy, worker},
        plane::Plane,
    },
    workload,
};

const CHANGES: usize = 100;
const GIVE_UP_MILLIS: f64 = 5000.0;

pub fn measure(report: &mut Report) {
    let plane = Plane::unshared(Schemas::Real, &[]);
    let _server = plane.webhook(&[]);
    workload::policies(200).iter().for_each(|policy| drop(plane.create(policy)));
    let pod = worker(&plane.create(&cluster("c")));
    let changing = policy("changing", json!({}));
    plane.enact(&changing);
    let millis = |change: usize| {
        let value = change.to_string();
        let start = Instant::now();
        let elapsed = || start.elapsed().as_secs_f64() * 1e3;
        plane.patch(&changing, json!({"spec": {"labels": {"set": {"change": value}}}})).ok();
        while plane.dry_run(&pod).ok().label_at("change") != Some(&value) && elapsed() < GIVE_UP_MILLIS {}
        elapsed()
    };
    let slowest = (0..CHANGES).map(millis).fold(0.0, f64::max);
    report.target("From a policy's edit to a pod that has it, slowest of 100", slowest, "ms", 1000.0);
}
