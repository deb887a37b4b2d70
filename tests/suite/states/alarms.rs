//! Healthy or merely slow workloads, beside the faults that look like them.

use super::*;

const NO_MATCH: &str = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.";
const TAINTED: &str = "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s).";
const FIRST_CALL: &str = "Failed to update serve applications: err: Put \"http://c:8265/api/serve/applications/\": context deadline exceeded";
const NO_RACK: &str = "Unable to schedule podgroup: node-group a can allocate only 1 of 2 required pods. topology t, requirement rack couldn't be satisfied";

fn unready(seconds: i64) -> Value {
    pod_status("Running", json!({"state": {"running": {"startedAt": ago(seconds)}}}))
}

fn probed(state: State, pod: &str) -> State {
    state.warning(pod, "Unhealthy", "Readiness probe failed: connection refused")
}

fn unserved() -> State {
    State::service().status(SERVICE, json!({"conditions": null})).just_made(HEAD)
}

fn lacking_cpu() -> Value {
    let message = r#"Resources required for each replica: {"CPU": 1.0}, total resources available: {}."#;
    json!({"activeServiceStatus": {"applicationStatuses": {"app": {"status": "DEPLOYING", "message": message}}}})
}

/// A worker that selects a pool with no node.
fn pool_at_zero() -> State {
    let state = State::cluster().unprovisioned().with_node("n", "8", json!({})).unscheduled(WORKER, NO_MATCH);
    state.edit(WORKER, json!({"spec": {"nodeSelector": {"pool": "gpu"}}}))
}

