//! Today's binary and chart, on a cluster that holds the records, groups and markers that 0.2.0 stored.

use super::{
    Arrays, assert_kept, fixture, losses,
    upgraded::{Upgraded, metrics_of},
};
use crate::prelude::*;

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn the_released_records_give_the_same_facts_and_the_released_group_stays() {
    let upgraded = Upgraded::from("0.2.0", &["recordCreator=true"]);
    let plane = &upgraded.plane;
    let group = upgraded.get("podgroup-uid-of-train-abc");
    // As the changelog says, a running pod that breaks an `allow` now fails the audit.
    let clusters = json!([{"pods": [{"name": "head", "changes": [], "unmet": ["<text>"]}]}]);
    upgraded.assert_as_recorded_but("audit -A", json!({"code": 1, "output": {"clusters": clusters}}));
    upgraded.assert_as_recorded("explain raycluster/paused -n research");

    let server = plane.serve(&plane.url, &["--record-creator"]);
    upgraded.assert_as_recorded("doctor");
    assert_eq!(plane.await_policy(&upgraded.objects["chargeback"])["status"], "True");
    for name in ["train", "train-abc"] {
        upgraded.annotate(name, json!({"raystamp.io/exclude": "example.com/notes"}));
        assert_kept(name, &upgraded.objects[name], &upgraded.get(name), Arrays::InOrder);
    }

    // A new pod, a new cluster and its group are like the released ones.
    let unnamed = json!({"metadata": {"name": null}});
    let released = upgraded.objects["head"].clone().merged(unnamed);
    let forged = head(&upgraded.get("train-abc")).label("example.com/team", "forged");
    assert_kept("a new pod", &released, &plane.create(&forged), Arrays::InOrder);
    let twin = upgraded.objects["train-abc"].clone().merged(json!({"metadata": {"name": "twin", "annotations": null}}));
    let twin = plane.create(&twin);
    assert_eq!(twin.annotation_at("raystamp.io/creator"), Some("admin"));
    assert_eq!(twin.annotation_at("raystamp.io/workload"), Some("RayJob/train/alice@example.com"));
    plane.create(&head(&twin));
    let released = &upgraded.objects["podgroup-uid-of-train-abc"];
    let lost = || losses("", &released["spec"], &plane.get(&group_of(&twin))["spec"], Arrays::InOrder);
    until_eq("a new group", lost, [""; 0]);

    assert_eq!(plane.get(&group)["metadata"]["uid"], group["metadata"]["uid"]);
    assert_kept("the group", released, &plane.get(&group), Arrays::InOrder);
    plane.create(&ray_job("new").namespace("research"));
    assert_kept("the metrics", &fixture("0.2.0/metrics.yaml"), &metrics_of(&server), Arrays::AsSets);
}
