//! Objects that are as large as the API server lets a tenant make them.

use crate::prelude::*;

/// The shortest timeout stands in for a machine so loaded that the time runs out.
const OUT_OF_TIME: &str = "/validate?timeout=1ms";

fn with_groups(count: usize) -> Value {
    let group = |n: usize| json!({"groupName": format!("g{n}"), "template": {"spec": {"containers": [{"name": "r"}]}}});
    cluster("heavy").spec(json!({"workerGroupSpecs": (0..count).map(group).collect::<Value>()}))
}

fn as_update(count: usize) -> Value {
    review_of(&with_groups(count + 1))
        .merged(json!({"request": {"operation": "UPDATE", "oldObject": with_groups(count)}}))
}

/// With a `require` that only the 2,000th worker group breaks.
fn strict_webhook(plane: &Plane) -> Server {
    let server = plane.webhook(&[]);
    plane.enact(&policy("owners", json!({"groups": ["g1999"], "annotations": {"require": ["owner"]}})));
    server
}

fn assert_refused(response: &Value, cause: &str) {
    assert!(response["status"]["message"].as_str().is_some_and(|message| message.contains(cause)), "{response}");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn eight_huge_objects_at_once_fit_in_128_mib() {
    let plane = Plane::start();
    let server = strict_webhook(&plane);
    for review in [review_of(&with_groups(30_000)), as_update(14_000)] {
        in_parallel(8, 8, |_| server.review("/validate?timeout=30s", &review));
        let peak = server.daemon.memory_mib("VmHWM");
        assert!(peak <= 128.0, "{peak} MiB");
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_huge_object_is_refused_for_the_limit_however_short_the_time() {
    let plane = Plane::start();
    let server = strict_webhook(&plane);
    for review in [review_of(&with_groups(30_000)), as_update(14_000)] {
        for response in in_parallel(8, 8, |_| server.review(OUT_OF_TIME, &review)) {
            assert_refused(&response, "more than 2048 worker groups: use fewer");
        }
    }
    plane.dry_run(&with_groups(2049)).assert_refused(&["more than 2048 worker groups"]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn policies_in_audit_mode_never_change_an_enforced_verdict() {
    let plane = Plane::start();
    let server = strict_webhook(&plane);
    let keys: Value = (0..100).map(|n| (format!("k{n}"), json!("v"))).collect();
    let wide = with_groups(2000).merged(json!({"metadata": {"annotations": keys}}));
    for n in 0..20 {
        plane.enact(&policy(&format!("trial-{n}"), json!({"mode": "Audit", "labels": {"require": [format!("l{n}")]}})));
    }
    assert_refused(&server.review(OUT_OF_TIME, &review_of(&wide)), "requires the annotation owner");
}
