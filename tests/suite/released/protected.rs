//! Today's binary and chart, on a cluster that holds the protected keys, KAI groups and events that 0.3.0 stored.

use super::{
    Arrays, assert_kept, fixture,
    upgraded::{Upgraded, metrics_of},
};
use crate::{prelude::*, testbed::schedulers::Scheduler::Kai};

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn the_released_record_still_protects_its_keys_and_the_released_answer_is_read() {
    let upgraded = Upgraded::from("0.3.0", &[]);
    let plane = &upgraded.plane;
    plane.set_status(&upgraded.get("dead"), json!({"jobDeploymentStatus": "Failed", "jobStatus": "FAILED"}));
    for command in ["audit -A", "usage -A --by example.com/team", "explain rayjob/dead -n research"] {
        upgraded.assert_as_recorded(command);
    }

    let tenant = plane.editor("tenant", "research");
    let head = upgraded.get("head");
    for edit in [json!({}).label("example.com/team", "other"), json!({}).annotation("pod-group-name", "other")] {
        until("the admission policy", || tenant.rehearse_patch(&head, edit.clone()).code == 403);
    }
    tenant.patch(&head, json!({}).annotation("example.com/owner", "bo")).ok();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn the_released_kai_group_stays_and_new_pods_join_it() {
    let upgraded = Upgraded::from("0.3.0", &[]);
    let plane = &upgraded.plane;
    let (train, group) = (upgraded.get("train"), upgraded.get("podgroup-uid-of-train"));
    let server = plane.serve(&plane.url, &[]);
    plane.await_policy(&upgraded.objects["teams"]);
    for (name, pod) in [("head", head(&train)), ("worker", node(&train, "worker", "GPU-g"))] {
        let released =
            upgraded.objects[name].clone().merged(json!({"metadata": {"name": null}, "spec": {"nodeName": null}}));
        assert_kept(name, &released, &plane.dry_run(&pod).ok(), Arrays::InOrder);
    }

    // A new group is like the released one. By then the leader has looked at that, too.
    let released = &upgraded.objects["podgroup-uid-of-train"];
    let unrecorded = json!({"raystamp.io/creator": null, "raystamp.io/workload": null});
    let twin =
        upgraded.objects["train"].clone().merged(json!({"metadata": {"name": "twin", "annotations": unrecorded}}));
    let twin = plane.create(&twin);
    plane.create(&head(&twin));
    assert_kept("a new group", &released["spec"], &plane.await_stored(&Kai.group_of(&twin))["spec"], Arrays::InOrder);
    assert_eq!(plane.get(&group)["metadata"]["uid"], group["metadata"]["uid"]);
    assert_kept("the group", released, &plane.get(&group), Arrays::InOrder);
    assert_kept("the metrics", &fixture("0.3.0/metrics.yaml"), &metrics_of(&server), Arrays::AsSets);
}
