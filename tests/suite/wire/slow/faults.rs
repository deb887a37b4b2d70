//! Things break around a running webhook. Silent watches and hung reads are in `look_ups`.

use std::{
    cell::Cell,
    thread,
    time::{Duration, Instant},
};

use crate::{
    prelude::*,
    testbed::{api::crd, proxy::Proxy},
    wire::gangs::{await_members, scale},
};

const CLUSTERS: &str = "rayclusters.ray.io";

struct Scene {
    server: Server,
    proxy: Proxy,
    plane: Plane,
    pods: Cell<u32>,
    misses: Cell<u32>,
}

impl Scene {
    fn new() -> Self {
        Self::on(Plane::start())
    }

    fn on(plane: Plane) -> Self {
        let (server, proxy) = plane.proxied_webhook(&["--on-error=allow"]);
        Self { server, proxy, plane, pods: Cell::new(0), misses: Cell::new(0) }
    }

    /// Whether the pod got `value`. If not, it must have no value, and a warning that came inside the timeout.
    fn is_stamped(&self, cluster: &Value, value: &str) -> bool {
        let answer = self.plane.try_create(&worker(cluster));
        let stamped = answer.ok().annotation_at("v").inspect(|got| assert_eq!(*got, value, "a wrong value")).is_some();
        assert!(stamped || answer.warns("raystamp: "), "a silent miss: {answer:?}");
        self.misses.set(self.misses.get() + u32::from(!stamped));
        stamped
    }

    fn stamps_a_new_cluster(&self) -> bool {
        let name = format!("c{}", self.pods.replace(self.pods.get() + 1));
        self.is_stamped(&self.plane.create(&cluster(&name).annotation("v", &name)), &name)
    }

    fn await_trust(&self, trusted: bool) {
        until_eq("the cache's state", || self.server.metric("cache_trusted", CLUSTERS), f64::from(trusted));
    }

    /// While the fault lasts.
    fn assert_no_storm(&self) {
        self.proxy.take(|_| false);
        let start = Instant::now();
        thread::sleep(Duration::from_secs(4));
        let retries =
            self.proxy.take(|request| request.contains("/apis/ray.io/v1/") && request.contains("/rayclusters?")).len();
        // An attempt asks for the present version and a watch. The leader's second watch, for statuses, has a list too.
        assert!(retries as u64 <= 3 * (6 + start.elapsed().as_secs()), "{retries} retries");
    }

