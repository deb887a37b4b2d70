//! One namespace is noisy, and another must not notice.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{io::Write, thread};

use crate::prelude::*;
use crate::testbed::http::Dialer;
use crate::wire::gangs::await_event;

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_flood_of_missing_groups_costs_another_namespace_no_pod() {
    let plane = Plane::start();
    let server = plane.webhook(&[]);
    plane.create(&namespace("noisy"));
    let noisy = plane.create(&gang("c").namespace("noisy"));
    // It has no group yet, so each of its pods needs live reads too.
    let quiet = plane.create(&gang("c").label("volcano.sh/queue-name", "missing"));
    let is_done = AtomicBool::new(false);
    let flood = |number: usize| {
        let pod = worker(&noisy).namespace("noisy").annotation(GROUP_NAME, &format!("none-{number}"));
        let mut review = review_of(&pod);
        review["request"]["namespace"] = "noisy".into();
        !is_done.load(Relaxed)
            && server
                .review("/mutate?timeout=5s", &review)
                .to_string()
                .contains("the namespace noisy is over its share")
    };
    thread::scope(|scope| {
        let flood = scope.spawn(|| in_parallel(20_000, 500, flood));
        until("the flood to fill its share", || server.metric("limited_total", "live_reads") > 0.0);
        let answers = [(); 5].map(|()| plane.dry_run(&worker(&quiet)));
        is_done.store(true, Relaxed);
        for answer in answers {
            assert!(!answer.warns("could not read"), "{answer:?}");
            assert_eq!(answer.ok().annotation_at(GROUP_NAME), Some(group_of(&quiet).name()));
        }
        assert!(flood.join().unwrap().contains(&true));
    });

    assert!(server.daemon.log().contains(r#"the namespace is over its share namespace="noisy""#));
    plane.dry_run(&worker(&noisy).namespace("noisy").annotation(GROUP_NAME, "none")).ok();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_flood_of_warnings_costs_another_namespace_no_event() {
    let plane = Plane::start();
    plane.create(&namespace("noisy"));
    let mistyped = |name: &str| gang(name).label("volcano.sh/queue-name", "typo");
    let server = plane.webhook(&[]);
    let with_a_pod = |cluster: Value| {
        let cluster = plane.create(&cluster);
        plane.try_create(&head(&cluster));
        cluster
    };
    in_parallel(1100, 8, |number| drop(with_a_pod(mistyped(&format!("c{number}")).namespace("noisy"))));
    until("every gang to have failed", || server.metric("pod_group_failures_total", "queue") >= 1100.0);
    let quiet = with_a_pod(mistyped("quiet"));
    await_event(&plane, &quiet, "PodGroupFailed", "the queue typo does not exist");
    until("the others to be counted", || server.metric("limited_total", "events") >= 100.0);
    assert!(server.daemon.log().contains(r#"cluster="quiet""#));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn large_objects_fit_in_128_mib_and_their_pods_still_get_their_keys() {
    let plane = Plane::unshared(Schemas::Small, &[]);
    plane.create(&namespace("noisy"));
    let mut server = plane.webhook(&[]);
    let clusters =
        in_parallel(600, 4, |number| plane.create(&bulky(cluster(&format!("c{number}"))).namespace("noisy")));
    let has_its_key = |pod: Value| pod.annotation_at(BULK).is_some_and(|value| value.len() == 250_000);
    in_parallel(300, 4, |number| assert!(has_its_key(plane.create(&worker(&clusters[number * 2])))));
    let quiet = plane.create(&cluster("quiet").annotation("owner", &"x".repeat(20_000)));

    for life in ["first", "second"] {
        until_eq("the pods", || server.metric("cache_objects", r#"resource="pods""#), 300.0);
        let late_gang = plane.create(&bulky(gang(life)).namespace("noisy"));
        assert_eq!(plane.await_stored(&group_of(&late_gang))["spec"]["minMember"], json!(3));
        assert!(clusters.iter().step_by(50).all(|cluster| has_its_key(plane.dry_run(&worker(cluster)).ok())));
        assert!(plane.dry_run(&worker(&quiet)).ok().annotation_at("owner").is_some());

        let peak = server.daemon.memory_mib("VmHWM");
        assert!(peak <= 128.0, "{peak} MiB in its {life} life");
        assert!(server.metric("limited_total", "cache") > 0.0);
        let log = server.daemon.log();
        assert!(
            log.contains(r#"share namespace="noisy" what="cache""#) && !log.contains(r#"share namespace="default""#)
        );
        if life == "first" {
            server.daemon.kill();
            server = plane.serve(&plane.url, &[]);
        }
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn replies_that_are_never_read_use_up_only_their_own_namespaces_memory() {
    let plane = Plane::start();
    plane.create(&namespace("noisy"));
    let server = plane.webhook(&[]);
    let [noisy, quiet] = ["noisy", "default"].map(|name| worker(&plane.create(&bulky(cluster("c")).namespace(name))));
    let body = review_of(&noisy).to_string();
    let head =
        format!("POST /mutate HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n", body.len());
    let dialer = Dialer::new(&plane.folder().join("ca.crt"));
    let ask_and_never_read = |_| {
        let mut stream = dialer.dial(&server.address).unwrap();
        stream.write_all(format!("{head}{body}").repeat(3).as_bytes()).unwrap();
        stream
    };
    let held = in_parallel(200, 4, ask_and_never_read);
    until("the share to be full", || server.metric("limited_total", "requests") > 0.0);

    let over_share = ["the namespace noisy is over its share"];
    until("a pod to be refused", || plane.dry_run(&noisy).code != 201);
    plane.dry_run(&noisy).assert_refused(&over_share);
    plane.dry_run(&bulky(quiet)).ok();
    // The API server would let an update through if its check merely failed.
    let update = json!({}).annotation(BULK, &"y".repeat(250_000));
    plane.rehearse_patch(&cluster("c").namespace("noisy"), update).assert_refused(&over_share);

    drop(held);
    until("a retry to succeed", || plane.dry_run(&noisy).code == 201);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_long_sync_in_one_namespace_does_not_hold_up_another() {
    let plane = Plane::start();
    plane.create(&namespace("noisy"));
    plane.install(&["sync.enabled=true"]);
    let server = plane.serve(&plane.url, &[]);
    plane.enact(&policy("synced", json!({"sync": true})));
    let [noisy, quiet] = ["noisy", "default"].map(|name| plane.create(&cluster("c").namespace(name)));
    in_parallel(600, 4, |_| drop(plane.create(&worker(&noisy))));
    let pod = plane.create(&worker(&quiet));

    plane.patch(&noisy, json!({}).annotation("owner", "ml")).ok();
    until("the long sync to begin", || server.metric("synced_pods_total", "patched") > 0.0);
    plane.patch(&quiet, json!({}).annotation("owner", "ml")).ok();
    until("the quiet pod", || plane.get(&pod).annotation_at("owner").is_some());
    assert!(server.metric("synced_pods_total", "patched") < 600.0);
}
