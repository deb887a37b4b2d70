//! What a pilot costs, and the check of the API server's address.

use std::time::{Duration, Instant};
use std::{ops::Range, thread};

use serde_json::{Value, json};

use crate::testbed::api::Schemas;
use crate::testbed::objects::{Object, cluster, gang, head, namespace, placed, plain_pod, ray_job, worker};
use crate::testbed::{balancer::Balancer, in_parallel, plane::Plane, server::Server, until_eq};
use crate::{Report, median};

fn tunnel(plane: &Plane, agents: Range<u8>) -> ([Server; 2], Balancer) {
    let replicas = [(); 2].map(|()| plane.replica(&plane.url, &[]));
    replicas.iter().for_each(Server::await_ready);
    let sources = agents.map(|host| plane.address(host)).collect();
    let backends = replicas.iter().map(|replica| replica.address.clone()).collect();
    (replicas, Balancer::sending_from(sources, plane.service_address(), backends))
}

pub fn callers(report: &mut Report) {
    let mut plane = Plane::unshared(Schemas::Small, &[]);
    plane.create(&cluster("c"));
    plane.install(&[]);
    let other = |number: usize| {
        let metadata = json!({"name": format!("p{number}"), "uid": format!("u{number}"), "generateName": null});
        placed(plain_pod()).merged(json!({"metadata": metadata})).namespace("default")
    };
    plane.processes().store_unchecked((0..20_000).map(other));

    let one_address = tunnel(&plane, 100..101);
    plane.await_calls();
    let time = || {
        let start = Instant::now();
        plane.dry_run(&ray_job("j")).ok();
        start.elapsed().as_secs_f64()
    };
    let after_quiet = |_| {
        time();
        thread::sleep(Duration::from_secs(60));
        // The API server itself is slower after a pause, so another call goes first.
        plane.dry_run(&plain_pod()).ok();
        time() / time()
    };
    let ratio = median((0..3).map(after_quiet).collect());
    report.target("Beside 20,000 other pods: a RayJob after a quiet minute, against the next", ratio, "x", 1.5);
    drop(one_address);

    let by_label = plain_pod().label("ray.io/cluster", "c");
    for count in [2, 6, 50] {
        // The API server's connections to the last replicas have to close.
        thread::sleep(Duration::from_secs(1));
        let _tunnel = tunnel(&plane, 100..100 + count);
        let burst = |_| {
            thread::sleep(Duration::from_secs(10));
            in_parallel(200, 32, |_| f64::from(plane.dry_run(&by_label).code != 201)).iter().sum::<f64>()
        };
        let (what, refused) =
            (format!("  of 600 pods through a tunnel with {count} addresses: refused"), (0..3).map(burst).sum());
        if count <= 6 { report.target(&what, refused, "", 0.0) } else { report.figure(&what, refused, "") }
    }
}

pub fn pilot(report: &mut Report) {
    let plane = Plane::unshared(Schemas::Small, &[]);
    let names: Vec<String> =
        (0..50).map(|number| plane.create(&namespace(&format!("team-{number}"))).name().to_owned()).collect();
    let mut first = plane.webhook(&[]);
    let make_gang = |number: usize| {
        let parent = plane.create(&gang(&format!("c{number}")).namespace(&names[number % 50]));
        [head(&parent), worker(&parent), worker(&parent)].map(|pod| plane.create(&placed(pod)))
    };
    let pods: Vec<[Value; 3]> = in_parallel(500, 8, make_gang);
    first.daemon.kill();
    let peak_with = |flags: &[&str]| {
        let leader = plane.replica(&plane.url, flags);
        until_eq("every pod", || leader.metric("cache_objects", r#"resource="pods""#), (pods.len() * 3) as f64);
        thread::sleep(Duration::from_secs(35));
        leader.daemon.memory_mib("VmHWM")
    };
    let (full, pilot) = (peak_with(&[]), peak_with(&["--watch-namespace", &names.join(",")]));
    report.figure("The leader's peak memory with 500 gangs in 50 namespaces", full, "MiB");
    report.target("  in a pilot of those namespaces, against that", pilot / full, "x", 1.5);
}
