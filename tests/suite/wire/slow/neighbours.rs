//! One namespace is noisy, and another must not notice.

use std::io::{BufRead, BufReader, Write};

use crate::prelude::*;
use crate::testbed::http::{Dialer, Tls};
use crate::testbed::take_turn_at_load;
use crate::wire::gangs::await_event;

/// The HTTP request that asks for a pod's review.
fn posted(pod: &Value) -> String {
    let body = review_of(pod).to_string();
    format!(
        "POST /mutate?timeout=5s HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_flood_of_missing_groups_costs_another_namespace_no_pod() {
    let _turn = take_turn_at_load();
    let plane = Plane::start();
    let server = plane.webhook(&[]);
    plane.create(&namespace("noisy"));
    let noisy = plane.create(&gang("c").namespace("noisy"));
    // It has no group yet, so each of its pods needs live reads too.
    let quiet = plane.create(&gang("c").label("volcano.sh/queue-name", "missing"));
    let post = |group: String| posted(&worker(&noisy).annotation(GROUP_NAME, &group));
    // Each connection sends its reviews at once. A thread for each would take the CPU from the server.
    let dialer = Dialer::new(&plane.folder().join("ca.crt"));
    let connect = |_| {
        let mut stream = dialer.dial(&server.address).unwrap();
        // The server closes a connection that asks nothing.
        stream.write_all(posted(&worker(&noisy)).as_bytes()).unwrap();
        stream
    };
    let mut flood = in_parallel(500, 8, connect);
    let reviews = Vec::from_iter((0..500).map(|i| String::from_iter((0..20).map(|j| post(format!("none-{i}-{j}"))))));
    flood.iter_mut().zip(reviews).for_each(|(stream, reviews)| stream.write_all(reviews.as_bytes()).unwrap());

    until("the flood to use up the reads", || server.metric("live_reads_total", "podgroups") > 150.0);
    for _ in 0..5 {
        let answer = plane.dry_run(&worker(&quiet));
        assert!(!answer.warns("could not read"), "{answer:?}");
        assert_eq!(answer.ok().annotation_at(GROUP_NAME), Some(group_of(&quiet).name()));
    }
    let is_told = |stream: &mut Tls| {
        let mut lines = BufReader::new(stream).lines().take(20);
        lines.any(|line| line.unwrap().contains("the namespace noisy is over its share"))
    };
    assert!(flood.iter_mut().any(is_told));
    assert!(server.metric("limited_total", "live_reads") > 0.0);
    assert!(server.daemon.log().contains(r#"the namespace is over its share namespace="noisy""#));

    drop(flood);
    until("a retry to succeed", || plane.dry_run(&worker(&noisy).annotation(GROUP_NAME, "none")).code == 201);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_flood_of_warnings_costs_another_namespace_no_event() {
    let _turn = take_turn_at_load();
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
    let _turn = take_turn_at_load();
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
        assert!(clusters.iter().step_by(50).all(|cluster| has_its_key(plane.dry_run(&worker(cluster)).ok())));
        assert!(plane.dry_run(&worker(&quiet)).ok().annotation_at("owner").is_some());

        let assert_fits = || {
            let peak = server.daemon.memory_mib("VmHWM");
            assert!(peak <= 128.0, "{peak} MiB in its {life} life");
        };
        assert_fits();
        let late_gang = plane.create(&bulky(gang(life)).namespace("noisy"));
        let first_pod = plane.create(&head(&late_gang));
        assert_eq!(plane.await_stored(&group_of(&late_gang))["spec"]["minMember"], json!(3));
        plane.delete(&first_pod);
        assert_fits();
        if life == "first" {
            server.daemon.kill();
            server = plane.serve(&plane.url, &[]);
        }
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn replies_that_are_never_read_use_up_only_their_own_namespaces_memory() {
    let _turn = take_turn_at_load();
    let plane = Plane::start();
    plane.create(&namespace("noisy"));
    let server = plane.webhook(&[]);
    let [noisy, quiet] = ["noisy", "default"].map(|name| worker(&plane.create(&bulky(cluster("c")).namespace(name))));
    let reviews = posted(&noisy).repeat(3);
    let dialer = Dialer::new(&plane.folder().join("ca.crt"));
    let ask_and_never_read = |_| {
        let mut stream = dialer.dial(&server.address).unwrap();
        stream.write_all(reviews.as_bytes()).unwrap();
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
