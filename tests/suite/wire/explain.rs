//! `explain` with no target, with logs, and with `--save`. The proxy stands in for a kubelet.

use std::fs;

use super::slow::status_events::running_job;
use crate::prelude::*;
use crate::states::{pod_status, verdict_in};

fn crash(plane: &Plane, pod: &Value) {
    plane.set_status(pod, pod_status("Failed", json!({"state": {"terminated": {"reason": "Error", "exitCode": 1}}})));
}

#[test]
#[ignore = "needs kube-apiserver and etcd: run scripts/test"]
fn one_command_lists_every_stuck_workload_and_reads_no_healthy_one() {
    let plane = Plane::start();
    let proxy = plane.proxy();
    let kubeconfig = plane.admin_through(&proxy);
    let list = |flags: &[&str]| -> Vec<Value> {
        let said = raystamp(&[&["explain", "-A", "-o", "json", "--kubeconfig", &kubeconfig], flags].concat()).stdout;
        let all: Value = serde_json::from_str(&said).unwrap();
        all["workloads"].as_array().unwrap().iter().map(|line| json!([line["target"], line["state"]])).collect()
    };
    crash(&plane, &running_job(&plane, "dead")[2]);
    assert_eq!(list(&[]), [json!(["RayJob/dead", "failing"])]);
    let calls = proxy.take(|_| true).len();
    (0..10).for_each(|number| drop(running_job(&plane, &format!("well-{number}"))));
    assert_eq!(list(&[]).len(), 1);
    assert_eq!((proxy.count(|request| request.contains("/log?")), proxy.count(|_| true)), (0, calls));
    let all = list(&["--all"]);
    assert_eq!((all.len(), &all[1]), (11, &json!(["RayJob/well-0", "running"])));
}

#[test]
#[ignore = "needs kube-apiserver and etcd: run scripts/test"]
fn a_bad_log_gives_a_smaller_answer_that_says_so() {
    let plane = Plane::start();
    let proxy = plane.proxy();
    let kubeconfig = plane.admin_through(&proxy);
    let [_, cluster, head] = running_job(&plane, "j");
    crash(&plane, &head);
    (0..30).for_each(|_| crash(&plane, &plane.create(&placed(worker(&cluster)))));
    let endless = |megabytes: usize| Fault::Text("x".repeat(megabytes << 20).leak());
    for (log, words) in [
        (Fault::Text("2027-01-01T00:00:00Z \u{1b}[31mValueError: \u{1b}]0;x\u{7}no \0data\n"), "ValueError: "),
        (endless(3), "exited with the code 1"),
        (endless(65), "could not read the log"),
        (Fault::Status(403), "could not read the log"),
        (Fault::Silence, "could not read the log"),
    ] {
        proxy.inject(|request| request.contains("/log?"), log);
        let run = raystamp(&["explain", "rayjob/j", "--kubeconfig", &kubeconfig]);
        let said = run.stdout + &run.stderr;
        assert!(said.contains(words) && said.contains("exited with the code 1"), "{said}");
        assert!(said.len() < 4000 && !said.contains(['\u{1b}', '\u{7}', '\0']), "{said}");
        assert!((1..=6).contains(&proxy.take(|request| request.contains("/log?")).len()));
    }
}

#[test]
#[ignore = "needs kube-apiserver and etcd: run scripts/test"]
fn save_overwrites_nothing_and_keeps_no_environment_value() {
    let plane = Plane::start();
    let proxy = plane.proxy();
    let kubeconfig = plane.admin_through(&proxy);
    let container = json!({"name": "ray", "image": "ray", "env": [{"name": "TOKEN", "value": "s3cret"}]});
    let pod_spec = json!({"containers": [container]});
    let parent = cluster("c").spec(json!({"headGroupSpec": {"template": {"spec": pod_spec}}}));
    super::bill::kubectl_with(&plane, "admin", "apply", &parent).ok();
    crash(&plane, &plane.create(&placed(head(&plane.get(&parent)).spec(pod_spec))));
    proxy.inject(|request| request.contains("/log?"), Fault::Text("2027-01-01T00:00:00Z KeyError: 'rate'\n"));

    let folder = plane.folder().join("saved");
    let explain = |flags: &[&str]| raystamp(&[&["explain", "raycluster/c", "-o", "json"], flags].concat());
    let save = || explain(&["--save", folder.to_str().unwrap(), "--kubeconfig", &kubeconfig]);
    let live = verdict_in(&save().ok());
    assert!(live.1.starts_with("KeyError: 'rate'"), "{live:?}");
    assert_eq!(verdict_in(&explain(&["-f", folder.to_str().unwrap()]).ok()), live);
    let objects = || fs::read_to_string(folder.join("objects.json")).unwrap();
    let first = objects();
    assert!(first.contains("TOKEN") && !first.contains("s3cret"), "{first}");
    save().assert_error(&["saved"]);
    assert_eq!(objects(), first);
}
