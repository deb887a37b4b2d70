//! Memory, start-up time and API load.

use std::{
    io::Write,
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    Report,
    fleet::provisioned,
    testbed::{
        api::Schemas,
        http::Dialer,
        in_parallel,
        objects::{Object, gang, group_of, worker},
        plane::Plane,
        proxy::is_read,
        server::Server,
        until_eq,
    },
    workload::{self, KEYS, VARIABLES},
};

const CLUSTERS: usize = 10_000;
const PODS: usize = 3000;

pub fn stalled_uploads(report: &mut Report) {
    let parent = workload::parent(0, KEYS);
    let (server, folder) = Server::with_objects(std::slice::from_ref(&parent), &[]);
    let dialer = Dialer::new(&folder.path().join("ca.crt"));
    let pod = workload::pod(&parent, VARIABLES);
    let almost = vec![b' '; 7_999_999];
    let stall = |_| {
        let mut stream = dialer.dial(&server.address).unwrap();
        stream.sock.set_write_timeout(Some(Duration::from_secs(3))).unwrap();
        write!(
            stream,
            "POST /mutate HTTP/1.1\r\nhost: x\r\ncontent-type: application/json\r\ncontent-length: 8000000\r\n\r\n"
        )
        .unwrap();
        // The server sheds most of them.
        let _ = stream.write_all(&almost);
        stream
    };
    thread::scope(|scope| {
        let uploads = scope.spawn(|| in_parallel(100, 100, stall));
        for _ in 0..400 {
            assert!(server.mutate(&pod).annotation_at("raystamp.io/annotations").is_some());
            thread::sleep(Duration::from_millis(10));
        }
        drop(uploads.join().unwrap());
    });
    report.target(
        "Peak memory with 100 stalled 8 MB uploads, 400 ordinary requests answered",
        server.daemon.memory_mib("VmHWM"),
        "MiB",
        128.0,
    );
}

pub fn at_scale(report: &mut Report) {
    let plane = Plane::unshared(Schemas::Real, &[]);
    let clusters = in_parallel(CLUSTERS, 8, |index| {
        provisioned(&plane, &workload::parent(index, KEYS)).merged(json!({"spec": null}))
    });
    plane.install(&[]);
    let start = Instant::now();
    let mut server = plane.serve(&plane.url, &[]);
    report.figure("Time to ready with 10,000 RayClusters", start.elapsed().as_secs_f64(), "s");
    until_eq("the controllers", || server.metric("leader", ""), 1.0);
    in_parallel(500, 8, |index| server.mutate(&workload::pod(&clusters[index], VARIABLES)));
    report.target("Peak memory with 10,000 RayClusters", server.daemon.memory_mib("VmHWM"), "MiB", 48.0);

    let before = server.daemon.memory_mib("VmRSS");
    in_parallel(PODS, 8, |index| plane.create(&worker(&clusters[index % 100])));
    until_eq("the pods to be watched", || server.metric("cache_objects", r#"resource="pods""#), PODS as f64);
    report.figure(
        "Memory for each Ray pod watched, on the leader",
        (server.daemon.memory_mib("VmRSS") - before) * 1024.0 / PODS as f64,
        "KiB",
    );
    server.daemon.kill();

    // The leader reads for its own work, so the reads are counted on the other replica.
    let leader = plane.replica(&plane.url, &[]);
    until_eq("a new leader", || leader.metric("leader", ""), 1.0);
    let proxy = plane.proxy();
    let _server = plane.serve(&proxy.url, &[]);
    let gang = plane.create(&gang("gang"));
    let member = worker(&gang);
    let new = in_parallel(250, 8, |index| provisioned(&plane, &workload::parent(CLUSTERS + index, KEYS)));
    proxy.take(is_read);
    plane.create(&member);
    plane.await_stored(&group_of(&gang));
    in_parallel(500, 8, |index| {
        plane.dry_run(&if index % 2 == 0 { worker(&new[index / 2]) } else { member.clone() }).ok()
    });
    report.target(
        "API reads per pod of a new cluster, half of them Volcano pods",
        proxy.take(is_read).len() as f64 / 500.0,
        "",
        0.0,
    );
}
