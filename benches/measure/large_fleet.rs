//! 200 namespaces with 2,000 running gangs of 11 pods, 300 stuck ones, 10,000 finished jobs, 2,000 nodes and 30,000 events.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, ops::Range, thread};

use serde_json::{Value, json};

use crate::clones::{self, GANG_SIZE, Life, NAMESPACES, Original, cluster_of, namespace_of, nth_pod};
use crate::cpu::cpu_seconds;
use crate::testbed::api::{Schemas, path};
use crate::testbed::objects::{Object, gang, group_of, head, job, namespace, pod_of};
use crate::testbed::proxy::{Fault, Proxy, is_watch};
use crate::testbed::{
    balancer::Balancer, in_parallel, plane::Plane, process::RAYSTAMP, server::Server, until, until_eq,
};
use crate::{Report, median};

const RUNNING: usize = 2000;
const STUCK: usize = 300;
const FINISHED: usize = 10_000;
/// The numbers of each sort of clone begin here.
const FIRST_STUCK: usize = 100_000;
const FIRST_FINISHED: usize = 200_000;
const CUT: Duration = Duration::from_millis(3500);

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn store(plane: &mut Plane, original: &Original, numbers: Range<usize>) {
    plane.processes().store_unchecked(numbers.flat_map(|number| original.clone_number(number)));
}

