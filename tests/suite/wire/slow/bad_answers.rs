//! Answers that say a thing is gone when it is not, and writers that don't let go.

use std::{thread, time::Duration};

use crate::{prelude::*, wire::gangs::await_event};

/// Answers the requests that it `picks` with `fault`, beside a running gang and a policy that syncs.
fn assert_harmless(resource: &str, picks: fn(&str) -> bool, fault: Fault) {
    let plane = Plane::start();
    plane.install(&["sync.enabled=true"]);
    let proxy = plane.proxy();
    let server = plane.serve(&proxy.url, &[]);
    let rules = json!({"exclude": ["secret"], "require": ["owner"]});
    plane.enact(&policy("p", json!({"sync": true, "annotations": rules})));
    let parent = plane.create(&ray_job("j").annotation("owner", "ml").annotation("secret", "1"));
    let child = plane.create(&gang("c").owned_by(&parent));
    let running = plane.create(&placed(head(&child)));
    let uid = plane.await_stored(&group_of(&child))["metadata"]["uid"].take();
    assert!(uid.is_string() && running.annotation_at("owner").is_some());
    let assert_untouched = || {
        assert_eq!(plane.get(&group_of(&child))["metadata"]["uid"], uid, "the group");
        assert_eq!(plane.get(&running)["metadata"], running["metadata"], "the running pod");
    };

    let trusted = || server.metric("cache_trusted", resource);
    proxy.inject(picks, fault);
    // The controllers have time to do harm.
    thread::sleep(Duration::from_secs(10));
    assert_untouched();
    plane.try_create(&ray_job("unowned")).assert_refused(&["requires the annotation owner"]);
    plane.patch(&parent, json!({"metadata": {"annotations": {"owner": null}}})).assert_refused(&["requires"]);
    until_eq("the cache to be doubted", trusted, 0.0);
    plane.try_create(&worker(&child)).assert_refused(&["could not read", "not confirmed"]);
    assert_eq!((server.metric("missed_pods_total", "read_failed"), trusted()), (1.0, 0.0));
    proxy.lift();
    until_eq("the cache to be trusted", trusted, 1.0);
    assert_untouched();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_plain_404_for_clusters_deletes_no_group() {
    assert_harmless("rayclusters.ray.io", |request| request.contains("/rayclusters"), Fault::PlainNotFound);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_plain_404_for_jobs_takes_no_key_off_a_pod() {
    let picks = |request: &str| request.contains("/apis/ray.io/v1 ") || request.contains("/rayjobs");
    assert_harmless("rayjobs.ray.io", picks, Fault::PlainNotFound);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_plain_404_for_policies_turns_no_rule_off() {
    assert_harmless("raypodpolicies.raystamp.io", |request| request.contains("/raypodpolicies"), Fault::PlainNotFound);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn an_empty_list_of_policies_turns_no_rule_off() {
    let picks = |request: &str| request.contains("/raypodpolicies?") && !request.contains("fieldSelector");
    assert_harmless("raypodpolicies.raystamp.io", picks, Fault::EmptyList);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_follower_never_lists_parents_and_a_broken_watch_leaves_none_stale() {
    let plane = Plane::start();
    let leader = plane.webhook(&[]);
    until_eq("a leader", || leader.metric("leader", ""), 1.0);
    let proxy = plane.proxy();
    let server = plane.replica(&proxy.url, &[]);
    let trusted = || server.metric("cache_trusted", "rayjobs.ray.io");
    let parent = plane.create(&ray_job("j").annotation("a", "old"));
    let pod = worker(&plane.create(&cluster("c").owned_by(&parent)));
    assert_eq!(server.mutate(&pod).annotation_at("a"), Some("old"));
    proxy.inject(|request| request.contains("/rayjobs"), Fault::Cut);
    until_eq("the watch to break", trusted, 0.0);
    plane.patch(&parent, json!({}).annotation("a", "new")).ok();
    proxy.lift();
    until_eq("the watch", trusted, 1.0);
    assert_eq!(server.mutate(&pod).annotation_at("a"), Some("new"));
    // A page of one only asks for the present version.
    let is_list = |request: &str| request.contains("limit=") && !request.contains("limit=1 ");
    assert_eq!(
        proxy.count(|request| is_list(request) && (request.contains("/ray.io/") || request.contains("/jobs"))),
        0
    );
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn sync_backs_off_from_a_rival_and_keeps_its_lease_while_its_writes_hang() {
    let plane = Plane::start();
    plane.install(&["sync.enabled=true"]);
    let proxy = plane.proxy();
    let server = plane.serve(&proxy.url, &[]);
    plane.enact(&policy("p", json!({"sync": true, "labels": {"set": {"team": "ml"}}})));
    let cluster = plane.create(&cluster("c"));
    let [pod, other] = [(); 2].map(|()| plane.create(&worker(&cluster)));
    for _ in 0..3 {
        plane.patch(&pod, json!({}).label("team", "rival")).ok();
        until("sync to put it back", || plane.get(&pod).label_at("team") == Some("ml"));
    }
    plane.patch(&pod, json!({}).label("team", "rival")).ok();
    until("the event", || plane.kubectl(&["get", "events"]).stdout.contains("keeps changing team"));

    proxy.inject(|request| request.starts_with("PATCH") && request.contains("/pods/"), Fault::Silence);
    plane.patch(&other, json!({}).label("team", "rival")).ok();
    thread::sleep(Duration::from_secs(10));
    proxy.lift();
    until("the held write", || plane.get(&other).label_at("team") == Some("ml"));
    assert_eq!(
        (plane.get(&pod).label_at("team"), server.metric("synced_pods_total", "contested")),
        (Some("rival"), 1.0)
    );
    assert!(!server.daemon.log().contains("lost the Lease"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_group_that_a_finalizer_holds_is_not_written_and_is_made_again_once_it_has_gone() {
    let plane = Plane::start();
    let (_server, proxy) = plane.proxied_webhook(&[]);
    let cluster = plane.create(&gang("c"));
    plane.create(&head(&cluster));
    let group = plane.await_stored(&group_of(&cluster));
    let held = plane.patch(&group, json!({"metadata": {"finalizers": ["example.com/hold"]}})).ok();
    plane.delete(&group);
    await_event(&plane, &cluster, "PodGroupFailed", "still being deleted");
    proxy.take(|_| false);
    plane.patch(&cluster, json!({"spec": cluster_spec(&[("a", 5)])})).ok();
    assert_eq!(plane.create(&worker(&cluster)).annotation_at(GROUP_NAME), Some(group.name()));
    thread::sleep(Duration::from_secs(2));
    assert_eq!(proxy.take(|request| request.contains("/podgroups") && !request.starts_with("GET")), [""; 0]);
    plane.patch(&group, json!({"metadata": {"finalizers": null}})).ok();
    until_eq("the new group", || plane.get(&group)["spec"]["minMember"].clone(), 6);
    assert_ne!(plane.get(&group)["metadata"]["uid"], held["metadata"]["uid"]);
}
