//! Which keys of a running pod `sync` follows.

use crate::prelude::*;

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn only_the_policies_that_ask_for_it_reach_running_pods() {
    let plane = Plane::start();
    plane.install(&["sync.enabled=true"]);
    let _server = plane.serve(&plane.url, &[]);
    let setting = |key: &str, value: &str| json!({"labels": {"set": {key: value}}});
    let synced = policy("synced", setting("synced", "1").merged(json!({"sync": true})));
    let [edited, deleted] = ["edited", "deleted"].map(|name| policy(name, setting(name, "1")));
    [&synced, &edited, &deleted].into_iter().for_each(|policy| plane.enact(policy));
    let cluster = plane.create(&cluster("c").annotation("copied", "1").annotation("hidden", "1"));
    let pod = plane.create(&head(&cluster));
    let keys = || {
        let now = plane.get(&pod);
        let labels = ["synced", "edited", "deleted", "later"].map(|key| now.label_at(key));
        json!([labels, (["copied", "hidden"].map(|key| now.annotation_at(key)))])
    };

    plane.patch(&edited, json!({"spec": setting("edited", "2")})).ok();
    plane.delete(&deleted);
    plane.enact(&policy("later", setting("later", "1").merged(json!({"annotations": {"exclude": ["hidden"]}}))));
    // These come last, so a pass that brings them has seen the rest.
    plane.patch(&synced, json!({"spec": setting("synced", "2")})).ok();
    plane.patch(&cluster, json!({}).annotation("copied", "2")).ok();
    until("sync", || keys()[0][0] == "2" && keys()[1][0] == "2");
    assert_eq!(keys(), json!([["2", "1", "1", null], ["2", "1"]]));

    // An administrator who asks for it gets every policy's keys.
    plane.raystamp(&["audit", "--fix"]).ok();
    assert_eq!(keys(), json!([["2", "2", null, "1"], ["2", null]]));
}
