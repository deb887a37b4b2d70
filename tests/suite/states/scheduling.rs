//! Pods that have no node.

use super::*;

const QUEUE: &str = "Queue/q";
const OVER_QUOTA: &str = "queue resource quota insufficient: insufficient cpu";
const NO_CPU: &str = "0/1 nodes are available: 1 Insufficient cpu.";

/// On the default scheduler, with one worker that has no node.
fn complaining(message: &str) -> State {
    State::cluster().unprovisioned().with_node("n", "8", json!({})).unscheduled(WORKER, message)
}

pub fn asking_for(resource: &str, amount: &str) -> Value {
    let resources = json!({"requests": {resource: amount}, "limits": {resource: amount}});
    json!({"spec": {"containers": [{"name": "ray", "image": "ray", "resources": resources}]}})
}

fn volcano(phase: &str, queue: Value) -> State {
    State::gang(Scheduler::Volcano).status(GROUP, json!({"phase": phase})).edit(QUEUE, queue)
}

fn refused_by_volcano(queue: Value, message: &str) -> State {
    volcano("Pending", queue).event(GROUP, "Normal", "Unschedulable", message)
}

fn capped(cpu: &str, allocated: &str) -> Value {
    json!({"spec": {"capability": {"cpu": cpu}}, "status": {"allocated": {"cpu": allocated}}})
}

fn neighbour(phase: &str) -> Value {
    let spec = json!({"queue": "q", "minResources": {"cpu": "3"}});
    pod_group("first").spec(spec).merged(json!({"status": {"phase": phase}}))
}

fn refused_by_kai(reason: &str, message: &str, details: Value) -> State {
    let reasons = [json!({"reason": reason, "message": message, "details": {"queueDetails": details}})];
    let status = json!({"schedulingConditions": [{"status": "True", "reasons": reasons}]});
    State::gang(Scheduler::Kai).status(GROUP, status).unscheduled(HEAD, &format!("{reason}: {message}"))
}

fn on_default_scheduler() -> Vec<State> {
    let tainted = json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}});
    vec![
        complaining(NO_CPU).is("waiting cluster_full", &["asks for cpu 1, which no node has free"]),
        complaining(NO_CPU).edit(WORKER, asking_for("cpu", "9")).is("waiting no_node_fits", &["largest node", "has 8"]),
        complaining("0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s).")
            .edit(WORKER, asking_for("cpu", "9"))
            .with_node("large", "16", tainted)
            .is("waiting no_node_fits", &["the taint gpu", "add a toleration"]),
        complaining("0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.")
            .edit(WORKER, json!({"spec": {"nodeSelector": {"pool": "typo"}}}))
            .is("waiting no_node_fits", &["nodeSelector matches no node"]),
        complaining("0/1 nodes are available: persistentvolumeclaim \"models\" not found.")
            .is("waiting volume", &["create that claim"]),
        complaining("0/5 nodes are available: 2 node(s) had volume node affinity conflict, 3 Insufficient cpu.")
            .is("waiting volume", &["volume node affinity conflict"]),
        complaining("0/5 nodes are available: 2 node(s) didn't have free ports for the requested pod ports, 3 Insufficient cpu.")
            .is("waiting no_node_fits", &["free ports"]),
        // A device claim serves this resource, so no node lists it.
        complaining(NO_CPU).edit(WORKER, asking_for("example.com/gpu", "1")).is("waiting cluster_full", &["Insufficient cpu"]),
        complaining("")
            .edit(WORKER, json!({"spec": {"schedulingGates": [{"name": "example.com/wait"}]}}))
            .is("waiting gated", &["example.com/wait"]),
        complaining("").edit(WORKER, json!({"spec": {"schedulerName": "typo"}})).is("waiting unknown", &["scheduler typo"]),
    ]
}

