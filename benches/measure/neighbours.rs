//! What one noisy namespace costs raystamp and the other namespaces.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::fleet::{provisioned, settled_leader, unregistered_plane};
use crate::testbed::objects::{
    BULK, GROUP_NAME, Object, bulky, cluster, gang, group_of, head, namespace, object, worker,
};
use crate::testbed::{api::Schemas, in_parallel, plane::Plane};
use crate::{Report, median, p99_of_creates};

const MANY: usize = 200_000;
const ROUNDS: usize = 5;
const FLOOD_THREADS: usize = 200;

pub fn large_objects(report: &mut Report) {
    let plane = unregistered_plane(Schemas::Small);
    let mut stored = 0;
    for count in [600, 6000] {
        let make = |number: usize| {
            let parent = provisioned(&plane, &bulky(cluster(&format!("c{}", stored + number))));
            if stored + number < 300 {
                plane.create(&bulky(worker(&parent)));
            }
            worker(&parent)
        };
        let pods = in_parallel(count - stored, 4, make);
        stored = count;
        let server = settled_leader(&plane, 0);
        in_parallel(300, 8, |number| assert!(server.mutate(&pods[number]).annotation_at(BULK).is_some()));
        let what = format!("Peak memory beside one namespace's {count} clusters of 250 KB");
        report.target(&what, server.daemon.memory_mib("VmHWM"), "MiB", 128.0);
    }
}

pub fn many_objects(report: &mut Report) {
    let mut plane = unregistered_plane(Schemas::Small);
    plane.create(&namespace("noisy"));
    let parent = |number: usize| provisioned(&plane, &bulky(cluster(&format!("c{number}"))).namespace("noisy"));
    let pods = in_parallel(600, 4, |number| worker(&parent(number)));
    let job = |number: usize| {
        object("ray.io/v1", "RayJob", &format!("j{number}")).namespace("noisy").annotation("owner", "ann")
    };
    plane.processes().store_unchecked((0..MANY).map(job));
    let server = plane.replica(&plane.url, &[]);
    // None of the jobs has started, so the leader keeps a note of each too.
    thread::sleep(Duration::from_secs(60));
    in_parallel(300, 8, |number| assert!(server.mutate(&pods[number]).annotation_at(BULK).is_some()));
    assert!(server.metric("stuck_workloads", "") > 0.0 && server.metric("limited_total", "objects") > 0.0);
    let what = "Peak memory beside one namespace's 600 large clusters and 200,000 RayJobs";
    report.target(what, server.daemon.memory_mib("VmHWM"), "MiB", 128.0);
}

/// Runs `request` at a steady rate while `measure` does.
fn beside(per_second: u32, request: impl Fn(usize) + Sync, measure: impl FnOnce() -> f64) -> f64 {
    static NUMBER: AtomicUsize = AtomicUsize::new(0);
    let (start, turns, is_done) = (Instant::now(), AtomicUsize::new(0), AtomicBool::new(false));
    let flood = |_| {
        while !is_done.load(Relaxed) {
            let turn = Duration::from_secs(turns.fetch_add(1, Relaxed) as u64) / per_second;
            thread::sleep(turn.saturating_sub(start.elapsed()));
            request(NUMBER.fetch_add(1, Relaxed));
        }
    };
    let threads = FLOOD_THREADS.min(2 * per_second as usize);
    thread::scope(|scope| {
        scope.spawn(|| in_parallel(threads, threads, flood));
        thread::sleep(Duration::from_secs(2));
        let figure = measure();
        is_done.store(true, Relaxed);
        figure
    })
}

pub fn floods(report: &mut Report) {
    let plane = Plane::unshared(Schemas::Small, &[]);
    plane.install(&["webhook.excludeNamespaces={skipped}"]);
    let server = plane.serve(&plane.url, &[]);
    let quiet = plane.create(&gang("quiet"));
    plane.bind(&plane.create(&head(&quiet)));
    plane.await_stored(&group_of(&quiet));
    let parents = |name: &str| {
        plane.create(&namespace(name));
        // Enough to fill the memo.
        let large =
            in_parallel(150, 1, |number| provisioned(&plane, &bulky(cluster(&format!("l{number}"))).namespace(name)));
        [plane.create(&gang("c").namespace(name)), large[149].clone()]
    };
    let [noisy, skipped] = ["noisy", "skipped"].map(parents);

    let missing_group = |[parent, _]: &[Value; 2], number: usize| {
        plane.dry_run(&worker(parent).annotation(GROUP_NAME, &format!("none-{number}")));
    };
    let warning = |parents: &[Value; 2], number: usize| {
        let name = format!("w{number}");
        // The leader looks at gangs in every namespace, so the other arm has plain clusters.
        let new = if *parents == noisy { gang(&name) } else { cluster(&name) };
        let namespace = parents[0]["metadata"]["namespace"].as_str().unwrap();
        let stored = plane.try_create(&new.label("volcano.sh/queue-name", "typo").namespace(namespace));
        if stored.code == 201 {
            plane.try_create(&head(&stored.ok()));
        }
    };
    let large_pod = |[_, parent]: &[Value; 2], _| drop(plane.dry_run(&bulky(worker(parent))));
    type Request<'a> = &'a (dyn Fn(&[Value; 2], usize) + Sync);
    let floods: [(&str, u32, Request<'_>); 3] = [
        ("pods of missing groups", 140, &missing_group),
        ("pods of 250 KB", 10, &large_pod),
        ("mistyped gangs", 30, &warning),
    ];
    for (what, per_second, request) in floods {
        let p99 = |parents: &[Value; 2]| {
            beside(
                per_second,
                |number| request(parents, number),
                || p99_of_creates(&plane, &worker(&quiet), |count| count < 1000),
            )
        };
        let ratio = median((0..ROUNDS).map(|_| p99(&noisy) / p99(&skipped)).collect());
        report.target(
            &format!("A create beside {per_second} {what} a second, p99, against no raystamp work"),
            ratio,
            "x",
            2.0,
        );
    }
    assert!(server.metric("limited_total", "") > 0.0, "no flood reached a limit");
}
