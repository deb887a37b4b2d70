use super::gangs::await_queue;
use crate::prelude::*;

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_stored_policy_loses_only_its_faulty_entries_and_says_so_everywhere() {
    let plane = Plane::start();
    plane.install(&["failurePolicy=Ignore"]);
    // With no replica yet, as in a first install or under an earlier release.
    let faulty = plane.create(&policy("faulty", json!({
        "annotations": {"set": {"ray.io/ft-enabled": "true", "kueue.x-k8s.io/a": "1", "fine": "1"}, "exclude": ["secret"]},
        "labels": {"require": ["owner"]},
        "volcano": {"schedule": "Always", "queue": "research"},
    })));
    plane.create(&queue("research"));
    let cluster = plane.create(&cluster("c").annotation("secret", "x"));
    let server = plane.serve(&plane.url, &[]);

    let pod = plane.create(&head(&cluster));
    assert_eq!(pod.annotation_at("raystamp.io/annotations"), Some("fine"));
    await_queue(&plane, &cluster, Some("research"));
    plane.try_create(&ray_job("j")).assert_refused(&["requires the label owner"]);

    let fault = "no policy can write ray.io/ft-enabled";
    let ready = plane.await_policy(&faulty);
    assert!(ready["status"] == "False" && ready["message"].as_str().unwrap().contains(fault), "{ready}");
    assert_eq!(plane.get(&faulty)["spec"], faulty["spec"]);
    until("the event", || {
        plane.kubectl(&["get", "events", "--field-selector=reason=InvalidPolicy"]).stdout.contains(fault)
    });
    assert_eq!(server.metric("invalid_policies", ""), 1.0);
    for command in [&["doctor"][..], &["explain", pod.name()]] {
        assert!(plane.raystamp(command).stdout.contains(fault), "{command:?}");
    }

    let set = |key: &str, value: Value| plane.patch(&faulty, json!({"spec": {"annotations": {"set": {key: value}}}}));
    set("raystamp.io/new", json!("1")).assert_refused(&["spec.annotations.set.raystamp.io/new"]);
    assert!(set("kueue.x-k8s.io/a", Value::Null).warns(fault));
    set("ray.io/ft-enabled", Value::Null).ok();
    assert_eq!(plane.await_policy(&faulty)["status"], "True");
    until_eq("the gauge", || server.metric("invalid_policies", ""), 0.0);
}