/// Returns its peak memory, once it has looked at every gang and told of each that is stuck.
fn settle(leader: &Server, gangs: usize) -> f64 {
    let start = Instant::now();
    loop {
        let before = cpu_seconds(&leader.daemon);
        thread::sleep(Duration::from_secs(2));
        let has_all = leader.metric("cache_objects", r#"resource="pods""#) >= ((gangs + STUCK) * GANG_SIZE) as f64;
        if has_all
            && leader.metric("live_reads_total", r#"resource="rayclusters.ray.io""#) >= gangs as f64
            && leader.metric("stuck_workloads", "") >= STUCK as f64
            && cpu_seconds(&leader.daemon) - before < 0.03
        {
            return leader.daemon.memory_mib("VmHWM");
        }
        assert!(start.elapsed() < Duration::from_secs(1200), "the leader doesn't come to rest");
    }
}

/// The API server goes on with the lists of a client that has left, and then collects gigabytes of garbage.
fn await_rest(plane: &mut Plane) {
    let apiserver = &plane.processes().apiserver;
    until("the API server to rest", || {
        let before = cpu_seconds(apiserver);
        thread::sleep(Duration::from_secs(1));
        cpu_seconds(apiserver) - before < 0.1
    });
}

/// Until both are ready, and a pod is admitted.
fn time_to_restart(plane: &mut Plane) -> f64 {
    let pod = head(&plane.get(&gang("probe")));
    let restart = |_| {
        await_rest(plane);
        let start = Instant::now();
        let servers = [(); 2].map(|()| plane.replica(&plane.url, &[]));
        servers.iter().for_each(Server::await_ready);
        let _balancer =
            Balancer::start(plane.service_address(), servers.iter().map(|server| server.address.clone()).collect());
        until("a pod", || plane.dry_run(&pod).code == 201);
        let seconds = start.elapsed().as_secs_f64();
        servers.into_iter().for_each(resign);
        seconds
    };
    median((0..9).map(restart).collect())
}

/// It hands the Lease back.
fn resign(mut server: Server) {
    server.daemon.signal("INT");
    until("the replica to stop", || server.daemon.exit_status().is_some());
}

/// From the first try to create its head. A pod that is refused is tried again, as KubeRay would.
fn time_to_group(plane: &Plane, before: impl FnOnce()) -> f64 {
    let cluster = plane.create(&gang("").merged(json!({"metadata": {"name": null, "generateName": "new-"}})));
    before();
    let mut pod = Value::Null;
    let time = seconds(|| {
        until("a pod", || {
            let answer = plane.try_create(&head(&cluster));
            (answer.code == 201).then(|| pod = answer.ok()).is_some()
        });
        until("its group", || plane.call("GET", &path(&group_of(&cluster)), &Value::Null).code == 200);
    });
    [&pod, &cluster].into_iter().for_each(|object| plane.delete_now(object));
    time
}

fn cut(proxy: &Proxy) {
    proxy.inject(|_| true, Fault::Cut);
    thread::sleep(CUT);
    proxy.lift();
}

fn faults(report: &mut Report, plane: &Plane, proxy: &Proxy, leader: Server, running: &Original) {
    let new_worker = |number: usize| {
        let cluster = running.clone_number(number).into_iter().find(|object| object["kind"] == "RayCluster");
        nth_pod(&cluster.unwrap(), GANG_SIZE)
    };
    let pods: Vec<Value> = (0..60).map(new_worker).collect();
    let mut refused = 0;
    let mut burst = || {
        seconds(|| {
            refused +=
                in_parallel(600, 16, |n| usize::from(plane.dry_run(&pods[n % 60]).code != 201)).iter().sum::<usize>()
        })
    };
    let usual_burst = median((0..5).map(|_| burst()).collect());
    let usual_group = median((0..11).map(|_| time_to_group(plane, || ())).collect());
    report.figure("With no fault: a burst of 600 pods for 60 gangs", usual_burst, "s");
    report.figure("  from a new gang's first pod to its group", usual_group, "s");
    let after_a_cut = |_| {
        // A watch that has held is tried again soonest.
        thread::sleep(Duration::from_secs(12));
        cut(proxy);
        burst()
    };
    let late_burst = median((0..5).map(after_a_cut).collect());
    report.target("After a cut of 3.5 s: that burst, against no fault", late_burst / usual_burst, "x", 3.0);
    report.target("  pods refused", refused as f64, "", 0.0);
    let late_group = |_| {
        thread::sleep(Duration::from_secs(12));
        time_to_group(plane, || cut(proxy))
    };
    report.target(
        "  a new gang's group, against no fault",
        median((0..3).map(late_group).collect()) / usual_group,
        "x",
        5.0,
    );

    resign(leader);
    let elected = |_| {
        let leader = plane.serve(&plane.url, &[]);
        let time = time_to_group(plane, || until_eq("a new leader", || leader.metric("leader", ""), 1.0));
        resign(leader);
        time
    };
    report.target(
        "After an election: a new gang's group, against no fault",
        median((0..3).map(elected).collect()) / usual_group,
        "x",
        5.0,
    );
}

/// The peak memory of a command that succeeds, and its output.
fn peak_of(plane: &Plane, args: &[&str]) -> (f64, Value) {
    let file = plane.folder().join("output.json");
    let mut command = Command::new(RAYSTAMP);
    let mut child = command
        .args(args)
        .args(["-o", "json"])
        .stdin(Stdio::null())
        .stdout(fs::File::create(&file).unwrap())
        .spawn()
        .unwrap();
    let mut peak = 0.0;
    // A process that has ended shows no memory.
    while let Some(line) = fs::read_to_string(format!("/proc/{}/status", child.id()))
        .unwrap()
        .lines()
        .find(|line| line.starts_with("VmHWM"))
    {
        peak = line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0;
        thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success(), "{args:?}");
    (peak, serde_json::from_slice(&fs::read(file).unwrap()).unwrap())
}

/// Returns the peak memory and the calls of `audit -A`.
fn audit(plane: &Plane, gangs: usize) -> (f64, usize) {
    let proxy = plane.proxy();
    let (peak, output) = peak_of(plane, &["audit", "-A", "--kubeconfig", &plane.admin_through(&proxy)]);
    assert_eq!(output["checked"], (gangs + STUCK) * GANG_SIZE);
    (peak, proxy.count(|_| true))
}

fn lists(report: &mut Report, plane: &Plane) {
    let run = |args: &[&str]| {
        let start = Instant::now();
        let (peak, output) =
            peak_of(plane, &[args, &["-A", "--kubeconfig", plane.kubeconfig.to_str().unwrap()]].concat());
        (peak, start.elapsed().as_secs_f64(), output)
    };
    let (usage, explain) = (run(&["usage", "--by", "ray.io/cluster"]), run(&["explain"]));
    let listed = explain.2["workloads"].as_array().unwrap().len();
    assert!((STUCK..=STUCK + 1).contains(&listed), "{listed} are listed");
    report.target("  peak memory of usage -A", usage.0, "MiB", 64.0);
    report.target("  peak memory of explain -A", explain.0, "MiB", 128.0);
    report.figure("  its time", explain.1, "s");
    report.target("  the same, against usage -A", explain.1 / usage.1, "x", 2.0);
}

/// From three sizes that are `step` apart, by the line through the first and the last, from the highest of the three.
fn projected(peaks: [f64; 3], step: usize, further: usize) -> f64 {
    peaks.into_iter().fold(0.0, f64::max) + (peaks[2] - peaks[0]).max(0.0) / (2 * step) as f64 * further as f64
}

fn empty_plane() -> (Plane, [Original; 3]) {
    let plane = Plane::unshared(Schemas::Real, &[]);
    let server = plane.webhook(&[]);
    let originals = [Life::Running, Life::Stuck, Life::Finished].map(|life| Original::of(&plane, life));
    plane.create(&gang("probe"));
    resign(server);
    (plane, originals)
}

/// All but the finished jobs.
fn fill(plane: &mut Plane, running: &Original, stuck: &Original) {
    in_parallel(NAMESPACES, 4, |number| plane.create(&namespace(&namespace_of(number))));
    store(plane, running, 0..RUNNING);
    store(plane, stuck, FIRST_STUCK..FIRST_STUCK + STUCK);
    plane.processes().store_unchecked((0..2000).map(clones::node).chain((0..30_000).map(clones::event)));
}

pub fn measure(report: &mut Report) {
    let (mut plane, [running, stuck, finished]) = empty_plane();
    let empty = time_to_restart(&mut plane);
    fill(&mut plane, &running, &stuck);
    store(&mut plane, &finished, FIRST_FINISHED..FIRST_FINISHED + FINISHED);
    let (peak, calls) = audit(&plane, RUNNING);
    report.target("On the large fleet: peak memory of audit -A", peak, "MiB", 64.0);
    report.target("  its calls", calls as f64, "", 506.0);
    lists(report, &plane);
    let restart = time_to_restart(&mut plane);
    report.figure("  both replicas restart: until a pod is admitted", restart, "s");
    report.target("  the same, against no objects", restart / empty, "x", 2.0);

    let counting = plane.replica(&plane.url, &["--usage-by=ray.io/cluster"]);
    settle(&counting, RUNNING);
    until("the gauge", || counting.metric("held", "") > 0.0);
    // A later count is made beside the series of the last.
    thread::sleep(Duration::from_secs(20));
    counting.admin("/metrics");
    let with_gauge = counting.daemon.memory_mib("VmHWM");
    resign(counting);
    // Behind the proxy, a leader peaks lower.
    let peak = leaders_peak(&plane, RUNNING);
    report.figure("  the leader's peak memory", peak, "MiB");
    report.target("  with a gauge for each cluster, against that", with_gauge / peak, "x", 1.1);
    let proxy = plane.proxy();
    let leader = plane.serve(&proxy.url, &[]);
    settle(&leader, RUNNING);
    let follower = plane.replica(&plane.url, &[]);
    for objects in (0..RUNNING).step_by(2).map(|number| running.clone_number(number)) {
        let cluster = objects.iter().find(|object| object["kind"] == "RayCluster").unwrap();
        assert!(follower.mutate(&nth_pod(cluster, 1)).annotation_at("raystamp.io/annotations").is_some());
    }
    let peak = follower.daemon.memory_mib("VmHWM");
    report.target("  a follower's, once it has stamped a pod of every second gang", peak, "MiB", 40.0);
    drop(follower);
    faults(report, &plane, &proxy, leader, &running);
}

fn leaders_peak(plane: &Plane, gangs: usize) -> f64 {
    let leader = plane.replica(&plane.url, &[]);
    let peak = settle(&leader, gangs);
    resign(leader);
    peak
}

/// The longest history needs more memory for the API server than a bench can take.
pub fn growth(report: &mut Report) {
    let (mut plane, [running, stuck, finished]) = empty_plane();
    fill(&mut plane, &running, &stuck);
    let peaks = [0, 5000, FINISHED].map(|jobs: usize| {
        store(&mut plane, &finished, FIRST_FINISHED + jobs.saturating_sub(5000)..FIRST_FINISHED + jobs);
        let peak = leaders_peak(&plane, RUNNING);
        report.figure(&format!("The leader's peak memory with 25,300 pods and {jobs} finished jobs"), peak, "MiB");
        peak
    });
    report.target("  with 100,000 finished jobs, projected", projected(peaks, 5000, 90_000), "MiB", 96.0);
}

/// A projection would multiply the noise of a peak by five, so this fleet is whole. What it adds to the large fleet is slim.
pub fn crowd(report: &mut Report) {
    let gangs = 150_000_usize.div_ceil(GANG_SIZE) - STUCK;
    let (mut plane, [running, stuck, finished]) = empty_plane();
    fill(&mut plane, &running, &stuck);
    store(&mut plane, &running.slim(), RUNNING..gangs);
    store(&mut plane, &finished.slim(), FIRST_FINISHED..FIRST_FINISHED + 20_000);
    let peak = leaders_peak(&plane, gangs);
    report.target("The leader's peak memory with 150,000 pods and 20,000 finished jobs", peak, "MiB", 160.0);
    report.target("  peak memory of audit -A", audit(&plane, gangs).0, "MiB", 64.0);
}

pub fn short_job(report: &mut Report) {
    let plane = Plane::unshared(Schemas::Real, &[]);
    let (server, proxy) = plane.proxied_webhook(&[]);
    until_eq("the leader's watches", || server.metric("cache_trusted", r#"resource="pods""#) > 0.0, true);
    let rest = || thread::sleep(Duration::from_secs(1));
    rest();
    proxy.take(|_| true);
    let ray_job = plane.create(&clones::ray_job("short"));
    let cluster = plane.create(&cluster_of(&ray_job));
    let pods: Vec<Value> = (0..GANG_SIZE).map(|number| plane.create(&nth_pod(&cluster, number))).collect();
    let group = plane.await_stored(&group_of(&cluster));
    pods.iter().for_each(|pod| plane.bind(pod));
    rest();
    plane
        .create(&pod_of(&plane.create(&job("short").label("ray.io/originated-from-crd", "RayJob").owned_by(&ray_job))));
    rest();
    // As the garbage collector would.
    [&cluster, &group].into_iter().chain(&pods).for_each(|object| plane.delete_now(object));
    rest();
    // The rest are the Lease, the watches and the search for kinds that are not installed.
    let is_for_job = |request: &str| {
        !is_watch(request)
            && !request.contains("/leases")
            && !request.contains("/kube-public/")
            && (request.contains("/namespaces/") || request.contains("reviews") || request.contains("/pods"))
    };
    let requests = proxy.take(is_for_job);
    report.target("Requests to the API server for one short RayJob in a gang", requests.len() as f64, "", 8.0);
}

pub fn saved_namespace(report: &mut Report) {
    let plane = Plane::unshared(Schemas::Real, &[]);
    let _server = plane.webhook(&[]);
    let stuck = Original::of(&plane, Life::Stuck);
    let pods: Vec<Value> = (0..5000 / GANG_SIZE + 1).flat_map(|number| stuck.clone_in("team", number)).collect();
    let nodes: Vec<Value> = stuck.clone_in("team", 1).into_iter().chain((0..2500).map(clones::node)).collect();
    for (what, items) in [("5,000 pods", pods), ("2,500 nodes", nodes)] {
        let list = json!({"apiVersion": "v1", "items": items, "kind": "List"});
        for (format, text) in [("YAML", serde_saphyr::to_string(&list).unwrap()), ("JSON", format!("{list:#}"))] {
            let file = plane.folder().join("saved");
            fs::write(&file, &text).unwrap();
            let (peak, output) = peak_of(&plane, &["explain", "rayjob/j1", "-f", file.to_str().unwrap()]);
            assert!(output["pending"].is_object(), "{output}");
            let title = format!("Peak memory of explain -f with {what}, in {} MiB of {format}", text.len() >> 20);
            report.target(&title, peak, "MiB", 256.0);
        }
    }
}
