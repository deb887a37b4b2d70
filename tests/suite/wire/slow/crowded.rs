//! One namespace has more objects than the caches keep. Its oldest are left out, and its workloads must not notice.

use super::gang_life::start_gang;
use crate::prelude::*;
use crate::states::pod_status;
use crate::testbed::schedulers::Scheduler::Volcano;
use crate::testbed::take_turn_at_load;
use crate::wire::gangs::{await_event, scale};

/// Long names fill the share sooner. These are listed last, so they push out the objects that a test made before.
fn long_name(number: usize) -> String {
    format!("z{number:0249}")
}

fn min_member(plane: &Plane, cluster: &Value) -> Value {
    plane.await_stored(&group_of(cluster))["spec"]["minMember"].clone()
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn beside_very_many_objects_old_and_new_workloads_get_their_keys_groups_and_events() {
    let _turn = take_turn_at_load();
    let mut plane = Plane::unshared(Schemas::Small, &[]);
    plane.create(&namespace("noisy"));
    let old_job = plane.create(&ray_job("old").namespace("noisy").annotation("owner", "ann"));
    let old = plane.create(&gang("old").owned_by(&old_job));
    let idle_job = plane.create(&ray_job("idle").namespace("noisy"));
    let idle = plane.create(&cluster("idle").owned_by(&idle_job));
    let finished = json!({"status": {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}});
    let job = |number| object("ray.io/v1", "RayJob", &long_name(number)).merged(finished.clone());
    let suspended = |number| object("ray.io/v1", "RayCluster", &long_name(number)).spec(json!({"suspend": true}));
    let crowd = (0..18_000).map(job).chain((0..18_000).map(suspended));
    plane.processes().store_unchecked(crowd.map(|object| object.namespace("noisy")));
    let server = plane.webhook(&[]);
    let kept = ["rayjobs", "rayclusters"].map(|resource| server.metric("cache_objects", resource));
    assert!(kept.iter().all(|kept| (2_000.0..18_000.0).contains(kept)), "{kept:?}");
    assert!(server.metric("limited_total", "objects") > 0.0);
    assert!(server.daemon.log().contains(r#"share namespace="noisy" what="objects""#));

    let new = plane.create(&gang("new").owned_by(&plane.create(&ray_job("new").namespace("noisy"))));
    for cluster in [new, plane.create(&gang("quiet"))] {
        plane.create(&head(&cluster));
        assert_eq!(min_member(&plane, &cluster), json!(3));
    }

    let pod = plane.create(&head(&old));
    assert_eq!((pod.annotation_at("owner"), pod.annotation_at(GROUP_NAME)), (Some("ann"), Some(group_of(&old).name())));
    assert_eq!(min_member(&plane, &old), json!(3));

    let gone = "podgroup-00000000-0000-4000-8000-000000000000";
    let restored = plane.dry_run(&worker(&old).on_volcano().annotation(GROUP_NAME, gone)).ok();
    assert_eq!(restored.annotation_at(GROUP_NAME), Some(group_of(&old).name()));

    // A change brings the cluster back. Its job is still left out when the head dies.
    scale(&plane, &old, 3);
    until_eq("the group to grow", || min_member(&plane, &old), json!(4));
    let killed = json!({"state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}});
    plane.set_status(&pod, pod_status("Failed", killed.clone()));
    plane.delete(&pod);
    await_event(&plane, &old_job, "PodDied", "[out_of_memory] ");

    // This cluster is left out too, so memory doesn't say whose it is.
    let pod = plane.create(&head(&idle));
    plane.set_status(&pod, pod_status("Failed", killed));
    plane.delete(&pod);
    await_event(&plane, &idle_job, "PodDied", "[out_of_memory] ");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_gang_whose_running_pods_are_left_out_is_still_counted_whole() {
    let _turn = take_turn_at_load();
    let mut plane = Plane::unshared(Schemas::Small, &[]);
    plane.create(&namespace("noisy"));
    let mut server = plane.webhook(&[]);
    let [old, ending] = ["old", "ending"].map(|name| plane.create(&gang(name).namespace("noisy")));
    [&old, &ending].into_iter().for_each(|cluster| drop(start_gang(&plane, Volcano, cluster, 2)));

    server.daemon.kill();

    let other = cluster("other").namespace("noisy").merged(json!({"metadata": {"uid": "u"}}));
    let heavy = placed(worker(&other)).annotation("volcano.sh/revocable-zone", &"x".repeat(1000));
    let crowd = (0..36_000).map(|number| heavy.clone().merged(json!({"metadata": {"name": long_name(number)}})));
    plane.processes().store_unchecked(crowd);
    let server = plane.serve(&plane.url, &[]);
    let kept = || server.metric("cache_objects", r#"resource="pods""#);
    until("the pods to be listed", || kept() > 0.0);
    assert!((20_000.0..36_000.0).contains(&kept()), "{}", kept());

    // Only a gang that runs whole raises its floor.
    for (cluster, replicas) in [(&ending, 4), (&old, 3)] {
        scale(&plane, cluster, replicas);
        plane.create(&placed(worker(cluster)));
    }
    until_eq("the floors", || [&old, &ending].map(|cluster| min_member(&plane, cluster)), [json!(4), json!(3)]);
}
