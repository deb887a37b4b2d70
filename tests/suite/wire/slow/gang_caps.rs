//! A policy's queue and priority classes hold against edits that raystamp didn't see, and against pods made by hand.

use super::gang_life::with_both_schedulers;
use crate::prelude::*;
use crate::testbed::schedulers::Scheduler::{self, Kai, Volcano};
use crate::wire::gangs::await_event;

/// For the objects with the label `on`.
fn limit(scheduler: Scheduler, rules: Value) -> Value {
    let selector = json!({"matchLabels": {"on": scheduler.field()}});
    policy(scheduler.field(), json!({"clusterSelector": selector, scheduler.field(): rules}))
}

fn with_gpu(pod: Value) -> Value {
    pod.spec(json!({"containers": [{"name": "c", "image": "ray", "resources": {"limits": {"nvidia.com/gpu": 8}}}]}))
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn neither_a_node_name_nor_a_submitters_accelerator_gets_round_a_policys_queue() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    for scheduler in Scheduler::BOTH {
        plane.enact(&limit(scheduler, json!({"schedule": "Always", "queue": "q"})));
        let refusal = format!("RayPodPolicy {} requires the queue q", scheduler.field());
        let mut pinned = cluster("pinned").label("on", scheduler.field());
        pinned["spec"]["workerGroupSpecs"][0]["template"] = placed(template());
        plane.dry_run(&pinned).assert_refused(&[&refusal, "worker a", "remove nodeName"]);

        let ray_job = ray_job(scheduler.field()).label("on", scheduler.field());
        let claims = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]});
        for (submitter, word) in [
            (with_gpu(template()), "nvidia.com/gpu"),
            (template().spec(claims), "resourceClaims"),
            (template().annotation("gpu-fraction", "0.5"), "gpu-fraction"),
        ] {
            let greedy = ray_job.clone().spec(json!({"submitterPodTemplate": submitter}));
            plane.dry_run(&greedy).assert_refused(&[&refusal, &format!("remove {word} from submitterPodTemplate")]);
        }
        let submitter = pod_of(&plane.create(&job(scheduler.field()).owned_by(&plane.create(&ray_job))));
        plane.dry_run(&submitter).ok();
        plane.dry_run(&with_gpu(submitter)).assert_refused(&[&refusal, "nvidia.com/gpu"]);
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_pod_that_would_run_outside_a_policys_queue_is_refused_unless_its_workload_is_older() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    for (scheduler, other) in [(Volcano, Kai), (Kai, Volcano)] {
        let named = |name: &str| cluster(&format!("{name}-{}", scheduler.field())).label("on", scheduler.field());
        let capping = limit(scheduler, json!({}));
        plane.enact(&capping);
        let older = plane.create(&named("older"));
        // Times are in whole seconds.
        std::thread::sleep(std::time::Duration::from_millis(1100));
        plane.await_policy(&plane.patch(&capping, limit(scheduler, json!({"schedule": "Always", "queue": "q"}))).ok());
        let newer = plane.create(&named("newer"));
        let elsewhere = json!({"metadata": {"name": "elsewhere"}, "spec": {"queue": "another"}});
        plane.create(&scheduler.group_of(&newer).merged(elsewhere));

        let on = |scheduler: Scheduler| json!({"spec": {"schedulerName": scheduler.name()}});
        let in_group = |name: &str| {
            on(scheduler).annotation(scheduler.group_key(), name).annotation("kai.scheduler/skip-podgrouper", "true")
        };
        for (node_type, part, words) in [
            ("worker", on(other), "remove schedulerName"),
            ("worker", placed(json!({})), "remove nodeName"),
            ("worker", in_group("elsewhere"), "is in another queue"),
            ("worker", in_group("missing"), "was not found"),
            ("submitter", on(scheduler), "no head or worker"),
            ("redis-cleanup", on(scheduler), "no head or worker"),
        ] {
            let refusal = format!("RayPodPolicy {} requires the queue q", scheduler.field());
            plane.dry_run(&node(&newer, node_type, "a").merged(part.clone())).assert_refused(&[&refusal, words]);
            plane.dry_run(&node(&older, node_type, "a").merged(part)).ok();
        }
        let namesake = plane.create(&scheduler.group_of(&newer).spec(json!({"queue": "another"})));
        until("the refusal", || plane.dry_run(&worker(&newer)).code == 403);
        plane.dry_run(&worker(&newer)).assert_refused(&[&format!("delete the PodGroup {}", namesake.name())]);

        let cleanup = node(&newer, "redis-cleanup", "headgroup").owned_by(&job("cleanup"));
        plane.dry_run(&with_gpu(cleanup.merged(on(scheduler)))).ok();
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn what_gets_in_while_nothing_is_checked_gets_no_group_outside_the_queue_and_no_forbidden_class() {
    let plane = with_both_schedulers();
    plane.install(&["failurePolicy=Ignore"]);
    let clusters = Scheduler::BOTH.map(|scheduler| {
        plane.create(&limit(scheduler, json!({"schedule": "Always", "queue": "q", "priorityClasses": ["low"]})));
        plane.create(
            &cluster(scheduler.field()).label("on", scheduler.field()).label("ray.io/priority-class-name", "high"),
        )
    });
    let on_kai = &clusters[1];
    plane.create(&worker(on_kai).on_volcano().annotation(GROUP_NAME, group_of(on_kai).name()));
    let groupers = format!("pg-kai-{}", on_kai["metadata"]["uid"].as_str().unwrap());
    plane.create(&Kai.group_of(on_kai).merged(json!({"metadata": {"name": groupers}})).owned_by(on_kai));
    plane.create(&worker(on_kai).spec(json!({"schedulerName": Kai.name()})).annotation(Kai.group_key(), &groupers));

    let _server = plane.serve(&plane.url, &[]);
    await_event(&plane, on_kai, "PodGroupFailed", "RayPodPolicy kai requires a queue of another scheduler");
    assert_eq!(plane.get(&group_of(on_kai)), Value::Null);
    for (scheduler, cluster) in Scheduler::BOTH.into_iter().zip(&clusters) {
        plane.create(&head(cluster));
        await_event(&plane, cluster, "GangSettingIgnored", "names a class that RayPodPolicy");
        let spec = plane.get(&scheduler.group_of(cluster))["spec"].take();
        assert!(spec["queue"] == "q" && spec["priorityClassName"] != "high", "{spec}");
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_policy_limits_priority_classes_and_an_allow_that_cannot_is_pointed_out() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    let warnings = |labels: Value| plane.dry_run(&policy("p", json!({"labels": labels}))).warnings.concat();
    assert!(warnings(json!({"allow": {"ray.io/priority-class-name": ["low"]}})).contains("kai.priorityClasses"));
    assert!(warnings(json!({"require": ["kueue.x-k8s.io/queue-name"]})).contains("pods never get the label"));
    assert_eq!(warnings(json!({"require": ["team"]})), "");

    for scheduler in Scheduler::BOTH {
        plane.enact(&limit(scheduler, json!({"priorityClasses": ["low", "train"]})));
        let refusal = format!("RayPodPolicy {0} allows only [low, train] in {0}.priorityClasses", scheduler.field());
        let gang = scheduler.gang("c").label("on", scheduler.field());
        let by_label = |class: &str| gang.clone().label("ray.io/priority-class-name", class);
        let by_template = |class: &str| {
            gang.clone().spec(json!({"headGroupSpec": {"template": {"spec": {"priorityClassName": class}}}}))
        };
        plane.dry_run(&by_label("high")).assert_refused(&[&refusal, "the label ray.io/priority-class-name"]);
        plane.dry_run(&by_template("high")).assert_refused(&[&refusal, "head", "priorityClassName"]);
        let by_kais_label = plane.dry_run(&gang.clone().label("priorityClassName", "high"));
        assert_eq!(by_kais_label.code, if scheduler == Kai { 403 } else { 201 });
        [&gang, &by_label("low"), &by_template("low")].iter().for_each(|sound| drop(plane.dry_run(sound).ok()));
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_pod_that_names_a_forbidden_class_is_refused_and_one_that_gets_the_default_class_is_not() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    for (name, value) in [("low", 1), ("usual", 2), ("high", 3)] {
        let class = object("scheduling.k8s.io/v1", "PriorityClass", name);
        plane.create(&class.merged(json!({"value": value, "globalDefault": name == "usual"})));
    }
    for scheduler in Scheduler::BOTH {
        let gang = |name: &str| scheduler.gang(&format!("{}-{name}", scheduler.field())).label("on", scheduler.field());
        let older = plane.create(&gang("older"));
        // Times are kept to the second.
        std::thread::sleep(std::time::Duration::from_secs(1));
        plane.enact(&limit(scheduler, json!({"priorityClasses": ["low"]})));
        std::thread::sleep(std::time::Duration::from_secs(1));
        let newer = plane.create(&gang("newer"));
        let naming = |cluster: &Value, class: &str| worker(cluster).spec(json!({"priorityClassName": class}));
        let refusal = format!("RayPodPolicy {0} allows only [low] in {0}.priorityClasses", scheduler.field());
        // The second asks the API server to forget who wrote what.
        for owners in [Value::Null, json!([{}])] {
            let pod = naming(&newer, "high").merged(json!({"metadata": {"managedFields": owners}}));
            plane.dry_run(&pod).assert_refused(&[&refusal, "priorityClassName"]);
        }
        assert_eq!(plane.dry_run(&worker(&newer)).ok()["spec"]["priorityClassName"], "usual");
        plane.dry_run(&naming(&newer, "low")).ok();
        plane.dry_run(&naming(&older, "high")).ok();
    }
}