    fn assert_recovers(mut self) {
        self.await_trust(true);
        until("pods to be stamped again", || self.stamps_a_new_cluster());
        assert_eq!(self.server.metric("missed_pods_total", ""), f64::from(self.misses.get()));
        assert!(self.server.daemon.exit_status().is_none());
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn etcd_is_restored_from_a_snapshot() {
    let mut plane = Plane::unshared(Schemas::Small, &[]);
    let server = plane.webhook(&[]);
    let known = plane.create(&gang("c").annotation("v", "restored"));
    plane.create(&head(&known));
    await_members(&plane, &known, Some(3));
    plane.processes().save_snapshot();
    // More versions than the restored cluster will reach in this test.
    in_parallel(1000, 8, |number| plane.patch(&known, json!({}).annotation("lost", &number.to_string())).ok());
    scale(&plane, &known, 5);
    await_members(&plane, &known, Some(6));

    plane.processes().restore_snapshot();
    plane.await_calls();
    until_eq("the watch", || server.metric("cache_trusted", CLUSTERS), 1.0);
    let pod = plane.dry_run(&worker(&known)).ok();
    assert_eq!(["v", "lost"].map(|key| pod.annotation_at(key)), [Some("restored"), None]);
    // The same generation as before the restore, with another spec.
    let later = plane.create(&gang("later"));
    plane.create(&head(&later));
    await_members(&plane, &later, Some(3));
    scale(&plane, &known, 7);
    await_members(&plane, &known, Some(8));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_restore_behind_a_load_balancer_is_noticed_after_versions_have_caught_up() {
    let mut scene = Scene::on(Plane::unshared(Schemas::Small, &[]));
    let known = scene.plane.create(&cluster("known").annotation("v", "restored"));
    scene.plane.processes().save_snapshot();
    let make_versions =
        |plane: &Plane, count| in_parallel(count, 4, |n| drop(plane.create(&namespace(&format!("n{n}")))));
    make_versions(&scene.plane, 100);
    scene.plane.patch(&known, json!({}).annotation("v", "lost")).ok();
    until("the edit", || scene.plane.dry_run(&worker(&known)).ok().annotation_at("v") == Some("lost"));

    scene.proxy.inject(|_| true, Fault::Status(502));
    scene.plane.processes().restore_snapshot();
    // The API server refuses a watch from before its own cache began, so that cache must begin first.
    scene.plane.await_kind("ray.io/v1", "RayCluster");
    make_versions(&scene.plane, 200);
    scene.proxy.lift();
    scene.await_trust(true);
    scene.plane.await_calls();
    assert!(scene.is_stamped(&known, "restored"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn the_api_server_restarts() {
    let mut scene = Scene::on(Plane::unshared(Schemas::Small, &[]));
    let known = scene.plane.create(&cluster("known").annotation("v", "old"));
    assert!(scene.is_stamped(&known, "old"));
    scene.plane.processes().stop_apiserver();
    scene.await_trust(false);
    // As another API server of the same cluster would ask.
    let response = scene.server.review("/mutate?timeout=2s", &review_of(&worker(&known)));
    assert!(
        response.get("patch").is_none()
            && response["warnings"][0].as_str().unwrap().contains("cannot reach the API server")
    );
    scene.misses.set(1);
    scene.assert_no_storm();

    scene.plane.processes().resume_apiserver();
    scene.plane.await_calls();
    scene.plane.patch(&known, json!({}).annotation("v", "new")).ok();
    scene.await_trust(true);
    until("the new value", || scene.plane.dry_run(&worker(&known)).ok().annotation_at("v") == Some("new"));
    scene.assert_recovers();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_watchs_version_has_expired() {
    let scene = Scene::new();
    let known = scene.plane.create(&cluster("known").annotation("v", "old"));
    scene.proxy.inject(|request| is_watch(request) && request.contains("/rayclusters"), Fault::AncientVersion);
    until("the API server's 410", || scene.server.daemon.log().contains("answered 410"));
    scene.assert_no_storm();
    // Between a list and its watch's refusal the cache lags, as it does behind any watch. The next pause is a long one.
    let refusals = || scene.server.daemon.log().matches("answered 410").count();
    let earlier = refusals();
    until("another 410", || refusals() > earlier);
    for value in ["new", "newer"] {
        scene.plane.patch(&known, json!({}).annotation("v", value)).ok();
        assert!(scene.is_stamped(&known, value) && scene.stamps_a_new_cluster());
    }
    scene.proxy.lift();
    scene.assert_recovers();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn every_request_gets_429() {
    let scene = Scene::new();
    scene.proxy.inject(|_| true, Fault::Status(429));
    scene.await_trust(false);
    assert!(!scene.stamps_a_new_cluster());
    scene.assert_no_storm();
    scene.proxy.lift();
    scene.assert_recovers();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn rights_are_taken_away_and_given_back() {
    let scene = Scene::new();
    let known = scene.plane.create(&cluster("known").annotation("v", "old"));
    let binding = scene.plane.get(&object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "raystamp"));
    scene.plane.delete(&binding);
    scene.await_trust(false);
    scene.plane.patch(&known, json!({}).annotation("v", "new")).ok();
    assert!(!scene.is_stamped(&known, "new"));
    scene.assert_no_storm();
    assert_eq!(scene.server.admin("/readyz").code, 200, "an unready replica could not even report its misses");

    scene.plane.create(&binding.merged(json!({"metadata": {"resourceVersion": null, "uid": null}})));
    until("the new value", || scene.is_stamped(&known, "new"));
    scene.assert_recovers();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_crd_is_removed_and_reinstalled() {
    let scene = Scene::on(Plane::unshared(Schemas::Small, &[]));
    let known = scene.plane.create(&cluster("known").annotation("v", "old"));
    let definition = crd("ray.io/v1", "RayCluster", Schemas::Small);
    scene.plane.delete(&definition);
    until("the CRD to go", || scene.plane.get(&definition).is_null());
    until_eq("the cache to empty", || scene.server.metric("cache_objects", CLUSTERS), 0.0);
    assert!(!scene.is_stamped(&known, "none"));
    scene.assert_no_storm();

    scene.plane.install_crds(&[("ray.io/v1", "RayCluster")]);
    assert!(scene.is_stamped(&scene.plane.create(&cluster("known").annotation("v", "new")), "new"));
    until_eq("the watch", || scene.server.metric("cache_objects", CLUSTERS), 1.0);
    scene.assert_recovers();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_replica_is_killed_in_a_burst() {
    let plane = Plane::unshared(Schemas::Small, &[]);
    plane.install(&["failurePolicy=Ignore"]);
    let (servers, _balancer) = plane.two_replicas(&plane.url, &[]);
    let pod = worker(&plane.create(&cluster("c").annotation("v", "right")));
    let values = in_parallel(400, 16, |n| {
        if n == 200 {
            servers[0].daemon.signal("KILL");
        }
        plane.create(&pod).annotation_at("v").map(String::from)
    });
    assert!(values.iter().flatten().all(|value| value == "right"));
    // Only calls that were under way are lost. A dead process counts nothing, but the API server does.
    let missed = values.iter().filter(|value| value.is_none()).count();
    let metrics = plane.call("GET", "/metrics", &Value::Null).text;
    let counts = metrics.lines().filter(|line| {
        line.starts_with("apiserver_admission_webhook_fail_open_count") && line.contains("pods.raystamp.io")
    });
    assert!(missed <= 32, "{missed}");
    assert_eq!(counts.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum::<usize>(), missed);
    assert_eq!(plane.create(&pod).annotation_at("v"), Some("right"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_flood_of_unknown_parents_grows_neither_memory_nor_api_load() {
    let scene = Scene::on(Plane::unshared(Schemas::Small, &[]));
    let server = &scene.server;
    let start = Instant::now();
    let wave = |number: usize| {
        in_parallel(900, 150, |n| {
            let response =
                server.review("/mutate?timeout=1s", &review_of(&worker(&cluster(&format!("ghost-{number}-{n}")))));
            assert!(response["allowed"] == true && response.get("patch").is_none());
        });
        server.daemon.memory_mib("VmRSS")
    };
    let first = wave(0);
    let last = thread::scope(|scope| {
        let flood = scope.spawn(|| [1, 2, 3].map(wave)[2]);
        assert!((0..10).all(|_| scene.stamps_a_new_cluster()), "the flood starved a real cluster");
        flood.join().unwrap()
    });
    let reads = scene.proxy.take(is_read).len();
    assert!(reads as f64 <= 110.0 + 100.0 * start.elapsed().as_secs_f64(), "{reads} reads");
    assert!(last < first + 8.0, "from {first} to {last} MiB");
    assert_eq!(server.metric("missed_pods_total", ""), 3600.0);

    // Pods that aren't Ray's never reach its memory.
    let plane = &scene.plane;
    in_parallel(100, 8, |_| plane.create(&plain_pod()));
    scene.plane.create(&plain_pod().label("ray.io/cluster", "c0"));
    until_eq("the watched pods", || server.metric("cache_objects", r#"resource="pods""#), 11.0);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_leader_that_cannot_renew_its_lease_steps_down_and_another_takes_over() {
    let Scene { server, proxy, plane, .. } = &Scene::new();
    until_eq("a leader", || server.metric("leader", ""), 1.0);
    let other = plane.replica(&plane.url, &[]);
    proxy.inject(|request| request.contains("/leases"), Fault::Status(500));
    until("the other replica to lead", || other.metric("leader", "") == 1.0);
    assert_eq!((server.metric("leader", ""), server.metric("cache_trusted", r#"resource="pods""#)), (0.0, 0.0));
    assert!(server.daemon.log().contains("lost the Lease"));
}
