//! A policy's queue and priority classes hold against a tenant.

use super::programs::priority_class;
use super::side::{A_WHILE, Side, outcome};
use super::{on_both_schedulers, rig::Rig};
use crate::prelude::*;
use crate::testbed::schedulers::Scheduler::{self, Kai, Volcano};

/// Every cluster of our side has to run in its queue, which has 4 GPUs.
fn capped(scheduler: Scheduler) -> Rig {
    let rig = Rig::start(scheduler, 16);
    rig.ours.limit_queue(4);
    rig.plane.enact(&policy("cap", json!({scheduler.field(): {"schedule": "Always", "queue": rig.ours.name}})));
    rig
}

fn await_refusal(side: &Side, cluster: &Value, words: &str) {
    until(words, || side.api.get(cluster)["status"]["conditions"].to_string().contains(words));
}

fn a_node_name_and_a_submitter_with_gpus_are_refused_under_a_policys_queue(scheduler: Scheduler) {
    let rig = capped(scheduler);
    let side = &rig.ours;
    let mut pinned = side.unlabelled("pinned", 2, 2);
    pinned["spec"]["workerGroupSpecs"][0]["template"]["spec"]["nodeName"] = side.name.into();
    side.api.try_create(&pinned).assert_refused(&["RayPodPolicy cap", "remove nodeName"]);

    let job = object("ray.io/v1", "RayJob", "j").namespace(side.name);
    let job = job.spec(json!({"entrypoint": "true", "rayClusterSpec": side.unlabelled("", 4, 4)["spec"]}));
    let with_submitter = |gpus| job.clone().spec(json!({"submitterPodTemplate": side.template(gpus)}));
    side.api.try_create(&with_submitter(8)).assert_refused(&[
        "RayPodPolicy cap",
        "nvidia.com/gpu",
        "submitterPodTemplate",
    ]);
    side.api.create(&with_submitter(0));
}
on_both_schedulers!(a_node_name_and_a_submitter_with_gpus_are_refused_under_a_policys_queue);

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_worker_group_that_was_added_for_the_other_scheduler_in_an_outage_gets_no_pod() {
    let mut rig = capped(Kai);
    rig.plane.install_crds(&["PodGroup", "Queue"].map(|kind| ("scheduling.volcano.sh/v1beta1", kind)));
    let cluster = rig.ours.run(&rig.ours.unlabelled("c", 4, 4), 5);
    rig.stop_raystamp();
    let other =
        rig.ours.worker_group("b", 4, 4).merged(json!({"template": {"spec": {"schedulerName": Volcano.name()}}}));
    rig.ours.edit("c", |groups| groups.push(other));
    rig.start_raystamp();
    let side = &rig.ours;
    side.edit_workers("c", json!({"maxReplicas": 21}));
    await_refusal(side, &cluster, "RayPodPolicy cap requires the queue ours");
    assert_eq!((side.pods("c").len(), side.api.list(&group_of(&cluster)).len()), (5, 0));
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_pod_that_is_made_by_hand_does_not_give_a_cluster_to_kais_grouper() {
    let mut rig = capped(Kai);
    rig.ours.create_queue("free");
    let side = rig.ours.clone();
    let cluster = side.gang("c", 8, 8).label(Kai.queue_label(), "free").spec(json!({"suspend": true}));
    let cluster = side.api.create(&cluster);
    let by_hand = |node_type: &str| {
        node(&cluster, node_type, "other").merged(side.template(0)).spec(json!({"schedulerName": Kai.name()}))
    };
    for node_type in ["submitter", "redis-cleanup"] {
        side.api.try_create(&by_hand(node_type)).assert_refused(&["RayPodPolicy cap requires the queue ours"]);
    }

    // While raystamp is down, a pod that says it cleans up is let in.
    rig.stop_raystamp();
    side.api.create(&by_hand("redis-cleanup"));
    until_eq("the grouper's PodGroup", || side.groups().len(), 1);
    rig.start_raystamp();
    side.api.patch(&cluster, json!({"spec": {"suspend": false}})).ok();
    until_eq("its workers", || side.workers("c").len(), 8);
    let ours = Kai.group_of(&cluster);
    assert!(side.workers("c").iter().all(|pod| pod.annotation_at(Kai.group_key()) == Some(ours.name())));
    assert_eq!(side.api.await_stored(&ours)["spec"]["queue"], side.name);
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_policy_keeps_a_tenant_from_preempting_a_teammate_by_a_priority_class() {
    let mut rig = Rig::start(Kai, 4);
    rig.plane.create(&priority_class("high", 90));
    let side = rig.ours.clone();
    let by_label = policy("by-label", json!({"labels": {"allow": {"ray.io/priority-class-name": ["train"]}}}));
    assert!(side.api.dry_run(&by_label).warns("priorityClasses"));
    rig.plane.enact(&policy("classes", json!({"kai": {"priorityClasses": ["train"]}})));
    side.run(&side.gang("teammate", 4, 4).label("ray.io/priority-class-name", "train"), 5);
    let before = side.running("teammate");
    let high = json!({}).label("ray.io/priority-class-name", "high");
    let refusal = side.api.try_create(&side.gang("c", 4, 4).merged(high.clone()));
    refusal.assert_refused(&["RayPodPolicy classes", "ray.io/priority-class-name"]);

    let waiting = side.api.create(&side.gang("c", 4, 4));
    side.api.await_stored(&Kai.group_of(&waiting));
    rig.stop_raystamp();
    side.api.patch(&waiting, high).ok();
    rig.start_raystamp();
    crate::wire::gangs::await_event(&rig.plane, &waiting, "GangSettingIgnored", "RayPodPolicy classes");
    assert!(!outcome(A_WHILE / 2, || side.running("teammate") != before, true));
    assert_eq!(side.api.get(&Kai.group_of(&waiting))["spec"]["priorityClassName"], "train");
}
