//! A running cluster's new pods join its gang, whatever a label or KubeRay's flag says by now.

use super::gang_life::{await_minimums, from_backup, remove, start_gang, with_both_schedulers};
use crate::prelude::*;
use crate::testbed::schedulers::Scheduler::{self, Kai, Volcano};

fn gang_of(pod: &Value) -> Value {
    json!([pod["spec"]["schedulerName"], Scheduler::BOTH.map(|scheduler| pod.annotation_at(scheduler.group_key()))])
}

/// As KubeRay makes it with `--batch-scheduler`.
fn with_flag(pod: Value, flag: Scheduler) -> Value {
    let group = format!("ray-{}-pg", pod.label_at("ray.io/cluster").unwrap());
    let pod = pod.spec(json!({"schedulerName": flag.name()}));
    if flag == Volcano { pod.annotation(GROUP_NAME, &group).annotation(TASK_SPEC, "a") } else { pod }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_new_pod_joins_our_running_gang_whatever_the_flag_and_the_label_say() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    for (scheduler, other) in [(Volcano, Kai), (Kai, Volcano)] {
        let cluster = plane.create(&scheduler.gang(scheduler.field()));
        let ours = gang_of(&start_gang(&plane, scheduler, &cluster, 2)[0]);
        plane.create(&pod_group(&format!("ray-{}-pg", cluster.name())).owned_by(&cluster));
        for label in [json!(scheduler.name()), json!(other.name()), Value::Null] {
            plane.patch(&cluster, json!({"metadata": {"labels": {"ray.io/scheduler-name": label}}})).ok();
            for pod in [worker(&cluster), with_flag(worker(&cluster), Volcano), with_flag(worker(&cluster), Kai)] {
                until_eq("the gang", || gang_of(&plane.dry_run(&pod).ok()), ours.clone());
            }
        }
        // So does a worker group that is added now, before the leader has seen it.
        assert_eq!(gang_of(&plane.dry_run(&node(&cluster, "worker", "late")).ok()), ours);
        // A policy still moves the cluster.
        let moving = policy("moving", json!({other.field(): {"schedule": "Always"}}));
        plane.enact(&moving);
        assert_eq!(plane.dry_run(&worker(&cluster)).ok()["spec"]["schedulerName"], other.name());
        plane.delete(&moving);
        until_eq("the policy to go", || gang_of(&plane.dry_run(&worker(&cluster)).ok()), ours);
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_worker_group_that_a_policy_leaves_out_of_a_running_gang_stays_out() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    plane.enact(&policy("some", json!({"groups": ["headgroup", "a"], "volcano": {"schedule": "Always"}})));
    let cluster = plane.create(&cluster("c").spec(cluster_spec(&[("a", 2), ("b", 1)])));
    start_gang(&plane, Volcano, &cluster, 2);
    assert_eq!(plane.dry_run(&node(&cluster, "worker", "b")).ok()["spec"]["schedulerName"], "default-scheduler");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_gang_that_has_lost_its_label_keeps_a_policys_limits_and_takes_no_group_from_another_scheduler() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    plane.enact(&policy("classes", json!({"volcano": {"priorityClasses": ["low"]}})));
    let on_kai = json!({"schedulerName": Kai.name()});
    let mut spec = cluster_spec(&[("a", 2), ("b", 1)]);
    spec["workerGroupSpecs"][1]["template"] = template().spec(on_kai.clone());
    let cluster = plane.create(&gang("c").spec(spec.clone()));
    start_gang(&plane, Volcano, &cluster, 2);
    plane.patch(&cluster, json!({"metadata": {"labels": {"ray.io/scheduler-name": null}}})).ok();
    assert_eq!(plane.dry_run(&node(&cluster, "worker", "b").spec(on_kai)).ok()["spec"]["schedulerName"], Kai.name());

    let high = template().spec(json!({"priorityClassName": "high"}));
    let late = spec["workerGroupSpecs"][0].clone().merged(json!({"groupName": "late", "template": high}));
    spec["workerGroupSpecs"].as_array_mut().unwrap().push(late);
    plane.patch(&cluster, json!({"spec": spec})).assert_refused(&["RayPodPolicy classes", "worker late"]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_cluster_with_no_label_keeps_a_policys_limits_while_its_pods_are_in_kuberays_group() {
    let plane = with_both_schedulers();
    let (_server, proxy) = plane.proxied_webhook(&[]);
    plane.enact(&policy("classes", json!({"volcano": {"priorityClasses": ["low"]}})));
    let mut spec = cluster_spec(&[("a", 1), ("b", 1), ("c", 1)]);
    let cluster = plane.create(&cluster("c").spec(spec.clone()));
    let group = plane.create(&pod_group("ray-c-pg").owned_by(&cluster));
    let pod = plane.create(&with_flag(worker(&cluster), Volcano));
    until_eq("the gang", || gang_of(&plane.dry_run(&worker(&cluster)).ok()), gang_of(&pod));
    let lists = || proxy.take(|request| request.contains("/pods?") && request.contains("ray.io%2Fcluster%3Dc")).len();
    lists();
    spec["workerGroupSpecs"][0]["replicas"] = 2.into();
    plane.patch(&cluster, json!({"spec": spec})).ok();
    assert_eq!(lists(), 1, "for the warnings of all four templates");

    proxy.inject(|request| request.contains("ray.io%2Fcluster%3Dc"), Fault::Status(500));
    spec["workerGroupSpecs"][0]["replicas"] = 1.into();
    assert_eq!(plane.patch(&cluster, json!({"spec": spec})).warnings, [""; 0]);
    proxy.lift();
    lists();

    for group in [1, 2] {
        spec["workerGroupSpecs"][group]["template"] = template().spec(json!({"priorityClassName": "high"}));
    }
    let edit = || plane.patch(&cluster, json!({"spec": spec}));
    edit().assert_refused(&["RayPodPolicy classes", "worker c"]);
    assert_eq!(lists(), 1);

    // KubeRay leaves its group behind when its flag is turned off.
    remove(&plane, &pod);
    edit().ok();
    assert!(plane.get(&group).is_object());
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_new_pod_joins_kuberays_gang_while_the_cluster_runs_in_it_and_volcanos_group_follows_a_scale_down() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    for scheduler in Scheduler::BOTH {
        let cluster = plane.create(&cluster(scheduler.field()));
        let name = match scheduler {
            Volcano => "ray-volcano-pg".to_owned(),
            Kai => format!("pg-kai-{}", cluster["metadata"]["uid"].as_str().unwrap()),
        };
        let group = scheduler.group_of(&cluster).merged(json!({"metadata": {"name": name}, "spec": {"minMember": 3}}));
        plane.create(&group.clone().owned_by(&cluster));
        let new_pod = || plane.dry_run(&worker(&cluster)).ok();
        let member = |pod: Value| placed(with_flag(pod, scheduler)).annotation(scheduler.group_key(), &name);
        let pods = [head(&cluster), worker(&cluster)].map(|pod| plane.create(&member(pod)));
        until_eq("the scheduler", || new_pod()["spec"]["schedulerName"].take(), scheduler.name());
        // On KAI, the grouper gives it the name.
        assert_eq!(new_pod().annotation_at(scheduler.group_key()), (scheduler == Volcano).then_some(&*name));
        if scheduler == Volcano {
            crate::wire::gangs::scale(&plane, &cluster, 1);
            until_eq("the size", || plane.get(&group)["spec"]["minMember"].take(), 2);
        }
        pods.iter().for_each(|pod| remove(&plane, pod));
        assert_eq!(new_pod()["spec"]["schedulerName"], "default-scheduler");
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_running_cluster_that_is_restored_into_another_namespace_gets_a_group_of_its_own_there() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    ["pods-first", "cluster-first"].iter().for_each(|name| drop(plane.create(&namespace(name))));
    for scheduler in Scheduler::BOTH {
        let original = plane.create(&scheduler.gang(scheduler.field()));
        let pods = start_gang(&plane, scheduler, &original, 2);
        let restore = |object: &Value, into: &str| plane.create(&from_backup(object).namespace(into));
        let early: Vec<Value> = pods.iter().map(|pod| restore(pod, "pods-first")).collect();
        restore(&original, "pods-first");
        restore(&original, "cluster-first");
        let late: Vec<Value> = pods.iter().map(|pod| restore(pod, "cluster-first")).collect();
        for pod in [&early[0], &late[0]] {
            // KAI would take two groups of one name for one gang.
            assert_ne!(gang_of(pod), gang_of(&pods[0]));
            let uid = pod.annotation_at(scheduler.group_key()).unwrap().strip_prefix("podgroup-");
            let named = json!({"metadata": {"uid": uid, "namespace": pod["metadata"]["namespace"]}});
            await_minimums(&plane, scheduler, &named, json!({"headgroup": 1, "a": 2}));
        }
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_submitter_does_not_wait_alone_in_a_group_that_kuberay_made_after_its_cluster() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    let ray_job = plane.create(&ray_job("j"));
    let group = plane.create(&pod_group("ray-j-pg").owned_by(&ray_job));
    let submitter = pod_of(&plane.create(&job("j").owned_by(&ray_job))).on_volcano().annotation(GROUP_NAME, "ray-j-pg");
    for (phase, expected) in
        [("Inqueue", json!(["default-scheduler", [null, null]])), ("Running", json!(["volcano", ["ray-j-pg", null]]))]
    {
        plane.patch(&group, json!({"status": {"phase": phase}})).ok();
        until_eq("its gang", || gang_of(&plane.dry_run(&submitter).ok()), expected);
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_pod_is_refused_and_does_not_miss_its_gang_while_groups_cannot_be_read() {
    let plane = Plane::start();
    let (server, proxy) = plane.proxied_webhook(&[]);
    let cluster = plane.create(&gang("c"));
    start_gang(&plane, Volcano, &cluster, 2);
    plane.patch(&cluster, json!({"metadata": {"labels": {"ray.io/scheduler-name": null}}})).ok();
    proxy.inject(|request| request.contains("volcano.sh") && request.contains("/podgroups"), Fault::Status(500));
    until_eq("the watch to break", || server.metric("cache_trusted", "podgroups.scheduling.volcano.sh"), 0.0);
    for pod in [worker(&cluster), with_flag(worker(&cluster), Volcano)] {
        plane.dry_run(&pod).assert_refused(&["could not read its PodGroup"]);
    }
}
