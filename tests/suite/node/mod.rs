//! The chart and the image on a real node. One test uses it, since there is one node.

mod cluster;
mod containers;
mod pages;
mod port;
mod stand_ins;
mod tunnel;
mod upgrade;

use std::process::Command;

use self::cluster::Node;
use crate::{
    prelude::*,
    testbed::install::{ca_secret, mutating_configuration, trusted_cas},
};

const PORT: u64 = 10250;

#[test]
#[ignore = "needs root, for a real node: run scripts/test"]
fn the_chart_misses_no_pod_from_install_to_uninstall() {
    let node = Node::connect();
    // First, because the pages audit every namespace and the later steps leave thousands of pods.
    pages::can_be_followed(&node);

    node.deploy("install", root(), &[]);
    assert_eq!(node.fault(), None);
    containers::are_explained(&node);
    helm_test_finds_a_broken_service(&node);
    port::tells_a_tenants_pod_nothing(&node);

    node.under_load("rolling restart", || {
        node.replacing_pods(|| node.deploy("upgrade", root(), &["--set=tls.caSettleSeconds=5"]))
    });
    node.under_load("CA rotation", || {
        let signer = || node.api.get(&ca_secret())["data"]["ca.crt"].clone();
        let before = signer();
        node.kubectl("annotate secret raystamp-ca raystamp.io/rotate=now");
        until("a new signer", || signer() != before);
        until_eq("the old CA to go", || trusted_cas(&node.api.get(&mutating_configuration())), 1);
    });
    the_server_runs_with_its_own_few_rights(&node);
    it_comes_back_after_every_node_has_restarted(&node);
    an_outage_traps_no_one(&node);
    uninstalling_leaves_only_the_policies(&node);

    upgrade::from_the_last_release_and_back(&node);
}

fn helm_test_finds_a_broken_service(node: &Node) {
    node.helm(&["test", "raystamp"]).ok();
    assert!(node.kubectl("logs raystamp-doctor").starts_with("ok:"));

    let service = object("v1", "Service", "raystamp").namespace("raystamp");
    let sound = node.api.get(&service)["spec"].clone();
    for (damage, endpoints, area) in [
        (json!({"ports": [{"name": "webhook", "port": 443, "targetPort": 9}]}), &[9, 9][..], "port"),
        (json!({"selector": {"app.kubernetes.io/name": "typo"}}), &[], "selector"),
    ] {
        node.change_service(&damage, endpoints);
        assert_ne!(node.helm(&["test", "raystamp"]).code, 0);
        let log = node.kubectl("logs raystamp-doctor");
        assert!(log.contains(&format!("problem ({area})")), "{log}");
        node.change_service(&sound, &[PORT, PORT]);
    }
    node.helm(&["test", "raystamp"]).ok();
    assert!(!node.kubectl("get serviceaccounts,roles,clusterroles -A -o name").contains("doctor"));
}

fn the_server_runs_with_its_own_few_rights(node: &Node) {
    let pods: Value =
        serde_json::from_str(&node.kubectl("get pods -l app.kubernetes.io/component=webhook -o json")).unwrap();
    for pod in pods["items"].as_array().unwrap() {
        assert_eq!(pod["spec"]["serviceAccountName"], "raystamp");
        assert_eq!(
            (pod["spec"]["volumes"].as_array().unwrap().len(), &pod["status"]["containerStatuses"][0]["restartCount"]),
            (1, &json!(0))
        );
        let log = node.kubectl(&format!("logs {}", pod.name()));
        assert!(!log.contains("answered 403"), "{log}");
    }
    for right in ["create pods", "get secrets", "list secrets"] {
        let ask = format!("auth can-i {right} -n raystamp --as=system:serviceaccount:raystamp:raystamp");
        assert_eq!(node.api.kubectl(&ask.split(' ').collect::<Vec<_>>()).stdout, "no\n");
    }
}

/// Every container and sandbox dies at once, so no replica is there to admit what starts next.
fn it_comes_back_after_every_node_has_restarted(node: &Node) {
    let ctr = |args: &[&str]| finish(Command::new("ctr").args(["--namespace=k8s.io", "tasks"]).args(args));
    for task in ctr(&["list", "--quiet"]).ok().lines() {
        ctr(&["kill", "--signal=KILL", task]);
    }
    until("the outage", || node.fault().is_some());
    until_eq("raystamp to come back", || node.fault(), None);
    node.kubectl("wait deployment/raystamp --for=jsonpath={.status.readyReplicas}=2 --timeout=60s");
}

fn an_outage_traps_no_one(node: &Node) {
    let leaving = node.api.create(&namespace("leaving"));
    node.api.create(&policy("forcing", json!({"labels": {"set": {"team": "vision"}}})));
    let pod = worker(&node.api.create(&cluster("c").namespace("leaving"))).spec(json!({"schedulerName": "none"}));
    until("a protected pod", || node.api.try_create(&pod).text.contains("raystamp.io/protected"));
    node.api.delete(&policy("forcing", json!({})));

    node.kubectl("cordon node");
    node.kubectl("delete pods -l app.kubernetes.io/component=webhook");
    assert!(node.fault().unwrap().contains("failed calling webhook"));
    node.api.dry_run(&plain_pod()).ok();
    node.api.delete(&leaving);
    until("the namespace to go", || node.api.get(&leaving).is_null());

    let page = std::fs::read_to_string(root().join("docs/production.md")).unwrap();
    let commands: Vec<_> = page
        .lines()
        .filter_map(|line| line.strip_prefix("helm upgrade "))
        .filter(|line| line.contains("failurePolicy="))
        .collect();
    let [let_through, undo] = commands.try_into().unwrap();
    let run = |command: &str| node.helm(&[vec!["upgrade"], command.split(' ').collect()].concat()).ok();
    run(let_through);
    until_eq("pods to be let through", || node.api.dry_run(&node.pod).code, 201);
    run(undo);
    until("pods to wait again", || node.api.dry_run(&node.pod).text.contains("failed calling webhook"));
}

/// With raystamp still down, which is when someone would give up on it.
fn uninstalling_leaves_only_the_policies(node: &Node) {
    let kept = node.api.create(&policy("kept", json!({})));
    node.helm(&["uninstall", "raystamp", "--wait"]).ok();
    assert_eq!(node.api.get(&kept)["metadata"]["uid"], kept["metadata"]["uid"]);
    let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings";
    assert_eq!(node.kubectl(&format!("get {kinds} -o name")), "");
    until_eq("the API server to forget the webhook", || node.api.dry_run(&node.pod).code, 201);
    assert_eq!(node.api.create(&node.pod).annotation_at("a"), None);
    node.api.delete(&kept);
    node.kubectl("uncordon node");
}