fn beside_a_node_with(taint: &str, age: i64) -> State {
    let node = json!({"metadata": {"creationTimestamp": ago(age)}, "spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]}});
    State::cluster()
        .unprovisioned()
        .with_node("n", "500m", json!({}))
        .with_node("new", "8", node)
        .unscheduled(WORKER, TAINTED)
}

fn in_kueue(message: &str) -> State {
    operators::held(ray_job("j"), &[condition("QuotaReserved", "False", "Pending", message)])
}

fn on_kai(of_gang: &str) -> State {
    let state = State::gang(Scheduler::Kai)
        .status(GROUP, json!({"schedulingConditions": [{"status": "True", "message": of_gang}]}));
    state
        .unscheduled(
            HEAD,
            "no nodes with enough resources were found: 1 node(s) didn't match Pod's node affinity/selector.",
        )
        .unscheduled(WORKER, of_gang)
        .unscheduled(OTHER_WORKER, of_gang)
}

named_states! {
    a_service_with_a_spare_worker_runs: probed(State::service().unprovisioned().status(WORKER, unready(3000)), WORKER).is("running", &[]),
    a_first_call_to_serve_may_time_out: unserved().warning(SERVICE, "FailedToUpdateServeApplications", FIRST_CALL).is("starting", &[]),
    calls_to_serve_that_never_work_are_a_failure: State::service()
        .status(SERVICE, json!({"conditions": null}))
        .warning(SERVICE, "FailedToUpdateServeApplications", FIRST_CALL)
        .is("failing serve_failed", &["deadline exceeded"]),
    a_config_that_serve_rejects_fails_at_once: unserved()
        .warning(SERVICE, "FailedToUpdateServeApplications", "UpdateDeployments fail: 400 Bad Request import_path")
        .is("failing serve_failed", &["400 Bad Request"]),
    a_head_has_time_for_its_probes_after_a_long_init_container: probed(State::cluster().unprovisioned().status(HEAD, unready(2)), HEAD)
        .is("starting", &["not ready yet"]),
    a_head_that_stays_unready_is_reported: probed(State::cluster().unprovisioned().status(HEAD, unready(700)), HEAD)
        .is("starting not_ready", &["connection refused"]),
    a_startup_probe_may_allow_more_than_ten_minutes: probed(State::cluster().unprovisioned(), HEAD)
        .status(HEAD, pod_status("Running", json!({"started": false, "state": {"running": {"startedAt": ago(700)}}})))
        .edit(HEAD, json!({"spec": {"containers": [{"name": "ray", "image": "ray", "startupProbe": {"tcpSocket": {"port": 1}, "failureThreshold": 180}}]}}))
        .is("starting", &["not ready yet"]),
    serve_waits_for_the_worker_that_rays_autoscaler_adds: State::service()
        .status(SERVICE, lacking_cpu())
        .edit(CLUSTER, json!({"spec": {"enableInTreeAutoscaling": true}}))
        .just_made(WORKER)
        .status(WORKER, pod_status("Pending", json!({"state": {"waiting": {"reason": "ContainerCreating"}}})))
        .is("running", &[]),
    serve_lacks_workers_if_none_comes: State::service().status(SERVICE, lacking_cpu()).is("running cluster_full", &["raise replicas"]),
    a_job_is_starting_in_its_first_seconds: State::new_job().just_made(JOB).is("starting", &["being made"]),
    a_gang_is_starting_while_its_pods_are_made: State::gang(Scheduler::Volcano).without(&[WORKER]).just_made(HEAD).just_made(OTHER_WORKER).is("starting", &[]),
    a_job_has_succeeded_before_its_submitter_ends: State::job()
        .status(JOB, json!({"jobStatus": "SUCCEEDED"}))
        .status(SUBMITTER, pod_status("Running", json!({"state": {"terminated": {"exitCode": 0}}})))
        .is("succeeded", &[]),
    a_node_autoscaler_gets_a_moment_to_answer: pool_at_zero().just_made(WORKER).is("starting", &["waits for a node"]),
    the_cluster_autoscaler_adds_a_node: pool_at_zero()
        .event(WORKER, "Normal", "TriggeredScaleUp", "pod triggered scale-up: [{gpu 0->1 (max: 4)}]")
        .is("starting scaling_up", &["gpu 0->1"])
        .or_less(&["no_node_fits"]),
    a_start_up_taint_is_never_to_be_tolerated: beside_a_node_with("karpenter.sh/unregistered", 60).is("starting scaling_up", &["is starting"]).or_less(&["cluster_full"]),
    a_node_that_keeps_its_start_up_taint_has_failed: beside_a_node_with("node.cilium.io/agent-not-ready", 900)
        .warning(WORKER, "FailedScheduling", TAINTED)
        .is("waiting scale_up_failed", &["kept its start-up taint"])
        .or_less(&["scaling_up", "cluster_full"]),
    the_taint_of_a_node_that_is_removed_is_never_to_be_tolerated: beside_a_node_with("ToBeDeletedByClusterAutoscaler", 9000)
        .warning(WORKER, "FailedScheduling", TAINTED)
        .is("waiting no_node_fits", &["Never tolerate"])
        .or_less(&["scaling_up", "cluster_full"]),
    the_clouds_quota_refuses_the_node: pool_at_zero()
        .warning(WORKER, "FailedScaleUp", "Node scale up in zones a associated with this pod failed: GCE quota exceeded.")
        .is("waiting scale_up_failed", &["GCE quota exceeded", "administrator"])
        .or_less(&["no_node_fits"]),
    karpenters_nodes_never_join: pool_at_zero()
        .event(WORKER, "Normal", "Nominated", "Pod should schedule on: nodeclaim/a")
        .event(WORKER, "Normal", "Nominated", "Pod should schedule on: nodeclaim/bb")
        .event(WORKER, "Normal", "Nominated", "Pod should schedule on: nodeclaim/ccc")
        .is("waiting scale_up_failed", &["NodeClaims"])
        .or_less(&["no_node_fits", "scaling_up"]),
    another_pool_at_its_limit_does_not_excuse_a_wrong_selector: pool_at_zero()
        .event(WORKER, "Normal", "NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached, 2 node(s) didn't match Pod's node affinity/selector")
        .is("waiting no_node_fits", &["nodeSelector"]),
    devices_that_are_all_claimed_are_a_full_cluster: State::cluster()
        .unprovisioned()
        .unscheduled(WORKER, "0/2 nodes are available: 2 cannot allocate all claims.")
        .is("waiting cluster_full", &["no device that matches"]),
    silence_from_a_healthy_kueue_is_a_wait: operators::held(ray_job("j"), &[])
        .edit("Workload/w", json!({"spec": {"queueName": "team"}}))
        .with(object("kueue.x-k8s.io/v1beta2", "LocalQueue", "team"))
        .status("LocalQueue/team", json!({"pendingWorkloads": 40, "admittedWorkloads": 2}))
        .is("waiting kueue", &["in the queue team, which has 40 pending and 2 admitted"]),
    a_missing_workload_priority_class_is_named: operators::held(ray_job("j").label("kueue.x-k8s.io/priority-class", "typo"), &[])
        .edit("Workload/w", json!({}).label("kueue.x-k8s.io/job-uid", "of-another"))
        .is("waiting kueue", &["WorkloadPriorityClass typo does not exist"]),
    a_flavors_label_is_not_the_tenants_fault: pool_at_zero()
        .edit(CLUSTER, json!({}).label("kueue.x-k8s.io/queue-name", "team"))
        .with(object("kueue.x-k8s.io/v1beta2", "Workload", "w").label("kueue.x-k8s.io/job-uid", "uid-of-raycluster-c"))
        .status("Workload/w", json!({"conditions": [condition("Admitted", "True", "Admitted", "")]}))
        .is("waiting no_node_fits", &["ResourceFlavor with the label pool=gpu", "ask an administrator"]),
    a_queue_excludes_the_namespace: in_kueue("workload namespace doesn't match ClusterQueue selector").is("waiting kueue", &["its namespaceSelector"]),
    a_queue_lacks_the_resource: in_kueue("couldn't assign flavors to pod set a: resource nvidia.com/gpu unavailable in ClusterQueue")
        .is("waiting kueue", &["add it to its resourceGroups"]),
    kai_has_no_rack_with_room: on_kai(NO_RACK).is("waiting cluster_full", &["only 1 of 2"]).or_less(&["no_node_fits"]),
    kai_lacks_the_topology: on_kai("PodSchedulingErrors: Requested topology typo does not exist.")
        .is("waiting config", &["topology typo does not exist"])
        .or_less(&["no_node_fits"]),
    kai_has_no_gpu_with_that_much_memory: on_kai("no nodes with enough resources were found: 1 node(s) didn't have enough resources: GPU memory.")
        .is("waiting cluster_full", &["gpu-memory"])
        .or_less(&["no_node_fits"]),
    kai_has_evicted_a_gang_that_stayed_short: State::gang(Scheduler::Kai)
        .event(GROUP, "Normal", "StaleJob", "Job is stale. 2 pods are active, minMember is 3")
        .aged("Event/podgroup-uid-of-raycluster-c.stalejob.47", 70)
        .just_made(HEAD)
        .just_made(WORKER)
        .just_made(OTHER_WORKER)
        .is("starting evicted", &["stopped the whole gang"]),
    a_hard_topology_is_the_likely_cause_on_volcano: State::gang(Scheduler::Volcano)
        .edit(GROUP, json!({"spec": {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}, "status": {"phase": "Inqueue"}}))
        .unscheduled(HEAD, "pod group is not ready, 3 Pending, 3 minAvailable")
        .is("waiting unknown", &["hard network topology"]),
}

#[test]
fn a_failed_call_to_serve_is_evidence_only_until_a_later_one_works() {
    let application = json!({"app": {"status": "DEPLOY_FAILED", "message": "ModuleNotFoundError: torch"}});
    let answer_after_success = |seconds_ago: i64| {
        let state = State::service()
            .status(SERVICE, json!({"activeServiceStatus": {"applicationStatuses": application}}))
            .warning(SERVICE, "FailedToUpdateServeApplications", FIRST_CALL);
        let failure = title(state.objects.last().unwrap());
        let state = state.event(SERVICE, "Normal", "UpdatedServeApplications", "Updated serve applications");
        let success = title(state.objects.last().unwrap());
        state.aged(&failure, 60).aged(&success, seconds_ago).explain(&[]).ok()
    };
    let answer = answer_after_success(30);
    assert!(answer.contains("ModuleNotFoundError") && !answer.contains("deadline exceeded"), "{answer}");
    let answer = answer_after_success(90);
    assert!(answer.contains("ModuleNotFoundError") && answer.contains("deadline exceeded"), "{answer}");
}
