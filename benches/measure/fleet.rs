//! The leader beside many small pods, and one very large gang.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    Report,
    cpu::cpu_seconds,
    median, p99_of_creates,
    testbed::{
        api::{Schemas, path},
        chart::WEBHOOK_NAME,
        in_parallel,
        install::mutating_configuration,
        objects::{
            GROUP_NAME, Object, TASK_SPEC, cluster_spec, gang, group_of, head, namespace, object, placed, plain_pod,
            policy, worker,
        },
        plane::Plane,
        schedulers::Scheduler,
        server::Server,
        until_eq,
    },
    workload::{self, KEYS},
};

const PODS: usize = 50_000;
const NAMESPACES: usize = 20;
const GANG_SIZE: usize = 10;
const FEW_GANGS: usize = 50;
const CHANGES: usize = 200;
const LARGE_GANG: usize = 2000;

/// With the chart's rights and no registration, so that objects are stored quickly.
pub fn unregistered_plane(schemas: Schemas) -> Plane {
    let plane = Plane::unshared(schemas, &[]);
    plane.install(&[]);
    plane.delete(&mutating_configuration());
    plane.delete(&object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", WEBHOOK_NAME));
    plane
}

/// Stores a cluster with the status that KubeRay gives one that runs.
pub fn provisioned(plane: &Plane, cluster: &Value) -> Value {
    let stored = plane.create(cluster);
    let condition = json!({"type": "RayClusterProvisioned", "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    plane.set_status(&stored, json!({"conditions": [condition]}));
    stored
}

/// A leader that has made or seen `gangs` groups, and has come to rest.
pub fn settled_leader(plane: &Plane, gangs: usize) -> Server {
    let server = plane.replica(&plane.url, &[]);
    let start = Instant::now();
    while server.metric("leader", "") < 1.0 || server.metric("cache_objects", "podgroups") < gangs as f64 {
        assert!(start.elapsed() < Duration::from_secs(600), "the leader made too few groups");
        thread::sleep(Duration::from_secs(1));
    }
    loop {
        let before = cpu_seconds(&server.daemon);
        thread::sleep(Duration::from_secs(3));
        if cpu_seconds(&server.daemon) - before < 0.03 && server.admin("/readyz").code == 200 {
            break;
        }
        assert!(start.elapsed() < Duration::from_secs(600), "the leader doesn't come to rest");
    }
    server
}

pub fn other_pods(report: &mut Report) {
    let plane = unregistered_plane(Schemas::Real);
    let peak = || settled_leader(&plane, 0).daemon.memory_mib("VmHWM");
    let alone = peak();
    in_parallel(PODS, 8, |_| drop(plane.create(&plain_pod())));
    report.target("Peak memory with 50,000 pods that are not Ray's, against none", peak() / alone, "x", 1.1);
}

pub fn many_gangs(report: &mut Report) {
    let plane = unregistered_plane(Schemas::Real);
    let spec = |workers: usize| json!({"spec": cluster_spec(&[("a", workers as u32)])});
    let keys = json!({"metadata": {"annotations": workload::annotations(KEYS)}});
    let record = json!({}).label("raystamp.io/protected", "true");
    let record = record.annotation("raystamp.io/protected-annotations", &format!("{GROUP_NAME},{TASK_SPEC}"));
    (0..NAMESPACES).for_each(|n| drop(plane.create(&namespace(&format!("team-{n}")))));
    let nth_gang = |n: usize| gang(&format!("g{n}")).namespace(&format!("team-{}", n % NAMESPACES));
    let running_gang = |n: usize| {
        let cluster = provisioned(&plane, &nth_gang(n).merged(spec(GANG_SIZE - 1)).merged(keys.clone()));
        let workers = std::iter::repeat_n(worker(&cluster).annotation(TASK_SPEC, "a"), GANG_SIZE - 1);
        for (index, pod) in workers.chain([head(&cluster).annotation(TASK_SPEC, "headgroup")]).enumerate() {
            plane.create(
                &placed(pod)
                    // As a network plugin does, so that no two pods have the same keys.
                    .annotation("cni.example.com/address", &format!("{n}.{index}"))
                    .merged(record.clone())
                    .on_volcano()
                    .annotation(GROUP_NAME, group_of(&cluster).name())
                    .merged(keys.clone()),
            );
        }
    };
    // Each change resizes one group.
    let cost_of_a_change = |server: &Server| {
        let before = cpu_seconds(&server.daemon);
        for change in 0..CHANGES {
            let cluster = plane.patch(&nth_gang(change % FEW_GANGS), spec(GANG_SIZE - 2 + change / FEW_GANGS % 2)).ok();
            until_eq(
                "the resize",
                || plane.get(&group_of(&cluster))["spec"]["minMember"].clone(),
                GANG_SIZE - 1 + change / FEW_GANGS % 2,
            );
        }
        cpu_seconds(&server.daemon) - before
    };
    in_parallel(FEW_GANGS, 8, running_gang);
    let among_few = cost_of_a_change(&settled_leader(&plane, FEW_GANGS));
    in_parallel(PODS / GANG_SIZE - FEW_GANGS, 8, |n| running_gang(FEW_GANGS + n));
    let server = settled_leader(&plane, PODS / GANG_SIZE);
    assert_eq!(server.metric("cache_objects", r#"resource="pods""#), PODS as f64);
    report.target(
        "The leader's CPU for one changed cluster among 5,000 gangs, against among 50",
        cost_of_a_change(&server) / among_few,
        "x",
        1.5,
    );
    let time_to_group = |n: usize| {
        let cluster = plane.create(&gang(&format!("new{n}")));
        let (group, start) = (group_of(&cluster), Instant::now());
        let pod = plane.create(&head(&cluster).on_volcano().annotation(GROUP_NAME, group.name()));
        while plane.call("GET", &path(&group), &Value::Null).code != 200 {
            assert!(start.elapsed() < Duration::from_secs(60), "no group was made");
            thread::sleep(Duration::from_millis(5));
        }
        let seconds = start.elapsed().as_secs_f64();
        plane.delete(&pod);
        seconds
    };
    report.target(
        "From a gang's first pod to its group, among 5,000 gangs, at the median",
        median((0..51).map(time_to_group).collect()),
        "s",
        1.0,
    );
    report.target("Peak memory of the leader with those 50,000 pods", server.daemon.memory_mib("VmHWM"), "MiB", 100.0);
}

/// Returns the cluster, whose pods are then the only ones.
fn create_at_once(report: &mut Report, plane: &Plane, server: &Server, scheduler: Scheduler) -> Value {
    let mut spec = cluster_spec(&[("a", LARGE_GANG as u32 - 1)]);
    spec["workerGroupSpecs"][0]["maxReplicas"] = LARGE_GANG.into();
    let cluster = plane.create(&scheduler.gang("large").spec(spec));
    let pods = in_parallel(LARGE_GANG, 32, |n| plane.create(&if n == 0 { head(&cluster) } else { worker(&cluster) }));
    let missed =
        pods.iter().filter(|pod| pod.annotation_at(scheduler.group_key()) != Some(group_of(&cluster).name())).count();
    until_eq("the pods to be watched", || server.metric("cache_objects", r#"resource="pods""#), LARGE_GANG as f64);
    in_parallel(LARGE_GANG, 32, |n| plane.bind(&pods[n]));
    // Longer than the leader waits for a scheduler's word on a group.
    let writes_after_a_rest = || {
        thread::sleep(Duration::from_secs(12));
        server.metric("pod_group_writes_total", "")
    };
    let writes = writes_after_a_rest();
    report.target(
        &format!("A 2,000-pod gang on {} created at once: pods missed", scheduler.name()),
        missed as f64,
        "",
        0.0,
    );
    report.target("  PodGroup writes, until all its pods have nodes", writes, "", 3.0);
    // A change of any queue makes the leader look at every gang.
    plane.create(&scheduler.queue("another"));
    report.target("  PodGroup writes at rest", writes_after_a_rest() - writes, "", 0.0);
    cluster
}

pub fn large_gang(report: &mut Report) {
    {
        let plane = Plane::unshared(Schemas::Real, &[]);
        plane.add_kai_and_queues();
        create_at_once(report, &plane, &plane.webhook(&[]), Scheduler::Kai);
    }
    let plane = Plane::unshared(Schemas::Real, &[]);
    plane.create(&Scheduler::Volcano.queue("q"));
    plane.install(&["sync.enabled=true"]);
    let server = plane.serve(&plane.url, &[]);
    plane.enact(&policy("synced", json!({"sync": true})));
    let cluster = create_at_once(report, &plane, &server, Scheduler::Volcano);

    let probe = worker(&provisioned(&plane, &workload::parent(0, KEYS)));
    let round = |round: usize| {
        let idle = p99_of_creates(&plane, &probe, |count| count < 1500);
        plane.patch(&cluster, json!({}).annotation("round", &round.to_string())).ok();
        p99_of_creates(&plane, &probe, |_| server.metric("synced_pods_total", "patched") < (round * LARGE_GANG) as f64)
            / idle
    };
    report.target(
        "A create beside a sync of 2,000 pods, p99, against idle",
        median((1..=3).map(round).collect()),
        "x",
        2.0,
    );
}
