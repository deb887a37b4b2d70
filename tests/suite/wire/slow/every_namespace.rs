//! `audit -A` reads each kind once, and holds one namespace at a time.

use std::process::Command;

use crate::prelude::*;
use crate::testbed::process::{RAYSTAMP, finish};

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn audit_finds_in_every_namespace_what_it_finds_in_each_with_no_read_for_a_cluster() {
    let plane = Plane::start();
    let server = plane.webhook(&[]);
    // The API server lists these in another order than the alphabet's.
    let names = ["team", "team-a", "team-a-b", "team0", "with-no-pod"];
    for name in names {
        plane.create(&namespace(name));
        let parent = plane.create(&ray_job("j").namespace(name).annotation("owner", "old"));
        let cluster = plane.create(&gang("c").owned_by(&parent));
        // More than a page in all.
        in_parallel(if name == "with-no-pod" { 0 } else { 70 }, 4, |_| plane.create(&worker(&cluster)));
        plane.patch(&parent, json!({}).annotation("owner", name)).ok();
    }
    plane.enact(&policy("p", json!({"annotations": {"require": ["absent"]}})));
    drop(server);

    let proxy = plane.proxy();
    let kubeconfig = plane.admin_through(&proxy);
    let audit = |flags: &[&str]| -> Value {
        let args = [&["audit", "-o", "json", "--kubeconfig", &kubeconfig], flags].concat();
        serde_json::from_str(&raystamp(&args).stdout).unwrap()
    };
    let all = audit(&["-A"]);
    assert_eq!((&all["checked"], proxy.take(is_read)), (&json!(280), Vec::new()));
    for name in names {
        let own = audit(&["-n", name]);
        assert_ne!(own["refusals"], json!([]));
        for field in ["clusters", "refusals"] {
            let found = all[field].as_array().unwrap().iter().filter(|row| row["namespace"] == name);
            assert_eq!(json!(Vec::from_iter(found)), own[field], "{name}");
        }
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and script: run scripts/test"]
fn progress_is_shown_on_a_terminal_and_never_in_a_pipe() {
    let plane = Plane::start();
    for command in ["audit", "usage"] {
        let line = format!("TERM=xterm '{RAYSTAMP}' {command} -A --kubeconfig '{}'", plane.kubeconfig.display());
        let on_terminal = |line: &str| finish(Command::new("script").args(["-qec", line, "/dev/null"])).ok();
        assert!(on_terminal(&format!("{line} >/dev/null")).contains("reading "));
        assert!(!on_terminal(&format!("{line} 2>&1 | cat")).contains("reading "));
    }
}
