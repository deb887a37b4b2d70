//! One namespace is noisy, and another must not notice.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use crate::prelude::*;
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
        until("the flood to fill its share", || server.metric("live_reads_total", "podgroups") > 300.0);
        let answers = [(); 5].map(|()| plane.dry_run(&worker(&quiet)));
        is_done.store(true, Relaxed);
        for answer in answers {
            assert!(!answer.warns("could not read"), "{answer:?}");
            assert_eq!(answer.ok().annotation_at(GROUP_NAME), Some(group_of(&quiet).name()));
        }
        assert!(flood.join().unwrap().contains(&true));
    });
    assert!(server.metric("limited_total", "live_reads") > 0.0);
    assert!(server.daemon.log().contains(r#"the namespace is over its share namespace="noisy""#));
    plane.dry_run(&worker(&noisy).namespace("noisy").annotation(GROUP_NAME, "none")).ok();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_flood_of_warnings_costs_another_namespace_no_event() {
    let plane = Plane::start();
    plane.create(&namespace("noisy"));
    let mistyped = |name: &str| gang(name).label("volcano.sh/queue-name", "typo");
    in_parallel(1100, 8, |number| drop(plane.create(&mistyped(&format!("c{number}")).namespace("noisy"))));
    let server = plane.webhook(&[]);
    until("every gang to have failed", || server.metric("pod_group_failures_total", "queue") >= 1100.0);
    let quiet = plane.create(&mistyped("quiet"));
    await_event(&plane, &quiet, "PodGroupFailed", "the queue typo does not exist");
    until("the others to be counted", || server.metric("limited_total", "events") >= 100.0);
    assert!(server.daemon.log().contains(r#"cluster="quiet""#));
}