fn on_volcano() -> Vec<State> {
    let gpus = json!({"spec": {"minResources": {"nvidia.com/gpu": "1"}}});
    let guaranteed = queue("other").spec(json!({"guarantee": {"resource": {"cpu": "6"}}}));
    let other_group = json!({}).annotation(GROUP_NAME, "mine");
    vec![
        refused_by_volcano(capped("4", "3"), OVER_QUOTA)
            .with(neighbour("Running"))
            .is("waiting queue_quota", &["needs 3, and 3 of the queue's 4", "PodGroup/first", "wait for"]),
        refused_by_volcano(capped("4", "0"), OVER_QUOTA)
            .with(neighbour("Inqueue"))
            .is("waiting queue_quota", &["3 of the queue's 4", "fix or delete PodGroup/first"]),
        refused_by_volcano(capped("2", "0"), OVER_QUOTA).is("waiting queue_quota", &["make the workload smaller"]),
        refused_by_volcano(json!({"spec": {"capability": {"nvidia.com/gpu": "0"}}}), OVER_QUOTA)
            .edit(GROUP, gpus)
            .status("Node/n", json!({"allocatable": {"nvidia.com/gpu": "8"}}))
            .is("waiting queue_quota", &["short of nvidia.com/gpu"]),
        refused_by_volcano(json!({}), OVER_QUOTA).with(guaranteed).is("waiting queue_quota", &["6 to other"]),
        // An autoscaled neighbour uses more than its minimum.
        volcano("Inqueue", capped("7", "5")).with(neighbour("Running")).is("waiting queue_quota", &["needs 3, and 5"]),
        // The default plugin doesn't read a parent's capability.
        volcano("Pending", json!({"spec": {"parent": "above"}}))
            .with(queue("above").merged(capped("1", "1")))
            .is("waiting unknown", &["has not let the group into its queue"]),
        refused_by_volcano(json!({}), "resource in cluster is overused: overused cpu")
            .is("waiting cluster_full", &["needs cpu 3, and the nodes have 8"]),
        volcano("Pending", json!({"status": {"state": "Closed"}})).is("waiting queue_closed", &["q is Closed"]),
        volcano("Pending", json!({"metadata": {"name": "other"}})).is("waiting queue_missing", &["create the Queue"]),
        volcano("Pending", json!({}))
            .with(queue("child").spec(json!({"parent": "q"})))
            .is("waiting queue_not_leaf", &["no children"]),
        volcano("Pending", json!({})).without(&[WORKER]).is("waiting members_missing", &["2 of the 3 pods"]),
        volcano("Pending", json!({})).edit(HEAD, other_group).asked_as(HEAD).is("waiting group_missing", &["mine"]),
    ]
}

fn on_kai() -> Vec<State> {
    let cpu = |amount: &str| json!({"cpu": amount});
    let over_limit = json!({"name": "q", "queueResourceLimits": cpu("2"), "queueAllocatedResources": cpu("0"), "podGroupRequestedResources": cpu("3")});
    let over_quota = json!({"name": "q", "queueDeservedResources": cpu("4"), "queueAllocatedNonPreemptibleResources": cpu("2"), "podGroupRequestedNonPreemptibleResources": cpu("3")});
    let no_room = "no nodes with enough resources were found: 1 node(s) didn't have enough resources: CPU cores.";
    let gang = || State::gang(Scheduler::Kai);
    vec![
        refused_by_kai("OverLimit", "q quota has reached the allowable limit of CPU cores.", over_limit)
            .is("waiting queue_quota", &["needs 3, and 0 of the queue's 2", "raise the queue's limit"]),
        refused_by_kai(
            "NonPreemptibleOverQuota",
            "Non-preemptible workload is over quota. Workload requested 3 CPU cores",
            over_quota,
        )
        .is("waiting queue_quota", &["make the workload preemptible"]),
        gang().unscheduled(WORKER, no_room).is("waiting cluster_full", &["no nodes with enough resources"]),
        gang().status(QUEUE, json!({"childQueues": ["team"]})).is("waiting queue_not_leaf", &[]),
        gang().without(&[WORKER]).is("waiting members_missing", &["2 of the 3 pods"]),
        gang()
            .edit(HEAD, json!({"metadata": {"annotations": null}}))
            .warning(HEAD, "PodGrouperWarning", "the subgroup's name is invalid")
            .asked_as(HEAD)
            .is("waiting unknown", &["the subgroup's name is invalid"]),
    ]
}

#[test]
fn what_volcano_said_of_an_earlier_wait_is_neither_the_cause_nor_evidence() {
    const QUOTA: &str = "resource quota insufficient, requested: cpu 3, used: cpu 2, limited: cpu 4";
    let said = |state: &State| state.explain(&["-o", "json"]).ok();
    let waiting = refused_by_volcano(json!({}), QUOTA);
    let refusal = title(waiting.objects.last().unwrap());
    assert!(said(&waiting.clone().aged(&refusal, 1800)).contains(QUOTA));

    let with_new_pods = said(&waiting.clone().aged(&refusal, 7200));
    assert!(verdict_in(&with_new_pods).0 == "waiting unknown" && !with_new_pods.contains(QUOTA), "{with_new_pods}");

    let no_image = pod_status("Pending", json!({"state": {"waiting": {"reason": "InvalidImageName"}}}));
    let started = [HEAD, WORKER, OTHER_WORKER]
        .iter()
        .fold(waiting, |state, pod| state.edit(pod, json!({"spec": {"nodeName": "n"}})).status(pod, no_image.clone()));
    let with_nodes = said(&started);
    assert!(verdict_in(&with_nodes).0 == "starting image" && !with_nodes.contains(QUOTA), "{with_nodes}");
}

pub fn all() -> Vec<State> {
    [on_default_scheduler(), on_volcano(), on_kai()].concat()
}
