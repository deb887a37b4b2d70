//! What holds for a gang on either scheduler: a restore, and a policy's queue.

use crate::prelude::*;
use crate::testbed::schedulers::Scheduler;
use crate::wire::gangs::await_event;

pub fn await_minimums(plane: &Plane, scheduler: Scheduler, cluster: &Value, minimums: Value) {
    until_eq("the minimums", || scheduler.minimums(&plane.get(&scheduler.group_of(cluster))), minimums);
}

pub fn with_both_schedulers() -> Plane {
    let plane = Plane::start();
    plane.add_kai_and_queues();
    plane
}

pub fn remove(plane: &Plane, pod: &Value) {
    plane.delete_now(pod);
}

/// Makes the head and the workers, and schedules them once they have their group. Returns when the leader has seen that.
pub fn start_gang(plane: &Plane, scheduler: Scheduler, cluster: &Value, workers: usize) -> Vec<Value> {
    let pods: Vec<Value> =
        [head(cluster)].iter().chain(&vec![worker(cluster); workers]).map(|pod| plane.create(pod)).collect();
    let group = plane.await_stored(&scheduler.group_of(cluster));
    pods.iter().for_each(|pod| plane.bind(pod));
    plane.patch(&group, json!({"status": {"phase": "Running"}})).ok();
    until("its start to be recorded", || plane.get(&group).annotation_at("raystamp.io/start") == Some("done"));
    pods
}

