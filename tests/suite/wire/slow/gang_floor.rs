//! What a gang asks for once it has started, and when KAI may evict it.

use super::gang_life::{await_minimums, remove, start_gang, with_both_schedulers};
use crate::testbed::schedulers::Scheduler::{self, Kai, Volcano};
use crate::wire::gangs::scale;
use crate::{prelude::*, states::condition};

fn replace(plane: &Plane, cluster: &Value, lost: &Value) -> Value {
    remove(plane, lost);
    plane.create(&node(cluster, lost.label_at("ray.io/node-type").unwrap(), lost.label_at("ray.io/group").unwrap()))
}

/// Returns once the leader has reconciled the gang as it is now, since it has put back a field that was taken away.
fn await_reconcile(plane: &Plane, scheduler: Scheduler, cluster: &Value) -> Value {
    let group = plane.get(&scheduler.group_of(cluster));
    let (damage, path) = match scheduler {
        Volcano => (json!({"minResources": null}), "/spec/minResources"),
        Kai => (json!({"stalenessGracePeriod": null}), "/spec/stalenessGracePeriod"),
    };
    plane.patch(&group, json!({"spec": damage})).ok();
    until(path, || plane.get(&group).pointer(path).is_some());
    plane.get(&group)
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_gang_asks_for_the_size_at_which_it_last_ran_whole_whatever_is_lost_whoever_leads_and_whatever_its_record_says() {
    let plane = with_both_schedulers();
    let server = plane.webhook(&[]);
    let last_whole = json!({"headgroup": 1, "a": 2});
    let clusters = Scheduler::BOTH.map(|scheduler| {
        let cluster = plane.create(&scheduler.gang(scheduler.field()));
        let pods = start_gang(&plane, scheduler, &cluster, 2);
        scale(&plane, &cluster, 6);
        (0..4).for_each(|_| drop(plane.create(&worker(&cluster))));
        for lost in pods.iter().rev() {
            replace(&plane, &cluster, lost);
            assert_eq!(scheduler.minimums(&await_reconcile(&plane, scheduler, &cluster)), last_whole);
        }
        (scheduler, cluster)
    });
    drop(server);

    let _server = plane.serve(&plane.url, &[]);
    for (scheduler, cluster) in &clusters {
        for damaged in
            [None, Some(""), Some("pending:0"), Some("pending:-3"), Some("pending:99"), Some("pending:99999999999")]
        {
            plane
                .patch(
                    &scheduler.group_of(cluster),
                    json!({"metadata": {"annotations": {"raystamp.io/start": damaged}}}),
                )
                .ok();
            assert_eq!(scheduler.minimums(&await_reconcile(&plane, *scheduler, cluster)), last_whole, "{damaged:?}");
        }
        scale(&plane, cluster, 1);
        await_minimums(&plane, *scheduler, cluster, json!({"headgroup": 1, "a": 1}));
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn kai_may_evict_a_gang_only_while_its_replacements_have_found_no_room() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    let own = Kai.gang("own").annotation("kai.scheduler/staleness-grace-period", "5m");
    let clusters = [own, Kai.gang("unreplaced"), Kai.gang("stranded")].map(|cluster| plane.create(&cluster));
    let [own, unreplaced, stranded] = clusters.each_ref().map(|cluster| start_gang(&plane, Kai, cluster, 2).remove(1));
    let grace_periods = || {
        json!(
            clusters.each_ref().map(|cluster| plane.get(&Kai.group_of(cluster))["spec"]["stalenessGracePeriod"].take())
        )
    };
    assert_eq!(grace_periods(), json!(["300s", "-1s", "-1s"]));

    replace(&plane, &clusters[0], &own);
    remove(&plane, &unreplaced);
    let replacement = replace(&plane, &clusters[2], &stranded);
    std::thread::sleep(std::time::Duration::from_secs(45));
    assert_eq!(grace_periods(), json!(["300s", "-1s", "-1s"]));
    until_eq("the eviction to be on", grace_periods, json!(["300s", "-1s", null]));
    plane.bind(&replacement);
    until_eq("the eviction to be off", grace_periods, json!(["300s", "-1s", "-1s"]));
}

const STALE_SINCE: &str = "kai.scheduler/stale-podgroup-timestamp";

/// As KAI would leave a gang that lacks one pod: its group has the pods' grace period, and is marked as stale.
fn start_groupers_gang(plane: &Plane, cluster: &Value) -> (Value, Vec<Value>) {
    let name = format!("pg-{}", cluster.name());
    let pod = worker(cluster).spec(json!({"schedulerName": "kai-scheduler"})).annotation("pod-group-name", &name);
    let pods: Vec<Value> = (0..3).map(|_| plane.create(&pod)).collect();
    let grace_period = pods[0].annotation_at("kai.scheduler/staleness-grace-period");
    let group = object("scheduling.run.ai/v2alpha2", "PodGroup", &name)
        .owned_by(cluster)
        .annotation(STALE_SINCE, "2026-01-01T00:00:00Z");
    let group = plane.create(&group.spec(json!({"minMember": 3, "queue": "q", "stalenessGracePeriod": grace_period})));
    pods[1..].iter().for_each(|pod| plane.bind(pod));
    (group, pods)
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn kai_may_evict_a_gang_of_its_groupers_only_once_its_replacements_fail_for_a_cause_other_than_raystamp() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    let own = cluster("own").annotation("kai.scheduler/staleness-grace-period", "-1s");
    let [own, whole, stranded] = [own, cluster("whole"), cluster("stranded")]
        .map(|cluster| start_groupers_gang(&plane, &plane.create(&cluster)));
    let unreplaced = |name: &str, refusal: &str| {
        let cluster = plane.create(&cluster(name));
        plane.set_status(&cluster, json!({"conditions": [condition("ReplicaFailure", "True", "Failed", refusal)]}));
        let gang = start_groupers_gang(&plane, &cluster);
        remove(&plane, &gang.1[0]);
        gang
    };
    let in_outage = unreplaced("outage", r#"failed calling webhook "pods.raystamp.io": connection refused"#);
    let throttled = unreplaced("throttled", "the server has received too many requests");
    let over_quota = unreplaced("quota", "pods is forbidden: exceeded quota: q");
    plane.patch(&whole.0, json!({"metadata": {"annotations": {STALE_SINCE: null}}})).ok();
    let grace_period = |(group, _): &(Value, _)| plane.get(group)["spec"]["stalenessGracePeriod"].take();
    let grace_periods = || json!([&own, &in_outage, &throttled, &whole, &stranded, &over_quota].map(grace_period));

    std::thread::sleep(std::time::Duration::from_secs(45));
    assert_eq!(grace_periods(), json!(["-1s", "-59s", "-59s", "-59s", "-59s", "-59s"]));
    until_eq("the eviction to be on", grace_periods, json!(["-1s", "-59s", "-59s", "-59s", null, null]));
    // The grouper does this when any pod changes, and may be quicker than the eviction.
    plane.patch(&stranded.0, json!({"spec": {"stalenessGracePeriod": "-59s"}})).ok();
    until_eq("the eviction to be on again", grace_periods, json!(["-1s", "-59s", "-59s", "-59s", null, null]));
    assert_eq!(plane.get(&stranded.0)["spec"], json!({"minMember": 3, "queue": "q"}));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_volcano_gang_reserves_what_its_pods_ask_for_unless_that_would_keep_it_out_of_its_queue() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    let cluster = plane.create(&Volcano.gang("c"));
    let group = group_of(&cluster);
    let await_cpu = |cpu: Value| until_eq("the cpu", || plane.get(&group)["spec"]["minResources"]["cpu"].take(), cpu);
    let init = json!({"initContainers": [{"name": "wait", "image": "ray", "resources": {"requests": {"cpu": "2"}}}]});
    let pods = [head(&cluster), worker(&cluster).spec(init.clone()), worker(&cluster).spec(init)]
        .map(|pod| plane.create(&pod));
    await_cpu(json!("5"));

    // Volcano has taken it out of its queue, since none of its pods runs yet and one is gone.
    pods.iter().for_each(|pod| plane.bind(pod));
    replace(&plane, &cluster, &pods[0]);
    await_cpu(Value::Null);
    plane.patch(&group, json!({"status": {"phase": "Inqueue"}})).ok();
    await_cpu(json!("5"));

    let kuberays = pod_group("ray-c-pg").owned_by(&cluster).spec(json!({"minMember": 3, "queue": "q"}));
    plane.create(&kuberays.clone().merged(json!({"status": {"phase": "Inqueue"}})));
    await_cpu(Value::Null);
    plane.delete(&kuberays);
    await_cpu(json!("5"));
}

/// The groups are as 0.3.0 left them, which asked KAI for no more than `minReplicas`.
#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn an_upgrade_raises_no_floor_above_what_runs_and_replaces_no_group() {
    let plane = with_both_schedulers();
    let mut gangs = Vec::new();
    for scheduler in Scheduler::BOTH {
        for (name, running, asked, floor) in [("whole", 4, 1, 4), ("short", 2, 1, 1), ("waiting", 0, 4, 4)] {
            let cluster = scheduler.gang(&format!("{name}-{}", scheduler.field())).spec(cluster_spec(&[("a", 4)]));
            let cluster = plane.create(&cluster);
            let tasks = match scheduler {
                Volcano => json!({"minTaskMember": {"headgroup": 1, "a": asked}}),
                Kai => json!({"subGroups": [{"name": "a", "minMember": asked}, {"name": "headgroup", "minMember": 1}]}),
            };
            let group =
                scheduler.group_of(&cluster).owned_by(&cluster).label("app.kubernetes.io/managed-by", "raystamp");
            let group = plane.create(&group.spec(tasks).spec(json!({"minMember": asked + 1, "queue": "q"})));
            for (index, pod) in [head(&cluster)].into_iter().chain(vec![worker(&cluster); 4]).enumerate() {
                let task = pod.label_at("ray.io/group").unwrap().to_owned();
                let pod = pod.annotation(scheduler.group_key(), group.name()).annotation(TASK_SPEC, &task);
                let pod =
                    pod.label("kai.scheduler/subgroup-name", &task).spec(json!({"schedulerName": scheduler.name()}));
                plane.create(&if running > 0 && index <= running { placed(pod) } else { pod });
            }
            plane.patch(&group, json!({"status": {"phase": "Running"}})).ok();
            gangs.push((scheduler, cluster, group, floor));
        }
    }
    let _server = plane.webhook(&[]);
    for (scheduler, cluster, group, floor) in gangs {
        let stored = await_reconcile(&plane, scheduler, &cluster);
        assert_eq!(scheduler.minimums(&stored), json!({"headgroup": 1, "a": floor}), "{}", cluster.name());
        assert_eq!(stored["metadata"]["uid"], group["metadata"]["uid"]);
    }
}
