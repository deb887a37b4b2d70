//! What `explain` and the events say of a workload that real Kueue or KAI holds back.

use super::{programs, rig::Rig};
use crate::prelude::*;
use crate::states::verdict_in;
use crate::testbed::schedulers::Scheduler;
use crate::wire::gangs::await_event;

#[track_caller]
fn await_answer(plane: &Plane, object: &Value, verdict: &str, words: &[&str]) {
    let (target, namespace) = (crate::states::title(object), object["metadata"]["namespace"].as_str().unwrap());
    let wrong = || {
        let said = verdict_in(&plane.raystamp(&["explain", &target, "-n", namespace, "-o", "json"]).ok());
        (said.0 != verdict || words.iter().any(|word| !said.1.contains(word))).then_some(said)
    };
    until_eq(&target, wrong, None);
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn kueue_gives_the_true_cause_and_who_can_fix_it() {
    let rig = Rig::start(Scheduler::Volcano, 4);
    let (plane, side) = (&rig.plane, &rig.ours);
    let _kueue = programs::kueue(plane);
    let kueue = |kind, name: &str| object("kueue.x-k8s.io/v1beta2", kind, name);
    plane.create(&kueue("ResourceFlavor", "any"));
    plane.create(&kueue("ResourceFlavor", "typo").spec(json!({"nodeLabels": {"pool": "typo"}})));
    let queue = |name: &str, flavor: &str, namespaces: Value| {
        let cpus = if name == "busy" { "1500m" } else { "8" };
        let quotas = json!([{"name": "cpu", "nominalQuota": cpus}, {"name": "memory", "nominalQuota": "64Gi"}]);
        let group = json!({"coveredResources": ["cpu", "memory"], "flavors": [{"name": flavor, "resources": quotas}]});
        plane.create(
            &kueue("ClusterQueue", name).spec(json!({"namespaceSelector": namespaces, "resourceGroups": [group]})),
        );
        plane.create(&kueue("LocalQueue", name).namespace(side.name).spec(json!({"clusterQueue": name})));
    };
    let job = |name: &str, queue: &str, workers: u32| {
        let cluster = side.unlabelled(name, workers, workers)["spec"].take();
        let spec =
            json!({"entrypoint": "true", "suspend": true, "shutdownAfterJobFinishes": true, "rayClusterSpec": cluster});
        object("ray.io/v1", "RayJob", name).namespace(side.name).label("kueue.x-k8s.io/queue-name", queue).spec(spec)
    };
    ["busy", "no-gpus"].into_iter().for_each(|name| queue(name, "any", json!({})));
    queue("closed", "any", json!({"matchLabels": {"team": "other"}}));
    queue("typo", "typo", json!({}));
    let first = plane.create(&job("first", "busy", 0));
    until_eq("the first job to be admitted", || plane.get(&first)["spec"]["suspend"] == true, false);
    let in_line: Vec<Value> = (0..40).map(|number| plane.create(&job(&format!("sweep-{number}"), "busy", 0))).collect();
    let others = [
        (
            job("class", "busy", 0).label("kueue.x-k8s.io/priority-class", "typo"),
            "waiting kueue",
            "since the WorkloadPriorityClass typo does not exist",
        ),
        (job("excluded", "closed", 0), "waiting kueue", "excludes this namespace: ask an administrator"),
        (job("gpus", "no-gpus", 1), "waiting kueue", "ask an administrator to add it"),
        (
            job("flavor", "typo", 0).label("ray.io/scheduler-name", "volcano"),
            "waiting no_node_fits",
            "ResourceFlavor with the label pool=typo",
        ),
    ];
    for (job, verdict, words) in others.map(|(job, verdict, words)| (plane.create(&job), verdict, words)) {
        await_answer(plane, &job, verdict, &[words]);
    }
    for job in &in_line {
        await_answer(plane, job, "waiting kueue", &["wait for"]);
    }
    await_event(plane, &in_line[39], "NotStarting", "in the queue busy, which has 40 pending and 1 admitted");
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn kai_is_quoted_on_topologies_and_gpu_memory_and_its_eviction_is_told() {
    let rig = Rig::start(Scheduler::Kai, 2);
    let (plane, side) = (&rig.plane, &rig.ours);
    let amounts = json!({"cpu": "64", "memory": "256Gi", "pods": "110", "nvidia.com/gpu": "2"});
    let second = plane.create(&object("v1", "Node", "second").label("side", side.name));
    plane.set_status(
        &second,
        json!({"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]}),
    );
    for node in [side.node(), second.clone()] {
        plane.patch(&node, json!({}).label("rack", node.name()).label("nvidia.com/gpu.memory", "16000")).ok();
    }
    plane.create(
        &object("kai.scheduler/v1alpha1", "Topology", "racks").spec(json!({"levels": [{"nodeLabel": "rack"}]})),
    );
    let with_workers = |name: &str, template: Value| {
        let mut gang = side.gang(name, 4, 4);
        json_patch::merge(&mut gang["spec"]["workerGroupSpecs"][0]["template"], &template);
        plane.create(&gang)
    };
    let in_one_rack = |topology| {
        json!({})
            .annotation("kai.scheduler/topology", topology)
            .annotation("kai.scheduler/topology-required-placement", "rack")
    };
    let cases = [
        (with_workers("rack", in_one_rack("racks")), "waiting cluster_full", "can allocate only 2 of 4"),
        (with_workers("typo", in_one_rack("typo")), "waiting config", "topology typo does not exist"),
        (
            with_workers("memory", side.template(0).annotation("gpu-memory", "99000")),
            "waiting cluster_full",
            "gpu-memory",
        ),
    ];
    for (cluster, verdict, words) in cases {
        await_answer(plane, &cluster, verdict, &[words]);
    }

    let short = side.run(&side.gang("short", 4, 4).annotation("kai.scheduler/staleness-grace-period", "10s"), 5);
    plane.patch(&second, json!({"spec": {"unschedulable": true}})).ok();
    side.lose(&side.workers("short").into_iter().filter(|pod| pod["spec"]["nodeName"] == "second").collect::<Vec<_>>());
    await_event(plane, &short, "WorkloadFailed", "stopped the whole gang");
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn usage_counts_kais_fractions_as_its_queue_does() {
    let rig = Rig::start(Scheduler::Kai, 4);
    let (plane, side) = (&rig.plane, &rig.ours);
    plane.patch(&side.node(), json!({}).label("nvidia.com/gpu.memory", "16000")).ok();
    let mut gang = side.gang("shared", 2, 2);
    gang["spec"]["workerGroupSpecs"][0]["template"] =
        side.template(0).annotation("gpu-fraction", "0.25").annotation("gpu-fraction-num-devices", "3");
    plane.create(&gang);
    // Each card's reservation pod would write this, once it runs.
    until("the pods to be bound", || {
        for (number, pod) in plane.list(&plain_pod().namespace("kai-resource-reservation")).into_iter().enumerate() {
            let pod = pod.merged(json!({"apiVersion": "v1", "kind": "Pod"}));
            if pod.annotation_at("run.ai/reserve_for_gpu_index").is_none() {
                plane.patch(&pod, json!({}).annotation("run.ai/reserve_for_gpu_index", &format!("GPU-{number}")));
            }
        }
        side.running("shared").len() == 3
    });
    // Its `allocated` counts one device for each pod, although the scheduler has given it three.
    let of_queue = || plane.get(&Scheduler::Kai.queue(side.name))["status"]["requested"]["nvidia.com/gpu"].take();
    until_eq("the queue's own count", of_queue, json!("1500m"));
    let bill: Value = serde_json::from_str(&plane.raystamp(&["usage", "-A", "-o", "json"]).ok()).unwrap();
    assert_eq!([&bill["total"]["gpus"], &bill["otherPods"]["gpus"]], ["1.5", "0"]);
}