/// As a backup tool makes it.
pub fn from_backup(object: &Value) -> Value {
    let lost = json!({"uid": null, "resourceVersion": null, "ownerReferences": null, "creationTimestamp": null});
    object.clone().merged(json!({"metadata": lost, "status": null}))
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_restored_gang_has_a_group_whether_its_cluster_or_its_pods_come_first() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    for scheduler in Scheduler::BOTH {
        let whole = json!({"headgroup": 1, "a": 2});
        let old = plane.create(&scheduler.gang(scheduler.field()));
        let pods = [head(&old), worker(&old), worker(&old)].map(|pod| plane.create(&pod));
        await_minimums(&plane, scheduler, &old, whole.clone());
        let old_group = plane.get(&scheduler.group_of(&old));
        let clear = |cluster: &Value| {
            pods.iter().for_each(|pod| remove(&plane, pod));
            plane.delete(cluster);
            await_minimums(&plane, scheduler, &old, Value::Null);
            await_minimums(&plane, scheduler, cluster, Value::Null);
        };
        clear(&old);

        let second = plane.create(&from_backup(&old));
        for pod in &pods {
            assert_eq!(
                plane.create(&from_backup(pod)).annotation_at(scheduler.group_key()),
                Some(group_of(&second).name())
            );
        }
        await_minimums(&plane, scheduler, &second, whole.clone());
        // It has no owner, and no member.
        plane.create(&from_backup(&old_group));
        clear(&second);

        let early = pods.each_ref().map(|pod| plane.create(&from_backup(pod)));
        let uid = early[0].annotation_at(scheduler.group_key()).unwrap().strip_prefix("podgroup-");
        let awaited = json!({"metadata": {"uid": uid, "namespace": "default"}});
        let third = plane.create(&from_backup(&old));
        await_minimums(&plane, scheduler, &awaited, whole);
        assert_eq!(plane.get(&scheduler.group_of(&awaited))["spec"]["queue"], "q");
        remove(&plane, &pods[2]);
        plane.create(&worker(&third));
        await_minimums(&plane, scheduler, &awaited, json!({"headgroup": 1, "a": 1}));
        await_minimums(&plane, scheduler, &third, json!({"a": 1}));
        pods[..2].iter().for_each(|pod| remove(&plane, pod));
        await_minimums(&plane, scheduler, &awaited, Value::Null);
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_new_object_that_would_run_outside_a_policys_queue_is_refused() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    for scheduler in Scheduler::BOTH {
        let with_template = |name: &str, part: Value| {
            let mut cluster = cluster(&format!("{name}-{}", scheduler.field())).label("on", scheduler.field());
            json_patch::merge(&mut cluster["spec"]["workerGroupSpecs"][0]["template"], &part);
            cluster
        };
        let own =
            json!({}).annotation(scheduler.group_key(), "mine").annotation("kai.scheduler/skip-podgrouper", "true");
        let older = plane.create(&with_template("older", own.clone()));
        let rules = json!({"clusterSelector": {"matchLabels": {"on": scheduler.field()}}, scheduler.field(): {"schedule": "Always", "queue": "q"}});
        plane.enact(&policy(scheduler.field(), rules));
        let refusal = format!("RayPodPolicy {} requires the queue q", scheduler.field());

        plane.dry_run(&with_template("new", own.clone())).assert_refused(&[
            &refusal,
            "worker a",
            scheduler.group_key(),
        ]);
        plane
            .dry_run(&with_template("new", json!({})).annotation(scheduler.group_key(), "mine"))
            .assert_refused(&[&refusal]);
        plane
            .dry_run(&with_template("new", json!({"spec": {"schedulerName": "other"}})))
            .assert_refused(&[&refusal, "schedulerName"]);
        assert!(plane.patch(&older, json!({}).label("edited", "yes")).warns(&refusal));
        let sound = plane.create(&with_template("sound", json!({})));
        plane.patch(&sound, json!({"spec": with_template("sound", own.clone())["spec"]})).assert_refused(&[&refusal]);

        plane.create(&scheduler.group_of(&sound).merged(json!({"metadata": {"name": "mine"}, "spec": {"queue": "q"}})));
        plane.dry_run(&with_template("new", own)).ok();
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn neither_full_annotations_nor_kuberays_own_group_take_a_new_cluster_out_of_a_policys_queue() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    plane.enact(&policy("p", json!({"volcano": {"queue": "q"}})));
    let mut crowded = cluster("crowded");
    crowded["spec"]["headGroupSpec"]["template"] =
        template().on_volcano().annotation("a", &"x".repeat(256 * 1024 - 10));
    plane.dry_run(&crowded).assert_refused(&["RayPodPolicy p", "no room"]);

    let first = plane.create(&cluster("first"));
    let group = plane.create(&pod_group("ray-first-pg").owned_by(&first));
    let pod = head(&first).on_volcano().annotation(GROUP_NAME, group.name());
    plane.try_create(&pod).assert_refused(&["RayPodPolicy p requires the queue q", "volcano.sh/queue-name"]);

    until("the warning", || plane.dry_run(&cluster("second")).warns("RayPodPolicy p will refuse its pods"));
    assert_eq!(plane.dry_run(&cluster("second").label("volcano.sh/queue-name", "q")).warnings, [""; 0]);
    plane.patch(&group, json!({"status": {"phase": "Running"}})).ok();
    until("a started gang to get its replacement", || plane.dry_run(&pod).code == 201);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_policy_over_a_running_cluster_is_reported_and_its_replacements_wait_for_no_other_pod() {
    let plane = with_both_schedulers();
    let server = plane.webhook(&[]);
    for scheduler in Scheduler::BOTH {
        let cluster = plane.create(&cluster(scheduler.field()).label("on", scheduler.field()));
        let pods = [head(&cluster), worker(&cluster), worker(&cluster)].map(|pod| plane.create(&placed(pod)));
        let rules = json!({"clusterSelector": {"matchLabels": {"on": scheduler.field()}}, scheduler.field(): {"schedule": "Always", "queue": "q"}});
        plane.enact(&policy(scheduler.field(), rules));
        await_event(&plane, &cluster, "PodsOutsideGang", "default scheduler");
        assert_eq!(server.metric("split_clusters", ""), 1.0);

        remove(&plane, &pods[2]);
        assert_eq!(plane.create(&worker(&cluster))["spec"]["schedulerName"], scheduler.name());
        await_minimums(&plane, scheduler, &cluster, json!({"a": 1}));
        pods[..2].iter().for_each(|pod| remove(&plane, pod));
        until_eq("the gauge", || server.metric("split_clusters", ""), 0.0);
    }
}
