//! An upgrade from the last release, and a rollback to it, each with its own chart and image.

use std::path::PathBuf;

use super::Node;
use crate::prelude::*;

pub fn from_the_last_release_and_back(node: &Node) {
    let api = &node.api;
    let released = PathBuf::from(std::env::var("RAYSTAMP_TEST_LAST_RELEASE").expect("use scripts/test, as root"));
    // As on a new cluster, where a hook makes the policy.
    node.kubectl("delete crd raypodpolicies.raystamp.io");
    node.deploy("install", &released, &["--set=policies.items.item.labels.set.site=a"]);
    let item = api.get(&policy("item", json!({})));
    let labels = json!({"set": {"team": "vision"}, "derive": [{"key": "user", "fact": "Creator"}]});
    let forcing = api.create(&policy("forcing", json!({"labels": labels})));
    until("the policy", || api.dry_run(&node.pod).text.contains("vision"));
    let older = api.create(&gang("older").namespace("tenant").annotation("a", "1"));
    let pod = api.create(&head(&older));
    let group = api.await_stored(&group_of(&older));
    let assert_kept = || {
        [&older, &pod].iter().for_each(|object| assert_eq!(api.get(object)["metadata"], object["metadata"]));
        for kept in [&group, &item, &forcing] {
            assert_eq!(api.get(kept)["metadata"]["uid"], kept["metadata"]["uid"]);
        }
    };

    node.under_load("upgrade", || {
        node.replacing_pods(|| node.deploy("upgrade", root(), &["--reset-then-reuse-values"]))
    });
    assert_kept();
    let tenant = api.acting_as("tenant");
    let newer =
        api.create(&head(&tenant.create(&cluster("newer").namespace("tenant"))).spec(json!({"schedulerName": "none"})));
    assert_eq!(newer.label_at("user"), Some("tenant"));
    let relabel = json!({}).label("team", "other");
    tenant.patch(&newer, relabel.clone()).assert_refused(&["raystamp protects the label team"]);

    node.under_load("rollback", || node.replacing_pods(|| drop(node.helm(&["rollback", "raystamp", "--wait"]).ok())));
    assert_kept();
    tenant.patch(&newer, relabel).assert_refused(&["raystamp protects the label team"]);
    node.helm(&["uninstall", "raystamp", "--wait"]).ok();
    api.delete(&forcing);
}
