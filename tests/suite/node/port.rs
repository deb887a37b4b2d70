//! A tenant's real pod calls the webhook's port.

use std::process::Command;

use super::{Node, PORT};
use crate::prelude::*;

/// The name of the network namespace that has this address.
fn network_of(address: &str) -> String {
    let ip = |args: &[&str]| finish(Command::new("ip").args(args)).ok();
    let has_address = |name: &&str| ip(&["-netns", name, "-brief", "address"]).contains(&format!(" {address}/"));
    ip(&["netns", "list"]).lines().filter_map(|line| line.split(' ').next()).find(has_address).unwrap().to_owned()
}

pub fn tells_a_tenants_pod_nothing(node: &Node) {
    let api = &node.api;
    api.create(&namespace("tenant"));
    let tenant = api.editor("tenant", "tenant");
    let sleeper = plain_pod().namespace("tenant").spec(
        json!({"containers": [{"name": "c", "image": "localhost/pause:test", "command": ["/busybox", "sleep", "45"]}]}),
    );
    until("the namespace's service account", || tenant.dry_run(&sleeper).code == 201);
    let pod = tenant.create(&sleeper);
    let address_of = |pod: &Value| api.get(pod)["status"]["podIP"].as_str().map(str::to_owned);
    until("the pod's address", || address_of(&pod).is_some());
    let network = network_of(&address_of(&pod).unwrap());

    let by_label = plain_pod().namespace("default").label("ray.io/cluster", "c").on_volcano();
    let no_uid = head(&cluster("c").merged(json!({"metadata": {"uid": "", "namespace": "default"}}))).on_volcano();
    let assert_refused = |words: &str| {
        for replica in node.replicas() {
            let replica = object("v1", "Pod", replica.trim_start_matches("pod/")).namespace("raystamp");
            let url = format!("https://{}:{PORT}/mutate", address_of(&replica).unwrap());
            for made_up in [&by_label, &no_uid] {
                let mut curl = Command::new("ip");
                curl.args(["netns", "exec", &network, "curl", "--silent", "--insecure", "--noproxy", "*", &url]);
                let answer = finish(curl.arg("--json").arg(review_of(made_up).to_string())).ok();
                assert!(answer.contains(words), "{answer}");
            }
        }
    };
    assert_refused("answers only the API server");

    // The kubelet lets the container run for the rest of its grace period, with no pod to show its address.
    let delete = |flags: &str| {
        api.kubectl(&[vec!["delete", "pod", "-n", "tenant", pod.name()], flags.split(' ').collect()].concat()).ok()
    };
    delete("--grace-period=60 --wait=false");
    until("the kubelet to begin", || {
        api.list(&object("v1", "Event", "").namespace("tenant")).iter().any(|event| event["reason"] == "Killing")
    });
    delete("--grace-period=0 --force");
    assert_refused("answers only the API server");

    assert_eq!(api.list(&pod_group("")).len(), 0);
    // No pod of `c` runs, so it gets a NotStarting event whatever the tenant does.
    let mut events = api.list(&object("v1", "Event", ""));
    events.retain(|event| event["involvedObject"]["name"] == "c" && event["reason"] != "NotStarting");
    assert!(events.is_empty(), "{events:?}");
    // The API server's own review of such a pod is answered.
    assert_eq!(api.dry_run(&by_label).ok().annotation_at("a"), Some("1"));
}
