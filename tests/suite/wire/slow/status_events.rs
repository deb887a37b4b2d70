//! The answer that comes unasked, with the chart's default values.

use crate::{
    prelude::*,
    states::{ago, condition, event, pod_status, ready_pod, verdict_in},
    testbed::api::Api,
};

fn messages(plane: &Plane, about: &Value, reason: &str) -> Vec<String> {
    let events = plane.list(&event(about, "", "", ""));
    let own = events.iter().filter(|event| event["involvedObject"]["uid"] == about["metadata"]["uid"]);
    own.filter(|event| event["reason"] == reason).map(|event| event["message"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn await_message(plane: &Plane, about: &Value, reason: &str, start: &str) -> String {
    let found = || messages(plane, about, reason).into_iter().find(|message| message.starts_with(start));
    until(start, || found().is_some());
    found().unwrap()
}

/// Returns the job, its cluster and its head.
pub fn running_job(plane: &Plane, name: &str) -> [Value; 3] {
    let job = plane.create(&ray_job(name));
    let cluster = plane.create(&cluster(&format!("{name}-c")).owned_by(&job));
    let pods = [head(&cluster), worker(&cluster), worker(&cluster)].map(|pod| plane.create(&placed(pod)));
    pods.iter().for_each(|pod| plane.set_status(pod, ready_pod()));
    plane.set_status(&cluster, json!({"conditions": [condition("RayClusterProvisioned", "True", "", "")]}));
    let status = json!({"rayClusterName": cluster.name(), "jobDeploymentStatus": "Running", "jobStatus": "RUNNING"});
    plane.set_status(&job, status);
    [job, cluster, pods[0].clone()]
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_stuck_or_dead_workload_gets_its_answer_once_and_others_get_none() {
    let plane = Plane::start();
    let server = plane.webhook(&[]);
    let paused = plane.create(&ray_job("paused").spec(json!({"suspend": true})));
    let [well, ..] = running_job(&plane, "well");
    let [stuck, stuck_cluster, stuck_head] = running_job(&plane, "stuck");
    let no_image = json!({"state": {"waiting": {"reason": "ErrImagePull", "message": "\u{1b}[2J not found"}}});
    plane.set_status(&stuck_head, pod_status("Running", no_image));

    let [dead, _, dead_head] = running_job(&plane, "dead");
    until_eq("the pods to be watched", || server.metric("cache_objects", r#"resource="pods""#), 9.0);
    kill(&plane, &dead_head);
    plane.set_status(&dead, json!({"jobDeploymentStatus": "Failed", "jobStatus": "FAILED"}));
    assert!(await_message(&plane, &dead, "PodDied", "[out_of_memory] ").contains(dead_head.name()));
    let (verdict, words) = verdict_in(&plane.raystamp(&["explain", "rayjob/dead", "-o", "json"]).ok());
    assert!(verdict == "failed out_of_memory" && words.contains(dead_head.name()), "{verdict}: {words}");

    let message = await_message(&plane, &stuck, "NotStarting", "[image] ");
    assert!(message.contains("Fix: correct the image") && !message.contains('\u{1b}'), "{message}");
    assert_eq!((server.metric("stuck_workloads", "image"), server.metric("stuck_workloads", "")), (1.0, 1.0));

    plane.set_status(&stuck_head, ready_pod());
    until_eq("the gauge to fall", || server.metric("stuck_workloads", ""), 0.0);
    let counts = [&stuck, &stuck_cluster, &paused, &well].map(|object| messages(&plane, object, "NotStarting").len());
    assert_eq!(counts, [1, 0, 0, 0]);
    await_message(&plane, &stuck, "Recovered", "It runs now");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_tenant_with_view_gets_the_whole_answer_and_no_name_from_another_namespace() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    for role in ["system:aggregate-to-view", "raystamp-view"] {
        plane.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user=tenant"]).ok();
    }
    plane.set_status(
        &plane.create(&object("v1", "Node", "secret-node")),
        json!({"allocatable": {"cpu": "64", "memory": "64Gi"}}),
    );
    let queue = plane.create(&queue("q").spec(json!({"capability": {"cpu": "4"}})));
    plane.set_status(&queue, json!({"state": "Open", "allocated": {"cpu": "3"}}));
    plane.create(&namespace("secret-team"));
    let holder = pod_group("secret-job").namespace("secret-team").spec(json!({"queue": "q"}));
    plane.create(&holder.merged(json!({"status": {"phase": "Running"}})));
    let cluster = plane.create(&gang("c").label("volcano.sh/queue-name", "q"));
    [head(&cluster), worker(&cluster), worker(&cluster)].iter().for_each(|pod| drop(plane.create(pod)));

    let message = await_message(&plane, &cluster, "NotStarting", "[queue_quota] ");
    let explain = |flags: &[&str]| plane.raystamp(&[&["explain", "raycluster/c", "-o", "json"], flags].concat()).ok();
    assert!(explain(&[]).contains("secret-job in secret-team"));
    let as_tenant = explain(&["--as=tenant"]);
    assert_eq!(verdict_in(&as_tenant).0, "waiting queue_quota");
    for told in [message, as_tenant] {
        assert!(
            told.contains("3 of the queue's 4 is in use; it is held by 1 other gang") && !told.contains("secret"),
            "{told}"
        );
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_pod_that_dies_while_the_watch_is_cut_gets_its_event_and_costs_no_new_list() {
    let plane = Plane::start();
    let (server, proxy) = plane.proxied_webhook(&[]);
    let parent = plane.create(&cluster("c"));
    let pod = plane.create(&head(&parent));
    until_eq("the pod to be watched", || server.metric("cache_objects", r#"resource="pods""#), 1.0);
    until_eq("every list", || server.metric("cache_trusted", r#"resource="pods""#), 4.0);
    proxy.inject(|request| request.contains("/pods?"), Fault::Cut);
    until("the cut", || server.daemon.log().contains("the watch is broken"));
    proxy.take(|_| false);
    kill(&plane, &pod);
    proxy.lift();
    crate::wire::gangs::await_event(&plane, &parent, "PodDied", "[out_of_memory] ");
    assert_eq!(proxy.count(|request| request.contains("/api/v1/pods?") && !is_watch(request)), 0);
}

/// KubeRay deletes a dead pod at once.
pub fn kill(plane: &Api, pod: &Value) {
    let killed = json!({"state": {"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": ago(0)}}});
    plane.set_status(pod, pod_status("Failed", killed));
    plane.delete(pod);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_pod_that_dies_during_a_change_of_leader_gets_its_event() {
    let plane = Plane::start();
    let mut server = plane.webhook(&[]);
    for signal in ["TERM", "KILL"] {
        let [job, _, pod] = running_job(&plane, &signal.to_lowercase());
        until_eq("a leader", || server.metric("leader", ""), 1.0);
        server.daemon.signal(signal);
        until("it to stop", || server.daemon.exit_status().is_some());
        kill(&plane, &pod);
        server = plane.serve(&plane.url, &[]);
        await_message(&plane, &job, "PodDied", "[out_of_memory] ");
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_pod_that_dies_between_a_restart_of_the_api_server_and_a_new_leader_gets_its_event() {
    let mut plane = Plane::unshared(Schemas::Small, &[]);
    let mut server = plane.webhook(&[]);
    let [job, _, pod] = running_job(&plane, "j");
    until_eq("a leader", || server.metric("leader", ""), 1.0);
    server.daemon.signal("INT");
    until("it to stop", || server.daemon.exit_status().is_some());
    // The new API server then knows of no version as old as the Lease's.
    plane.create(&namespace("later"));
    plane.processes().stop_apiserver();
    plane.processes().resume_apiserver();
    kill(&plane, &pod);
    let _server = plane.serve(&plane.url, &[]);
    await_message(&plane, &job, "PodDied", "[out_of_memory] ");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_death_that_a_leader_could_not_report_gets_its_event_from_the_next() {
    let plane = Plane::start();
    let (mut server, proxy) = plane.proxied_webhook(&[]);
    let [told, untold] = ["told", "untold"].map(|name| running_job(&plane, name));
    kill(&plane, &told[2]);
    await_message(&plane, &told[0], "PodDied", "[out_of_memory] ");
    proxy.inject(|request| request.contains("/events"), Fault::Status(500));
    kill(&plane, &untold[2]);
    proxy.take(|_| false);
    until("two renewals", || proxy.count(|request| request.starts_with("PATCH") && request.contains("/leases")) >= 2);
    server.daemon.signal("INT");
    until("it to stop", || server.daemon.exit_status().is_some());

    let _server = plane.serve(&plane.url, &[]);
    await_message(&plane, &untold[0], "PodDied", "[out_of_memory] ");
    assert_eq!(messages(&plane, &told[0], "PodDied").len(), 1);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_replayed_death_is_not_told_of_a_new_job_with_the_same_name() {
    let plane = Plane::start();
    let mut server = plane.webhook(&[]);
    let first = plane.create(&ray_job("j"));
    let submitter = plane.create(&job("j").label("ray.io/originated-from-crd", "RayJob").owned_by(&first));
    kill(&plane, &plane.create(&pod_of(&submitter)));
    await_message(&plane, &first, "PodDied", "[out_of_memory] ");
    let [later, _, later_pod] = running_job(&plane, "later");
    plane.delete_now(&first);
    // Times are stored in whole seconds.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let second = plane.create(&ray_job("j"));
    server.daemon.signal("INT");
    until("it to stop", || server.daemon.exit_status().is_some());

    let server = plane.serve(&plane.url, &[]);
    until_eq("a leader", || server.metric("cache_trusted", r#"resource="pods""#), 4.0);
    kill(&plane, &later_pod);
    await_message(&plane, &later, "PodDied", "[out_of_memory] ");
    assert_eq!(messages(&plane, &second, "PodDied"), [""; 0]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_pod_that_dies_while_the_watch_is_refused_gets_its_event() {
    let plane = Plane::start();
    let (server, proxy) = plane.proxied_webhook(&[]);
    let [job, _, pod] = running_job(&plane, "j");
    let trusted = || server.metric("cache_trusted", r#"resource="pods""#);
    until_eq("every list", trusted, 4.0);
    proxy.inject(|request| request.contains("/pods?"), Fault::Status(403));
    until_eq("every watch to end", trusted, 0.0);
    kill(&plane, &pod);
    proxy.lift();
    await_message(&plane, &job, "PodDied", "[out_of_memory] ");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_workload_that_recovers_during_a_change_of_leader_gets_its_event() {
    let plane = Plane::start();
    let mut server = plane.webhook(&[]);
    let [job, _, pod] = running_job(&plane, "j");
    let no_image = json!({"state": {"waiting": {"reason": "ErrImagePull", "message": "not found"}}});
    plane.set_status(&pod, pod_status("Running", no_image));
    await_message(&plane, &job, "NotStarting", "[image] ");
    server.daemon.signal("INT");
    until("it to stop", || server.daemon.exit_status().is_some());
    plane.set_status(&pod, ready_pod());

    let _server = plane.serve(&plane.url, &[]);
    await_message(&plane, &job, "Recovered", "It runs now");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn an_event_whose_write_fails_is_tried_again_and_stored_once() {
    let plane = Plane::start();
    let (server, proxy) = plane.proxied_webhook(&[]);
    let is_write = |request: &str| request.starts_with("POST") && request.contains("/events");
    until_eq("every list", || server.metric("cache_trusted", r#"resource="pods""#), 4.0);
    for (name, fault) in [("busy", Fault::Status(429)), ("broken", Fault::Status(500)), ("silent", Fault::Silence)] {
        let [job, _, pod] = running_job(&plane, name);
        proxy.take(|_| false);
        proxy.inject(is_write, fault);
        kill(&plane, &pod);
        until("a second attempt", || proxy.count(is_write) >= 2);
        proxy.lift();
        await_message(&plane, &job, "PodDied", "[out_of_memory] ");
        assert_eq!(messages(&plane, &job, "PodDied").len(), 1);
    }
}
