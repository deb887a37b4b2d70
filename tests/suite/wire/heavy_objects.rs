//! Objects that are as large as the API server lets a tenant make them.

use crate::prelude::*;

fn with_groups(count: usize) -> Value {
    let group = |n: usize| json!({"groupName": format!("g{n}"), "template": {"spec": {"containers": [{"name": "r"}]}}});
    cluster("heavy").spec(json!({"workerGroupSpecs": (0..count).map(group).collect::<Value>()}))
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn size_and_load_decide_no_verdict_and_memory_stays_bounded() {
    let plane = Plane::start();
    let server = plane.webhook(&[]);
    plane.enact(&policy("owners", json!({"groups": ["g1999"], "annotations": {"require": ["owner"]}})));
    // The shortest timeout stands in for a machine so loaded that the time runs out.
    let refusals = |review: Value| {
        let response = |_| server.review("/validate?timeout=1ms", &review)["status"]["message"].take();
        let mut messages = in_parallel(8, 8, response);
        messages.dedup();
        json!(messages).to_string()
    };
    assert!(refusals(review_of(&with_groups(30_000))).contains("more than 2048 worker groups: use fewer\"]"));
    let update = json!({"request": {"operation": "UPDATE", "oldObject": with_groups(14_000)}});
    assert!(
        refusals(review_of(&with_groups(14_001)).merged(update)).contains("more than 2048 worker groups: use fewer\"]")
    );
    let peak = server.daemon.memory_mib("VmHWM");
    assert!(peak <= 128.0, "{peak} MiB");

    let keys: Value = (0..100).map(|n| (format!("k{n}"), json!("v"))).collect();
    let wide = with_groups(2000).merged(json!({"metadata": {"annotations": keys}}));
    for n in 0..20 {
        plane.enact(&policy(&format!("trial-{n}"), json!({"mode": "Audit", "labels": {"require": [format!("l{n}")]}})));
    }
    let response = server.review("/validate?timeout=1ms", &review_of(&wide));
    assert!(response["status"]["message"].as_str().unwrap().contains("requires the annotation owner"), "{response}");
    plane.dry_run(&with_groups(2049)).assert_refused(&["more than 2048 worker groups"]);
}
