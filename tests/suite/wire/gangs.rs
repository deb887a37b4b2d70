use std::{thread, time::Duration};

use crate::prelude::*;

pub fn await_members(plane: &Plane, cluster: &Value, members: Option<u64>) {
    until_eq("the group's size", || plane.get(&group_of(cluster))["spec"]["minMember"].as_u64(), members);
}

pub fn await_queue(plane: &Plane, cluster: &Value, queue: Option<&str>) {
    until_eq("the group's queue", || plane.get(&group_of(cluster))["spec"]["queue"].take(), json!(queue));
}

pub fn scale(plane: &Plane, cluster: &Value, replicas: u32) {
    plane.patch(cluster, json!({"spec": cluster_spec(&[("a", replicas)])})).ok();
}

pub fn await_event(plane: &Plane, cluster: &Value, reason: &str, words: &str) {
    until(words, || {
        plane
            .list(&object("v1", "Event", "").namespace(cluster["metadata"]["namespace"].as_str().unwrap_or("default")))
            .iter()
            .any(|event| {
                event["involvedObject"]["uid"] == cluster["metadata"]["uid"]
                    && event["reason"] == reason
                    && event["message"].as_str().unwrap().contains(words)
            })
    });
}

pub fn is_group_write(request: &str) -> bool {
    request.contains("/podgroups") && !request.starts_with("GET") && !request.contains("dryRun")
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_group_follows_its_cluster_from_first_pod_to_deletion() {
    let plane = Plane::start();
    let (server, proxy) = plane.proxied_webhook(&[]);
    plane.create(&queue("research"));
    let labels = json!({
        "volcano.sh/queue-name": "research", "ray.io/priority-class-name": "high",
        "volcano.sh/network-topology-mode": "soft", "volcano.sh/network-topology-highest-tier-allowed": "2",
    });
    let cluster = plane.create(
        &gang("c").annotation("a", "1").annotation("helm.sh/hook", "x").merged(json!({"metadata": {"labels": labels}})),
    );
    let group = group_of(&cluster);

    let rehearsed = plane.dry_run(&head(&cluster)).ok();
    let pod = plane.create(&head(&cluster));
    assert_eq!(
        (&rehearsed["metadata"]["annotations"], &rehearsed["spec"]),
        (&pod["metadata"]["annotations"], &pod["spec"])
    );
    let made = plane.await_stored(&group);
    let spec = json!({
        "minMember": 3, "minResources": {"cpu": "3", "memory": "3Gi"}, "queue": "research",
        "minTaskMember": {"headgroup": 1, "a": 2},
        "priorityClassName": "high", "networkTopology": {"mode": "soft", "highestTierAllowed": 2},
    });
    assert_eq!(
        (&made["spec"], &made["metadata"]["annotations"]),
        (&spec, &json!({"a": "1", "raystamp.io/start": "pending:3"}))
    );
    assert_eq!(made["metadata"]["labels"], json!({"ray.io/cluster": "c", "app.kubernetes.io/managed-by": "raystamp"}));
    assert_eq!(made["metadata"]["ownerReferences"], pod["metadata"]["ownerReferences"]);
    await_event(&plane, &cluster, "PodGroupCreated", "minMember 3");

    scale(&plane, &cluster, 5);
    await_event(&plane, &cluster, "PodGroupResized", "minMember 6");
    let outsider = plane.create(&worker(&cluster).spec(json!({"schedulerName": "other"})));
    until_eq(
        "the outsider to be discounted",
        || plane.get(&group)["spec"]["minResources"].clone(),
        json!({"cpu": "5", "memory": "5Gi"}),
    );
    plane.delete(&outsider);
    await_members(&plane, &cluster, Some(6));

    // Volcano respells quantities, which is no change.
    proxy.take(is_group_write);
    plane.patch(&group, json!({"spec": {"minResources": {"cpu": "6000m"}}})).ok();
    thread::sleep(Duration::from_secs(1));
    assert_eq!(proxy.take(is_group_write), [""; 0]);

    plane.delete(&group);
    await_members(&plane, &cluster, Some(6));
    for (suspend, members) in [(true, None), (false, Some(6))] {
        plane.patch(&cluster, json!({"spec": {"suspend": suspend}})).ok();
        await_members(&plane, &cluster, members);
    }
    plane.delete(&cluster);
    await_members(&plane, &cluster, None);
    until_eq("the metric", || server.metric("pod_group_writes_total", "released"), 2.0);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn an_empty_group_is_released_and_comes_back_for_a_pod_that_raced_the_release() {
    let plane = Plane::start();
    let server = plane.webhook(&["--pod-group-idle=1s"]);
    let cluster = plane.create(&gang("c"));
    let kept = plane.create(&gang("kept"));
    plane.create(&plain_pod().owned_by(&kept));
    // Admitted, but slow to be stored.
    let admitted = server.mutate(&head(&cluster));
    let lost = plane.create(&worker(&cluster));
    await_members(&plane, &cluster, Some(3));
    plane.delete(&lost);
    await_event(&plane, &cluster, "PodGroupReleased", "no member");
    assert_eq!(plane.get(&group_of(&cluster)), Value::Null);
    plane.create(&admitted);
    await_members(&plane, &cluster, Some(3));
    assert_eq!(
        server.metric("pod_group_writes_total", "released"),
        1.0,
        "a member with only an owner reference went unseen"
    );
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn volcanos_own_group_is_adopted_and_no_one_elses_is_written() {
    let plane = Plane::start();
    let [kuberays, managed, volcanos] = ["kuberays", "managed", "volcanos"].map(|name| plane.create(&gang(name)));
    let theirs = [
        (&kuberays, plane.create(&pod_group("ray-kuberays-pg").owned_by(&kuberays))),
        (&managed, plane.create(&group_of(&managed).owned_by(&managed).label("app.kubernetes.io/managed-by", "other"))),
    ];
    plane.create(&group_of(&volcanos).owned_by(&volcanos).spec(json!({"minResources": {"pods": "1"}})));
    let _server = plane.webhook(&["--pod-group-idle=1s"]);
    for (cluster, group) in &theirs {
        let pod = plane.create(&head(cluster));
        assert_eq!(pod.annotation_at(GROUP_NAME), Some(group.name()));
        scale(&plane, cluster, 7);
        plane.delete(&pod);
    }

    let pod = plane.create(&head(&volcanos));
    await_members(&plane, &volcanos, Some(3));
    assert_eq!(plane.get(&group_of(&volcanos))["spec"]["minResources"], json!({"cpu": "3", "memory": "3Gi"}));
    plane.delete(&pod);
    // By now the controller has had its chance at the others too.
    await_members(&plane, &volcanos, None);
    for (_, group) in theirs {
        assert_eq!(plane.get(&group), group);
    }
    assert_eq!(plane.get(&group_of(&kuberays)), Value::Null);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_gang_does_not_wait_for_pods_from_before_raystamp() {
    let plane = Plane::start();
    let cluster = plane.create(&gang("c").annotation("kept", "1").annotation("secret", "1"));
    for earlier in [head(&cluster), worker(&cluster)] {
        plane.create(&earlier);
    }
    plane.install(&[]);
    // The group is the cluster's, so it takes its queue from a policy that selects any of the cluster's pods.
    plane.create(&queue("q"));
    plane.create(&policy("gpus", json!({"groups": ["gpu-*"], "volcano": {"queue": "q"}})));
    plane.create(&policy("hide", json!({"annotations": {"exclude": ["secret"]}})));
    let _server = plane.serve(&plane.url, &["--parent-by-label=false"]);
    plane.create(&worker(&cluster));
    await_members(&plane, &cluster, Some(1));
    let group = plane.get(&group_of(&cluster));
    assert_eq!(
        (&group["spec"]["queue"], &group["metadata"]["annotations"]),
        (&json!("q"), &json!({"kept": "1", "raystamp.io/start": "pending:1"}))
    );
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
    fn a_burst_through_two_replicas_makes_one_group_that_outlives_the_leader() {
        let plane = Plane::start();
        plane.install(&[]);
        let proxy = plane.proxy();
        let (mut servers, _balancer) = plane.two_replicas(&proxy.url, &[]);
        let cluster = plane.create(&gang("c").spec(cluster_spec(&[("a", 255)])));
        let group = group_of(&cluster);

        let pods = in_parallel(256, 64, |n| plane.create(&if n == 0 { head(&cluster) } else { worker(&cluster) }));
        assert!(pods.iter().all(
            |pod| pod.annotation_at(GROUP_NAME) == Some(group.name()) && pod["spec"]["schedulerName"] == "volcano"
        ));
        await_members(&plane, &cluster, Some(256));
        assert!(servers.iter().all(|server| server.metric("reviews_total", "patched") > 10.0));
        let writes = proxy.take(is_group_write);
        assert_eq!(writes.len(), 1, "{writes:?}");

        until_eq("one leader", || servers.iter().map(|server| server.metric("leader", "")).sum::<f64>(), 1.0);
        servers.iter_mut().find(|server| server.metric("leader", "") == 1.0).unwrap().daemon.kill();
        scale(&plane, &cluster, 300);
        // Admission needs no leader.
        let other = plane.create(&gang("other"));
        assert_eq!(plane.create(&head(&other)).annotation_at(GROUP_NAME), Some(group_of(&other).name()));
        await_members(&plane, &cluster, Some(301));
        await_members(&plane, &other, Some(3));
    }
}
