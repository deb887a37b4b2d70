//! raystamp in some namespaces only.

use std::fs;

use super::status_events::kill;
use crate::prelude::*;
use crate::testbed::chart;
use crate::wire::gangs::{await_event, await_members};

/// A gang whose head has died. In a namespace that raystamp serves, it gets a group and events.
fn troubled_gang(plane: &Plane, namespace: &str) -> (Value, Value) {
    let cluster = plane.create(&gang("c").namespace(namespace).annotation("a", "1"));
    // Outside, the pod names the group by itself.
    let member = |pod: Value| pod.on_volcano().annotation(GROUP_NAME, group_of(&cluster).name());
    let pod = plane.create(&member(worker(&cluster)));
    kill(plane, &plane.create(&placed(member(head(&cluster)))));
    (cluster, pod)
}

#[track_caller]
fn assert_served(plane: &Plane, namespace: &str) {
    let (cluster, pod) = troubled_gang(plane, namespace);
    assert_eq!(pod.annotation_at("a"), Some("1"));
    await_members(plane, &cluster, Some(3));
    await_event(plane, &cluster, "PodDied", "[out_of_memory]");
}

#[track_caller]
fn assert_untouched(plane: &Plane, namespace: &str) {
    for kind in [object("v1", "Event", ""), pod_group("")] {
        assert_eq!(plane.list(&kind.namespace(namespace)), [] as [Value; 0]);
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_pilot_works_with_rights_in_its_own_namespaces_and_reads_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let [rules, log] = ["policy.json", "audit.log"].map(|name| folder.path().join(name));
    let rule = json!({"level": "Metadata", "users": ["system:serviceaccount:raystamp:raystamp"]});
    fs::write(&rules, object("audit.k8s.io/v1", "Policy", "p").merged(json!({"rules": [rule]})).to_string()).unwrap();
    let flags = [format!("--audit-policy-file={}", rules.display()), format!("--audit-log-path={}", log.display())];
    let plane = Plane::unshared(Schemas::Small, &flags.each_ref().map(String::as_str));
    ["a", "b", "late"].into_iter().for_each(|name| drop(plane.create(&namespace(name))));
    let values = ["watchNamespaces={a,b,late}", "usageMetrics.by={team}"];
    plane.install(&values);
    // As if it had been missing at the install.
    let of_late = chart::render(&values).into_iter().filter(|object| object["metadata"]["namespace"] == "late");
    let of_late: Vec<Value> = of_late.inspect(|object| plane.delete(object)).collect();
    let server = plane
        .replica(&plane.url, &["--listen", &plane.service_address(), "--watch-namespace=a,b,late", "--usage-by=team"]);
    server.await_ready();
    let doctor = || plane.raystamp(&["doctor", "-n", "a"]);
    until("doctor to name the namespace", || doctor().stdout.contains("may not watch rayclusters.ray.io in late"));

    assert_eq!(troubled_gang(&plane, "default").1.annotation_at("a"), None);
    ["a", "b"].into_iter().for_each(|name| assert_served(&plane, name));
    of_late.iter().for_each(|object| drop(plane.create(object)));
    until("doctor to pass", || doctor().code == 0);
    until("the new namespace to be watched", || {
        server.daemon.log().matches(r#"watching resource="pods""#).count() >= 8
    });
    assert_served(&plane, "late");
    assert_untouched(&plane, "default");

    for command in ["usage", "audit", "explain"] {
        let run = plane.raystamp(&[command, "-A"]);
        assert!(
            run.stderr.contains("watches only a, b, late") && !run.stdout.contains(" default"),
            "{command}: {}",
            run.stdout
        );
    }
    let owned = ["pods", "jobs", "events", "rayclusters", "rayjobs", "rayservices", "raycronjobs", "podgroups"];
    let calls = fs::read_to_string(&log).unwrap();
    let calls = calls.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let of_tenants = calls.filter(|call| owned.iter().any(|resource| call["objectRef"]["resource"] == *resource));
    let namespaces: std::collections::BTreeSet<String> =
        of_tenants.map(|call| call["objectRef"]["namespace"].to_string()).collect();
    assert_eq!(Vec::from_iter(namespaces), [r#""a""#, r#""b""#, r#""late""#]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn nothing_is_written_outside_the_webhooks_selector() {
    let plane = Plane::start();
    plane.patch(&namespace("default"), json!({}).label("pilot", "yes")).ok();
    plane.create(&namespace("outside"));
    let _server = plane.webhook_with(&["webhook.namespaceSelector.matchLabels.pilot=yes"]);
    let (outsider, _) = troubled_gang(&plane, "outside");
    assert_served(&plane, "default");
    assert_untouched(&plane, "outside");
    plane.patch(&namespace("outside"), json!({}).label("pilot", "yes")).ok();
    await_members(&plane, &outsider, Some(3));
    plane.patch(&namespace("default"), json!({"metadata": {"labels": {"pilot": null}}})).ok();
}
