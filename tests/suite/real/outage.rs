//! Running gangs while raystamp is down, after it is removed, and through an upgrade.

use std::collections::BTreeSet;

use super::side::{A_WHILE, PAST_KAIS_GRACE, Side, outcome};
use super::{on_both_schedulers, rig::Rig};
use crate::prelude::*;
use crate::testbed::schedulers::Scheduler::{self, Kai};

const SHRINKING: [&str; 3] = ["scaled", "suspended", "lost"];

/// Returns how many pods were evicted from each of the `SHRINKING` gangs, which become smaller after `leave`.
fn evictions_after(rig: &mut Rig, leave: fn(&mut Rig)) -> [[usize; 3]; 2] {
    rig.on_both(|side| {
        for name in SHRINKING {
            let groups = [side.worker_group("a", 2, 2), side.worker_group("b", 1, 1)];
            side.run(&side.gang(name, 0, 0).spec(json!({"workerGroupSpecs": groups})), 4);
        }
    });
    leave(rig);
    rig.on_both(|side| {
        side.edit_workers("scaled", json!({"replicas": 1, "minReplicas": 1}));
        side.edit_workers("suspended", json!({"suspend": true}));
        side.await_running("scaled", 3);
        side.await_running("suspended", 2);
        let mut staying = SHRINKING.map(|name| side.running(name));
        let lost = &side.workers("lost")[..1];
        side.lose(lost);
        staying[2].remove(lost[0].name());
        side.outlast_kais_grace();
        [0, 1, 2].map(|index| staying[index].difference(&side.running(SHRINKING[index])).count())
    })
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn kai_evicts_no_gang_that_shrinks_in_an_outage_and_a_lost_worker_comes_back_with_raystamp() {
    let mut rig = Rig::start(Kai, 9);
    let evicted = evictions_after(&mut rig, Rig::stop_raystamp);
    rig.compare("pods evicted in an outage", evicted, [0; 3]);
    let survivors = rig.ours.running("lost");
    rig.start_raystamp();
    // KubeRay's pause between tries has grown to a minute, and an edit ends it.
    rig.ours.edit_workers("lost", json!({"maxReplicas": 21}));
    rig.ours.await_running("lost", 4);
    assert!(survivors.is_subset(&rig.ours.running("lost")));
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn kai_evicts_no_gang_that_shrinks_after_raystamp_is_uninstalled() {
    let mut rig = Rig::start(Kai, 9);
    let evicted = evictions_after(&mut rig, Rig::uninstall_raystamp);
    rig.compare("pods evicted after an uninstall", evicted, [0; 3]);
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_gang_of_kais_grouper_outlives_an_outage_and_is_evicted_only_when_its_replacement_finds_no_room() {
    let mut rig = Rig::start(Kai, 3);
    rig.set_batch_scheduler(true);
    rig.on_both(|side| side.run(&side.unlabelled("c", 3, 3), 4));
    rig.stop_raystamp();
    let evicted = rig.on_both(|side| {
        let (mut staying, lost) = (side.running("c"), &side.workers("c")[..1]);
        side.lose(lost);
        staying.remove(lost[0].name());
        side.restored().outlast_kais_grace();
        staying.difference(&side.running("c")).count()
    });
    rig.compare("pods evicted from the grouper's gang in an outage", evicted, 0);
    rig.start_raystamp();
    // KubeRay's pause between tries has grown to a minute, and an edit ends it.
    rig.ours.edit_workers("c", json!({"maxReplicas": 21}));
    rig.ours.await_running("c", 4);

    let left = rig.on_both(|side| {
        side.set_gpus(2);
        side.lose(&side.workers("c")[..1]);
        outcome(PAST_KAIS_GRACE, || side.running("c").len(), 0)
    });
    rig.compare("pods left of the grouper's gang with no room for it", left, 0);
    rig.ours.set_gpus(3);
    rig.ours.await_running("c", 4);
    until_eq("the eviction to be off again", || rig.ours.groups()[0]["spec"]["stalenessGracePeriod"].take(), "-59s");
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_gang_of_kais_grouper_is_evicted_when_a_quota_refuses_its_replacement() {
    let mut rig = Rig::start(Kai, 3);
    rig.set_batch_scheduler(true);
    let left = rig.on_both(|side| {
        let cluster = side.run(&side.unlabelled("c", 3, 3), 4);
        let quota = object("v1", "ResourceQuota", "q").namespace(cluster["metadata"]["namespace"].as_str().unwrap());
        let quota = side.api.create(&quota.spec(json!({"hard": {"pods": "0"}})));
        side.api.set_status(&quota, json!({"hard": {"pods": "0"}, "used": {"pods": "0"}}));
        side.lose(&side.workers("c")[..1]);
        outcome(PAST_KAIS_GRACE, || side.running("c").len(), 0)
    });
    rig.compare("pods left of the grouper's gang that a quota keeps short", left, 0);
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_stranded_gang_of_kais_grouper_is_evicted_after_raystamp_is_uninstalled() {
    let mut rig = Rig::start(Kai, 3);
    rig.set_batch_scheduler(true);
    rig.on_both(|side| side.run(&side.unlabelled("c", 3, 3), 4));
    rig.uninstall_raystamp();
    let left = rig.on_both(|side| {
        side.set_gpus(2);
        side.lose(&side.workers("c")[..1]);
        outcome(PAST_KAIS_GRACE, || side.running("c").len(), 0)
    });
    rig.compare("pods left of the grouper's stranded gang after an uninstall", left, 0);
}

fn an_upgrade_evicts_no_pod_and_replaces_no_group(scheduler: Scheduler) {
    let mut rig = Rig::without_server(scheduler, 7);
    rig.server = Some(rig.plane.serve_last_release());
    let side = rig.ours.clone();
    side.run(&side.gang("whole", 3, 1), 4);
    side.run(&side.gang("short", 4, 1), 5);
    side.set_gpus(5);
    side.lose(&side.workers("short")[..2]);
    side.api.create(&side.gang("waiting", 3, 1));
    // The last release lowers a short gang's size after ten seconds.
    let sizes = |side: &Side| side.groups().iter().map(|group| group["spec"]["minMember"].as_u64().unwrap()).sum();
    until_eq::<u64, u64>("the groups", || sizes(&side), if scheduler == Kai { 2 + 2 + 4 } else { 4 + 3 + 4 });
    let uids = || side.groups().iter().map(|group| group["metadata"]["uid"].to_string()).collect::<BTreeSet<_>>();
    let running = || ["whole", "short", "waiting"].map(|name| side.running(name));
    let before = (uids(), running());
    assert_eq!(before.1.each_ref().map(BTreeSet::len), [4, 3, 0]);

    rig.stop_raystamp();
    rig.start_raystamp();
    until_eq::<u64, u64>("the new floors", || sizes(&side), if scheduler == Kai { 4 + 2 + 4 } else { 4 + 3 + 4 });
    if scheduler == Kai {
        side.restored().outlast_kais_grace();
    }
    assert_eq!((uids(), running()), before);

    side.set_gpus(10);
    assert_eq!(outcome(A_WHILE, || running().map(|pods| pods.len()), [4, 5, 4]), [4, 5, 4]);
    assert_eq!(uids(), before.0);
}
on_both_schedulers!(an_upgrade_evicts_no_pod_and_replaces_no_group);
