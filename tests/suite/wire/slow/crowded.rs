//! One namespace has more objects than the memo could hold, and its workloads must not notice.

use crate::prelude::*;
use crate::states::pod_status;
use crate::testbed::take_turn_at_load;
use crate::wire::gangs::{await_event, scale};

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
    assert_eq!(server.metric("cache_objects", "ray.io"), 0.0);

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

    scale(&plane, &old, 3);
    until_eq("the group to grow", || min_member(&plane, &old), json!(4));
    let killed = json!({"state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}});
    plane.set_status(&pod, pod_status("Failed", killed.clone()));
    plane.delete(&pod);
    await_event(&plane, &old_job, "PodDied", "[out_of_memory] ");

    let pod = plane.create(&head(&idle));
    plane.set_status(&pod, pod_status("Failed", killed));
    plane.delete(&pod);
    await_event(&plane, &idle_job, "PodDied", "[out_of_memory] ");
}
