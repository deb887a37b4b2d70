//! Today's binary and chart, on a cluster that holds what 0.1.0 stored.

use std::{fs, thread, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{
    Arrays, assert_kept, fixture, losses,
    upgraded::{Upgraded, metrics_of},
};
use crate::{
    prelude::*,
    testbed::{
        chart::WEBHOOK_NAME,
        install::{ca_secret, mutating_configuration},
        process::{make_certs, tool},
    },
};

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_server_follows_the_released_policies_keeps_their_group_and_exposes_the_released_metrics() {
    let upgraded = Upgraded::from("0.1.0", &["sync.enabled=true"]);
    let plane = &upgraded.plane;
    let group = upgraded.get("podgroup-uid-of-train");
    let server = plane.serve(&plane.url, &[]);
    for policy in upgraded.objects.values().filter(|object| object["kind"] == "RayPodPolicy") {
        assert_kept(policy.name(), policy, &plane.get(policy), Arrays::InOrder);
        assert_kept(
            policy.name(),
            &json!({"type": "Ready", "status": "True"}),
            &plane.await_policy(policy),
            Arrays::InOrder,
        );
    }

    // A new pod gets what its like got from the release, its group included. The markers rule out further copies.
    let train = upgraded.get("train");
    let own = json!({
        "labels": {"own": "pod", "cost-center": "pod", "tier": "pod"},
        "annotations": {"example.com/own": "pod", "example.com/billing": "pod"},
    });
    let job = plane.create(&job("again").owned_by(&upgraded.get("report")));
    for (name, pod) in [
        ("head", head(&train)),
        ("worker", node(&train, "worker", "gpu-a").merged(json!({"metadata": own}))),
        ("member", plain_pod().owned_by(&train).on_volcano()),
        ("wrapped-head", head(&upgraded.get("wrapped"))),
        ("submitter", pod_of(&job)),
    ] {
        let released =
            upgraded.objects[name].clone().merged(json!({"metadata": {"name": null, "ownerReferences": null}}));
        assert_kept(name, &released, &plane.create(&pod), Arrays::InOrder);
    }
    let lacking = cluster("lacking").namespace("research").label("stage", "train");
    plane.try_create(&lacking).assert_refused(&["example.com/owner"]);
    upgraded.annotate("report", json!({"example.com/owner": "bo"}));
    until("sync", || upgraded.get("submitter").annotation_at("example.com/owner") == Some("bo"));

    assert_kept("the group", &upgraded.objects["podgroup-uid-of-train"], &plane.get(&group), Arrays::InOrder);
    plane.patch(&train, json!({"spec": cluster_spec(&[("gpu-a", 5)])})).ok();
    until_eq("the group's size", || plane.get(&group)["spec"]["minMember"].take(), 6);
    assert_eq!(plane.get(&group)["spec"]["minResources"], json!({"cpu": "6", "memory": "6Gi"}));
    let uids: Vec<_> = plane.list(&group).iter().map(|group| group["metadata"]["uid"].clone()).collect();
    assert_eq!(uids, [group["metadata"]["uid"].clone()]);
    assert_eq!(server.metric("pod_group_writes_total", "adopted"), 0.0, "the group was taken for Volcano's");

    // A new group is like the released one.
    let twin = plane.create(&upgraded.objects["train"].clone().merged(json!({"metadata": {"name": "twin"}})));
    plane.create(&head(&twin));
    let released = upgraded.objects["podgroup-uid-of-train"].to_string();
    let [old, new] = [&train, &twin].map(|cluster| cluster["metadata"]["uid"].as_str().unwrap());
    let released = serde_json::from_str(&released.replace(old, new).replace("\"train\"", "\"twin\"")).unwrap();
    assert_kept("a new group", &released, &plane.await_stored(&group_of(&twin)), Arrays::InOrder);

    // Enough further traffic for each metric to have a series.
    plane.create(&head(&cluster("gone").namespace("default")));
    assert_eq!(server.post("/mutate", "text/plain", b"text").code, 415);
    let lost = || losses("", &fixture("0.1.0/metrics.yaml"), &metrics_of(&server), Arrays::AsSets);
    until_eq("the metrics", lost, [""; 0]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn explain_and_audit_read_the_released_pods_and_keep_their_json_and_exit_codes() {
    let upgraded = Upgraded::from("0.1.0", &["sync.enabled=true", "failurePolicy=Ignore"]);
    let plane = &upgraded.plane;
    // As the changelog says, a pod whose parent is gone is now checked, and this one lacks a key that a policy sets.
    assert_eq!(plane.raystamp(&["audit", "-A"]).code, 1);
    plane.raystamp(&["audit", "orphan", "-n", "research", "--fix"]).ok();
    upgraded.assert_as_recorded("audit -A");
    upgraded.assert_as_recorded("explain pod/submitter -n research");

    // explain tells a missed pod by times in whole seconds.
    thread::sleep(Duration::from_millis(1100));
    plane.create(&worker(&upgraded.get("wrapped")).merged(json!({"metadata": {"name": "missed"}})));
    upgraded.assert_as_recorded("explain raycluster/wrapped -n research");

    let change =
        json!({"labels": {"team": null}, "annotations": {"example.com/owner": "bo", "example.com/note": null}});
    plane.patch(&upgraded.objects["train"], json!({"metadata": change})).ok();
    upgraded.assert_as_recorded("explain worker -n research");
    upgraded.assert_as_recorded("audit -n research");
    assert_eq!(plane.raystamp(&["audit", "-A", "--fix", "--dry-run"]).code, 1);
    plane.raystamp(&["audit", "-A", "--fix"]).ok();
    let mended = upgraded.get("worker");
    assert_eq!(["example.com/owner", "example.com/note"].map(|key| mended.annotation_at(key)), [Some("bo"), None]);
    assert_eq!(["team", "own"].map(|key| mended.label_at(key)), [None, Some("pod")]);
    plane.raystamp(&["audit", "-A"]).ok();

    // A pod can't be moved to Volcano afterwards.
    plane.create(&node(&upgraded.get("train"), "worker", "gpu-a"));
    let fix = plane.raystamp(&["audit", "-A", "--fix", "-o", "json"]);
    let pod = serde_json::from_str::<Value>(&fix.stdout).unwrap()["clusters"][0]["pods"][0].take();
    assert!(fix.code == 1 && pod["fixed"] == true && pod["cannotMend"][0].is_string(), "{}", fix.stdout);

    assert_eq!(plane.raystamp(&["explain", "nobody"]).code, 2);
    assert_eq!(plane.raystamp(&["audit", "-n", "nowhere"]).code, 2);
    assert_eq!(plane.raystamp(&["doctor"]).code, 1, "no server runs");
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and curl: run scripts/test"]
fn a_server_keeps_the_released_ca_secret_and_finishes_its_rotation() {
    let plane = Plane::start();
    plane.install(&[]);
    let mut data = json!({"retired.until": BASE64_STANDARD.encode("4102444800")});
    for name in ["ca", "next", "retired"] {
        make_certs(&plane.folder().join(name), &[]);
    }
    let pem = |name: &str, extension: &str| {
        fs::read_to_string(plane.folder().join(name).join("ca").with_extension(extension)).unwrap()
    };
    for key in ["ca.crt", "ca.key", "next.crt", "next.key", "retired.crt"] {
        let (name, extension) = key.split_once('.').unwrap();
        data[key] = BASE64_STANDARD.encode(pem(name, extension)).into();
    }
    plane.patch(&ca_secret(), json!({"data": data})).ok();

    let flags = ["--ca-secret", "raystamp-ca", "--webhook-configuration", WEBHOOK_NAME];
    let server = plane.serve(&plane.url, &flags);
    assert_kept("the Secret", &data, &plane.get(&ca_secret())["data"], Arrays::InOrder);
    let bundle = plane.get(&mutating_configuration())["webhooks"][0]["clientConfig"]["caBundle"].take();
    let bundle = String::from_utf8(BASE64_STANDARD.decode(bundle.as_str().unwrap()).unwrap()).unwrap();
    for name in ["ca", "next", "retired"] {
        assert!(pem(name, "crt").lines().all(|line| bundle.contains(line)), "{name}.crt is not published");
    }
    let mut curl = tool("curl");
    curl.args(["-sS", "--noproxy", "*", "--connect-to", &format!("::{}", server.address), "--cacert"]);
    finish(curl.arg(plane.folder().join("ca/ca.crt")).arg("https://raystamp.raystamp.svc/mutate")).ok();

    drop(server);
    let _server = plane.serve(&plane.url, &[&flags[..], &["--ca-settle=1s"]].concat());
    let signer = || plane.get(&ca_secret())["data"]["ca.crt"].take();
    until("the next CA to sign", || signer() == data["next.crt"]);
    plane.patch(&ca_secret(), json!({}).annotation("raystamp.io/rotate", "now")).ok();
    until("the rotation that was asked for", || signer() != data["next.crt"]);
}
