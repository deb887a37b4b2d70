//! What the answers cost: the leader's events for a fleet that is well and then stuck, and the calls of `explain`.

use std::collections::HashMap;
use std::{thread, time::Duration};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::fleet::provisioned;
use crate::testbed::api::Schemas;
use crate::testbed::objects::{Object, cluster, gang, head, namespace, object, placed, worker};
use crate::testbed::{in_parallel, plane::Plane, process::raystamp, proxy::is_watch, until_eq};
use crate::{Report, p99_of_creates};

const WORKLOADS: usize = 1000;
const NAMESPACES: usize = 20;
const GRACE_SECONDS: f64 = 30.0;

pub fn measure(report: &mut Report) {
    let plane = Plane::unshared(Schemas::Small, &[]);
    let (mut server, proxy) = plane.proxied_webhook(&[]);
    let namespaces: Vec<Value> = (0..NAMESPACES).map(|n| plane.create(&namespace(&format!("team-{n}")))).collect();
    let heads = in_parallel(WORKLOADS, 8, |n| {
        let parent = cluster(&format!("c{n}")).namespace(namespaces[n % NAMESPACES].name());
        plane.create(&placed(head(&provisioned(&plane, &parent))))
    });
    let probe = worker(&provisioned(&plane, &cluster("probe")));
    proxy.take(|_| true);
    thread::sleep(Duration::from_secs(40));
    // The Lease, the watches and the search for kinds that are not installed go on whatever the workloads do.
    let is_for_workloads =
        |request: &str| !is_watch(request) && (request.contains("/team-") || request.contains("/nodes"));
    // The leader reads each new cluster once to see whether it is a gang. A look at a workload lists its pods.
    let requests = proxy.take(|request| is_for_workloads(request) && !request.contains("/rayclusters/"));
    report.target("Requests for 1,000 workloads that are well", requests.len() as f64, "", 0.0);

    server.daemon.kill();
    let server = plane.serve(&plane.url, &[]);
    until_eq("a new leader", || server.metric("cache_objects", r#"resource="pods""#), WORKLOADS as f64);
    let idle = p99_of_creates(&plane, &probe, |count| count < 1500);
    let container =
        json!({"name": "ray", "image": "ray", "ready": false, "state": {"waiting": {"reason": "ErrImagePull"}}});
    let get_stuck = |n: usize| {
        plane.set_status(&heads[n], json!({"containerStatuses": [container]}));
        (heads[n].label_at("ray.io/cluster").unwrap(), Timestamp::now())
    };
    let stuck_since: HashMap<&str, Timestamp> = in_parallel(WORKLOADS, 8, get_stuck).into_iter().collect();
    until_eq("the first answer", || server.metric("stuck_workloads", "") > 0.0, true);
    let busy = p99_of_creates(&plane, &probe, |count| {
        count < 50_000 && server.metric("stuck_workloads", "") < WORKLOADS as f64
    });

    // Long enough for a second look at each.
    thread::sleep(Duration::from_secs(60));
    let events =
        namespaces.iter().flat_map(|namespace| plane.list(&object("v1", "Event", "").namespace(namespace.name())));
    let delay = |event: Value| {
        assert!(event["message"].as_str().unwrap().starts_with("[image]"), "{event}");
        let written: Timestamp = event["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
        written.duration_since(stuck_since[event["involvedObject"]["name"].as_str().unwrap()]).as_secs_f64()
            - GRACE_SECONDS
    };
    let delays: Vec<f64> = events.map(delay).collect();
    assert!(delays.len() >= WORKLOADS, "{} events", delays.len());
    report.target(
        "With 1,000 stuck: the last event, after the 30 s",
        delays.iter().copied().fold(0.0, f64::max),
        "s",
        60.0,
    );
    report.target("  events that were written again at the next look", (delays.len() - WORKLOADS) as f64, "", 0.0);
    report.target("  a create meanwhile, p99, against idle", busy / idle, "x", 2.0);
    report.target("  the leader's peak memory", server.daemon.memory_mib("VmHWM"), "MiB", 100.0);

    let kubeconfig = plane.admin_through(&proxy);
    let parent = plane.create(&gang("large"));
    let [few, many] = [2, 1998].map(|count| {
        in_parallel(count, 8, |_| plane.create(&worker(&parent)));
        proxy.take(|_| true);
        raystamp(&["explain", "raycluster/large", "--kubeconfig", &kubeconfig]).ok();
        proxy.take(|request| !request.contains("continue=")).len() as f64
    });
    report.target("Calls of explain for 2,000 pods, against 2, a list counting as one", many / few, "x", 1.0);

    let parent = plane.create(&cluster("crashing"));
    let crashed = json!({"name": "ray", "image": "ray", "ready": false, "state": {"terminated": {"exitCode": 1}}});
    let status = json!({"phase": "Failed", "containerStatuses": [crashed]});
    in_parallel(2000, 8, |_| plane.set_status(&plane.create(&placed(worker(&parent))), status.clone()));
    raystamp(&["explain", "raycluster/crashing", "--kubeconfig", &kubeconfig]).ok();
    let logs = proxy.count(|request| request.contains("/log?"));
    report.target("  logs that it reads if all have crashed", logs as f64, "", 6.0);
}
