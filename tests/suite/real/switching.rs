//! A running cluster whose gang something else could now make: after a restore, or a change of KubeRay's flag.

use super::side::{A_WHILE, Side, outcome};
use super::{on_both_schedulers, rig::Rig};
use crate::prelude::*;
use crate::testbed::schedulers::Scheduler::{self, Kai, Volcano};

/// As a backup tool makes it.
fn restored(object: &Value, side: &Side) -> Value {
    let lost = json!({"uid": null, "resourceVersion": null, "ownerReferences": null, "creationTimestamp": null});
    let unscheduled = json!({"metadata": lost, "spec": {"nodeName": null}, "status": null});
    object.clone().merged(unscheduled).namespace(&side.namespace)
}

fn a_running_cluster_that_is_restored_into_another_namespace_starts(scheduler: Scheduler) {
    let rig = Rig::start(scheduler, 4);
    let running = rig.on_both(|side| {
        let original = side.run(&side.gang("c", 2, 2), 3);
        let there = side.restored();
        for object in side.pods("c").iter().chain([&original]) {
            there.api.create(&restored(object, &there));
        }
        [outcome(A_WHILE, || there.running("c").len(), 3), side.running("c").len()]
    });
    rig.compare("pods of the copy and of the original", running, [3, 3]);
    // KAI would take two groups of one name for one gang.
    assert!(rig.ours.gangs_of("c").is_disjoint(&rig.ours.restored().gangs_of("c")));
}
on_both_schedulers!(a_running_cluster_that_is_restored_into_another_namespace_starts);

#[track_caller]
fn assert_a_lost_worker_rejoins(side: &Side, cluster: &str, pods: usize) {
    let gang = side.gangs_of(cluster);
    side.lose(&side.workers(cluster)[..1]);
    assert_eq!(outcome(A_WHILE, || side.running(cluster).len(), pods), pods);
    assert_eq!(side.gangs_of(cluster), gang);
}

fn a_worker_rejoins_our_gang_after_the_batch_scheduler_is_turned_on(scheduler: Scheduler) {
    let mut rig = Rig::start(scheduler, 8);
    rig.ours.limit_queue(3);
    rig.ours.run(&rig.ours.gang("c", 3, 3), 4);
    rig.set_batch_scheduler(true);
    let side = &rig.ours;
    assert_a_lost_worker_rejoins(side, "c", 4);

    // On Volcano, KubeRay's empty PodGroup now competes for a queue that has room for one of the two.
    side.api.patch(&side.node(), json!({"spec": {"unschedulable": true}})).ok();
    side.lose(&side.pods("c"));
    until_eq("the replacements", || side.pods("c").len(), 4);
    std::thread::sleep(A_WHILE / 4);
    side.api.patch(&side.node(), json!({"spec": {"unschedulable": false}})).ok();
    side.await_running("c", 4);
}
on_both_schedulers!(a_worker_rejoins_our_gang_after_the_batch_scheduler_is_turned_on);

fn a_worker_group_that_is_added_after_the_label_has_gone_joins_the_gang(scheduler: Scheduler) {
    let rig = Rig::start(scheduler, 4);
    let side = &rig.ours;
    let cluster = side.run(&side.gang("c", 2, 2), 3);
    let gang = side.gangs_of("c");
    side.api.patch(&cluster, json!({"metadata": {"labels": {"ray.io/scheduler-name": null}}})).ok();
    side.edit("c", |groups| groups.push(side.worker_group("late", 2, 2)));
    side.await_running("c", 5);
    assert_eq!(side.gangs_of("c"), gang);
}
on_both_schedulers!(a_worker_group_that_is_added_after_the_label_has_gone_joins_the_gang);

fn a_worker_rejoins_kuberays_gang_after_the_batch_scheduler_is_turned_off(scheduler: Scheduler) {
    let mut rig = Rig::start(scheduler, 3);
    rig.set_batch_scheduler(true);
    rig.ours.run(&rig.ours.unlabelled("c", 3, 0), 4);
    rig.set_batch_scheduler(false);
    let side = &rig.ours;
    assert_a_lost_worker_rejoins(side, "c", 4);

    side.edit_workers("c", json!({"replicas": 2}));
    until_eq("the scale-down", || side.pods("c").len(), 3);
    // KAI's grouper still manages its group, and sizes it when it sees the next pod.
    if scheduler == Volcano {
        until_eq("the group's size", || side.groups()[0]["spec"]["minMember"].take(), 3);
    }
    assert_a_lost_worker_rejoins(side, "c", 3);
    if scheduler == Kai {
        let before = side.running("c");
        side.restored().outlast_kais_grace();
        assert_eq!(side.running("c"), before);
    }
}
on_both_schedulers!(a_worker_rejoins_kuberays_gang_after_the_batch_scheduler_is_turned_off);

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_job_that_ends_after_the_batch_scheduler_is_turned_off_frees_its_volcano_queue() {
    let mut rig = Rig::start(Volcano, 8);
    rig.set_batch_scheduler(true);
    let side = rig.ours.clone();
    side.limit_queue(3);
    let spec = json!({
        "submissionMode": "InteractiveMode", "shutdownAfterJobFinishes": true,
        "rayClusterSpec": side.unlabelled("", 3, 3)["spec"],
    });
    let job = object("ray.io/v1", "RayJob", "j").namespace(side.name).label(Volcano.queue_label(), side.name);
    let job = side.api.create(&job.spec(spec));
    until("its cluster", || side.api.get(&job)["status"]["rayClusterName"].is_string());
    let cluster = side.api.get(&job)["status"]["rayClusterName"].as_str().unwrap().to_owned();
    side.await_running(&cluster, 4);

    rig.set_batch_scheduler(false);
    side.api.patch(&job, json!({"spec": {"suspend": true}})).ok();
    until("its cluster to go", || side.api.get(&side.unlabelled(&cluster, 0, 0)).is_null());
    // There is no garbage collector here.
    side.lose(&side.pods(&cluster));
    std::thread::sleep(A_WHILE / 4);
    side.run(&side.gang("next", 3, 3), 4);
}
