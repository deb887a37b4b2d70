//! A group's minimums, as its cluster and its pods change.

use std::{thread, time::Duration};

use crate::testbed::schedulers::Scheduler::Volcano;
use crate::wire::gangs::{await_members, await_queue, is_group_write, scale};
use crate::{prelude::*, testbed::api::crd};

fn await_tasks(plane: &Plane, cluster: &Value, tasks: Value) {
    until_eq("the tasks", || Volcano.minimums(&plane.get(&group_of(cluster))), tasks);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn each_tasks_minimum_follows_scaling_suspension_and_removal() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let cluster = plane.create(&gang("c").spec(cluster_spec(&[("a", 1), ("b", 2), ("c", 3)])));
    [head(&cluster), worker(&cluster)].iter().for_each(|pod| drop(plane.create(pod)));
    await_tasks(&plane, &cluster, json!({"headgroup": 1, "a": 1, "b": 2, "c": 3}));
    let mut spec = cluster_spec(&[("a", 4), ("b", 2)]);
    spec["workerGroupSpecs"][1]["suspend"] = true.into();
    plane.patch(&cluster, json!({"spec": spec})).ok();
    await_tasks(&plane, &cluster, json!({"headgroup": 1, "a": 4}));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_running_group_of_volcanos_keeps_its_size_and_a_jobs_group_is_not_joined() {
    let plane = Plane::start();
    let running = plane.create(&cluster("running"));
    let volcanos = plane.create(&group_of(&running).owned_by(&running));
    plane.create(&placed(worker(&running)).on_volcano().annotation(GROUP_NAME, volcanos.name()));
    let _server = plane.webhook(&[]);
    assert_eq!(plane.create(&head(&running).on_volcano()).annotation_at(GROUP_NAME), Some(volcanos.name()));

    let jobs = plane.create(&pod_group("ray-twin-pg").owned_by(&plane.create(&ray_job("twin"))));
    let twin = plane.create(&gang("twin"));
    assert_eq!(plane.create(&head(&twin)).annotation_at(GROUP_NAME), Some(group_of(&twin).name()));

    // One that hasn't started is taken over, and in the queue where it belongs.
    plane.create(&queue("q"));
    let waiting = plane.create(&cluster("waiting").label("volcano.sh/queue-name", "q"));
    plane.create(&group_of(&waiting).owned_by(&waiting));
    plane.create(&head(&waiting).on_volcano());
    await_queue(&plane, &waiting, Some("q"));
    scale(&plane, &waiting, 5);
    await_members(&plane, &waiting, Some(6));
    assert_eq!([plane.get(&volcanos), plane.get(&jobs)], [volcanos, jobs]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_crd_that_drops_fields_causes_no_write_loop() {
    let plane = Plane::bare();
    let mut old = crd("scheduling.volcano.sh/v1beta1", "PodGroup", Schemas::Small);
    let any = json!({"x-kubernetes-preserve-unknown-fields": true});
    let known = json!({"minMember": any, "minResources": any, "queue": any});
    old["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": known}}});
    plane.create(&old);
    plane.install_crds(&[("ray.io/v1", "RayCluster")]);
    plane.await_kind("scheduling.volcano.sh/v1beta1", "PodGroup");
    let (server, proxy) = plane.proxied_webhook(&[]);
    let mut slices = gang("c").label("volcano.sh/network-topology-mode", "hard");
    slices["spec"]["workerGroupSpecs"][0]["numOfHosts"] = 4.into();
    let cluster = plane.create(&slices);
    for round in 0..8 {
        plane.create(&worker(&cluster).label("ray.io/worker-group-replica-name", &format!("r{}", round / 4)));
        thread::sleep(Duration::from_millis(400));
    }
    let spec = plane.get(&group_of(&cluster))["spec"].take();
    assert_eq!((&spec["minMember"], spec.get("subGroupPolicy")), (&json!(9), None));
    let writes = proxy.take(is_group_write);
    assert!(writes.len() <= 2 && server.metric("pod_group_writes_total", "") == 1.0, "{writes:?}");
}
