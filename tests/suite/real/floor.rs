//! What a gang asks for, at its start and after a loss.

use std::thread;

use super::on_both_schedulers;
use super::programs::priority_class;
use super::rig::{NEVER_STARTS, Rig};
use super::side::{A_WHILE, PAST_KAIS_GRACE, Side, outcome};
use crate::prelude::*;
use crate::testbed::read_yaml;
use crate::testbed::schedulers::Scheduler::{self, Kai, Volcano};

fn two_gangs_that_lost_their_workers_do_not_split_the_room_that_comes_back(scheduler: Scheduler) {
    let rig = Rig::start(scheduler, 8);
    let names = ["min0", "min1"];
    let workers = rig.on_both(|side| {
        side.run(&side.gang(names[0], 4, 0), 5);
        side.run(&side.gang(names[1], 4, 1), 5);
        side.set_gpus(0);
        names.iter().for_each(|name| side.lose(&side.workers(name)));
        // Long enough for a controller to give up on the whole gang.
        thread::sleep(A_WHILE);
        side.set_gpus(4);
        let running = || names.map(|name| side.running(name).len().saturating_sub(1));
        outcome(A_WHILE, || running().iter().sum(), 4_usize);
        let mut workers = running();
        workers.sort();
        workers
    });
    rig.compare("workers of two gangs, with room for 4", workers, [0, 4]);
}
on_both_schedulers!(two_gangs_that_lost_their_workers_do_not_split_the_room_that_comes_back);

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn kai_preempts_a_gang_whole() {
    let rig = Rig::start(Kai, 4);
    rig.plane.create(&priority_class("high", 90));
    let left = rig.on_both(|side| {
        side.run(&side.gang("low", 4, 1), 5);
        let before = side.running("low");
        side.run(&side.gang("high", 1, 1).label("ray.io/priority-class-name", "high"), 2);
        before.intersection(&side.running("low")).count()
    });
    rig.compare("pods left of a gang of 5 that is preempted", left, 0);
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn kai_takes_the_nodes_of_a_gang_that_cannot_get_back_to_its_floor() {
    let rig = Rig::start(Kai, 4);
    let held = rig.on_both(|side| {
        side.run(&side.gang("c", 4, 4), 5);
        side.set_gpus(3);
        side.lose(&side.workers("c")[..1]);
        outcome(PAST_KAIS_GRACE, || side.running("c").len(), 0)
    });
    rig.compare("pods of a gang that stays short", held, 0);
    let side = &rig.ours;
    until_eq("eviction to be off again", || side.groups()[0]["spec"]["stalenessGracePeriod"].take(), "-1s");
    side.set_gpus(4);
    side.await_running("c", 5);
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_volcano_gang_that_was_scaled_past_its_room_starts_again_under_a_new_leader() {
    let mut rig = Rig::start(Volcano, 2);
    let cordon =
        |side: &Side, is_on: bool| side.api.patch(&side.node(), json!({"spec": {"unschedulable": is_on}})).ok();
    rig.on_both(|side| {
        side.run(&side.gang("c", 2, 2), 3);
        side.edit_workers("c", json!({"replicas": 6}));
        until_eq("the new workers", || side.pods("c").len(), 7);
        thread::sleep(A_WHILE);
        cordon(side, true);
        side.lose(&side.pods("c"));
        until_eq("the replacements", || side.pods("c").len(), 7);
    });
    rig.stop_raystamp();
    rig.start_raystamp();
    thread::sleep(A_WHILE / 4);
    let running = rig.on_both(|side| {
        cordon(side, false);
        outcome(A_WHILE, || side.running("c").len(), 3)
    });
    rig.compare("pods that start again, with room for 3 of 7", running, 3);
}

/// Leaves the gang `c` with a floor of 3, a size of 7 and no pod, until its `idleTimeoutSeconds` is removed.
fn scale_past_its_room_and_lose_every_pod(side: &Side) {
    side.limit_queue(2);
    side.run(&side.gang("c", 2, 2), 3);
    side.edit_workers("c", json!({"replicas": 6}));
    until_eq("the new workers", || side.pods("c").len(), 7);
    // That field is illegal without autoscaling, so KubeRay makes no more pods.
    side.edit_workers("c", json!({"idleTimeoutSeconds": 60}));
    thread::sleep(A_WHILE / 4);
    side.lose(&side.pods("c"));
}

fn a_gang_that_was_scaled_past_its_room_frees_its_queue_while_it_has_no_pod_and_then_starts_again(
    scheduler: Scheduler,
) {
    let mut rig = Rig::without_server(scheduler, 2);
    rig.server = Some(rig.plane.serve(&rig.plane.url, &["--pod-group-idle=2s"]));
    let running = rig.on_both(|side| {
        scale_past_its_room_and_lose_every_pod(side);
        thread::sleep(A_WHILE / 2);
        assert_eq!(side.pods("c").len(), 0);

        let next = side.api.create(&side.gang("next", 2, 2));
        let of_next = outcome(A_WHILE, || side.running("next").len(), 3);
        side.api.patch(&next, json!({"spec": {"suspend": true}})).ok();
        until_eq("its pods to go", || side.pods("next").len(), 0);
        side.edit_workers("c", json!({"idleTimeoutSeconds": null}));
        [of_next, outcome(A_WHILE, || side.running("c").len(), 3)]
    });
    rig.compare("pods of another gang meanwhile, and then of this one, with room for 3 of 7", running, [3, 3]);
}
on_both_schedulers!(a_gang_that_was_scaled_past_its_room_frees_its_queue_while_it_has_no_pod_and_then_starts_again);

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_volcano_gang_that_returns_to_a_full_queue_waits_its_turn_and_keeps_no_smaller_gang_out() {
    let mut rig = Rig::without_server(Volcano, 8);
    rig.server = Some(rig.plane.serve(&rig.plane.url, &["--pod-group-idle=2s"]));
    let side = &rig.ours;
    scale_past_its_room_and_lose_every_pod(side);
    let reservation = || side.groups().into_iter().find(|group| group.label_at("ray.io/cluster") == Some("c"));
    let reservation = || reservation().unwrap()["spec"]["minResources"]["nvidia.com/gpu"].take();
    until_eq("the reservation to end", reservation, Value::Null);

    let first = side.run(&side.gang("first", 1, 1), 2);
    side.edit_workers("c", json!({"idleTimeoutSeconds": null}));
    until_eq("the reservation", reservation, "2");
    let second = side.api.create(&side.gang("second", 1, 1));
    assert_eq!(outcome(A_WHILE, || side.running("second").len(), 2), 2, "pods of a gang that fits");
    for cluster in [first, second] {
        side.api.patch(&cluster, json!({"spec": {"suspend": true}})).ok();
    }
    side.await_running("c", 3);
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_volcano_gang_that_fills_its_queue_gets_a_new_head_before_its_workers_have_started() {
    let rig = Rig::start(Volcano, 8);
    let running = rig.on_both(|side| {
        side.limit_queue(2);
        let mut cluster = side.gang("c", 2, 2);
        cluster["spec"]["workerGroupSpecs"][0]["template"] = side.template(1).label(NEVER_STARTS, "true");
        side.run(&cluster, 3);
        side.api.patch(&side.node(), json!({"spec": {"unschedulable": true}})).ok();
        let head = side.pods("c").into_iter().find(|pod| pod.label_at("ray.io/node-type") == Some("head"));
        side.lose(&[head.unwrap()]);
        // With no pod that runs, Volcano takes the gang out of its queue, where its own workers then leave it no room.
        until_eq("the group's phase", || side.groups()[0]["status"]["phase"].take(), "Pending");
        side.api.patch(&side.node(), json!({"spec": {"unschedulable": false}})).ok();
        outcome(A_WHILE, || side.running("c").len(), 3)
    });
    rig.compare("pods of 3 after the head was lost", running, 3);
    until_eq("the reservation", || rig.ours.groups()[0]["spec"]["minResources"]["nvidia.com/gpu"].take(), "2");
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_volcano_gang_starts_once_its_queue_has_what_explain_says_it_needs() {
    let rig = Rig::start(Volcano, 0);
    let side = &rig.ours;
    let set_cpu = |cpu: &str| side.api.patch(&queue(side.name), json!({"spec": {"capability": {"cpu": cpu}}})).ok();
    set_cpu("200m");
    let example = read_yaml(&root().join("examples/tasks/volcano-gang.yaml")).remove(0);
    let cluster = side.api.create(&example.namespace(side.name).label(Volcano.queue_label(), side.name));
    until_eq("its pods", || side.pods(cluster.name()).len(), 3);

    let explain = || rig.plane.raystamp(&["explain", "raycluster/on-volcano", "-n", side.name]).ok();
    until("the first moments to pass", || !explain().contains("is starting"));
    let answer = explain();
    let needs = answer.split_once("the gang needs ").expect(&answer).1.split(',').next().unwrap();
    set_cpu(needs);
    assert_eq!(outcome(A_WHILE, || side.running(cluster.name()).len(), 3), 3, "with {needs}");
    assert!(crate::manual::read("docs/volcano.md").contains(&format!("the gang needs {needs},")));
}
